package eager

import (
	"runtime"
	"sync"

	"github.com/pdev/pdev/internal/runtime/mesh"
	"github.com/pdev/pdev/internal/runtime/plan"
)

// queuedBytes is the size of arena from which calls wait for one, rather than have one each.
const queuedBytes = 1 << 20

// arenas is the memory of a function's calls. There are no more large ones than calls that can
// run at once, however many goroutines make them. The zero value is ready.
type arenas struct {
	mutex sync.Mutex
	// The small ones are kept apart, or each would grow large.
	small, large []*plan.Arena
	inUse        chan struct{} // a token for each large one
}

// queues reports whether a plan's calls wait for an arena. A user's op may itself wait for
// another call of the function.
func queues(p *plan.Plan) bool { return p.ArenaBytes >= queuedBytes && !p.HasUserOps }

func (a *arenas) idle(p *plan.Plan) *[]*plan.Arena {
	if p.ArenaBytes >= queuedBytes {
		return &a.large
	}
	return &a.small
}

func (a *arenas) take(r *mesh.Runner, p *plan.Plan) (*plan.Arena, error) {
	// In a cluster the calls that hold the arenas may be other tasks of this process, which
	// wait for this one.
	if queues(p) && r.Cluster() == nil {
		if err := r.Acquire(a.tokens()); err != nil {
			return nil, err
		}
	}
	a.mutex.Lock()
	defer a.mutex.Unlock()
	idle := a.idle(p)
	last := len(*idle) - 1
	if last < 0 {
		return new(plan.Arena), nil
	}
	arena := (*idle)[last]
	*idle = (*idle)[:last]
	return arena, nil
}

func (a *arenas) tokens() chan struct{} {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if a.inUse == nil {
		a.inUse = make(chan struct{}, runtime.GOMAXPROCS(0))
	}
	return a.inUse
}

func (a *arenas) give(r *mesh.Runner, arena *plan.Arena, p *plan.Plan) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	idle := a.idle(p)
	if len(*idle) < runtime.GOMAXPROCS(0) || p.ArenaBytes < queuedBytes {
		*idle = append(*idle, arena)
	}
	if queues(p) && r.Cluster() == nil {
		<-a.inUse
	}
}
