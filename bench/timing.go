package bench

import (
	"runtime"
	"slices"
	"time"
)

// The timing rule of peers/workloads.py.
const (
	peersWindow = 400 * time.Millisecond
	windows     = 5
	warmUpCalls = 3
	probeCalls  = 5
	leastCalls  = 2
)

// A window of more calls than this is sized by a second, longer probe, because
// five such short calls are mostly the clock and the waking of workers.
const manyCalls = 1000

// A loop does a benchmark's work a number of times.
type loop func(calls int) error

// repeat returns the loop that calls f.
func repeat(f func()) loop {
	return func(calls int) error {
		for range calls {
			f()
		}
		return nil
	}
}

// timing is the cost of one call.
type timing struct {
	median, best, worst float64 // seconds
	objects, bytes      float64 // allocated
	calls               int     // in a window
}

// time applies the timing rule to a loop. All tasks make the same number of calls.
func (r *runner) time(work loop) (timing, error) {
	calls, err := r.warmUp(work)
	if err != nil {
		return timing{}, err
	}
	seconds := make([]float64, windows)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for i := range seconds {
		seconds[i], err = r.window(work, calls)
		if err != nil {
			return timing{}, err
		}
	}
	runtime.ReadMemStats(&after)
	all := float64(windows * calls)
	return timing{
		median: median(seconds), best: slices.Min(seconds), worst: slices.Max(seconds),
		objects: float64(after.Mallocs-before.Mallocs) / all,
		bytes:   float64(after.TotalAlloc-before.TotalAlloc) / all,
		calls:   calls,
	}, nil
}

// warmUp returns how many calls fill a window.
func (r *runner) warmUp(work loop) (int, error) {
	runtime.GC() // an earlier benchmark's garbage is not this one's cost
	if _, err := r.window(work, warmUpCalls); err != nil {
		return 0, err
	}
	calls, err := r.probe(work, probeCalls)
	if err == nil && calls > manyCalls {
		return r.probe(work, calls/10)
	}
	return calls, err
}

func (r *runner) probe(work loop, calls int) (int, error) {
	seconds, err := r.window(work, calls)
	if err != nil {
		return 0, err
	}
	return r.fromLeader(max(leastCalls, int(r.Window.Seconds()/seconds)))
}

// window returns the seconds per call, which are never 0, however coarse the clock.
func (r *runner) window(work loop, calls int) (float64, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	start := time.Now()
	err := work(calls)
	return max(time.Since(start).Seconds()/float64(calls), 1e-9), err
}

// line returns a Line with the value, and with t's spread and allocations.
func (t timing) line(value float64, unit string) Line {
	return Line{Value: value, Unit: unit, Spread: (t.worst - t.best) / t.median, Allocs: t.objects, Bytes: t.bytes}
}

func (t timing) microseconds() Line { return t.line(t.median*1e6, microseconds) }

// median takes at least one value.
func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	below, above := sorted[(len(sorted)-1)/2], sorted[len(sorted)/2]
	return below + (above-below)/2
}
