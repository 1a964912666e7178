package acceptance

import (
	"errors"
	"fmt"
	"io"
	"runtime"
	"runtime/pprof"
	"slices"
	"sync"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/testenv"
	"github.com/pdev/pdev/parallel"
)

// together runs f on several goroutines, and fails on any error or a hang.
func together(t *testing.T, goroutines int, f func(i int) error) {
	t.Helper()
	errs := make([]error, goroutines)
	var group sync.WaitGroup
	for i := range goroutines {
		group.Go(func() { errs[i] = f(i) })
	}
	if err := finishes(group.Wait); err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// meanwhile repeats f in the background until the test ends.
func meanwhile(t *testing.T, f func()) {
	var group sync.WaitGroup
	group.Go(func() {
		for t.Context().Err() == nil {
			f()
		}
	})
	t.Cleanup(group.Wait)
}

func TestTrainingOn256Devices(t *testing.T) {
	inBothModes(t, func(t *testing.T, run mode) { expectOneDevicesTraining(t, newDevice(t, 256).Context(), run) })
}

func expectTrainingIn(t *testing.T, hidden, rows int, worlds ...world) {
	t.Helper()
	inBothModes(t, func(t *testing.T, run mode) {
		for _, w := range worlds {
			err := w.run(func(c *eager.Context, _ int) error { return trainsAsOneDevice(c, run, hidden, rows) })
			if err != nil {
				t.Errorf("on %v: %v", w, err)
			}
		}
	})
}

func TestTrainingWithManyWorkers(t *testing.T) { expectTrainingIn(t, 512, 70, world{48}) }

// The gradients fill several buckets, which travel during the backward pass.
func TestTrainingALargeModelOnSeveralTasks(t *testing.T) { expectTrainingIn(t, 6000, 5, world{2, 1}) }

func TestTrainingWhenGOMAXPROCSDropsToOne(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	expectTrainingIn(t, 96, 101, world{4}, world{2, 2})
}

func TestTrainingUnderConstantCollection(t *testing.T) {
	meanwhile(t, runtime.GC)
	expectTrainingIn(t, 96, 101, world{3}, world{2, 1})
}

func TestTrainingBesideABusyNeighbour(t *testing.T) {
	for range runtime.GOMAXPROCS(0) {
		meanwhile(t, func() {})
	}
	inBothModes(t, func(t *testing.T, run mode) { expectOneDevicesTraining(t, newDevice(t, 0).Context(), run) })
}

func TestTrainingUnderTheProfiler(t *testing.T) {
	if pprof.StartCPUProfile(io.Discard) == nil { // else one is running already
		defer pprof.StopCPUProfile()
	}
	expectTrainingIn(t, 512, 300, world{2})
}

func TestTwoParallelDevicesAtOnce(t *testing.T) {
	inBothModes(t, func(t *testing.T, run mode) {
		devices := list(newDevice(t, 2), newDevice(t, 3))
		together(t, 4, func(i int) error { return trainsAsOneDevice(devices[i%2].Context(), run, 96, 101) })
	})
}

func TestManyGoroutinesShareADeviceAndAFunction(t *testing.T) {
	inBothModes(t, func(t *testing.T, run mode) {
		dev := newDevice(t, 3)
		n := mustNetwork(t, dev.Context(), 96)
		predict := run(func(c *eager.Context, in []*tensor) ([]*tensor, error) { return list(n.logits(c, in[0])), nil })
		together(t, 16, func(i int) error {
			for k := range 12 {
				c, x := dev.Context(), examples(i, 1+(7*i+k)%45*2)[0] // more sizes than the cache holds
				got, err := floats(c, first(predict(c, list(x))))
				want, _ := floats(c, n.logits(eager.NewContext(), x))
				err = errors.Join(err, differ(got, want, 1e-12))
				if err != nil {
					return err
				}
			}
			return nil
		})
	})
}

func TestConcurrentCallsThatWriteOneVariableTakeTurns(t *testing.T) {
	const writers, calls, size = 4, 100, 40_000
	dev := newDevice(t, 2)
	c := dev.Context()
	up := eager.NewVariable("up", c.Fill(eager.Float32, 0, size))
	down := eager.NewVariable("down", c.Fill(eager.Float32, 0, size))
	count := func(a, b *eager.Variable, by float64) body {
		return traced(func(c *eager.Context, _ []*tensor) ([]*tensor, error) {
			return nil, errors.Join(c.Assign(a, c.AddScalar(c.Read(a), by)), c.Assign(b, c.AddScalar(c.Read(b), -by)))
		})
	}
	steps := list(count(up, down, 1), count(down, up, -1)) // which name the variables in opposite orders
	balance := traced(func(c *eager.Context, _ []*tensor) ([]*tensor, error) {
		return list(c.Max(c.Abs(c.Add(c.Read(up), c.Read(down))))), nil
	})
	together(t, writers+2, func(i int) error {
		c := dev.Context()
		for range calls {
			var gap *tensor
			switch i {
			case writers:
				gap = first(balance(c, nil))
			case writers + 1:
				snapshot := c.Read(up)
				gap = c.Sub(c.Max(snapshot), c.Min(snapshot))
			default:
				if _, err := steps[i%2](c, nil); err != nil {
					return err
				}
				continue
			}
			if v, err := gap.Item(); err != nil || v != 0 {
				return fmt.Errorf("a reader saw half of an update: %v, %w", v, err)
			}
		}
		return nil
	})
	expect(t, c, c.Min(c.Read(up)), writers*calls)
}

func TestSnapshotsNeverChange(t *testing.T) {
	inBothModes(t, func(t *testing.T, run mode) {
		c := newDevice(t, 2).Context()
		n := mustNetwork(t, c, 96)
		w, step := n.weights[0], run(n.step)
		returned := run(func(c *eager.Context, _ []*tensor) ([]*tensor, error) { return list(c.Read(w)), nil })
		ways := list(
			func() *tensor { return c.Read(w) },
			func() *tensor { return c.Slice(c.Read(w), 0, 1, 3) },
			func() *tensor { return parallel.Shard(c, c.Read(w)) },
			func() *tensor { return first(returned(c, nil)) },
			func() *tensor { return c.Read(eager.NewVariable("copy", c.Read(w))) },
			func() *tensor { // a tensor that the variable then holds
				x := c.Neg(c.Read(w))
				_ = c.Assign(w, x)
				return x
			})
		var snapshots []*tensor
		var then [][]float64
		for i := range 3 * len(ways) {
			snapshots = append(snapshots, ways[i%len(ways)]())
			numbers, _ := floats(c, snapshots[i])
			then = append(then, numbers)
			for range 2 {
				if err := c.Scope(func() error { _, err := step(c, examples(i, 9)); return err }); err != nil {
					t.Fatal(err)
				}
			}
		}
		for i, snapshot := range snapshots {
			if now, err := floats(c, snapshot); err != nil || !slices.Equal(now, then[i]) {
				t.Errorf("snapshot %d changed: %v", i, err)
			}
		}
	})
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // pools let go only in the second
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// expectFlatMemory runs f for each of count steps, of which the first fifth warm up.
func expectFlatMemory(t *testing.T, count int, f func(i int) error) {
	t.Helper()
	var warm int64
	for i := range count {
		if i == count/5 {
			warm = liveHeap()
		}
		if err := f(i); err != nil {
			t.Fatal(err)
		}
	}
	if grown := liveHeap() - warm; grown > 1<<19 {
		t.Errorf("the heap grew from %d bytes by %d", warm, grown)
	}
	runtime.KeepAlive(f)
}

func TestAThousandBatchSizesNeedFlatMemory(t *testing.T) {
	testenv.Long(t)
	inBothModes(t, func(t *testing.T, run mode) {
		c, all := newDevice(t, 2).Context(), examples(0, 1000)
		step := run(mustNetwork(t, c, 4).step)
		expectFlatMemory(t, 1000, func(i int) error {
			return c.Scope(func() error {
				rows := 1 + i*617%1000
				_, err := step(c, list(c.Slice(all[0], 0, 0, rows), c.Slice(all[1], 0, 0, rows)))
				return err
			})
		})
	})
}

func TestAMillionStepsNeedFlatMemory(t *testing.T) {
	testenv.Long(t)
	c, w := newDevice(t, 2).Context(), weight(0)
	step := traced(func(c *eager.Context, in []*tensor) ([]*tensor, error) {
		return nil, c.Assign(w, c.Add(c.Read(w), allSum(c, in)))
	})
	in := list(pair(c, 1, 2))
	expectFlatMemory(t, 1_000_000, func(int) error { _, err := step(c, in); return err })
	expect(t, c, c.Read(w), 3_000_000)
}
