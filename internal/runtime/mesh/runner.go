package mesh

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/op"
	"github.com/pdev/pdev/internal/runtime/workers"
	"github.com/pdev/pdev/internal/system/spin"
)

// Runner executes ops for one context.
type Runner struct {
	Mesh    *Mesh // nil: one device, the calling goroutine
	Kernels *kernels.Set
	Cancel  context.Context // may be nil
	Broken  error           // why nothing can run, as when PDEV_ISA is wrong
	Profile *Profile        // may be nil
	epoch   *epoch
	_       spin.Pad // workers read the fields above at each share, and the caller writes those below

	Pool Pool
	Step *Step // the innermost transaction, or nil
	// OneDevice makes package parallel answer as if there were one device.
	OneDevice bool
	// Once says that a function which is compiled now will be called once, so nothing is prepared for later calls.
	Once bool
	// Guard, if set, is asked at the end of each step in a cluster, which fails with its error.
	Guard func() error
	// TileBytes, unless it is 0, is the size to which plans cut tensors for the cache.
	TileBytes int

	solo  *op.Env       // for work that takes no team
	team  *workers.Team // the one that the runner holds, if any
	busy  bool          // a user's op is running
	track int32         // the runner's number in its profile

	// Lists for one op, kept so that running it allocates only its outputs.
	specs   []array.Spec
	arrays  []array.Array
	results []layout.Value
	backend immediate
}

// Attach makes the runner use a mesh.
func (r *Runner) Attach(m *Mesh) { r.Mesh, r.epoch = m, m.epoch.Load() }

// Err returns the reason, if any, for which work must stop. Workers may call it.
func (r *Runner) Err() error {
	if r.Cancel != nil && r.Cancel.Err() != nil {
		if cause := context.Cause(r.Cancel); !errors.Is(cause, r.Cancel.Err()) {
			return fmt.Errorf("%w: %w", r.Cancel.Err(), cause)
		}
		return r.Cancel.Err()
	}
	if r.Mesh != nil {
		if cause := r.epoch.aborted.Load(); cause != nil {
			return *cause
		}
		if r.Mesh.Closed() {
			return layout.ErrClosed
		}
	}
	return r.Broken
}

// Accept returns an error for a value that this runner's ops cannot take.
func (r *Runner) Accept(v *layout.Value) error {
	stored := v.Stored()
	switch where := stored.Layout(); {
	case where == nil || where.Topology == r.Topology():
		return nil
	case where.Topology.Closed():
		return fmt.Errorf("%w: the tensor belongs to another device: %w", layout.ErrPlacement, layout.ErrClosed)
	}
	return fmt.Errorf("%w: the tensor belongs to another parallel device; unpack it there first", layout.ErrPlacement)
}

// Acquire puts a token in a channel, unless the runner is cancelled while it waits.
func (r *Runner) Acquire(tokens chan<- struct{}) error {
	select {
	case tokens <- struct{}{}: // alone it is far quicker than among others
		return nil
	default:
	}
	select {
	case tokens <- struct{}{}:
		return nil
	case <-r.Done():
		return r.Err()
	}
}

// Done returns a channel that is closed when the runner is cancelled, or nil if it cannot be.
func (r *Runner) Done() <-chan struct{} {
	if r.Cancel == nil {
		return nil
	}
	return r.Cancel.Done()
}

// Topology returns the runner's devices, or nil if it has no mesh.
func (r *Runner) Topology() *layout.Topology {
	if r.Mesh == nil {
		return nil
	}
	return r.Mesh.Topology
}

// Cluster returns the other tasks, or nil if there are none.
func (r *Runner) Cluster() collective.Cluster {
	if r.Mesh == nil {
		return nil
	}
	return r.Mesh.Cluster
}

// Agree ends a step with one outcome on every task.
func (r *Runner) Agree(failure error) error {
	cluster := r.Cluster()
	if cluster == nil {
		return failure
	}
	if r.Guard != nil {
		failure = cmp.Or(r.Guard(), failure)
	}
	agreed := cluster.Agree(failure)
	if errors.Is(failure, collective.ErrPeer) {
		return failure // it names the origin, which the peers' echoes would bury
	}
	return agreed
}

// Announce tells the other tasks of a failure that keeps this one from a collective, in which they are waiting.
func (r *Runner) Announce(failure error) error {
	if cluster := r.Cluster(); cluster != nil && !errors.Is(failure, collective.ErrPeer) {
		return cluster.Fail(failure)
	}
	return failure
}

// Describe returns the error of an op, whose cause lies on a device or, for -1, on none.
func (r *Runner) Describe(name string, in []array.Spec, device int, site op.Site, cause error) error {
	e := &op.Error{Op: name, Inputs: append([]array.Spec(nil), in...), Site: site, Cause: cause}
	if device >= 0 {
		e.Device = r.Mesh.Name(device).String()
	}
	return e
}
