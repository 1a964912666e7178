package parallel

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/pdev/pdev/device"
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/mesh"
	"github.com/pdev/pdev/internal/runtime/op"
	"github.com/pdev/pdev/internal/runtime/placement"
)

// Pack returns the parallel tensor with these components, one for each device. They
// have one dtype and rank. A component may be a tensor of another parallel device,
// which nests it.
func Pack(c *eager.Context, components ...*eager.Tensor) *eager.Tensor {
	if m := topologyOf(c); visibleTo(c) != nil || m != nil && len(components) != 1 {
		return c.Apply(placement.Pack{Topology: m}, components...)[0]
	}
	if len(components) != 1 {
		return refuse(c, "Pack", fmt.Errorf("%w: %d components for 1 device", eager.ErrShape, len(components)))
	}
	return unchanged(c, components[0])
}

// Unpack returns the component of each device. A tensor that is not parallel repeats.
func Unpack(c *eager.Context, x *eager.Tensor) ([]*eager.Tensor, error) {
	x = own(c, "Unpack", x)
	if x.IsParallel() {
		components := c.Apply(placement.Unpack{}, x)
		if err := components[0].Err(); err != nil {
			return nil, err
		}
		return components, nil
	}
	x = Share(c, x)
	if x.Err() != nil {
		return nil, x.Err()
	}
	return slices.Repeat([]*eager.Tensor{x}, Len(c)), nil
}

// Replicate returns the parallel tensor that is x on every device. A gradient with
// respect to it stays on each device, so it can be accumulated without communicating,
// and a variable that starts from it has a value per device.
func Replicate(c *eager.Context, x *eager.Tensor) *eager.Tensor {
	x = own(c, "Replicate", x)
	if x.IsParallel() || visibleTo(c) == nil {
		return x
	}
	return c.Apply(placement.Spread{To: topologyOf(c).Parallel()}, x)[0]
}

// PerDevice returns the parallel scalar that is values[i] on device i.
func PerDevice[T eager.Element](c *eager.Context, values []T) *eager.Tensor {
	components := make([]*eager.Tensor, len(values))
	for i, v := range values {
		components[i] = eager.Scalar(v)
	}
	return Pack(c, components...)
}

// DeviceIDs returns the parallel int32 scalar that is i on device i.
func DeviceIDs(c *eager.Context) *eager.Tensor {
	ids := make([]int32, Len(c))
	for i := range ids {
		ids[i] = int32(i)
	}
	return PerDevice(c, ids)
}

// CopyTo returns x placed on the named device, such as "CPU:1" or
// "/task:2/device:CPU:0". An op runs on the device of its first placed input, and
// other placed inputs are sent there. Other tasks hold only the shape.
func CopyTo(c *eager.Context, x *eager.Tensor, name string) *eager.Tensor {
	index, err := find(c, name)
	if err != nil {
		return refuse(c, "CopyTo", err)
	}
	x = own(c, "CopyTo", x)
	if topologyOf(c) == nil {
		return x
	}
	return c.Apply(placement.Spread{To: topologyOf(c).On(index)}, x)[0]
}

// Share returns a placed or split tensor as a shared one, which every task can read.
func Share(c *eager.Context, x *eager.Tensor) *eager.Tensor {
	x = own(c, "Share", x)
	if x.Err() == nil && placement.LayoutOf(x) == nil {
		return placement.SplitLike(c, x, layout.Split{})
	}
	return c.Apply(placement.Spread{}, x)[0]
}

// DeviceOf returns the name of the device that x is placed on, if it is.
func DeviceOf(x *eager.Tensor) (name device.Name, placed bool) {
	if x.Err() != nil || x.IsParallel() || placement.LayoutOf(x) == nil {
		return device.Name{}, false
	}
	where := placement.LayoutOf(x)
	return where.Topology.Name(where.Devices[0]), true
}

func find(c *eager.Context, text string) (index int, err error) {
	want, err := device.ParseName(text)
	if err != nil {
		return 0, fmt.Errorf("%w: %w", eager.ErrPlacement, err)
	}
	name := device.Name{Job: "localhost"}
	for i := range topologyOf(c).Len() {
		if m := topologyOf(c); m != nil {
			name = m.Name(i)
		}
		wanted := want
		wanted.Job = cmp.Or(want.Job, name.Job)
		if name == wanted {
			return i, nil
		}
	}
	return 0, fmt.Errorf("%w: there is no device %q; the last is %v", eager.ErrPlacement, text, name)
}

// own returns x, or a failed tensor if the context cannot use x.
func own(c *eager.Context, function string, x *eager.Tensor) *eager.Tensor {
	x = unchanged(c, x)
	if x.Err() == nil {
		if err := mesh.RunnerOf(c).Accept(layout.ValueOf(x)); err != nil {
			return refuse(c, function, err)
		}
	}
	return x
}

// unchanged returns x, or fails as an op on it would.
func unchanged(c *eager.Context, x *eager.Tensor) *eager.Tensor {
	if err := cmp.Or(x.Err(), c.Err()); err != nil {
		return eager.Fail(err)
	}
	return x
}

// refuse returns a failure in the same form as an op's. It passes the failure through an op, so that
// the context notes it as it notes theirs.
func refuse(c *eager.Context, function string, cause error) *eager.Tensor {
	return c.StopGradient(eager.Fail(&op.Error{Op: "parallel." + function, Site: op.Here(), Cause: cause}))
}
