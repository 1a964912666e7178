package parallel

import (
	"fmt"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/op"
	"github.com/pdev/pdev/internal/runtime/split"
)

// Shard divides x by rows, in order, into the components of a parallel tensor. Where they do
// not divide evenly, the first devices take one more each. It copies nothing.
//
// Each op then sees one device's rows. For one device's results, use [Split].
func Shard(c *eager.Context, x *eager.Tensor) *eager.Tensor {
	x = own(c, "Shard", x)
	if x.Err() != nil {
		return x
	}
	if x.Rank() == 0 {
		return refuse(c, "Shard", fmt.Errorf("%w: a scalar has no rows; use Replicate", eager.ErrShape))
	}
	if x.IsParallel() {
		return refuse(c, "Shard", fmt.Errorf("%w: the tensor is already parallel", eager.ErrPlacement))
	}
	m := visibleTo(c)
	if m == nil {
		return x
	}
	if s := layout.ValueOf(x).Split(); s.IsSet() && s == byRows(m, x) {
		return c.Apply(split.Move{To: byRows(m, x), Parts: true}, x)[0]
	}
	return c.Apply(shard{rows{devices: m, total: layout.ValueOf(x).Shape[0], last: m.Len()}}, Share(c, x))[0]
}

// LocalRows returns the rows that [Shard] gives this task, out of a batch of total.
func LocalRows(c *eager.Context, total int) (lo, hi int) {
	m := visibleTo(c)
	if m == nil {
		return 0, total
	}
	first, last := m.Local()
	return layout.FirstRow(first, m.Len(), total), layout.FirstRow(last, m.Len(), total)
}

// ShardLocal is [Shard] of a batch of total rows, given only this task's
// [LocalRows] of it, so that no task loads the others' rows. Call it outside a
// function, whose trace would keep the first total.
func ShardLocal(c *eager.Context, x *eager.Tensor, total int) *eager.Tensor {
	x = own(c, "ShardLocal", x)
	if x.Err() != nil {
		return x
	}
	if lo, hi := LocalRows(c, total); total < 0 || x.Rank() == 0 || layout.ValueOf(x).Shape[0] != hi-lo {
		return refuse(c, "ShardLocal", fmt.Errorf("%w: this task has %d of the %d rows, and the tensor is %v",
			eager.ErrShape, hi-lo, total, x.Shape()))
	}
	m := visibleTo(c)
	if m == nil || m.Cluster == nil || !layout.ValueOf(x).Plain() {
		return Shard(c, x)
	}
	first, last := m.Local()
	return c.Apply(rows{devices: m, total: total, first: first, last: last}, x)[0]
}

// rows deals out a batch, of which its input holds the rows of devices first to
// last-1. It has no derivative, since that input differs from task to task.
type rows struct {
	op.Structural
	devices            *layout.Topology
	total, first, last int
}

func (rows) Name() string  { return "ShardLocal" }
func (rows) Gathers() bool { return false }

func (r rows) Route(in []*layout.Value) ([]layout.Route, error) {
	spec, devices := in[0].Spec, r.devices.Len()
	rowSize, base := array.Size(spec.Shape[1:]), layout.FirstRow(r.first, devices, r.total)
	leaves := make([]layout.Source, devices)
	for i := range leaves {
		lo, hi := layout.FirstRow(i, devices, r.total), layout.FirstRow(i+1, devices, r.total)
		if spec.Shape[0] != hi-lo {
			spec.Shape = array.WithDim(spec.Shape, 0, hi-lo)
		}
		leaves[i] = layout.Source{Offset: (lo - base) * rowSize, Spec: spec}
		if i < r.first || i >= r.last {
			leaves[i].Input = -1
		}
	}
	return []layout.Route{{Layout: r.devices.Parallel(), Leaves: leaves}}, nil
}

// shard is rows of a whole batch.
type shard struct{ rows }

func (shard) Name() string { return "Shard" }

func (shard) VJP(c *eager.Context, _ eager.Application, upstream []*eager.Tensor) []*eager.Tensor {
	return []*eager.Tensor{AllGather(c, upstream[0])}
}

func (s shard) JVP(c *eager.Context, _ eager.Application, tangents []*eager.Tensor) []*eager.Tensor {
	return c.Apply(s, tangents...)
}
