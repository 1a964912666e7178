package data

import (
	"os"
	"slices"
	"testing"
	"testing/fstest"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/expect"
)

func TestNamedArraysBecomeTheFieldsOfTheModelsDTypes(t *testing.T) {
	open := func(ids []float64, named Named) (*Bundle, error) {
		dir := t.TempDir()
		expect.Must(0, os.CopyFS(dir, fstest.MapFS{
			"ids_train.npy":    {Data: npyOf("<f8", ids, 2, 2)},
			"pixels_train.npy": {Data: npyOf("|u1", []uint8{51, 255}, 2, 1, 1)},
			"y_train.npy":      {Data: npyOf("<i8", []int64{1, 0}, 2)},
		}))
		return OpenNamed(dir, named, Options{})
	}
	named := Named{Names: []string{"pixels", "ids"}, DTypes: []eager.DType{eager.Float32, eager.Int32}}
	b := expect.Must(open([]float64{1, 2, 3, 4}, named))
	wantEqual(t, "the rows", contents(b.Train, 1, 0), [][]float32{{1, 0.2}, {3, 4, 1, 2}, {0, 1}})
	wantEqual(t, "the classes", b.Encoding.Outputs, 2)

	for _, unfit := range []float64{2.5, 1 << 40} {
		_, err := open([]float64{1, 2, 3, unfit}, named)
		expect.Error(t, err, "ids_train", "int32")
	}
	named.Names = []string{"words", "mask"}
	_, err := open([]float64{1, 2, 3, 4}, named)
	expect.ErrorIs(t, err, ErrNotNamed, `"words", "mask"`)
}

func TestOnlyImagesAreDividedBy255(t *testing.T) {
	dir := t.TempDir()
	expect.Must(0, os.CopyFS(dir, fstest.MapFS{
		"image_train.npy": {Data: npyOf("|u1", []uint8{51, 255}, 1, 1, 2)},
		"mask_train.npy":  {Data: npyOf("|u1", []uint8{1, 0}, 1, 1, 2)},
		"count_train.npy": {Data: npyOf("|u1", []uint8{3, 9}, 1, 2)},
		"y_train.npy":     {Data: npyOf("<i8", []int64{0}, 1)},
	}))
	want := map[string][]float32{"image": {0.2, 1}, "mask": {1, 0}, "count": {3, 9}}
	for _, names := range [][]string{{"image", "mask", "count"}, {"mask", "count", "image"}} {
		named := Named{Names: names, DTypes: slices.Repeat([]eager.DType{eager.Float32}, 3)}
		b := expect.Must(OpenNamed(dir, named, Options{}))
		predicted := expect.Must(OpenNamed(dir, named, Options{Purpose: Predicting, Encoding: b.Encoding}))
		for i, name := range names {
			wantEqual(t, name, [][]float32{contents(b.Train)[i], contents(predicted.Test)[i]},
				[][]float32{want[name], want[name]})
		}
	}
	y := npyOf("<i8", []int64{0}, 1)
	mask := expect.Must(Open(folder(npyOf("|u1", []uint8{1, 0}, 1, 1, 2), y), ".", Options{}))
	wantEqual(t, "a lone mask", []any{contents(mask.Train)[0], mask.Encoding.Scaled}, []any{want["mask"], false})
	e := expect.Must(Open(folder(npyOf("|u1", []uint8{51, 255}, 1, 1, 2), y), ".", Options{})).Encoding
	_, err := openBytes(npyOf("<i8", []int64{51, 255}, 1, 1, 2), Options{Purpose: Predicting, Encoding: e})
	expect.Error(t, err, "save it as uint8")
	e.Scaled = false
	_, err = openBytes(npyOf("|u1", []uint8{51, 255}, 1, 1, 2), Options{Purpose: Predicting, Encoding: e})
	expect.Error(t, err, "save it as floats")
}
