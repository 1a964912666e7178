package data

import (
	"archive/zip"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/charmap"
	"pgregory.net/rapid"

	"github.com/pdev/pdev/internal/testing/expect"
)

func TestSeveralTablesAreTheirRowsInOne(t *testing.T) {
	lines := strings.SplitAfter(fruit, "\n")
	rapid.Check(t, func(r *rapid.T) {
		cut := rapid.IntRange(2, len(lines)-2).Draw(r, "cut")
		second := lines[0] + strings.Join(lines[cut:], "")
		if rapid.Bool().Draw(r, "in another order") {
			second = eachRow(second, func(_ int, cells []string) []string { slices.Reverse(cells); return cells })
		}
		if rapid.Bool().Draw(r, "from a German spreadsheet") {
			second = expect.Must(charmap.Windows1252.NewEncoder().String(replace(second, ",", ";", ".", ",")))
		}
		opts := Options{Seed: 3, Features: rapid.Bool().Draw(r, "features")}
		want := expect.Must(openBytes(fruit, opts))
		opts.More = []string{"empty", "b"}
		got := expect.Must(Open(texts("a", strings.Join(lines[:cut], ""), "empty", lines[0], "b", second), "a", opts))
		wantEqual(t, second, got.Encoding, want.Encoding)
		wantEqual(t, second, contents(got.Train), contents(want.Train))
	})
}

func TestSeveralFilesRefused(t *testing.T) {
	const a = "x,y\n1,p\n2,q\n3,p\n"
	for b, want := range map[string]string{
		"z,y\n1,p\n":       `a has the column "x", and b has not`,
		"x,y,z\n1,p,2\n":   `b has the column "z", and a has not`,
		"y,x\np,1\nq,oh\n": `b: line 3, column 2 ("x"): "oh" is not a number`,
		"x,y\n1,p\n2\n":    `b: line 3, column 2 ("y"): the row ends`,
		"":                 "b: the file is empty",
		string(zipped(zip.Store, arraysFrom(0, 0))): `"a" holds a table or a text, and "b" holds arrays`,
	} {
		_, err := Open(texts("a", a, "b", b), "a", Options{More: []string{"b"}})
		expect.Error(t, err, want)
	}
	_, err := Open(texts("a", a), "a", Options{More: []string{"a"}})
	expect.Error(t, err, "given twice")
	wide := folder(npyOf("<f4", []float32{1, 2}, 1, 2), npyOf("|u1", []byte{0}, 1))
	fsys := texts("a", string(zipped(zip.Store, arraysFrom(0, 0))), "b", string(zipped(zip.Store, wide)))
	_, err = Open(fsys, "a", Options{More: []string{"b"}})
	expect.Error(t, err, "b/x_train.npy have shape [2]")
}

func TestSeveralArraysTextsAndFolders(t *testing.T) {
	more := Options{More: []string{"b"}}
	fsys := texts("a", string(zipped(zip.Store, arraysFrom(0, 0))), "b", string(zipped(zip.Store, arraysFrom(50, 2))))
	b := expect.Must(Open(fsys, "a", more))
	wantEqual(t, "arrays", contents(b.Train, 19, 9, 10, 11, 0), [][]float32{{59, 9, 50, 51, 0}, {2, 0, 2, 2, 0}})
	wantEqual(t, "their classes", b.Encoding.Outputs, 3)

	first, second := strings.Repeat("one ", 400), strings.Repeat("other ", 400)
	b = expect.Must(Open(texts("a", first, "b", "\uFEFF"+second), "a", Options{More: more.More, Task: NextToken}))
	wantEqual(t, "texts", contents(b.Train),
		contents(expect.Must(openBytes(first+second, Options{Task: NextToken})).Train))

	fsys = greyFiles("a/cat/1.png", "a/dog/1.png", "b/ant/1.png", "b/dog/1.png")
	b = expect.Must(Open(fsys, "a", Options{More: more.More, Test: TestNone}))
	wantEqual(t, "images", shades(b.Train, b.Encoding), strings.Fields("0:cat 1:dog 2:ant 3:dog"))
	b = expect.Must(Open(fsys, "b/dog/1.png", Options{More: []string{"a"}, Purpose: Predicting, Encoding: b.Encoding}))
	wantEqual(t, "their files", b.Files, strings.Fields("b/dog/1.png a/cat/1.png a/dog/1.png"))
}
