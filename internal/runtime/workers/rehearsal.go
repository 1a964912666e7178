package workers

import (
	"time"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/op"
)

// Rehearsal stands in for any number of workers. The caller runs the lanes of a phase one after
// another, so that they can be timed, and so that a lane which depends on another fails every time.
type Rehearsal struct {
	// Arrange, if set, returns what to run in place of some phases, which it leaves as they are.
	Arrange func([]Phase) []Phase
	// OwnScratch gives each lane its own scratch memory, as on a real machine. There that stays
	// in the worker's cache, so times are truer without it.
	OwnScratch bool
	// Fine has plans divide even the smallest ops, as if they were large.
	Fine bool
	// Poison has plans fill their memory with NaNs before they run.
	Poison bool
	// Inspect, if set, is called before each share of a plan.
	Inspect func(env *op.Env, o op.Op, in, out []array.Array)

	// Forks has, for each phase of several lanes, how long each took.
	Forks [][]time.Duration
	// Spent is the time in all of them, with that of keeping these records.
	Spent time.Duration

	envs []*op.Env
}

// Rehearse returns a pool of n workers that r stands in for. It serves one call at a time.
func Rehearse(n int, r *Rehearsal) *Pool {
	p := &Pool{size: n, rehearsal: r}
	p.drained.L = &p.mutex
	for range n {
		r.envs = append(r.envs, op.NewEnv(nil))
	}
	return p
}

// Rehearsal returns what stands in for the pool's workers, or nil.
func (p *Pool) Rehearsal() *Rehearsal { return p.rehearsal }

func (r *Rehearsal) run(phases []Phase, job Job) {
	if r.Arrange != nil {
		phases = r.Arrange(phases)
	}
	for _, phase := range phases {
		begin := time.Now()
		times := make([]time.Duration, len(phase))
		for lane := range phase {
			env := r.envs[0]
			if r.OwnScratch {
				env = r.envs[lane]
			}
			start := time.Now()
			runLane(phase[lane], job, env, lane)
			times[lane] = time.Since(start)
		}
		if len(phase) > 1 {
			r.Forks = append(r.Forks, times)
			r.Spent += time.Since(begin)
		}
	}
}
