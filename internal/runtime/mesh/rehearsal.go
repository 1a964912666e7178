package mesh

import (
	"time"

	"github.com/pdev/pdev/internal/runtime/op"
)

// Rehearsal stands in for more workers than the machine has. The caller runs each one's share
// of a phase alone, and times it.
type Rehearsal struct {
	// Forks has, for each time that the workers would have started, how long each took.
	Forks [][]time.Duration
	// Spent is the time in all of them, with that of keeping these records.
	Spent time.Duration
	// OwnScratch gives each worker its own scratch memory, as on a real machine. There that stays
	// in the worker's cache, so times are truer without it.
	OwnScratch bool
}

// Rehearse makes a mesh that has run nothing yet compile for so many workers.
func (m *Mesh) Rehearse(workers int) *Rehearsal {
	t := m.team
	t.envs, t.rehearsal = nil, new(Rehearsal)
	for range workers {
		t.envs = append(t.envs, op.NewEnv(nil))
	}
	return t.rehearsal
}

// Rehearses reports whether Rehearse was called.
func (m *Mesh) Rehearses() bool { return m != nil && m.team != nil && m.team.rehearsal != nil }

func (r *Rehearsal) run(envs []*op.Env, job Job) {
	begin := time.Now()
	times := make([]time.Duration, len(envs))
	for thread, env := range envs {
		if !r.OwnScratch {
			env = envs[0]
		}
		start := time.Now()
		job.Do(env, thread)
		times[thread] = time.Since(start)
	}
	r.Forks = append(r.Forks, times)
	r.Spent += time.Since(begin)
}
