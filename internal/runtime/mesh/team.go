package mesh

import (
	"github.com/pdev/pdev/internal/runtime/op"
	"github.com/pdev/pdev/internal/runtime/workers"
)

// Team is the workers that a runner has for one call.
type Team struct {
	workers *workers.Team // nil: the caller does all the work
	env     *op.Env       // the caller's
	holder  *Runner       // if set, Release gives its workers back
}

// Solo returns the team that is the calling goroutine alone. It is not counted among the mesh's
// workers, and so is for work that is soon done.
func (r *Runner) Solo() Team {
	if r.solo == nil {
		r.solo = op.NewEnv(r.Kernels)
	}
	return Team{env: r.solo}
}

// Team waits until the mesh has a core for the call. It waits no longer once a user's op is running, since
// that op may be the caller, or need a lock that the caller holds. If no core is free then, the team is Solo.
func (r *Runner) Team() (Team, error) {
	m := r.Mesh
	if m.Workers() == 1 {
		return r.Solo(), nil
	}
	if r.team != nil { // as when a loop is compiled within a run
		return Team{workers: r.team, env: r.team.Env()}, nil
	}
	if m.Cluster != nil && !m.enter(r.Done()) {
		return r.Solo(), r.Err()
	}
	r.team = m.pool.TryAcquire()
	if r.team == nil {
		r.team = m.pool.Acquire(r.Done(), m.userOps.running())
	}
	if r.team == nil {
		return r.Solo(), r.Err()
	}
	return Team{r.team, r.team.Env(), r}, nil
}

// enter takes the token of a mesh in a cluster, unless the wait for it ends as in Team.
func (m *Mesh) enter(cancel <-chan struct{}) bool {
	select {
	case m.exclusive <- struct{}{}:
		return true
	default:
	}
	select {
	case m.exclusive <- struct{}{}:
		return true
	case <-cancel:
	case <-m.userOps.running():
	}
	return false
}

// Run does the phases, and returns when all have ended.
func (t Team) Run(phases []workers.Phase, job workers.Job) {
	if t.workers == nil {
		workers.RunAlone(phases, job, t.env)
	} else {
		t.workers.Run(phases, job)
	}
}

// Release gives the workers back.
func (t Team) Release() {
	if t.holder == nil {
		return
	}
	t.holder.team = nil
	t.workers.Release()
	if m := t.holder.Mesh; m.Cluster != nil {
		<-m.exclusive
	}
}
