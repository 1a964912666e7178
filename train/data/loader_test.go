package data

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/data/order"
	"github.com/pdev/pdev/internal/testing/expect"
)

// counting has one field, the row's index. It calls before ahead of each Read.
type counting struct {
	length int
	before func(rows []int) error
}

func (c counting) Len() int             { return c.length }
func (c counting) Fields() []eager.Spec { return []eager.Spec{{DType: eager.Int32}} }

func (c counting) Read(rows []int, dst []eager.Buffer) error {
	if c.before != nil {
		if err := c.before(rows); err != nil {
			return err
		}
	}
	for i, row := range rows {
		eager.Data[int32](dst[0])[i] = int32(row)
	}
	return nil
}

func countingInMemory(n int) Dataset {
	values := make([]int32, n)
	for i := range values {
		values[i] = int32(i)
	}
	return expect.Must(FromBuffers(expect.Must(eager.BufferOf(values, n))))
}

func values(b *Batch) (rows []int) {
	for _, v := range eager.Data[int32](b.Fields[0]) {
		rows = append(rows, int(v))
	}
	return rows
}

// The expected orders come from the same algorithm, written in Python.
func TestOrderIsFixedForGood(t *testing.T) {
	l := expect.Must(NewLoader(t.Context(), counting{length: 10}, LoaderConfig{Batch: 10, Shuffle: true, Seed: 42}))
	defer l.Close()
	wantEqual(t, "epoch 0", values(expect.Must(l.Next())), []int{4, 7, 9, 6, 1, 5, 2, 0, 8, 3})
	wantEqual(t, "epoch 1", values(expect.Must(l.Next())), []int{9, 5, 8, 6, 7, 3, 0, 2, 1, 4})
	_, test := (&Holdout{Rows: TestRandom, Seed: 42}).split(20, 4)
	wantEqual(t, "test split", test, []int{11, 12, 13, 15})
}

func TestEveryOrderIsEquallyLikely(t *testing.T) {
	counts := map[[3]int]int{}
	for epoch := range uint64(6000) {
		var drawn [3]int
		order.Permute(drawn[:], 0, epoch)
		counts[drawn]++
	}
	for drawn, n := range counts {
		if len(counts) != 6 || n < 880 || n > 1120 { // four standard deviations
			t.Errorf("%v came %d times in 6000, among %d orders", drawn, n, len(counts))
		}
	}
}

func TestTasksAndResumedRunsSeeTheSameBatches(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n, tasks := rapid.IntRange(1, 40).Draw(t, "rows"), rapid.IntRange(1, 4).Draw(t, "tasks")
		d := rapid.SampledFrom([]Dataset{counting{length: n}, countingInMemory(n)}).Draw(t, "data")
		cfg := LoaderConfig{
			Batch: rapid.IntRange(1, 45).Draw(t, "batch"), Shuffle: rapid.Bool().Draw(t, "shuffle"),
			Seed: rapid.Uint64().Draw(t, "seed"),
		}
		whole := expect.Must(NewLoader(context.Background(), d, cfg))
		defer whole.Close()
		var epoch []int
		for step := range 2 * whole.Batches() {
			want := expect.Must(whole.Next())
			var joined []int
			for task := range tasks {
				cfg.Start = Position{step / whole.Batches(), step % whole.Batches()}
				cfg.Rows = func(total int) (int, int) { return total * task / tasks, total * (task + 1) / tasks }
				l := expect.Must(NewLoader(context.Background(), d, cfg))
				got := expect.Must(l.Next())
				if got.Position != want.Position || got.Total != len(want.Rows) || got.Offset != len(joined) ||
					got.Fields[0].Shape[0] != len(got.Rows) {
					t.Fatalf("task %d got %+v of %+v", task, got, want)
				}
				joined = append(joined, values(got)...)
				l.Close()
			}
			if !slices.Equal(joined, values(want)) || !slices.Equal(joined, want.Rows) {
				t.Fatalf("the tasks read %v, and one alone %v", joined, values(want))
			}
			epoch = append(epoch, joined...)
			if want.Last != (len(epoch) == n) {
				t.Fatalf("Last is %v after %d rows", want.Last, len(epoch))
			} else if want.Last {
				if cfg.Shuffle {
					slices.Sort(epoch)
				}
				if !slices.Equal(epoch, order.Sequence(make([]int, n), 0)) {
					t.Fatalf("an epoch had the rows %v", epoch)
				}
				epoch = nil
			}
		}
	})
}

// prefetching returns a loader of one row a batch that has begun to read ahead,
// and whose next batch is row 2. Later rows call before.
func prefetching(ctx context.Context, before func(row int) error) *Loader {
	l := expect.Must(NewLoader(ctx, counting{1000, func(rows []int) error {
		if rows[0] >= 2 {
			return before(rows[0])
		}
		time.Sleep(maxLag)
		return nil
	}}, LoaderConfig{Batch: 1}))
	expect.Must(l.Next())
	expect.Must(l.Next())
	return l
}

func TestSlowReadsOverlapWithTheCaller(t *testing.T) {
	reading := make(chan int, 1000)
	l := prefetching(t.Context(), func(row int) error { reading <- row; return nil })
	defer l.Close()
	<-reading
	for row := 2; row < 100; row++ {
		b := expect.Must(l.Next())
		select {
		case <-reading:
		case <-time.After(10 * time.Second):
			t.Fatal("the next batch is not being read")
		}
		wantEqual(t, "the batch in use", values(b), []int{row})
	}
}

func TestFailuresOfADataset(t *testing.T) {
	broken := errors.New("broken")
	for want, fail := range map[string]func() error{
		"broken":              func() error { return broken },
		"panicked: oops":      func() error { panic("oops") },
		"ended its goroutine": func() error { runtime.Goexit(); return nil },
	} {
		l := prefetching(t.Context(), func(row int) error {
			if row == 3 {
				return fail()
			}
			return nil
		})
		wantEqual(t, "the batch before", values(expect.Must(l.Next())), []int{2})
		for range 2 {
			_, err := l.Next()
			expect.Error(t, err, want)
		}
		l.Close()
	}
	l := expect.Must(NewLoader(t.Context(), counting{5, func([]int) error { panic(broken) }}, LoaderConfig{Batch: 1}))
	if _, err := l.Next(); !errors.Is(err, broken) {
		t.Errorf("a panic in the first read: %v", err)
	}
}

func TestCancellationDoesNotWaitForARead(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	release := make(chan struct{})
	l := prefetching(ctx, func(int) error { <-release; return nil })
	time.AfterFunc(time.Millisecond, cancel)
	if _, err := l.Next(); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	close(release)
	l.Close()
	l.Close()
	_, err := l.Next()
	expect.Error(t, err, "closed")
}

func TestSteadyBatchesAllocateNothing(t *testing.T) {
	digits := expect.Must(Digits()).Train
	rest, _, _ := Split(digits, 0.1, 0)
	loaders := map[string]*Loader{"ahead": prefetching(t.Context(), func(int) error { return nil })}
	for name, d := range map[string]Dataset{
		"memory": digits, "subset": rest, "own": counting{length: 100},
		"table":  expect.Must(openBytes(fruit, Options{})).Train,
		"text":   expect.Must(openBytes(fruit, Options{Task: NextToken})).Train,
		"arrays": expect.Must(OpenPath("testdata/stored.npz", Options{})).Train,
	} {
		for _, shuffle := range []bool{false, true} {
			loaders[fmt.Sprint(name, shuffle)] = expect.Must(NewLoader(t.Context(), d,
				LoaderConfig{Batch: 5, Shuffle: shuffle}))
		}
	}
	for name, l := range loaders {
		if n := testing.AllocsPerRun(500, func() { expect.Must(l.Next()) }); n > 0 {
			t.Errorf("%s: %v allocations a batch", name, n)
		}
		l.Close()
	}
}

func TestRowsInOrderAreLent(t *testing.T) {
	rows := make([]int32, 1500)
	cfg := LoaderConfig{Batch: 1000, Rows: func(total int) (int, int) { return total / 2, total }}
	l := expect.Must(NewLoader(t.Context(), expect.Must(FromBuffers(expect.Must(eager.BufferOf(rows)))), cfg))
	defer l.Close()
	for _, want := range [][]int32{rows[500:1000], rows[1250:], rows[500:1000]} {
		if got := eager.Data[int32](expect.Must(l.Next()).Fields[0]); &got[0] != &want[0] || len(got) != len(want) {
			t.Error("the batch is not the data set's own memory")
		}
	}
}

func TestLoaderRefuses(t *testing.T) {
	for want, cfg := range map[string]LoaderConfig{
		"at least one row": {},
		"has 2 batches":    {Batch: 3, Start: Position{Batch: 2}},
		"not part of":      {Batch: 3, Rows: func(int) (int, int) { return 0, 3 }},
	} {
		_, err := NewLoader(t.Context(), counting{length: 5}, cfg)
		expect.Error(t, err, want)
	}
}

func BenchmarkNext(b *testing.B) {
	const rows = 60_000
	images := make([]byte, rows*784)
	for i := range images {
		images[i] = byte(order.Mix(uint64(i)))
	}
	bundle := expect.Must(Open(folder(npyOf("|u1", images, rows, 784), npyOf("|u1", make([]byte, rows), rows)), ".",
		Options{}))
	for _, c := range []struct {
		name string
		data Dataset
		cfg  LoaderConfig
	}{
		{"digits/ordered", expect.Must(Digits()).Train, LoaderConfig{Batch: 64}},
		{"digits/shuffled", expect.Must(Digits()).Train, LoaderConfig{Batch: 64, Shuffle: true}},
		{"images/shuffled", bundle.Train, LoaderConfig{Batch: 256, Shuffle: true}},
	} {
		b.Run(c.name, func(b *testing.B) {
			l := expect.Must(NewLoader(b.Context(), c.data, c.cfg))
			defer l.Close()
			b.ReportAllocs()
			for b.Loop() {
				expect.Must(l.Next())
			}
		})
	}
}
