package data

import (
	"os"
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
