package bench

import (
	"sync"

	"github.com/pdev/pdev/kernels"
)

func ceilingBenchmarks() []benchmark {
	return []benchmark{
		{name: "fma/one-core", oneCore: true, measure: func(r *runner) (Line, error) { return r.ceiling(1) }},
		{name: "fma/all-cores", measure: func(r *runner) (Line, error) { return r.ceiling(r.cores) }},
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

// shareOfCeiling returns a rate as a fraction of the ceiling of the devices' cores.
func (r *runner) shareOfCeiling(gflops float64) (float64, error) {
	ceiling, err := r.ceiling(min(r.Devices, r.cores))
	return gflops / ceiling.Value, err
}
