package mesh

import (
	"sync"
	"sync/atomic"
	"time"
)

// Span is the time that one op, or its part, took on one device.
type Span struct {
	Op              string
	Context, Device int           // contexts are numbered from 0, as they join the profile
	Start, Duration time.Duration // from the profile's start
}

// Total is the sum of an op's spans.
type Total struct {
	Calls int
	Time  time.Duration
}

// MaxSpans bounds a timeline to what a viewer opens; totals go on beyond it.
const MaxSpans = 500_000

// Profile collects spans from any goroutine.
type Profile struct {
	mutex    sync.Mutex
	start    time.Time
	spans    []Span
	totals   map[string]Total
	contexts atomic.Int32
}

// UseProfile makes the runner record its ops in p.
func (r *Runner) UseProfile(p *Profile) { r.Profile, r.track = p, p.contexts.Add(1)-1 }

// Record adds the span from start until now to the runner's profile. The device is -1 for
// work that a worker does for all.
func (r *Runner) Record(name string, device, worker int, start time.Time) {
	p, duration := r.Profile, time.Since(start)
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.totals == nil {
		p.totals, p.start = map[string]Total{}, start
	}
	total := p.totals[name]
	p.totals[name] = Total{total.Calls + 1, total.Time + duration}
	if len(p.spans) < MaxSpans {
		shown := r.Mesh.shownOn(device, worker)
		p.spans = append(p.spans, Span{name, int(r.track), shown, start.Sub(p.start), duration})
	}
}

// Read calls f with what has been recorded, which f must not keep.
func (p *Profile) Read(f func(spans []Span, totals map[string]Total)) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	f(p.spans, p.totals)
}
