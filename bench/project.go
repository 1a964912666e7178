package bench

import (
	"errors"
	"runtime"
	"time"

	"github.com/pdev/pdev/internal/runtime/mesh"
	"github.com/pdev/pdev/internal/runtime/workers"
	"github.com/pdev/pdev/internal/system/heap"
	"github.com/pdev/pdev/parallel"
)

// forkAndJoin is what a projection charges for starting the workers and waiting for them.
const forkAndJoin = 5 * time.Microsecond

// rehearsed is one call, with every worker's share run in turn.
type rehearsed struct {
	serial time.Duration // outside the forks
	forks  [][]time.Duration
}

// project estimates a job's rate on r.Project cores. Its calls alternate with calls on one core.
func (r *runner) project(j job) (Line, error) {
	runtime.GC()
	before := heap.InUse()
	many, err := parallel.New(parallel.Config{Devices: r.Project, Bfloat16: r.Bfloat16})
	if err != nil {
		return Line{}, err
	}
	defer many.Close()
	rehearsal := &workers.Rehearsal{OwnScratch: true}
	mesh.RunnerOf(many.Context()).Mesh.Rehearse(r.Project, rehearsal)
	onMany, flops, err := j.start(many)
	if err == nil {
		_, err = r.window(onMany, warmUpCalls)
	}
	if err != nil {
		return Line{}, err
	}
	runtime.GC()
	peak := max(heap.InUse()-before, 0)
	line := Line{Unit: samplesPerSecond, Devices: r.Project, Projected: true, PeakBytes: float64(peak)}
	rehearsal.OwnScratch = false

	one, err := r.oneCore().newDevice()
	if err != nil {
		return Line{}, err
	}
	defer one.Close()
	onOne, _, err := j.start(one)
	if err != nil {
		return Line{}, err
	}
	calls, alone, err := r.alternate(onMany, rehearsal, onOne)
	if err != nil {
		return Line{}, err
	}
	seconds, err := projectedSeconds(calls)
	line.Value, line.Speedup, line.Phases = float64(j.samples)/seconds, median(alone)/seconds, len(calls[0].forks)
	line.GFLOPS = 1e-9 * line.Value * flops
	return line, err
}

// alternate times both loops for as long as any other benchmark, and at least once a window.
func (r *runner) alternate(
	onMany loop, rehearsal *workers.Rehearsal, onOne loop,
) (calls []rehearsed, alone []float64, err error) {
	const mostCalls = 1000
	for start := time.Now(); len(calls) < windows || len(calls) < mostCalls && time.Since(start) < windows*r.Window; {
		var seconds [2]float64
		for i, work := range [...]loop{onOne, onMany} {
			// A short call is timed the second time, when the cache no longer holds the other's data.
			for range 2 {
				rehearsal.Forks, rehearsal.Spent = nil, 0
				seconds[i], err = r.window(work, 1)
				if err != nil {
					return nil, nil, err
				}
				if seconds[i] > r.Window.Seconds()/10 && len(calls) > 0 {
					break
				}
			}
		}
		serial := time.Duration(seconds[1]*1e9) - rehearsal.Spent
		calls = append(calls, rehearsed{serial, rehearsal.Forks})
		alone = append(alone, seconds[0])
	}
	return calls, alone, nil
}

var errUnsteady = errors.New("the calls differ in their phases, so they cannot be projected")

// projectedSeconds adds up the caller's own time and, for each phase, its slowest share and one fork and
// join. Each time is a median over the calls, because otherwise the slowest of many shares would be mostly noise.
func projectedSeconds(calls []rehearsed) (float64, error) {
	first := calls[0].forks
	serial, samples := make([]float64, len(calls)), make([]float64, len(calls))
	for i, call := range calls {
		serial[i] = call.serial.Seconds()
		if len(call.forks) != len(first) {
			return 0, errUnsteady
		}
	}
	total := 0.0
	for phase, shares := range first {
		slowest := 0.0
		for worker := range shares {
			for i, call := range calls {
				if len(call.forks[phase]) != len(shares) {
					return 0, errUnsteady
				}
				samples[i] = call.forks[phase][worker].Seconds()
			}
			slowest = max(slowest, median(samples))
		}
		total += slowest + forkAndJoin.Seconds()
	}
	return total + max(median(serial), 1e-9), nil
}
