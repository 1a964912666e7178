package device

import (
	"cmp"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/pdev/pdev/internal/system/spin"
)

// MaxDevices is the most devices that one process may have.
const MaxDevices = 4096

// The states of a slot. The caller of Run moves it from idle to posted, and
// whoever moves it on from posted runs the job.
const (
	idle uint32 = iota
	posted
	running
	closing
)

// slot holds all that the caller and one worker share, so that starting or ending a
// job moves just one cache line between their cores.
type slot struct {
	state  atomic.Uint32
	job    func(worker int)
	exit   *abnormalExit
	waiter spin.Waiter
	_      spin.Pad
}

// abnormalExit is a job's panic, or its call of runtime.Goexit if value is nil.
type abnormalExit struct{ value any }

// Workers is a pool of goroutines for fork and join. Between jobs they poll
// for half a millisecond and then sleep. Run and Close are for one goroutine at a time.
type Workers struct {
	slots  []slot // slots[0] is unused: worker 0 is the caller
	pinTo  []int
	closed bool
	caller spin.Waiter
	_      spin.Pad
	alive  sync.WaitGroup
}

// NewWorkers starts a pool of n, counting the caller of Run as worker 0.
//
// With a nil pinTo the operating system places the workers. Otherwise pinTo
// holds a CPU for each, as from [Machine.PinOrder]. The caller's thread is not
// pinned: pinTo[0] is only left free for it.
func NewWorkers(n int, pinTo []int) (*Workers, error) {
	if n < 1 || n > MaxDevices {
		return nil, fmt.Errorf("device: %d workers: the count must be from 1 to %d", n, MaxDevices)
	}
	if pinTo != nil && len(pinTo) != n {
		return nil, fmt.Errorf("device: %d CPUs to pin %d workers to: give one for each", len(pinTo), n)
	}
	allowed := affinity()
	used := map[int]bool{}
	for _, cpu := range pinTo {
		if !slices.Contains(allowed, cpu) {
			return nil, fmt.Errorf("device: cannot pin to CPU %d: this process may use CPUs %v", cpu, allowed)
		}
		used[cpu] = true
	}
	cpus := len(allowed)
	if pinTo != nil {
		cpus = len(used)
	}
	return startWorkers(n, slices.Clone(pinTo), spin.For(n, cpus, pinTo != nil))
}

func startWorkers(n int, pinTo []int, policy spin.Policy) (*Workers, error) {
	w := &Workers{slots: make([]slot, n), pinTo: pinTo}
	w.caller.Init(policy)
	started := make(chan error, n)
	for i := 1; i < n; i++ {
		w.slots[i].waiter.Init(policy)
		w.spawn(i, func(err error) {
			if err != nil {
				err = fmt.Errorf("device: cannot pin worker %d to CPU %d: %w", i, pinTo[i], err)
			}
			started <- err
		})
	}
	var err error
	for range n - 1 {
		err = cmp.Or(err, <-started)
	}
	if err != nil {
		w.Close()
		return nil, err
	}
	return w, nil
}

// Len returns the size of the pool.
func (w *Workers) Len() int { return len(w.slots) }

// Run calls job(0) to job(n-1) concurrently and returns when all have ended.
// It allocates nothing and takes no lock. The jobs may wait for each other.
//
// The caller runs job(0). Unless the pool is pinned, it then takes over any job
// whose worker has not begun, so a sleeping or descheduled worker delays nobody.
// Whoever runs a job, its panic or runtime.Goexit happens in the caller, after
// the other jobs have ended, and the pool stays usable.
//
// More jobs than Len, or a Run after Close, get goroutines for that call alone.
func (w *Workers) Run(n int, job func(worker int)) {
	switch {
	case n < 1:
	case n == 1:
		job(0)
	case n > len(w.slots) || w.closed:
		spare, _ := startWorkers(n, nil, spin.Policy{}) // only pinning can fail
		defer spare.Close()
		spare.Run(n, job)
	default:
		w.forkJoin(w.slots[:n], job)
	}
}

func (w *Workers) forkJoin(slots []slot, job func(worker int)) {
	for i := 1; i < len(slots); i++ {
		s := &slots[i]
		s.job = job
		s.state.Store(posted)
		s.waiter.Wake()
	}
	defer w.join(slots)
	job(0)
	if w.pinTo != nil {
		return
	}
	for i := 1; i < len(slots); i++ {
		if s := &slots[i]; s.state.Load() == posted && s.state.CompareAndSwap(posted, idle) {
			s.job = nil
			job(i)
		}
	}
}

// join waits for the workers, and then repeats the first abnormal exit among them.
func (w *Workers) join(slots []slot) {
	var first *abnormalExit
	for i := 1; i < len(slots); i++ {
		s := &slots[i]
		w.caller.Wait(func() bool { return s.state.Load() == idle }, nil)
		if s.exit != nil {
			if first == nil {
				first = s.exit
			}
			s.exit = nil
		}
	}
	if first == nil {
		return
	}
	if first.value == nil {
		runtime.Goexit()
	}
	panic(first.value)
}

// spawn starts a worker's goroutine, which tells started how pinning went.
func (w *Workers) spawn(worker int, started func(error)) {
	w.alive.Add(1)
	body := func(err error) {
		defer w.alive.Done()
		started(err)
		w.serve(worker)
	}
	if w.pinTo == nil {
		go body(nil)
	} else {
		onPinnedThread(w.pinTo[worker], body)
	}
}

func (w *Workers) serve(worker int) {
	s := &w.slots[worker]
	defer func() {
		if s.state.Load() == closing {
			return
		}
		// The job did not return. Goexit cannot be stopped, so a new goroutine takes over.
		s.exit = &abnormalExit{recover()}
		w.spawn(worker, func(error) { w.finish(s) }) // should pinning fail now, the worker is still correct
	}()
	for {
		s.waiter.Wait(func() bool { return s.state.Load() != idle }, nil)
		if s.state.CompareAndSwap(posted, running) {
			s.job(worker)
			w.finish(s)
		} else if s.state.Load() == closing {
			return
		}
	}
}

func (w *Workers) finish(s *slot) {
	s.job = nil // let go of what the job captured
	s.state.Store(idle)
	w.caller.Wake()
}

// Close ends the pool's goroutines and waits for them. It may be called again.
func (w *Workers) Close() {
	w.closed = true
	for i := 1; i < len(w.slots); i++ {
		w.slots[i].state.Store(closing)
		w.slots[i].waiter.Wake()
	}
	w.alive.Wait()
}
