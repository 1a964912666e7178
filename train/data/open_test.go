package data

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"unicode"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/data/order"
	"github.com/pdev/pdev/internal/format/source"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/internal/testing/testenv"
)

func wantEqual[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// contents returns each field of the rows, or of all rows, as float32.
func contents(d Dataset, rows ...int) (fields [][]float32) {
	if rows == nil {
		rows = order.Sequence(make([]int, d.Len()), 0)
	}
	buffers := expect.Must(newBuffers(d.Fields(), len(rows)))
	expect.Must(0, d.Read(rows, buffers))
	for _, b := range buffers {
		var values []float32
		if b.DType == eager.Float32 {
			values = eager.Data[float32](b)
		} else {
			for _, v := range eager.Data[int32](b) {
				values = append(values, float32(v))
			}
		}
		fields = append(fields, values)
	}
	return fields
}

func openBytes[T string | []byte](content T, opts Options) (*Bundle, error) {
	return Open(fstest.MapFS{"f": {Data: []byte(content)}}, "f", opts)
}

func gzipped(content []byte) []byte {
	var b bytes.Buffer
	z := gzip.NewWriter(&b)
	expect.Must(z.Write(content))
	z.Close()
	return b.Bytes()
}

func zipped(method uint16, files fstest.MapFS) []byte {
	var b bytes.Buffer
	z := zip.NewWriter(&b)
	for name, f := range files {
		expect.Must(expect.Must(z.CreateHeader(&zip.FileHeader{Name: name, Method: method})).Write(f.Data))
	}
	z.Close()
	return b.Bytes()
}

// streams hides all but Read of its files, as an object store may.
type streams struct{ fs.FS }

func (s streams) Open(name string) (fs.File, error) {
	f, err := s.FS.Open(name)
	return struct{ fs.File }{f}, err
}

func TestOpenRefuses(t *testing.T) {
	table := []byte(strings.Repeat("1,2\n3,4\n5,7\n", 2000))
	for _, c := range []struct {
		content []byte
		opts    Options
		want    string
	}{
		{nil, Options{}, "f: the file is empty"},
		{make([]byte, 5000), Options{}, "not text"},
		{gzipped(table)[:60], Options{}, "truncated"},
		{zipped(zip.Store, fstest.MapFS{"a": {Data: table}})[:500], Options{}, "truncated"},
		{zipped(zip.Store, fstest.MapFS{"xl/workbook.xml": {}}), Options{}, "save the sheet as CSV"},
		{zipped(zip.Store, fstest.MapFS{"arr_0.npy": {}, "\x1b.npy": {}}), Options{}, `"\x1b.npy"`},
		{[]byte("\x80\x04\x95"), Options{}, "pickle"},
		{npyOf("<f4", []float32{1}, 1), Options{}, "one array"},
		{table, Options{Task: "ranking"}, "unknown task"},
		{table, Options{Purpose: Scoring}, "encoding"},
		{table, Options{Task: NextToken, Label: "a"}, "not a table"},
		{table[:128], Options{Task: NextToken}, "one window needs 129"},
		{[]byte(strings.Repeat("Some words, and\nmore words\nand, then, more\n", 20)), Options{}, "language model"},
	} {
		_, err := openBytes(c.content, c.opts)
		expect.Error(t, err, c.want)
	}
	if _, err := OpenPath(filepath.Join(t.TempDir(), "absent"), Options{}); !errors.Is(err, fs.ErrNotExist) ||
		strings.Count(err.Error(), "absent") != 1 {
		t.Errorf("a missing file: %v", err)
	}
}

func TestBudgetRefusesWhatInflatesTooFar(t *testing.T) {
	big := fstest.MapFS{
		"x_train.npy": {Data: npyOf("|u1", make([]byte, 2<<20), 2, 1<<20)},
		"y_train.npy": {Data: npyOf("|u1", []byte{0, 1}, 2)},
	}
	for _, content := range [][]byte{
		gzipped(bytes.Repeat([]byte("1,"), 1<<12)), // a table may have any number of rows, but not of columns
		zipped(zip.Deflate, big),
	} {
		_, err := open(fstest.MapFS{"f": {Data: content}}, "f", Options{}, source.NewBudget(1<<20))
		expect.Error(t, err, "MB of memory")
	}
}

func TestTextWindows(t *testing.T) {
	text := make([]byte, 3000)
	for i := range text {
		text[i] = byte(i*7 + 1)
	}
	tokens := func(from, n int) (values []float32) {
		for _, b := range text[from:][:n*128] {
			values = append(values, float32(b))
		}
		return values
	}
	for _, content := range [][]byte{text, gzipped(text), zipped(zip.Deflate, fstest.MapFS{"a.txt": {Data: text}})} {
		b := expect.Must(openBytes(content, Options{Task: NextToken}))
		wantEqual(t, "train", contents(b.Train), [][]float32{tokens(0, 21), tokens(1, 21)})
		wantEqual(t, "test", contents(b.Test), [][]float32{tokens(2700, 2), tokens(2701, 2)})
		scored := expect.Must(openBytes(content, Options{Purpose: Scoring, Encoding: b.Encoding}))
		wantEqual(t, "scored", contents(scored.Test), contents(b.Test))
	}
	if b := expect.Must(openBytes(text[:129], Options{Task: NextToken})); b.Test != nil || b.Train.Len() != 1 {
		t.Errorf("one window gave %+v", b)
	}
}

func TestDigits(t *testing.T) {
	b := expect.Must(Digits())
	wantEqual(t, "rows", []int{b.Train.Len(), b.Test.Len()}, []int{1438, 359})
	wantEqual(t, "first pixels", contents(b.Train, 0)[0][:8], []float32{
		-5. / 6, -5. / 6, 0, 8. / 6, 4. / 6, -4. / 6, -5. / 6, -5. / 6,
	})
	wantEqual(t, "first test labels", contents(b.Test, 0, 1, 2)[1], []float32{4, 9, 4})
	wantEqual(t, "encoding", b.Encoding.Validate(), nil)
}

const fashion = "/usr/share/datasets/fashion-mnist"

func TestFashionMNIST(t *testing.T) {
	if _, err := os.Stat(fashion); err != nil {
		testenv.Missing(t, "install dataset-fashion-mnist")
	}
	e := &Encoding{Version: 1, Task: Classification, Shape: []int{28, 28}, Outputs: 10, Scaled: true}
	test := contents(expect.Must(OpenPath(fashion, Options{Purpose: Scoring, Encoding: e})).Test)
	wantEqual(t, "first labels", test[1][:5], []float32{9, 2, 1, 1, 6})
	var counts [10]int
	for _, label := range test[1] {
		counts[int(label)]++
	}
	wantEqual(t, "rows of each class", counts[:], slices.Repeat([]int{1000}, 10))
	wantEqual(t, "brightest pixel", slices.Max(test[0]), 1)
}

func TestPenguins(t *testing.T) {
	const path = "/usr/lib/R/site-library/palmerpenguins/extdata/penguins.csv"
	if _, err := os.Stat(path); err != nil {
		testenv.Missing(t, "install r-cran-palmerpenguins")
	}
	b := expect.Must(OpenPath(path, Options{Label: "Species"}))
	wantEqual(t, "classes", b.Encoding.Classes, []string{"Adelie", "Chinstrap", "Gentoo"})
	// 3 islands, 4 measurements, 2 sexes and the year. 2 birds were not measured, and 11 not sexed.
	wantEqual(t, "counts", []int{b.Train.Len(), b.Test.Len(), b.Encoding.Shape[0], b.Imputed},
		[]int{276, 68, 10, 2*4 + 11})
}

// FuzzOpen checks that whatever opens can be read, and read again with its encoding.
func FuzzOpen(f *testing.F) {
	arrays := fstest.MapFS{
		"x_train.npy": {Data: npyOf("<f4", []float32{1, 2}, 2, 1)},
		"y_train.npy": {Data: npyOf("|u1", []byte{0, 1}, 2)},
	}
	for _, seed := range [][]byte{
		[]byte(fruit), gzipped([]byte(fruit)), zipped(zip.Store, arrays),
		expect.Must(os.ReadFile("testdata/deflated.npz")),
		[]byte("sep=;\r\nTitle\r\n\r\na;b\r\n1,5;x\r\n;y\r\n"), []byte("1 2 3\n4 5 6.5\n"),
	} {
		f.Add(seed, false)
		f.Add(seed, true)
	}
	f.Fuzz(func(t *testing.T, content []byte, tokens bool) {
		checkOpen(t, fstest.MapFS{"f": {Data: content}}, "f", Options{Task: map[bool]Task{true: NextToken}[tokens]})
	})
}

// FuzzArrays reaches the npy and IDX readers with no checksum in the way.
func FuzzArrays(f *testing.F) {
	f.Add(npyOf("<f8", []float64{1, 2, 3, 4}, 2, 2), npyOf("|S1", []byte("ab"), 2))
	f.Add(idxOf([]byte{1, 2, 3, 4}, 2, 1, 2), idxOf([]byte{0, 1}, 2))
	f.Add(bytes.Replace(npyOf("<f2", []uint16{1, 2, 3, 4}, 2, 2), []byte("False"), []byte("True "), 1),
		npyOf("|b1", []byte{0, 1, 1, 0}, 2, 2))
	f.Fuzz(func(t *testing.T, x, y []byte) {
		checkOpen(t, fstest.MapFS{"x_train.npy": {Data: x}, "y_train.npy": {Data: y}}, ".", Options{})
	})
}

func checkOpen(t *testing.T, fsys fs.FS, name string, opts Options) {
	b, err := open(fsys, name, opts, source.NewBudget(64<<20))
	if err != nil {
		b = &Bundle{Notes: []string{err.Error()}}
	}
	if text := strings.Join(b.Notes, " "); strings.ContainsFunc(text, unicode.IsControl) {
		t.Fatalf("a control character in %q", text)
	}
	if err != nil {
		return
	}
	for _, field := range contents(b.Train, 0, b.Train.Len()-1) {
		if slices.ContainsFunc(field, func(v float32) bool { return v-v != 0 }) {
			t.Fatalf("a row is not finite: %v", field)
		}
	}
	if err := b.Encoding.Validate(); err != nil {
		t.Fatal(err)
	}
}
