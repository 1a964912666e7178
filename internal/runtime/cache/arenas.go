package cache

import (
	"runtime"
	"slices"
	"sync"

	"github.com/pdev/pdev/internal/runtime/mesh"
	"github.com/pdev/pdev/internal/runtime/plan"
)

// queuedBytes is the size from which an arena is large. Calls wait for a large arena, rather than have one each.
const queuedBytes = 1 << 20

// Arenas is the memory of a function's calls. However many goroutines call the function, it has no more
// large arenas than there are calls that can run at once. The zero value is ready.
type Arenas struct {
	mutex sync.Mutex
	// Small arenas are kept apart, because otherwise each of them would in time be made large.
	small, large []*plan.Arena
	inUse        chan struct{} // holds a token for each large arena that is in use
}

// queues reports whether a schedule's calls wait for an arena. They must not if that could deadlock: a user's op
// may itself wait for another call of the function, and in a cluster the calls that hold the arenas may
// belong to other tasks in this process, which wait for this one.
func queues(r *mesh.Runner, s *plan.Schedule) bool {
	return s.ArenaBytes >= queuedBytes && !s.HasUserOps && r.Cluster() == nil
}

func (a *Arenas) idle(s *plan.Schedule) *[]*plan.Arena {
	if s.ArenaBytes >= queuedBytes {
		return &a.large
	}
	return &a.small
}

// Take returns an arena for a schedule, and waits for one if the schedule queues.
func (a *Arenas) Take(r *mesh.Runner, s *plan.Schedule) (*plan.Arena, error) {
	if queues(r, s) {
		if err := r.Acquire(a.tokens()); err != nil {
			return nil, err
		}
	}
	a.mutex.Lock()
	defer a.mutex.Unlock()
	idle := a.idle(s)
	last := len(*idle) - 1
	if last < 0 {
		return new(plan.Arena), nil
	}
	arena := (*idle)[last]
	(*idle)[last], *idle = nil, (*idle)[:last]
	return arena, nil
}

func (a *Arenas) tokens() chan struct{} {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if a.inUse == nil {
		a.inUse = make(chan struct{}, runtime.GOMAXPROCS(0))
	}
	return a.inUse
}

// Give takes back what Take returned.
func (a *Arenas) Give(r *mesh.Runner, arena *plan.Arena, s *plan.Schedule) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	// GOMAXPROCS takes a lock, which a lone caller need not pay for.
	if idle := a.idle(s); len(*idle) == 0 || len(*idle) < runtime.GOMAXPROCS(0) {
		*idle = append(*idle, arena)
	}
	if queues(r, s) {
		<-a.inUse
	}
}

// shrink drops the idle arenas that are far larger than any remaining plan needs.
func (a *Arenas) shrink(needed int) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	a.large = slices.DeleteFunc(a.large, func(arena *plan.Arena) bool { return arena.Bytes() > 2*needed })
}
