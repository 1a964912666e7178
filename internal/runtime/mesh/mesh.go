// Package mesh runs ops on the devices of a parallel device: it knows where
// values live, fans an op out to their leaves, and moves and reduces leaves
// between devices and tasks. It knows ops by their interfaces, never by name.
package mesh

import (
	"sync/atomic"

	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/device"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/op"
)

// Mesh is the devices of every task, and the workers behind this task's.
type Mesh struct {
	*layout.Topology

	team    *Team
	lent    chan struct{} // holds a token while a runner has the team
	userOps atomic.Int32  // how many are running on the team
	epoch   atomic.Pointer[epoch]
}

// epoch is the time between two aborts.
type epoch struct{ aborted atomic.Pointer[error] }

// New returns a mesh of devices[t] devices on task t, which owns the workers.
func New(devices []int, cluster collective.Cluster, workers *device.Workers) *Mesh {
	m := &Mesh{Topology: layout.NewTopology(devices, cluster), lent: make(chan struct{}, 1)}
	m.team = newTeam(m, workers)
	m.epoch.Store(new(epoch))
	return m
}

// Threads returns how many workers run this task's devices. A nil mesh has one,
// and so has one that is only a topology.
// With more devices than cores a worker runs several in turn, which is faster
// than letting the scheduler do so and gives the same bits.
func (m *Mesh) Threads() int {
	if m == nil || m.team == nil {
		return 1
	}
	return len(m.team.envs)
}

// Thread returns the worker that runs one of this task's devices.
func (m *Mesh) Thread(device int) int {
	first, end := m.Local()
	return (device - first) * m.Threads() / (end - first)
}

// Abort fails, with the cause, all work on the runners that exist now.
func (m *Mesh) Abort(cause error) {
	m.epoch.Swap(new(epoch)).aborted.Store(&cause)
	if m.Cluster != nil {
		m.Cluster.Abort(cause)
	}
}

// Close waits for the work in progress to stop, and ends the workers. If a user's
// op is running on them it may be the caller, so then the wait is in the background.
func (m *Mesh) Close() {
	m.MarkClosed()
	if m.userOps.Load() > 0 {
		go m.stopWorkers()
		return
	}
	m.stopWorkers()
}

func (m *Mesh) stopWorkers() {
	m.lent <- struct{}{}
	m.team.workers.Close()
	<-m.lent
}

// Job is work for each thread of a Team. It does not panic.
type Job interface {
	Do(env *op.Env, thread int)
}

// Team is the workers, lent to one runner.
type Team struct {
	mesh    *Mesh
	workers *device.Workers // nil: the caller does every thread's work
	envs    []*op.Env
	job     Job
	do      func(thread int)

	rehearsal *Rehearsal // if set, it takes the place of the workers
}

func newTeam(m *Mesh, workers *device.Workers) *Team {
	t := &Team{mesh: m, workers: workers}
	for range workers.Len() {
		t.envs = append(t.envs, op.NewEnv(nil))
	}
	t.do = func(thread int) { t.job.Do(t.envs[thread], thread) }
	return t
}

// Run does the job on threads 0 to n-1, and returns when all have ended. What
// one Run wrote, the next may read from any thread.
func (t *Team) Run(n int, job Job) {
	if t.workers == nil || n == 1 {
		t.RunHere(n, job)
		return
	}
	if t.rehearsal != nil {
		t.rehearsal.run(t.envs[:n], job)
		return
	}
	t.job = job
	t.workers.Run(n, t.do)
	t.job = nil
}

// RunHere is Run on the calling goroutine, for work too small to hand out.
func (t *Team) RunHere(n int, job Job) {
	for thread := range n {
		job.Do(t.envs[0], thread)
	}
}

// CountUserOps notes that users' ops start (1) or stop (-1) running on the team.
func (t *Team) CountUserOps(change int32) {
	if t.mesh != nil {
		t.mesh.userOps.Add(change)
	}
}

// Release gives the team back.
func (t *Team) Release() {
	if t.mesh != nil {
		<-t.mesh.lent
	}
}

// lane returns the device under which a timeline shows work: its own, or for
// shared work the first device of the thread that did it.
func (m *Mesh) lane(device, thread int) int {
	if m == nil || device >= 0 {
		return max(device, 0)
	}
	first, end := m.Local()
	return first + (thread*(end-first)+m.Threads()-1)/m.Threads()
}
