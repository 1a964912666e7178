package bench

import (
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/device"
)

func allReduceBenchmarks() []benchmark {
	return []benchmark{allReduceBenchmark("1KiB", 1<<8), allReduceBenchmark("4MiB", 1<<20), allReduceBenchmark("64MiB", 1<<24)}
}

func allReduceBenchmark(size string, floats int) benchmark {
	return benchmark{name: "allreduce/" + size, measure: func(r *runner) (Line, error) {
		a, err := newAllReduce(r, floats)
		if err != nil {
			return Line{}, err
		}
		t, err := r.time(a.loop)
		if err != nil {
			return Line{}, err
		}
		line := t.microseconds()
		line.Devices, err = r.sumOverTasks(r.Devices)
		return line, err
	}}
}

// allReduce sums a slice from each device into one that all of them can read.
type allReduce struct {
	*runner
	group   *collective.Group
	sources [][]float32
	local   []float32 // the sum over this task's devices
	sum     []float32 // the sum over all tasks
}

func newAllReduce(r *runner, floats int) (*allReduce, error) {
	if need := int64(r.Devices+2) * int64(floats) * 4; need > device.Memory() {
		return nil, fmt.Errorf("%d devices need %d MiB, more than this process may hold; use fewer", r.Devices, need>>20)
	}
	group, err := collective.NewGroup(r.Devices, r.set)
	if err != nil {
		return nil, err
	}
	// Untouched memory is one page of zeros, which would stay in the cache.
	ones := func() []float32 { return slices.Repeat([]float32{1}, floats) }
	a := &allReduce{runner: r, group: group, sources: generate(r.Devices, ones), sum: ones()}
	switch {
	case r.Cluster == nil:
		a.local = a.sum
	case r.Devices == 1:
		a.local = a.sources[0]
	default:
		a.local = ones()
	}
	return a, nil
}

// loop runs a goroutine for each device, as the peers run a process.
func (a *allReduce) loop(calls int) error {
	var devices errgroup.Group
	for i := range a.sources {
		devices.Go(func() error {
			for range calls {
				if err := a.once(i); err != nil {
					a.group.Abort(err)
					return err
				}
			}
			return nil
		})
	}
	return devices.Wait()
}

// once goes through shared memory, and then, on device 0, through the cluster.
func (a *allReduce) once(i int) error {
	rank := a.group.Rank(i)
	if a.Cluster == nil || a.Devices > 1 {
		if err := collective.AllReduceShared(a.ctx, rank, collective.Sum, a.local, a.sources[i]); err != nil || a.Cluster == nil {
			return err
		}
	}
	if i == 0 {
		if err := a.Cluster.StartAllReduce(a.sum, a.local, collective.Sum)(); err != nil {
			return err
		}
	}
	return collective.Barrier(a.ctx, rank)
}
