package bench

import (
	"slices"
	"sync"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/kernels"
)

func ceilingBenchmarks() []benchmark {
	return []benchmark{
		{name: "fma/one-core", oneCore: true, measure: func(r *runner) (Line, error) { return r.ceiling(1) }},
		{name: "fma/all-cores", measure: func(r *runner) (Line, error) { return r.ceiling(r.cores) }},
		{name: "memory/all-cores", measure: (*runner).bandwidth},
	}
}

// team is the cores that a ceiling is measured on. It is the same on every task, so
// that all of them measure or none does.
type team struct {
	cores    int
	allTasks bool
}

// ceiling returns the rate of multiply-adds on some cores of each task. It is the
// best of the windows, as in peers/limit.c, since noise can only lower it.
func (r *runner) ceiling(cores int) (Line, error) {
	all, err := r.sumOverTasks(cores)
	if err != nil {
		return Line{}, err
	}
	key := team{all, r.Cluster != nil}
	t, known := r.ceilings[key]
	if !known {
		t, err = r.time(func(calls int) error {
			var burners sync.WaitGroup
			for range cores {
				burners.Go(func() {
					for range calls {
						kernels.BurnFMA(r.set)
					}
				})
			}
			burners.Wait()
			return r.agree(nil)
		})
		if err != nil {
			return Line{}, err
		}
		r.ceilings[key] = t
	}
	line := t.line(1e-9*float64(all)*float64(kernels.BurnFMA(r.set))/t.best, gigaflops)
	line.Devices = all
	return line, nil
}

// bandwidth returns the best rate at which the cores of all tasks read far more memory than caches hold.
func (r *runner) bandwidth() (Line, error) {
	const elements = 1 << 28
	all, err := r.sumOverTasks(r.cores)
	if err != nil {
		return Line{}, err
	}
	half := elements / all / 2 // of a core's share
	buffer, err := eager.NewBuffer(eager.Spec{DType: eager.Float32, Shape: []int{r.cores, 2 * half}})
	if err := r.agree(err); err != nil {
		return Line{}, err
	}
	onEachCore := func(work func(share []float32)) {
		var cores sync.WaitGroup
		for share := range slices.Chunk(eager.Data[float32](buffer), 2*half) {
			cores.Go(func() { work(share) })
		}
		cores.Wait()
	}
	onEachCore(func(share []float32) { kernels.Fill(r.set, share, 1) }) // Untouched pages are all one page.
	t, err := r.time(func(calls int) error {
		onEachCore(func(share []float32) {
			for range calls {
				kernels.Dot(r.set, share[:half], share[half:])
			}
		})
		return r.agree(nil)
	})
	if err != nil {
		return Line{}, err
	}
	line := t.line(1e-9*float64(all)*float64(2*half*eager.Float32.Size())/t.best, "GB/s")
	line.Devices = all
	return line, nil
}

// shareOfCeiling returns a rate as a fraction of the ceiling of the devices' cores.
func (r *runner) shareOfCeiling(gflops float64) (float64, error) {
	ceiling, err := r.ceiling(min(r.Devices, r.cores))
	return gflops / ceiling.Value, err
}
