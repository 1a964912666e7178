package collective_test

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/pdev/pdev/collective"
)

var background = context.Background()

func newGroup(t interface{ Fatal(...any) }, n int) *collective.Group {
	g, err := collective.NewGroup(n, nil)
	if err != nil {
		t.Fatal(err)
	}
	return g
}

func onEachRank(g *collective.Group, f func(i int, r *collective.Rank) error) []error {
	errs := make([]error, g.Len())
	var all sync.WaitGroup
	for i := range errs {
		all.Go(func() { errs[i] = f(i, g.Rank(i)) })
	}
	all.Wait()
	return errs
}

func TestCollectivesMatchTheirDefinitions(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ranks, op := rapid.IntRange(1, 7).Draw(t, "ranks"), rapid.SampledFrom(ops).Draw(t, "op")
		n := rapid.OneOf(rapid.IntRange(0, 9), rapid.IntRange(3000, 9000)).Draw(t, "length")
		root := rapid.IntRange(0, ranks-1).Draw(t, "root")
		srcs := randomSources(rapid.Uint64().Draw(t, "seed"), ranks, n)
		want, shared, parts := leftFold(op, srcs), make([]float32, n), make([][]float32, ranks)
		for i := range n {
			parts[i%ranks] = append(parts[i%ranks], 0)
		}
		err := errors.Join(onEachRank(newGroup(t, ranks), func(i int, r *collective.Rank) error {
			var faults error
			check := func(name string, err error, got, want []float32) {
				if err != nil || !equal(got, want) {
					faults = errors.Join(faults, errors.New(name+" is wrong"), err)
				}
			}
			dst, all := make([]float32, n), make([]float32, n*ranks)
			inPlace, copied := slices.Clone(srcs[i]), slices.Clone(srcs[i])
			check("AllReduce", collective.AllReduce(background, r, op, dst, srcs[i]), dst, want)
			check("AllReduce in place", collective.AllReduce(background, r, op, inPlace, inPlace), inPlace, want)
			check("AllReduceShared", collective.AllReduceShared(background, r, op, shared, srcs[i]), shared, want)
			check("AllGather", collective.AllGather(background, r, all, srcs[i]), all, slices.Concat(srcs...))
			check("Broadcast", collective.Broadcast(background, r, copied, root), copied, srcs[root])
			check("ReduceScatter", collective.ReduceScatter(background, r, op, parts[i], srcs[i]), nil, nil)
			err := collective.Barrier(background, r)
			check("ReduceScatter and Barrier", err, slices.Concat(parts...), want)
			return faults
		})...)
		if err != nil {
			t.Fatal(err)
		}
	})
}

func TestManyRanksOnOneCoreStayInStep(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	const ranks = 128
	total := []int64{0}
	if err := errors.Join(onEachRank(newGroup(t, ranks), func(i int, r *collective.Rank) error {
		for step := range int64(50) {
			err := collective.AllReduceShared(background, r, collective.Sum, total, []int64{step + int64(i)})
			if err != nil || total[0] != step*ranks+ranks*(ranks-1)/2 {
				return errors.Join(errors.New("a wrong sum"), err)
			}
		}
		return nil
	})...); err != nil {
		t.Fatal(err)
	}
}

func TestMistakesNameTheRanksAndLeaveTheGroupUsable(t *testing.T) {
	g := newGroup(t, 3)
	floats := func(n int) []float32 { return make([]float32, n) }
	for want, mistake := range map[string]func(r *collective.Rank) error{
		"rank:0, rank:2: AllReduce (Sum) of 2 float32; " +
			"rank:1: AllReduce (Sum) of 3 float32": func(r *collective.Rank) error {
			return collective.AllReduce(background, r, collective.Sum, floats(3), floats(3))
		},
		"rank:1: AllReduce (Sum) of 2 int32": func(r *collective.Rank) error {
			return collective.AllReduce(background, r, collective.Sum, make([]int32, 2), make([]int32, 2))
		},
		"rank:1: AllReduce (Max)": func(r *collective.Rank) error {
			return collective.AllReduce(background, r, collective.Max, floats(2), floats(2))
		},
		"rank:1: Barrier": func(r *collective.Rank) error { return collective.Barrier(background, r) },
		"rank:1: Op(9) is not": func(r *collective.Rank) error {
			return collective.AllReduce(background, r, 9, floats(2), floats(2))
		},
		"rank:1: AllGather of 2 float32 needs a destination of 6": func(r *collective.Rank) error {
			return collective.AllGather(background, r, floats(5), floats(2))
		},
		"overlaps": func(r *collective.Rank) error {
			x := floats(3)
			return collective.AllReduce(background, r, collective.Sum, x[1:], x[:2])
		},
		"the ranks are 0 to 2": func(r *collective.Rank) error {
			return collective.Broadcast(background, r, floats(2), 3)
		},
	} {
		for i, err := range onEachRank(g, func(i int, r *collective.Rank) error {
			if i == 1 {
				return mistake(r)
			}
			x := []float32{1, 2}
			err := collective.AllReduce(background, r, collective.Sum, x, x)
			if x[0] != 1 {
				return errors.New("data moved")
			}
			return err
		}) {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("rank %d got %v, want %q", i, err, want)
			}
		}
		barrier := func(_ int, r *collective.Rank) error { return collective.Barrier(background, r) }
		if err := errors.Join(onEachRank(g, barrier)...); err != nil {
			t.Fatal(err)
		}
	}
	for _, err := range onEachRank(g, func(_ int, r *collective.Rank) error {
		return collective.AllReduceShared(background, r, collective.Sum, floats(2), floats(2))
	}) {
		if err == nil || !strings.Contains(err.Error(), "different destinations") {
			t.Errorf("unshared destinations: %v", err)
		}
	}
	if _, err := collective.NewGroup(0, nil); err == nil {
		t.Error("an empty group was accepted")
	}
}

func TestAbortReleasesEveryWaiterWithItsCause(t *testing.T) {
	g, cause := newGroup(t, 4), errors.New("device 3 failed")
	for i, err := range onEachRank(g, func(i int, r *collective.Rank) error {
		if i == 3 {
			time.Sleep(5 * time.Millisecond) // until the others are parked
			g.Abort(cause)
			g.Abort(errors.New("a later cause"))
		}
		return collective.Barrier(background, r)
	}) {
		if !errors.Is(err, cause) || !errors.Is(g.CheckHealth(background), cause) {
			t.Errorf("rank %d: %v", i, err)
		}
	}
}

func TestOneRanksDeadlineReleasesEveryWaiter(t *testing.T) {
	ctx, cancel := context.WithTimeout(background, 50*time.Millisecond)
	defer cancel()
	errs := onEachRank(newGroup(t, 3), func(i int, r *collective.Rank) error {
		if i == 2 {
			return nil
		}
		return collective.Barrier([]context.Context{ctx, background}[i], r)
	})
	if !errors.Is(errs[0], context.DeadlineExceeded) || !errors.Is(errs[1], context.DeadlineExceeded) {
		t.Errorf("got %v", errs)
	}
}

// Under the race detector this also shows that no rank touches the slice of one that has returned.
func TestAbortAtAnyMomentStopsAllRanksAtOneCollective(t *testing.T) {
	for trial := range 200 {
		g, completed := newGroup(t, 3), make([]int, 3)
		time.AfterFunc(time.Duration(trial)*time.Microsecond, func() { g.Abort(nil) })
		onEachRank(g, func(i int, r *collective.Rank) error {
			x := make([]int32, 1+trial%2*5000)
			for collective.AllReduce(background, r, collective.Sum, x, x) == nil {
				completed[i]++
			}
			clear(x)
			return nil
		})
		if slices.Min(completed) != slices.Max(completed) {
			t.Fatalf("the ranks completed %v collectives", completed)
		}
	}
}

func TestHealthCheckNamesTheLateRank(t *testing.T) {
	g, first := newGroup(t, 2), make(chan error)
	go func() { first <- collective.Barrier(background, g.Rank(0)) }()
	var err error
	for err == nil { // until rank 0 has entered
		ctx, cancel := context.WithTimeout(background, time.Millisecond)
		err = g.CheckHealth(ctx)
		cancel()
	}
	if !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), "waiting for rank:1:") {
		t.Errorf("got %v", err)
	}
	if err := errors.Join(collective.Barrier(background, g.Rank(1)), <-first, g.CheckHealth(background)); err != nil {
		t.Error(err)
	}
}

func BenchmarkAllReduce(b *testing.B) {
	for _, size := range []struct {
		name   string
		floats int
	}{{"1KiB", 1 << 8}, {"4MiB", 1 << 20}, {"64MiB", 1 << 24}} {
		for _, form := range []string{"shared", "in-place"} {
			b.Run(size.name+"/"+form, func(b *testing.B) {
				g, shared := newGroup(b, runtime.GOMAXPROCS(0)), slices.Repeat([]float32{0}, size.floats)
				var srcs [][]float32
				for range g.Len() {
					srcs = append(srcs, slices.Repeat([]float32{0}, size.floats))
				}
				b.ReportAllocs()
				b.ResetTimer()
				if err := errors.Join(onEachRank(g, func(i int, r *collective.Rank) (err error) {
					for step := 0; step < b.N && err == nil; step++ {
						if form == "shared" {
							err = collective.AllReduceShared(background, r, collective.Sum, shared, srcs[i])
						} else {
							err = collective.AllReduce(background, r, collective.Sum, srcs[i], srcs[i])
						}
					}
					return err
				})...); err != nil {
					b.Fatal(err)
				}
			})
		}
	}
}
