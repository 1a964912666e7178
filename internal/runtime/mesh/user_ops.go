package mesh

import (
	"errors"
	"sync"

	"github.com/pdev/pdev/internal/runtime/workers"
)

// A user's op may do anything, such as wait for another call or use the library itself.

// userOps counts the calls that hold a core and are running users' ops.
type userOps struct {
	mutex sync.Mutex
	count int
	begun chan struct{} // closed while count is not 0; made only when asked for
}

func (u *userOps) add(change int) {
	u.mutex.Lock()
	defer u.mutex.Unlock()
	u.count += change
	switch {
	case u.count == 0:
		u.begun = nil
	case u.count == change && u.begun != nil:
		close(u.begun)
	}
}

// running returns a channel that is closed now, or else when the next user's op begins.
func (u *userOps) running() <-chan struct{} {
	u.mutex.Lock()
	defer u.mutex.Unlock()
	if u.begun == nil {
		u.begun = make(chan struct{})
		if u.count > 0 {
			close(u.begun)
		}
	}
	return u.begun
}

// RunUserOps is Team.Run for phases that have users' ops.
func (r *Runner) RunUserOps(team Team, phases []workers.Phase, job workers.Job) {
	r.busy = true
	defer func() { r.busy = false }()
	if team.workers != nil {
		r.Mesh.userOps.add(1)
		defer r.Mesh.userOps.add(-1)
	}
	team.Run(phases, job)
}

var errReentered = errors.New("an op's Eval used the context that is running it")

// Reentered returns an error if the caller is an op that the runner is running.
func (r *Runner) Reentered() error {
	if r.busy {
		return errReentered
	}
	return nil
}
