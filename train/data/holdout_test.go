package data

import (
	"archive/zip"
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/pdev/pdev/internal/data/order"
	"github.com/pdev/pdev/internal/testing/expect"
)

func texts(namesAndTexts ...string) fstest.MapFS {
	fsys := fstest.MapFS{}
	for pair := range slices.Chunk(namesAndTexts, 2) {
		fsys[pair[0]] = &fstest.MapFile{Data: []byte(pair[1])}
	}
	return fsys
}

// counted returns a table of 20 rows whose label is the row's number, from first on, and a half.
func counted(first int, cell func(i int) string) string {
	return made("a,x,y", 20, func(i int, r *rand.Rand) string {
		return fmt.Sprintf("%s,%d,%d.5", cell(i), r.IntN(9), first+i)
	})
}

func constant(int) string { return "1" }

// rowsOf returns the numbers of the rows of such a table.
func rowsOf(d Dataset, e *Encoding) (rows []int) {
	for _, target := range contents(d)[1] {
		rows = append(rows, int(e.Value(target)))
	}
	return rows
}

func TestATableSortedByADateTestsOnItsLatestRows(t *testing.T) {
	last, first, random := []int{16, 17, 18, 19}, []int{0, 1, 2, 3}, []int{11, 12, 13, 15}
	for name, c := range map[string]struct {
		cell func(i int) string
		want []int
	}{
		"days":          {func(i int) string { return day(i, time.DateOnly) }, last},
		"newest first":  {func(i int) string { return day(-i, "2/1/2006") }, first},
		"months first":  {func(i int) string { return day(9*i, "1/2/06") }, last},
		"by day alone":  {func(i int) string { return fmt.Sprintf("%s %d:00", day(i/5, time.DateOnly), i*7%24) }, last},
		"within a day":  {func(i int) string { return fmt.Sprintf("2024-05-05 %d:00", i) }, last},
		"with gaps":     {func(i int) string { return []string{"", day(i, "20060102")}[min(i%7, 1)] }, last},
		"unsorted":      {func(i int) string { return day(i*7%20, time.DateOnly) }, random},
		"one day":       {func(int) string { return "2024-05-05" }, random},
		"a time alone":  {func(i int) string { return fmt.Sprintf("1:%02d", i) }, random},
		"plain numbers": {func(i int) string { return fmt.Sprint(45000 + i) }, random},
	} {
		for _, opts := range []Options{{}, {Features: true}, {Ignore: []string{"a"}}} {
			opts.Seed = 42
			text := counted(0, c.cell)
			b := expect.Must(openBytes(text, opts))
			wantEqual(t, name, rowsOf(b.Test, b.Encoding), c.want)
			scored := expect.Must(openBytes(text, Options{Purpose: Scoring, Encoding: b.Encoding}))
			wantEqual(t, name+", scored", rowsOf(scored.Test, b.Encoding), c.want)
			_, held, err := b.Split(0.125, 1)
			if want := map[int][]int{16: {14, 15}, 0: {4, 5}}[c.want[0]]; want != nil {
				wantEqual(t, name+", validation", rowsOf(expect.Must(held, err), b.Encoding), want)
			}
		}
	}
	serials := strings.Replace(counted(0, func(i int) string { return fmt.Sprint(45000 + i) }), "a,", "order date,", 1)
	b := expect.Must(openBytes(serials, Options{}))
	wantEqual(t, "a spreadsheet's days", rowsOf(b.Test, b.Encoding), last)
}

func TestTheTestRowsOfATable(t *testing.T) {
	fsys := texts("a", counted(0, constant), "b", counted(100, constant))
	all := order.Sequence(make([]int, 20), 0)
	for test, want := range map[string][]int{TestLast: all[16:], TestNone: nil,
		"b": order.Sequence(make([]int, 20), 100)} {
		b := expect.Must(Open(fsys, "a", Options{Test: test}))
		trained := all[:20-len(want)%20]
		wantEqual(t, test, rowsOf(b.Train, b.Encoding), trained)
		wantEqual(t, test+": the mean of the training rows", b.Encoding.Table.Label.Mean, float64(len(trained))/2)
		if want != nil || b.Test != nil {
			wantEqual(t, test, rowsOf(b.Test, b.Encoding), want)
		}
		// No row that the model has seen becomes a test row later.
		again := expect.Must(Open(fsys, "a", Options{Encoding: b.Encoding, Seed: 9}))
		wantEqual(t, test+", again", rowsOf(again.Train, b.Encoding), trained)
		scored := expect.Must(Open(fsys, "a", Options{Purpose: Scoring, Encoding: b.Encoding}))
		wantEqual(t, test+": all rows are scored", scored.AllRows, test != TestLast)
		_, err := Open(fsys, "a", Options{Encoding: b.Encoding, Test: TestRandom})
		expect.Error(t, err, "was trained on this data")
	}
	b := expect.Must(Open(fsys, "a", Options{Seed: 1}))
	further := expect.Must(Open(fsys, "a", Options{Seed: 2, Encoding: b.Encoding}))
	wantEqual(t, "under another seed", contents(further.Test), contents(b.Test))
	_, err := Open(fsys, "a", Options{Test: "./a"})
	expect.Error(t, err, "given twice")
}

// arraysFrom returns the arrays of ten rows that count from first, all of one class.
func arraysFrom(first float32, class byte) fstest.MapFS {
	x := npyOf("<f4", ramp(10, func(i float32) float32 { return first + i }), 10)
	return folder(x, npyOf("|u1", bytes.Repeat([]byte{class}, 10), 10))
}

func TestTheTestRowsOfOtherData(t *testing.T) {
	fsys := greyFiles(vehicles(10)...)
	for name, f := range greyFiles("more/car/1.png") {
		fsys["."+name] = f
	}
	b := expect.Must(Open(fsys, ".", Options{Test: TestLast}))
	wantEqual(t, "the last images", shades(b.Test, b.Encoding), strings.Fields("8:car 9:car 18:train 19:train"))
	b = expect.Must(Open(fsys, ".", Options{Test: ".more"}))
	wantEqual(t, "other images", []any{b.Train.Len(), shades(b.Test, b.Encoding)}, []any{20, []string{"0:car"}})

	fsys = texts("a", string(zipped(zip.Store, arraysFrom(0, 1))), "b", string(zipped(zip.Store, arraysFrom(50, 0))))
	b = expect.Must(Open(fsys, "a", Options{Test: TestLast}))
	wantEqual(t, "the last rows", []any{b.Train.Len(), contents(b.Test)[0]}, []any{8, []float32{8, 9}})
	for _, purpose := range []Purpose{Scoring, Training} {
		again := expect.Must(Open(fsys, "a", Options{Purpose: purpose, Encoding: b.Encoding}))
		wantEqual(t, "the same rows again", contents(again.Test), contents(b.Test))
	}
	b = expect.Must(Open(fsys, "a", Options{Test: "b"}))
	wantEqual(t, "other rows", []any{b.Train.Len(), contents(b.Test, 0)}, []any{10, [][]float32{{50}, {0}}})

	fsys = texts("a", strings.Repeat("a", 20*128+1), "b", strings.Repeat("b", 30*128+1))
	b = expect.Must(Open(fsys, "a", Options{Task: NextToken, Test: "b"}))
	wantEqual(t, "another text", []any{b.Train.Len(), b.Test.Len(), contents(b.Test)[0][0]},
		[]any{20, 30, float32('b')})
	if scored := expect.Must(Open(fsys, "a", Options{Purpose: Scoring, Encoding: b.Encoding})); !scored.AllRows {
		t.Error("text that was trained on is scored as a test split")
	}
}

func TestAChangedCopyOfATableTestsOnNoTrainedRow(t *testing.T) {
	table := func(first, rows int, line func(i int) string) string {
		return made("a,b,y", rows, func(i int, _ *rand.Rand) string { return line(first + i) })
	}
	plain := func(i int) string { return fmt.Sprintf("%d.25,%d,%d.5", i*37%1009, i%7, i) }
	b := expect.Must(openBytes(table(0, 200, plain), Options{Seed: 1}))
	further := Options{Seed: 2, Encoding: b.Encoding}
	for name, text := range map[string]string{
		"a cell":   strings.Replace(table(0, 200, plain), "\n37.25,", "\n38.75,", 1),
		"a label":  strings.Replace(table(0, 200, plain), ",1.5\n", ",1.75\n", 1),
		"a column": strings.ReplaceAll(table(0, 200, plain), ".25,", ".3,"),
	} {
		edited := expect.Must(openBytes(text, further))
		wantEqual(t, name, rowsOf(edited.Test, b.Encoding), rowsOf(b.Test, b.Encoding))
	}
	other := expect.Must(openBytes(table(200, 200, plain), further))
	wantEqual(t, "the test rows of another table", other.Test.Len(), 40)
	reversed := func(i int) string { return plain(199 - i) }
	for _, text := range []string{table(0, 260, plain), table(1, 199, plain), table(0, 200, reversed)} {
		for _, e := range []*Encoding{b.Encoding, other.Encoding} {
			_, err := openBytes(text, Options{Encoding: e})
			expect.Error(t, err, "--test")
			expect.Must(openBytes(text, Options{Encoding: e, Test: TestNone}))
		}
	}
}

func TestDaysOfAMonthOrAYearAreNumbers(t *testing.T) {
	for _, days := range []int{31, 365} {
		text := made("x,day,y", days, func(i int, r *rand.Rand) string {
			return fmt.Sprintf("%d,%d,%d.5", r.IntN(9), i+1, i)
		})
		b := expect.Must(openBytes(text, Options{Features: true}))
		wantEqual(t, "the kind", b.Encoding.Table.Inputs[1].Kind, "number")
		wantEqual(t, "the test rows", b.Encoding.Holdout.Rows, TestRandom)
	}
}

func TestAnExtendedFolderOfImagesNeedsTheTestOption(t *testing.T) {
	fsys := greyFiles(vehicles(10)...)
	b := expect.Must(Open(fsys, ".", Options{}))
	fsys["car/new.png"] = greyFiles("new.png")["new.png"]
	_, err := Open(fsys, ".", Options{Encoding: b.Encoding})
	expect.Error(t, err, "--test")
}
