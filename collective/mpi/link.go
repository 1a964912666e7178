package mpi

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

// How the link polls an open transfer. MPI moves data only while it is called,
// but the task may have a single core, which computation needs.
const (
	// While nobody waits, a few polls take a collective to its next stage, and then the link naps.
	backgroundPolls = 4
	// While someone waits, the link polls without a break. After this long it
	// offers the core between polls, in case the awaited task needs that one.
	yieldAfter = 50 * time.Microsecond
	// Once it has polled this long it naps too. Waiting for tasks to arrive can
	// take any time, but data flows only as fast as it is polled.
	arrivalPatience = 20 * time.Millisecond
	dataPatience    = time.Second

	shortestNap = 500 * time.Microsecond
	longestNap  = 10 * time.Millisecond
)

// napAfter lengthens the naps with the wait, of which they stay a small part.
func napAfter(waited time.Duration) time.Duration {
	return min(max(waited/16, shortestNap), longestNap)
}

// link is a protocol.Transport on MPI. One goroutine, locked to its thread,
// makes every MPI call: it runs the queued jobs, and tends the monitor between polls.
type link struct {
	cfg                Config
	task, tasks, cores int

	life      context.Context // ends with the reason why no more jobs run
	end       context.CancelCauseFunc
	finalized chan struct{}
	kick      chan struct{} // cuts a nap short
	awaited   atomic.Uint64 // the newest job that someone has waited for

	mu     sync.Mutex
	queue  []*job
	issued uint64

	// The rest belongs to the link's goroutine.
	lib      *library
	monitor  monitor
	transfer batch
	running  uint64
	timer    *time.Timer
}

type job struct {
	number uint64
	run    func() error
	err    error
	done   chan struct{}
}

var errClosed = errors.New("mpi: the cluster is closed")

func (l *link) Task() int  { return l.task }
func (l *link) Tasks() int { return l.tasks }
func (l *link) Cores() int { return l.cores }

func (l *link) Start(run func() error) (wait func() error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := context.Cause(l.life); err != nil {
		return func() error { return err }
	}
	l.issued++
	j := &job{number: l.issued, run: run, done: make(chan struct{})}
	l.queue = append(l.queue, j)
	l.wake()
	return func() error { return l.wait(j) }
}

func (l *link) wait(j *job) error {
	select {
	case <-j.done:
		return j.err
	default:
	}
	for old := l.awaited.Load(); old < j.number && !l.awaited.CompareAndSwap(old, j.number); {
		old = l.awaited.Load()
	}
	l.wake()
	<-j.done
	return j.err
}

func (l *link) wake() {
	select {
	case l.kick <- struct{}{}:
	default:
	}
}

// serve runs jobs until the tasks have said goodbye, or returns why the link broke.
func (l *link) serve() error {
	for l.monitor.tend(time.Now()) == nil && !l.monitor.saidGoodbye {
		if j := l.next(); j != nil {
			l.running = j.number
			j.err = j.run()
			j.run = nil
			close(j.done)
		} else {
			l.nap(time.Until(l.monitor.nextBeat))
		}
	}
	l.end(errClosed) // unless it has ended for another reason
	for j := l.next(); j != nil; j = l.next() {
		j.err = context.Cause(l.life)
		close(j.done)
	}
	return l.monitor.failure
}

func (l *link) next() *job {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.queue) == 0 {
		return nil
	}
	j := l.queue[0]
	l.queue[0], l.queue = nil, l.queue[1:]
	return j
}

func (l *link) nap(d time.Duration) {
	if l.timer == nil {
		l.timer = time.NewTimer(d)
	}
	l.timer.Reset(d)
	select {
	case <-l.kick:
	case <-l.timer.C:
	}
}

func (l *link) AllGather(all, mine []byte) error {
	l.transfer.allGather(all, mine, l.lib.world)
	return l.complete(arrivalPatience)
}

func (l *link) Broadcast(data []byte, root int) error {
	l.transfer.broadcast(data, root, l.lib.world)
	return l.complete(dataPatience)
}

// Exchange starts with the next task, so that not all send to one at the same time.
func (l *link) Exchange(send, recv [][]byte) error {
	for step := 1; step < l.tasks; step++ {
		from := (l.task + l.tasks - step) % l.tasks
		l.transfer.receive(recv[from], uintptr(from), l.lib.world)
	}
	for step := 1; step < l.tasks; step++ {
		to := (l.task + step) % l.tasks
		l.transfer.send(send[to], to, l.lib.world)
	}
	return l.complete(dataPatience)
}

// complete polls the transfer to its end.
func (l *link) complete(patience time.Duration) error {
	start := time.Now()
	waitingSince := start
	for polls := 1; ; polls++ {
		if done, err := l.transfer.poll(); err != nil {
			return l.monitor.broken(err)
		} else if done {
			return nil
		}
		now := time.Now()
		if err := l.monitor.tend(now); err != nil {
			return err
		}
		switch waited := now.Sub(waitingSince); {
		case l.awaited.Load() < l.running:
			if polls%backgroundPolls == 0 {
				l.nap(napAfter(now.Sub(start)))
			}
			waitingSince = time.Now()
		case waited > patience:
			if polls%backgroundPolls == 0 {
				l.nap(napAfter(waited))
			}
		case waited > yieldAfter:
			l.lib.frame.call(l.lib.fn.schedYield)
		}
	}
}
