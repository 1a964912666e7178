package workers

import (
	"cmp"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/pdev/pdev/internal/system/cpus"
	"github.com/pdev/pdev/internal/system/spin"
)

// Pool is a number of workers, which its calls share. Each call's own goroutine is one of them, and
// the rest are helpers, which are dealt evenly to the calls. So a lone call has every core, and as
// many calls as workers have one each. Further calls wait, in the order in which they came.
type Pool struct {
	size      int
	policy    spin.Policy
	spread    bool // each worker can have a CPU, and is free to move there
	helpers   []worker
	rehearsal *Rehearsal
	alive     sync.WaitGroup // the helpers' goroutines

	_       spin.Pad     // helpers read the fields above at each phase, and callers write those below
	calls   atomic.Int32 // running or waiting
	mutex   sync.Mutex
	teams   []*Team // in the order in which they were made
	running []*Team // in that order too, so that a lone call always finds the same one
	dealt   []*Team // those that were running when the helpers were last dealt
	queue   []chan *Team
	closed  bool
	drained sync.Cond
}

// New starts a pool of n workers.
//
// With a nil pinTo the operating system places them. Otherwise pinTo holds a CPU for each.
// A caller's thread is not pinned: pinTo[0] is only left free for it.
func New(n int, pinTo []int) (*Pool, error) {
	allowed := cpus.Allowed()
	for _, cpu := range pinTo {
		if !slices.Contains(allowed, cpu) {
			return nil, fmt.Errorf("cannot pin a worker to CPU %d: this process may use CPUs %v", cpu, allowed)
		}
	}
	if pinTo != nil {
		allowed = slices.Compact(slices.Sorted(slices.Values(pinTo)))
	}
	p := &Pool{size: n, helpers: make([]worker, n-1)}
	// With more workers than cores, polling would only take time from those that have work.
	if n <= min(len(allowed), runtime.GOMAXPROCS(0)) {
		p.policy, p.spread = spin.For(n, len(allowed), pinTo != nil), pinTo == nil
	}
	p.drained.L = &p.mutex
	var err error
	for i := range p.helpers {
		w, cpu := &p.helpers[i], -1
		if pinTo != nil {
			cpu = pinTo[i+1]
		}
		w.init(p)
		w.post.Store(new(post))
		w.restart = func() { _ = p.start(w, cpu) } // should pinning fail then, the helper is still correct
		err = cmp.Or(err, p.start(w, cpu))
	}
	if err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

// start starts a helper's goroutine, on a CPU of its own unless that is -1.
func (p *Pool) start(w *worker, cpu int) error {
	if cpu < 0 {
		p.alive.Go(w.serve)
		return nil
	}
	pinned := make(chan error)
	p.alive.Add(1)
	cpus.GoPinned(cpu, func(err error) {
		defer p.alive.Done()
		pinned <- err
		w.serve()
	})
	if err := <-pinned; err != nil {
		return fmt.Errorf("cannot pin a worker to CPU %d: %w", cpu, err)
	}
	return nil
}

// Len returns the number of workers.
func (p *Pool) Len() int { return p.size }

// Expected returns how many workers a call would have if it began now.
func (p *Pool) Expected() int {
	calls := int(p.calls.Load()) + 1
	return (p.size + calls/2) / calls
}

// TryAcquire returns a team if that needs no waiting, and otherwise nil.
func (p *Pool) TryAcquire() *Team {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return p.admit()
}

// Acquire returns a team, or nil if either channel, which may be nil, is closed while the call waits.
func (p *Pool) Acquire(cancel, giveUp <-chan struct{}) *Team {
	p.mutex.Lock()
	if t := p.admit(); t != nil {
		p.mutex.Unlock()
		return t
	}
	turn := make(chan *Team, 1)
	p.queue = append(p.queue, turn)
	p.calls.Add(1)
	p.mutex.Unlock()
	select {
	case t := <-turn:
		return t
	case <-cancel:
	case <-giveUp:
	}
	p.withdraw(turn)
	return nil
}

func (p *Pool) admit() *Team {
	if len(p.running) == p.size {
		return nil
	}
	at := 0
	for at < len(p.running) && p.running[at] == p.teams[at] {
		at++
	}
	if at == len(p.teams) {
		p.teams = append(p.teams, newTeam(p))
	}
	p.running = slices.Insert(p.running, at, p.teams[at])
	p.calls.Add(1)
	p.deal()
	return p.teams[at]
}

// withdraw takes a call out of the queue, or passes on the team that it has just been given.
func (p *Pool) withdraw(turn chan *Team) {
	p.mutex.Lock()
	at := slices.Index(p.queue, turn)
	if at >= 0 {
		p.queue = slices.Delete(p.queue, at, at+1)
		p.calls.Add(-1)
	}
	p.mutex.Unlock()
	if at < 0 {
		p.release(<-turn)
	}
}

func (p *Pool) release(t *Team) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.calls.Add(-1)
	if len(p.queue) > 0 {
		p.queue[0] <- t
		p.queue[0], p.queue = nil, p.queue[1:]
		return
	}
	at := slices.Index(p.running, t)
	p.running = slices.Delete(p.running, at, at+1)
	if len(p.running) > 0 {
		p.deal()
	} else if p.closed {
		p.drained.Broadcast()
	}
}

// deal posts the helpers to the running teams. One that sleeps wakes when its new team has work for it.
func (p *Pool) deal() {
	calls := len(p.running)
	if p.closed || slices.Equal(p.running, p.dealt) {
		return
	}
	p.dealt = append(p.dealt[:0], p.running...)
	for i := range p.helpers {
		var next post
		if seat := calls + i; seat < p.size {
			next = post{team: p.running[seat%calls], place: seat / calls}
		}
		if w := &p.helpers[i]; *w.post.Load() != next {
			w.post.Store(new(next))
		}
	}
	for i, t := range p.running {
		t.size.Store(int32((p.size + calls - 1 - i) / calls))
	}
}

// Close waits for the running calls, and ends the helpers. It may be called again. Later calls
// have only their own goroutines.
func (p *Pool) Close() {
	p.mutex.Lock()
	p.closed = true
	for len(p.running) > 0 {
		p.drained.Wait()
	}
	for i := range p.helpers {
		p.helpers[i].post.Store(&post{closed: true})
		p.helpers[i].waiter.Wake()
	}
	p.mutex.Unlock()
	p.alive.Wait()
}
