package data

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/pdev/pdev/internal/format/source"
	"github.com/pdev/pdev/internal/testing/expect"
)

func npyOf(descr string, values any, shape ...int) []byte {
	dims := ""
	for _, d := range shape {
		dims += fmt.Sprint(d, ",")
	}
	header := fmt.Sprintf("{'descr': '%s', 'fortran_order': False, 'shape': (%s), }\n", descr, dims)
	file := append(binary.LittleEndian.AppendUint16([]byte("\x93NUMPY\x01\x00"), uint16(len(header))), header...)
	return expect.Must(binary.Append(file, binary.LittleEndian, values))
}

func idxOf(values []byte, shape ...uint32) []byte {
	return append(expect.Must(binary.Append([]byte{0, 0, 8, byte(len(shape))}, binary.BigEndian, shape)), values...)
}

// folder holds x_train, y_train, x_test and y_test, as far as they are given.
func folder(files ...[]byte) fstest.MapFS {
	fsys := fstest.MapFS{}
	for role, content := range files {
		if content != nil {
			fsys[npyNames[role]+".npy"] = &fstest.MapFile{Data: content}
		}
	}
	return fsys
}

func ramp(n int, f func(i float32) float32) []float32 {
	values := make([]float32, n)
	for i := range values {
		values[i] = f(float32(i))
	}
	return values
}

// testdata/make_arrays.py wrote the files.
func TestArraysAsNumPyWritesThem(t *testing.T) {
	archive := expect.Must(zip.OpenReader("testdata/arrays.zip"))
	defer archive.Close()
	for kind, f := range map[string]func(float32) float32{
		"signed":   func(i float32) float32 { return i - 9 },
		"unsigned": func(i float32) float32 { return i },
		"bytes":    func(i float32) float32 { return i / 255 },
		"bool":     func(i float32) float32 { return float32(int(i) % 2) },
	} {
		for _, entry := range expect.Must(fs.ReadDir(archive, kind)) {
			name := kind + "/" + entry.Name()
			b := expect.Must(Open(archive, name, Options{}))
			wantEqual(t, name, contents(b.Train), [][]float32{ramp(36, f), {0, 1, 2, 0, 1, 2}})
			wantEqual(t, name, []any{b.Encoding.Task, b.Encoding.Shape, b.Encoding.Outputs},
				[]any{Classification, []int{2, 3}, 3})
		}
	}
	wantEqual(t, "class names", expect.Must(Open(archive, "unsigned/unicode", Options{})).Encoding.Classes,
		[]string{"a", "bé", "c"})
	for _, cause := range []string{"pickled", "complex", "structured"} {
		_, err := Open(archive, "refused/"+cause, Options{})
		expect.Error(t, errors.Unwrap(err), cause)
	}
	for _, name := range []string{"stored.npz", "deflated.npz"} {
		content := expect.Must(os.ReadFile("testdata/" + name))
		for _, fsys := range []fs.FS{os.DirFS("testdata"), streams{os.DirFS("testdata")},
			fstest.MapFS{name: {Data: gzipped(content)}}} {
			b := expect.Must(Open(fsys, name, Options{}))
			wantEqual(t, name, contents(b.Test), [][]float32{ramp(12, func(i float32) float32 { return i }), {0, 1}})
		}
	}
}

func TestIDXAndEveryByte(t *testing.T) {
	pixels := make([]byte, 2*259)
	for i := range pixels {
		pixels[i] = byte(i)
	}
	b := expect.Must(Open(fstest.MapFS{
		"train-images.idx3-ubyte":    {Data: gzipped(idxOf(pixels, 2, 7, 37))},
		"train-labels-idx1-ubyte.gz": {Data: idxOf([]byte{3, 0}, 2)},
	}, ".", Options{}))
	wantEqual(t, "rows", contents(b.Train), [][]float32{ramp(len(pixels), func(i float32) float32 {
		return float32(byte(int(i))) / 255
	}), {3, 0}})
	wantEqual(t, "classes", b.Encoding.Outputs, 4)
}

func TestArrayTasksAndPurposes(t *testing.T) {
	x := npyOf("<f4", []float32{1, 2, 3, 4}, 4)
	for _, c := range []struct {
		y          []float32
		task, want Task
	}{
		{[]float32{0, 1, 1, 0}, "", Classification},
		{[]float32{0, 1, 1, 0}, Regression, Regression},
		{[]float32{0, 1, 1, 0.5}, "", Regression},
		{[]float32{200, 300, 200, 300}, "", Regression},
		{[]float32{200, 300, 200, 300}, Classification, Classification},
	} {
		files := folder(x, npyOf("<f4", c.y, 4, 1))
		b := expect.Must(Open(files, ".", Options{Task: c.task}))
		wantEqual(t, fmt.Sprint(c), b.Encoding.Task, c.want)
		scored := expect.Must(Open(files, ".", Options{Purpose: Scoring, Encoding: b.Encoding}))
		wantEqual(t, "scored", []any{contents(scored.Test)[1], scored.AllRows}, []any{c.y, true})
		predicted := expect.Must(openBytes(x, Options{Purpose: Predicting, Encoding: b.Encoding}))
		wantEqual(t, "predicted", contents(predicted.Test), [][]float32{{1, 2, 3, 4}})
	}
	tokens := make([]int64, 128)
	tokens[5] = 255
	good := npyOf("<i8", tokens, 1, 128)
	text := expect.Must(Open(folder(good, good), ".", Options{Task: NextToken}))
	wantEqual(t, "token", contents(text.Train)[1][5], 255)
	tokens[5]++
	_, err := Open(folder(good, npyOf("<i8", tokens, 1, 128)), ".", Options{Task: NextToken})
	expect.Error(t, err, "y_train.npy: row 0: 256 is not a token")
}

func TestArraysRefused(t *testing.T) {
	x, y := npyOf("<f4", []float32{1, 2, 3, 4}, 2, 2), npyOf("<i8", []int64{0, 1}, 2)
	for want, files := range map[string]fstest.MapFS{
		"y_train is missing":                 folder(x),
		"y_test is missing":                  folder(x, y, x),
		"has 2 rows, but y_train.npy has 1":  folder(x, npyOf("<i8", []int64{0}, 1)),
		"shape [1], but those of":            folder(x, y, npyOf("<f4", []float32{1, 2}, 2, 1), y),
		"give both one dtype":                folder(x, y, npyOf("|u1", []byte{1, 2, 3, 4}, 2, 2), y),
		"x_train.npy: the file is truncated": folder(x[:len(x)-1], y),
		"16 bytes of data, and 17 follow":    folder(idxOf(make([]byte, 17), 2, 8), y),
		"more follows":                       folder(gzipped(idxOf(make([]byte, 17), 2, 8)), y),
		"more than it can inflate to":        folder(gzipped(idxOf(nil, 2, 1<<30)), y),
		"no rows":                            folder(npyOf("<f4", []float32{}, 0, 2), y),
		"row 1: input 0 is NaN":              folder(npyOf("<f8", []float64{1, math.NaN()}, 2), y),
		"row 0: input 0 is +Inf":             folder(npyOf("<f8", []float64{1e300, 1}, 2), y),
		"row 1: the target is NaN":           folder(x, npyOf("<f8", []float64{1, math.NaN()}, 2)),
		"row 1: class -1 is negative":        folder(x, npyOf("<i8", []int64{1, -1}, 2)),
		"limit of 100,000 classes":           folder(x, npyOf("<i8", []int64{1, 1 << 40}, 2)),
		"not one-hot":                        folder(x, npyOf("<f4", []float32{0, 1, 1, 1}, 2, 2)),
		"neither an npy nor an IDX":          folder([]byte("<html>"), y),
	} {
		_, err := Open(files, ".", Options{})
		expect.Error(t, err, want)
	}
	b := expect.Must(Open(folder(x, y), ".", Options{}))
	_, err := Open(folder(x, npyOf("<i8", []int64{0, 2}, 2)), ".", Options{Purpose: Scoring, Encoding: b.Encoding})
	expect.Error(t, err, "class 2 is not one of the model's 2")
}

// np.load reads the first array of a file to which np.save has written twice.
func TestBytesAfterAnNpyArrayAreIgnored(t *testing.T) {
	for _, width := range []int{2, 1 << 18} { // the wider is mapped
		want := ramp(2*width, func(i float32) float32 { return i })
		y := npyOf("<i8", []int64{0, 1}, 2)
		x := append(npyOf("<f", want, 2, width), y...)
		dir := t.TempDir()
		expect.Must(0, os.CopyFS(dir, folder(x, y)))
		for _, fsys := range []fs.FS{os.DirFS(dir), folder(gzipped(x), y)} {
			wantEqual(t, "the last row", contents(expect.Must(Open(fsys, ".", Options{})).Train, 1)[0], want[width:])
		}
		damaged := gzipped(x)
		damaged[len(damaged)-6] ^= 1
		_, err := Open(folder(damaged, y), ".", Options{})
		expect.Error(t, err, "checksum")
		runtime.GC() // closes the file, so that Windows can remove it
	}
}

const bigRows, bigWidth = 600, 1000

// bigArrays is large enough to be mapped. Element i is i.
func bigArrays(fortran bool) fstest.MapFS {
	x := npyOf("<f4", ramp(bigRows*bigWidth, func(i float32) float32 {
		if n := int(i); fortran {
			return float32(n%bigRows*bigWidth + n/bigRows)
		}
		return i
	}), bigRows, bigWidth)
	if fortran {
		x = bytes.Replace(x, []byte("False"), []byte("True "), 1)
	}
	return folder(x, npyOf("|u1", make([]byte, bigRows), bigRows))
}

func TestStoredArraysMayExceedMemory(t *testing.T) {
	for _, fortran := range []bool{false, true} {
		dir, archive := t.TempDir(), zipped(zip.Store, bigArrays(fortran))
		expect.Must(0, os.WriteFile(filepath.Join(dir, "a"), archive, 0o600))
		sources := []fs.FS{os.DirFS(dir), fstest.MapFS{"a": {Data: archive}}}
		if runtime.GOOS == "windows" {
			sources = sources[1:] // the open file would keep the folder from being removed
		}
		for _, fsys := range sources {
			for _, budget := range []int64{100 << 10, 100 << 20} {
				if _, onDemand := fsys.(fstest.MapFS); onDemand && fortran && budget < 1<<20 {
					continue // a read for each element is right, but too slow for a test
				}
				train := expect.Must(open(fsys, "a", Options{}, source.NewBudget(budget))).Train
				runtime.GC()
				wantEqual(t, "a row", contents(train, 599)[0], ramp(bigWidth, func(i float32) float32 {
					return 599*bigWidth + i
				}))
			}
		}
		archive[len(archive)/2] ^= 1
		expect.Must(0, os.WriteFile(filepath.Join(dir, "b"), archive, 0o600))
		_, err := OpenPath(filepath.Join(dir, "b"), Options{})
		expect.Error(t, err, "checksum")
	}
}

func TestFileTruncatedWhileMapped(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("files are not mapped on Windows")
	}
	dir := t.TempDir()
	expect.Must(0, os.CopyFS(dir, bigArrays(false)))
	train := expect.Must(OpenPath(dir, Options{})).Train
	path := filepath.Join(dir, "x_train.npy")
	for _, size := range []int64{expect.Must(os.Stat(path)).Size() - 4, 100} {
		expect.Must(0, os.Truncate(path, size))
		err := train.Read([]int{bigRows - 1}, expect.Must(newBuffers(train.Fields(), 1)))
		if !errors.Is(err, source.ErrShrunk) || !strings.Contains(err.Error(), "x_train.npy") {
			t.Errorf("at %d bytes: %v", size, err)
		}
	}
}

func TestArraysAreScoredAndPredictedWithNoEncoding(t *testing.T) {
	x := npyOf("<f4", []float32{1, 2}, 2)
	scored := expect.Must(Open(folder(x, npyOf("<i8", []int64{2, 0}, 2)), ".", Options{Purpose: Scoring}))
	wantEqual(t, "scored", contents(scored.Test), [][]float32{{1, 2}, {2, 0}})
	wantEqual(t, "predicted", contents(expect.Must(openBytes(x, Options{Purpose: Predicting})).Test),
		[][]float32{{1, 2}})
	_, err := openBytes(fruit, Options{Purpose: Predicting})
	expect.ErrorIs(t, err, ErrNoEncoding)
}
