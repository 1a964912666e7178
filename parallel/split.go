package parallel

import (
	"fmt"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/mesh"
	"github.com/pdev/pdev/internal/runtime/split"
)

// Split returns x with its rows cut over the devices, as [Shard] cuts them, and still one
// tensor: Shape and ToSlice show the whole, and every op gives what it gives on one device.
// It copies nothing, and in a cluster a task reads only its [LocalRows] of x.
func Split(c *eager.Context, x *eager.Tensor) *eager.Tensor { return splitRows(c, x, false) }

// SplitByTask is [Split] with as many rows on each task, for a few large rows such as packs of texts. All of a
// task's workers share the work on its rows.
func SplitByTask(c *eager.Context, x *eager.Tensor) *eager.Tensor { return splitRows(c, x, true) }

func splitRows(c *eager.Context, x *eager.Tensor, byTask bool) *eager.Tensor {
	x = own(c, "Split", x)
	if x.Err() != nil {
		return x
	}
	switch {
	case x.Rank() == 0:
		return refuse(c, "Split", fmt.Errorf("%w: a scalar has no rows", eager.ErrShape))
	case x.IsParallel():
		return refuse(c, "Split", fmt.Errorf("%w: the tensor is parallel; use AllGather first", eager.ErrPlacement))
	}
	to := byRows(topologyOf(c), x)
	to.ByTask = byTask && to.Topology.PerTask() != nil
	if layout.ValueOf(x).Split() == to {
		return x
	}
	x = Share(c, x)
	if !to.IsSet() { // there are no rows, or their number is not known
		return x
	}
	return c.Apply(split.Move{To: to}, x)[0]
}

func byRows(devices *layout.Topology, x *eager.Tensor) layout.Split {
	return layout.Split{Topology: devices, Rows: layout.ValueOf(x).Shape[0], Repeat: 1}
}

// SplitAxis returns the axis along which x is split, if it is. Repeats is how many times x's elements run
// through the batch's rows: once if the batch comes first, and T times in [T, batch, width].
func SplitAxis(x *eager.Tensor) (axis, repeats int, ok bool) {
	if x.Err() != nil {
		return 0, 0, false
	}
	v := layout.ValueOf(x)
	s := v.Split()
	return s.Axis, array.Size(v.Shape[:s.Axis]) * s.Repeat, s.IsSet()
}

// AsOneDevice is the option of a context whose program is written for one device. [Len] is
// then 1, and [Shard] and [Replicate] leave a tensor as it is, while [Split] still uses all
// devices. So code that divides by the number of devices keeps its meaning.
func AsOneDevice() eager.Option {
	return func(c *eager.Context) { mesh.RunnerOf(c).OneDevice = true }
}
