package bench

import (
	"runtime"
	"time"

	"github.com/pdev/pdev/internal/scaling"
	"github.com/pdev/pdev/internal/system/heap"
)

// project estimates a job's rate on r.Project cores. Its calls alternate with calls on one core.
func (r *runner) project(j job) (Line, error) {
	runtime.GC()
	before := heap.InUse()
	many, err := scaling.NewStage(r.Project, r.Bfloat16)
	if err != nil {
		return Line{}, err
	}
	defer many.Close()
	many.OwnScratch(true)
	onMany, flops, err := j.start(many.Device)
	if err == nil {
		_, err = r.window(onMany, warmUpCalls)
	}
	if err != nil {
		return Line{}, err
	}
	runtime.GC()
	peak := max(heap.InUse()-before, 0)
	line := Line{Unit: samplesPerSecond, Devices: r.Project, Projected: true, PeakBytes: float64(peak)}
	many.OwnScratch(false)

	one, err := r.oneCore().newDevice()
	if err != nil {
		return Line{}, err
	}
	defer one.Close()
	onOne, _, err := j.start(one)
	if err != nil {
		return Line{}, err
	}
	calls, alone, err := r.alternate(many, onMany, onOne)
	if err != nil {
		return Line{}, err
	}
	p := many.Project(calls)
	line.Value, line.Speedup, line.Phases = float64(j.samples)/p.Seconds(), median(alone)/p.Seconds(), p.Phases
	line.GFLOPS = 1e-9 * line.Value * flops
	return line, nil
}

// alternate times both loops for as long as any other benchmark, and at least once a window.
func (r *runner) alternate(many scaling.Stage, onMany, onOne loop) (calls []scaling.Call, alone []float64, err error) {
	const mostCalls = 1000
	for start := time.Now(); len(calls) < windows || len(calls) < mostCalls && time.Since(start) < windows*r.Window; {
		var seconds [2]float64
		var call scaling.Call
		for i, work := range [...]loop{onOne, onMany} {
			// A short call is timed the second time, when the cache no longer holds the other's data.
			for range 2 {
				call, err = many.Time(func() (err error) {
					seconds[i], err = r.window(work, 1)
					return err
				})
				if err != nil {
					return nil, nil, err
				}
				if seconds[i] > r.Window.Seconds()/10 && len(calls) > 0 {
					break
				}
			}
		}
		calls, alone = append(calls, call), append(alone, seconds[0])
	}
	return calls, alone, nil
}
