// Package spin is how one goroutine waits for another that is microseconds away.
//
// A channel wakes its receiver through the kernel, which takes longer than a
// small training step. A [Waiter] polls first, yields to other goroutines now
// and then, and parks only when the wait turns out to be long, so that an idle
// waiter costs nothing.
package spin

import (
	"runtime"
	"sync/atomic"
	"time"

	"github.com/pdev/pdev/internal/system/cpus"
)

// Pad keeps the fields on either side of it out of each other's cache line,
// and out of the neighbouring line that x86 prefetches with it.
type Pad [128]byte

const (
	// burst outlasts the gaps within a small step. A yield inside one of those
	// takes the scheduler's lock and may move the goroutine off its warm core.
	burst = 8 * time.Microsecond
	// patience is about ten times what it costs to park and wake.
	patience = 500 * time.Microsecond
	// suspicious is the wait after which the awaited thread may well be queued behind this one.
	suspicious = 100 * time.Microsecond
	// pollsPerClockRead makes reading the clock a small part of a burst.
	pollsPerClockRead = 128
)

// Policy says how long to poll before parking. The zero value parks at once.
type Policy struct {
	burst    time.Duration // polling between yields
	patience time.Duration // polling and yielding before parking
}

// For returns the policy for n goroutines that wait for each other in a
// process that may run on cpus processors. Locked says that they are locked to
// their threads, where a yield costs as much as parking.
func For(n, cpus int, locked bool) Policy {
	procs := runtime.GOMAXPROCS(0)
	switch {
	case n <= min(procs, cpus) && locked:
		return Policy{burst: patience, patience: patience}
	case n <= min(procs, cpus):
		return Policy{burst: burst, patience: patience}
	case procs <= cpus && !locked:
		// The awaited goroutine may be queued behind this one.
		return Policy{patience: patience}
	default:
		// The awaited thread may be queued behind this one, and only parking frees the core.
		return Policy{}
	}
}

// Waiter is where one goroutine waits for a condition that others make true.
type Waiter struct {
	parked atomic.Bool
	wake   chan struct{}
	policy Policy
}

// Init must be called before any other method.
func (w *Waiter) Init(p Policy) {
	w.wake = make(chan struct{}, 1)
	w.policy = p
}

// Wait returns true once ready does, or false if cancel, which may be nil, is
// closed first. Ready must read atomics, and whoever changes them calls Wake.
func (w *Waiter) Wait(ready func() bool, cancel <-chan struct{}) bool {
	return ready() || w.policy.poll(ready) || w.park(ready, cancel)
}

// Glance polls for a microsecond or two, if the policy polls at all, and reports whether ready came true.
func (w *Waiter) Glance(ready func() bool) bool {
	const rounds = 12
	for i := 0; i < rounds && w.policy.burst > 0; i++ {
		if pollBriefly(ready) {
			return true
		}
	}
	return ready()
}

// Wake makes a parked Wait look at its condition again. It is one load when nobody is parked.
func (w *Waiter) Wake() {
	if w.parked.Load() && w.parked.CompareAndSwap(true, false) {
		select {
		case w.wake <- struct{}{}:
		default: // an earlier token is still there, and serves as well
		}
	}
}

// park sets parked before it checks the condition, and a waker changes the condition
// before it reads parked. So one of them always sees the other, and no wake-up is lost.
func (w *Waiter) park(ready func() bool, cancel <-chan struct{}) bool {
	defer w.parked.Store(false)
	for {
		w.parked.Store(true)
		if ready() {
			return true
		}
		select {
		case <-w.wake:
		case <-cancel:
			return false
		}
		// Being woken means that work has resumed, even if the condition has
		// come and gone, so it is worth polling again.
		w.parked.Store(false)
		if ready() || w.policy.poll(ready) {
			return true
		}
	}
}

func (p Policy) poll(ready func() bool) bool {
	if p.patience == 0 {
		return false
	}
	if p.burst > 0 && pollBriefly(ready) {
		return true
	}
	start := time.Now()
	for nextYield := p.burst; ; {
		waited := time.Since(start)
		if waited >= p.patience {
			return false
		}
		if waited >= nextYield {
			runtime.Gosched()
			if waited >= suspicious {
				cpus.Yield()
			}
			nextYield = waited + p.burst
		}
		if ready() || p.burst > 0 && pollBriefly(ready) {
			return true
		}
	}
}

func pollBriefly(ready func() bool) bool {
	for range pollsPerClockRead {
		if ready() {
			return true
		}
	}
	return false
}
