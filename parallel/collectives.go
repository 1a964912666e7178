package parallel

import (
	"fmt"
	"slices"

	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/placement"
)

// AllReduce combines the components of x, which have one shape, element by element
// and in the order of the devices. The result is shared. A tensor that is not
// parallel is its own reduction.
func AllReduce(c *eager.Context, x *eager.Tensor, op collective.Op) *eager.Tensor {
	if op < collective.Sum || op > collective.Mean {
		return refuse(c, "AllReduce", fmt.Errorf("%w: %v is not a reduction", eager.ErrValue, op))
	}
	x = own(c, "AllReduce", x)
	if !x.IsParallel() {
		return Share(c, x)
	}
	count := float64(layout.ValueOf(x).Leaves())
	switch {
	case op == collective.Min || op == collective.Max:
		return c.Apply(selection{}, c.Apply(extreme{Op: op}, x)[0], x)[0]
	case op == collective.Prod && !slices.Contains(x.Shape(), -1) && x.DType() != eager.Bool:
		// As a chain of products it has exact derivatives, also at zero.
		factors := leaves(c, x)
		product := factors[0]
		for _, factor := range factors[1:] {
			product = c.Mul(product, factor)
		}
		return product
	case op == collective.Mean && x.DType().IsInteger():
		total := AllReduce(c, c.Cast(x, eager.Int64), collective.Sum)
		return c.Cast(c.Div(total, eager.Constant(eager.Int64, count)), x.DType())
	case op == collective.Mean:
		return c.Div(AllReduce(c, x, collective.Sum), eager.Constant(x.DType(), count))
	}
	return c.Apply(placement.Sum{}, x)[0] // which also reports what cannot be multiplied
}

// leaves returns the components of x, and theirs where devices are nested.
func leaves(c *eager.Context, x *eager.Tensor) []*eager.Tensor {
	if !x.IsParallel() {
		return []*eager.Tensor{x}
	}
	var all []*eager.Tensor
	for _, component := range c.Apply(placement.Unpack{}, x) {
		all = append(all, leaves(c, component)...)
	}
	return all
}

// AllGather joins the components of x by rows, which undoes [Shard]. A scalar
// counts as one row. The result is shared, and a tensor that is not parallel is
// already whole.
func AllGather(c *eager.Context, x *eager.Tensor) *eager.Tensor {
	x = own(c, "AllGather", x)
	if x.Err() == nil && x.Rank() == 0 {
		x = c.ExpandDims(x, 0)
	}
	if !x.IsParallel() {
		return Share(c, x)
	}
	return c.Concat(0, leaves(c, x)...)
}

// ReduceScatter is [AllReduce], with each device keeping its [Shard] of the result. In a cluster, a compiled sum
// of floats sends each task only its own rows, if the tasks have as many each.
func ReduceScatter(c *eager.Context, x *eager.Tensor, op collective.Op) *eager.Tensor {
	x = AllReduce(c, x, op)
	if visibleTo(c).PerTask() != nil && x.Rank() > 0 { // a cut is what the compiler looks for
		x = Split(c, x)
	}
	return Shard(c, x)
}

// Broadcast returns the component of device root, for all devices to see.
func Broadcast(c *eager.Context, x *eager.Tensor, root int) *eager.Tensor {
	if devices := topologyOf(c).Len(); root < 0 || root >= devices {
		err := fmt.Errorf("%w: the root %d is not one of the %d devices", eager.ErrValue, root, devices)
		return refuse(c, "Broadcast", err)
	}
	components, err := Unpack(c, x)
	if err != nil {
		return eager.Fail(err)
	}
	return components[min(root, len(components)-1)] // under AsOneDevice, a shared tensor has one component
}

// Barrier returns when every device of every task has reached it.
func Barrier(c *eager.Context) error {
	devices := topologyOf(c)
	arrived := eager.Scalar[int32](1)
	if devices != nil {
		arrived = AllReduce(c, c.Apply(placement.Spread{To: devices.Parallel()}, arrived)[0], collective.Sum)
	}
	return c.Assert(c.Equal(arrived, eager.Scalar(int32(devices.Len()))), "a device did not reach the barrier")
}
