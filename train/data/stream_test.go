package data

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/format/source"
	"github.com/pdev/pdev/internal/testing/expect"
)

var _ Stream = (*sql.Rows)(nil)

// batchesOf returns the rows that are read of some batches: each one's number, first input and target.
func batchesOf(t *testing.T, d Dataset, cfg LoaderConfig, count int) (rows []string) {
	loader := expect.Must(NewLoader(t.Context(), d, cfg))
	defer loader.Close()
	for range count {
		b := expect.Must(loader.Next())
		spans := [][2]int{{0, len(b.Rows)}}
		if cfg.Spans != nil {
			spans = cfg.Spans(len(b.Rows))
		}
		for _, span := range spans {
			for i := span[0]; i < span[1]; i++ {
				input := eager.Data[float32](b.Fields[0])[i*d.Fields()[0].Size()]
				rows = append(rows, fmt.Sprint(b.Position, b.Rows[i], input, eager.Data[int32](b.Fields[1])[i]))
			}
		}
	}
	return rows
}

func TestAStreamedTableIsTheOneInMemory(t *testing.T) {
	text := made("x,skewed,when,shop,says,y", 3000, func(i int, r *rand.Rand) string {
		return fmt.Sprintf("%v,%v,%s,%s,%s,%s", r.NormFloat64(), math.Exp(2*r.NormFloat64()), day(i/10, "2006-01-02"),
			pick(r, "north North south NA east"), strings.Repeat(pick(r, "good bad fine poor")+" ", 5+r.IntN(30)),
			[]string{"a", "b", "", "c"}[i/750])
	})
	for _, test := range []string{"", TestRandom} {
		opts := Options{Features: true, Seed: 5, Test: test}
		want := expect.Must(openBytes(text, opts))
		got := expect.Must(open(texts("f", text), "f", opts, source.NewBudget(300_000)))
		if want.Streamed || !got.Streamed || onDisk(got.Train) == nil || got.InOrder != (test == "") {
			t.Fatalf("got %+v", got)
		}
		wantEqual(t, "encoding", got.Encoding, want.Encoding)
		wantEqual(t, "notes", got.Notes, want.Notes)
		wantEqual(t, "test rows", contents(got.Test), contents(want.Test))
		wantEqual(t, "some rows", contents(got.Train, 7, 8, 9, 1500, 2), contents(want.Train, 7, 8, 9, 1500, 2))
		rest, held, err := got.Split(0.1, 3)
		wantRest, wantHeld, _ := want.Split(0.1, 3)
		wantEqual(t, "validation", contents(expect.Must(held, err)), contents(wantHeld))
		wantEqual(t, "fingerprint", expect.Must(Fingerprint(rest)), expect.Must(Fingerprint(wantRest)))

		whole := LoaderConfig{Batch: 500, Shuffle: true, Seed: 9}
		resumed, third, pieces := whole, whole, whole
		resumed.Start = Position{Epoch: 2, Batch: 2}
		third.Rows = func(total int) (lo, hi int) { return total / 3, 2 * total / 3 }
		pieces.Spans = func(rows int) [][2]int { return [][2]int{{1, 4}, {5, 5}, {rows / 2, rows}} }
		for _, cfg := range []LoaderConfig{whole, resumed, third, pieces, {Batch: 500}} {
			wantEqual(t, "batches", batchesOf(t, rest, cfg, 7), batchesOf(t, wantRest, cfg, 7))
		}
	}
}

func TestAnEpochsCopyHasOnlyTheTasksRows(t *testing.T) {
	text := made("x,y", 4000, func(i int, _ *rand.Rand) string { return fmt.Sprint(i*i, ",", i%2) })
	d := expect.Must(openBytes(text, Options{Test: TestNone, StreamAbove: 1})).Train
	spans := func(int) [][2]int { return [][2]int{{10, 35}} }
	loader := expect.Must(NewLoader(t.Context(), d,
		LoaderConfig{Batch: 100, Shuffle: true, Spans: spans, Start: Position{Batch: 30}}))
	defer loader.Close()
	copied := 0
	for place := range d.Len() {
		if loader.batches.copy.records.Get(place) != nil {
			copied++
		}
	}
	wantEqual(t, "rows", copied, 10*25)

	ctx, cancel := context.WithCancelCause(t.Context())
	cancel(errors.New("enough"))
	_, err := openBytes(text, Options{Context: ctx})
	expect.Error(t, err, "enough")
}

func TestColumnsOfMoreValuesThanAreListed(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes a second")
	}
	// Each code is there twice, so that is no identifier. The first 80,800 are the training rows'.
	const rows, codes = 202_000, 101_000
	text := made("key,code,y", rows, func(i int, _ *rand.Rand) string { return fmt.Sprintf("k%x,c%x,%d", i, i/2, i%2) })
	b := features(t, text, Options{Test: TestLast})
	if in := b.Encoding.Table.Inputs; len(in) != 1 || in[0].Name != "code" || len(in[0].Values) != codes*4/5 {
		t.Errorf("got %d inputs", len(in))
	}
	wantEqual(t, "unseen", b.Unseen, rows/5)
	b = features(t, text, Options{Test: TestNone, Ignore: []string{"key"}})
	ids := contents(b.Train, rows-4, rows-3, rows-2, rows-1)[0]
	if b.Encoding.Table.Inputs[0].Buckets != 1<<18 || ids[0] != ids[1] || ids[1] == ids[2] || ids[2] != ids[3] {
		t.Errorf("the last rows have %v", ids)
	}
}

// cells is a stream of rows in memory.
type cells struct {
	rows [][]any
	at   int
	err  error
}

func (c *cells) Columns() ([]string, error) { return []string{"x", "price", "y"}, nil }
func (c *cells) Next() bool                 { c.at++; return c.at <= len(c.rows) }
func (c *cells) Err() error                 { return c.err }

func (c *cells) Scan(dest ...any) error {
	for j, value := range c.rows[c.at-1] {
		*dest[j].(*any) = value
	}
	return nil
}

func TestAStreamIsTheTableOfItsRows(t *testing.T) {
	rows := [][]any{{int64(1), []byte("2.50"), "a"}, {nil, "3.25", "b"}, {int64(4), nil, "a"}, {int64(5), 0.5, nil}}
	want := expect.Must(openBytes("x,price,y\n1,2.5,a\n,3.25,b\n4,,a\n5,0.5,\n", Options{Features: true}))
	got := expect.Must(OpenStream(&cells{rows: rows}, Options{Features: true}))
	wantEqual(t, "encoding", got.Encoding, want.Encoding)
	wantEqual(t, "rows", contents(got.Train), contents(want.Train))

	_, err := OpenStream(&cells{rows: rows, err: errors.New("the connection broke")}, Options{})
	expect.Error(t, err, "connection broke")
	_, err = OpenStream(&cells{rows: append(slices.Clone(rows), []any{struct{}{}, 1, "a"})}, Options{})
	expect.Error(t, err, `row 5, column "x"`)
}

func TestFromBatches(t *testing.T) {
	batches := func(all ...[]float32) func(func([]eager.Buffer, error) bool) {
		return func(yield func([]eager.Buffer, error) bool) {
			for _, values := range all {
				b, err := eager.BufferOf(values, 2, len(values)/2)
				if !yield([]eager.Buffer{b}, err) {
					return
				}
			}
		}
	}
	d := expect.Must(FromBatches(batches([]float32{1, 2, 3, 4}, []float32{5, 6, 7, 8})))
	wantEqual(t, "rows", contents(d, 3, 0, 1), [][]float32{{7, 8, 1, 2, 3, 4}})
	_, err := FromBatches(batches([]float32{1, 2, 3, 4}, []float32{5, 6}))
	expect.Error(t, err, "the first had")
}

// counter is a stream of the numbers below 9,000, with one of them changed.
type counter struct{ row, changed int }

func (*counter) Columns() ([]string, error) { return []string{"x", "y"}, nil }
func (*counter) Err() error                 { return nil }
func (c *counter) Next() bool               { c.row++; return c.row < 9000 }

func (c *counter) Scan(dest ...any) error {
	*dest[0].(*any), *dest[1].(*any) = c.row, c.row%2 == 0 != (c.row == c.changed)
	return nil
}

func TestAStreamIsComparedWhole(t *testing.T) {
	const sample = 64 << 10 // the first 8,192 rows
	for _, above := range []int64{0, 1} {
		seen := map[string]bool{}
		for _, changed := range []int{0, 8990} {
			b := expect.Must(OpenStream(&counter{changed: changed}, Options{Test: TestNone, StreamAbove: above}))
			rest, _, err := b.Split(0.01, 1)
			seen[expect.Must(fingerprint(t.Context(), expect.Must(rest, err), sample))] = true
		}
		wantEqual(t, "fingerprints", len(seen), 2)
	}
}
