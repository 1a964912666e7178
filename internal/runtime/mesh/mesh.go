// Package mesh runs ops on the devices of a parallel device: it knows where
// values live, fans an op out to their leaves, and moves and reduces leaves
// between devices and tasks. It knows ops by their interfaces, never by name.
package mesh

import (
	"sync/atomic"

	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/workers"
)

// Mesh is the devices of every task, and the workers behind this task's.
type Mesh struct {
	*layout.Topology

	pool *workers.Pool
	// In a cluster a call holds this token with its team, so that its collectives do not
	// interleave with another's.
	exclusive chan struct{}
	userOps   userOps
	epoch     atomic.Pointer[epoch]
}

// epoch is the time between two aborts.
type epoch struct{ aborted atomic.Pointer[error] }

// New returns a mesh of devices[t] devices on task t, which owns the pool.
func New(devices []int, cluster collective.Cluster, pool *workers.Pool) *Mesh {
	m := &Mesh{Topology: layout.NewTopology(devices, cluster), pool: pool, exclusive: make(chan struct{}, 1)}
	m.epoch.Store(new(epoch))
	return m
}

// Workers returns how many workers run this task's devices. A nil mesh has one,
// and so has one that is only a topology.
// With more devices than workers each runs several in turn, which is faster
// than letting the scheduler do so and gives the same bits.
func (m *Mesh) Workers() int {
	if m == nil || m.pool == nil {
		return 1
	}
	return m.pool.Len()
}

// Expected returns how many workers a call would have if it began now.
func (m *Mesh) Expected() int {
	if m.Workers() == 1 {
		return 1
	}
	return max(1, m.pool.Expected())
}

// Lane returns which of so many lanes has the work of one of this task's devices.
func (m *Mesh) Lane(device, lanes int) int {
	first, end := m.Local()
	return (device - first) * lanes / (end - first)
}

// Rehearse replaces the workers of a mesh that has run nothing yet by r, which plays n workers in turn.
func (m *Mesh) Rehearse(n int, r *workers.Rehearsal) {
	m.pool.Close()
	m.pool = workers.Rehearse(n, r)
}

// Rehearsal returns what Rehearse was given, or nil.
func (m *Mesh) Rehearsal() *workers.Rehearsal {
	if m == nil || m.pool == nil {
		return nil
	}
	return m.pool.Rehearsal()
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
	select {
	case <-m.userOps.running():
		go m.pool.Close()
	default:
		m.pool.Close()
	}
}

// shownOn returns the device under which a timeline shows work: its own, or for
// shared work the first device of the worker that did it.
func (m *Mesh) shownOn(device, worker int) int {
	if m == nil || device >= 0 {
		return max(device, 0)
	}
	first, end := m.Local()
	return first + (worker*(end-first)+m.Workers()-1)/m.Workers()
}
