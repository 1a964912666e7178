package mpi

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// How the link polls an open transfer. MPI moves data only while it is called,
// but the task may have a single core, which computation needs.
const (
	// While nobody waits, a few polls take a collective to its next stage, and then the link sleeps.
	backgroundPolls = 4
	// While someone waits, the link polls without a break. After this long it
	// yields between polls, in case the awaited task shares its core.
	yieldAfter = 50 * time.Microsecond
	// Once it has polled this long it sleeps too. Waiting for tasks to arrive can
	// take any time, but data flows only as fast as it is polled.
	arrivalSpin = 20 * time.Millisecond
	dataSpin    = time.Second

	shortestSleep = 500 * time.Microsecond
	longestSleep  = 10 * time.Millisecond
)

// sleepAfter returns a sleep that is a small part of the time waited so far.
func sleepAfter(waited time.Duration) time.Duration {
	return min(max(waited/16, shortestSleep), longestSleep)
}

// link is a protocol.Transport on MPI. One goroutine, locked to its thread,
// makes every MPI call: it runs the queued operations, and between them lets the
// monitor exchange heartbeats.
type link struct {
	cfg                Config
	task, tasks, cores int

	open      context.Context // cancelled, with the reason, once no more operations will run
	end       context.CancelCauseFunc
	finalized chan struct{}
	wakeUp    chan struct{} // cuts a sleep short
	awaited   atomic.Uint64 // the newest operation that someone has waited for

	mu     sync.Mutex
	queue  []*operation
	issued uint64

	// The rest belongs to the link's goroutine.
	lib      *library
	monitor  monitor
	transfer batch
	running  uint64
	timer    *time.Timer
}

type operation struct {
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
	if err := context.Cause(l.open); err != nil {
		return func() error { return err }
	}
	l.issued++
	op := &operation{number: l.issued, run: run, done: make(chan struct{})}
	l.queue = append(l.queue, op)
	l.wake()
	return func() error { return l.wait(op) }
}

func (l *link) wait(op *operation) error {
	select {
	case <-op.done:
		return op.err
	default:
	}
	for old := l.awaited.Load(); old < op.number && !l.awaited.CompareAndSwap(old, op.number); {
		old = l.awaited.Load()
	}
	l.wake()
	<-op.done
	return op.err
}

func (l *link) wake() {
	select {
	case l.wakeUp <- struct{}{}:
	default:
	}
}

// serve runs operations until the tasks have said goodbye, or returns why the link broke.
func (l *link) serve() error {
	for l.monitor.poll(time.Now()) == nil && !l.monitor.saidGoodbye {
		if op := l.next(); op != nil {
			l.running = op.number
			op.err = op.run()
			op.run = nil
			close(op.done)
		} else {
			l.sleep(time.Until(l.monitor.nextBeat))
		}
	}
	l.end(errClosed) // unless it has ended for another reason
	for op := l.next(); op != nil; op = l.next() {
		op.err = context.Cause(l.open)
		close(op.done)
	}
	return l.monitor.failure
}

func (l *link) next() *operation {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.queue) == 0 {
		return nil
	}
	op := l.queue[0]
	l.queue[0], l.queue = nil, l.queue[1:]
	return op
}

func (l *link) sleep(d time.Duration) {
	if l.timer == nil {
		l.timer = time.NewTimer(d)
	}
	l.timer.Reset(d)
	select {
	case <-l.wakeUp:
	case <-l.timer.C:
	}
}

func (l *link) AllGather(all, mine []byte) error {
	l.transfer.allGather(all, mine, l.lib.world)
	return l.complete(arrivalSpin)
}

func (l *link) Broadcast(data []byte, root int) error {
	l.transfer.broadcast(data, root, l.lib.world)
	return l.complete(dataSpin)
}

// Exchange starts with the next task, so that not all send to one at the same time.
func (l *link) Exchange(send, recv [][]byte) error {
	for round := range slices.Chunk(recv, l.tasks) {
		for step := 1; step < l.tasks; step++ {
			from := (l.task + l.tasks - step) % l.tasks
			l.transfer.receive(round[from], uintptr(from), l.lib.world)
		}
	}
	for round := range slices.Chunk(send, l.tasks) {
		for step := 1; step < l.tasks; step++ {
			to := (l.task + step) % l.tasks
			l.transfer.send(round[to], to, l.lib.world)
		}
	}
	return l.complete(dataSpin)
}

// complete polls the transfer to its end.
func (l *link) complete(spin time.Duration) error {
	start := time.Now()
	waitingSince := start
	for polls := 1; ; polls++ {
		if done, err := l.transfer.poll(); err != nil {
			return l.monitor.broken(err)
		} else if done {
			return nil
		}
		now := time.Now()
		if err := l.monitor.poll(now); err != nil {
			return err
		}
		switch waited := now.Sub(waitingSince); {
		case l.awaited.Load() < l.running:
			if polls%backgroundPolls == 0 {
				l.sleep(sleepAfter(now.Sub(start)))
			}
			waitingSince = time.Now()
		case waited > spin:
			if polls%backgroundPolls == 0 {
				l.sleep(sleepAfter(waited))
			}
		case waited > yieldAfter:
			l.lib.frame.call(l.lib.fn.schedYield)
		}
	}
}
