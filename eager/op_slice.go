package eager

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/loop"
	"github.com/pdev/pdev/internal/runtime/op"
)

// alongAxis is the attribute of an op that copies windows of one axis.
type alongAxis struct {
	Axis int `json:"axis"`
}

func (alongAxis) Traits() op.Traits { return op.Traits{} }

func (o alongAxis) Along(in, out []Spec, input, axis int) (op.Along, bool) {
	return besideAxis(o.Axis, in, out, input, axis)
}

func (o alongAxis) Work(_, out []Spec) op.Work {
	outer, _, _ := array.Around(out[0].Shape, o.Axis)
	work := op.Work{Units: outer, InOrder: true}
	for _, s := range out {
		work.Cost += s.Size()
	}
	return work
}

// besideAxis is the rule of an op that works along one axis, and treats all others alike.
func besideAxis(own int, in, out []Spec, input, axis int) (op.Along, bool) {
	a, _ := op.SameAxis(in, out, input, axis)
	return a, axis != own && axis != own+len(in[input].Shape)
}

// window is View for the part of the axis from start on. That part is contiguous only if the axes
// before this one all have size 1.
func (o alongAxis) window(whole Spec, start int) (input, offset int, ok bool) {
	outer, _, inner := array.Around(whole.Shape, o.Axis)
	return 0, start * inner, outer == 1 && inner >= 0
}

// Slice returns the places start to end-1 along the axis, where
// 0 ≤ start ≤ end ≤ its size. On the first axis it copies nothing.
func (c *Context) Slice(x *Tensor, axis, start, end int) *Tensor {
	return c.apply(sliceOp{alongAxis{axis}, start, end}, x)
}

type sliceOp struct {
	alongAxis
	Start int `json:"start"`
	End   int `json:"end"`
}

var _ = register(sliceOp{})

func (sliceOp) Name() string { return "Slice" }

func (o sliceOp) Infer(in []Spec) ([]Spec, error) {
	axis, err := inferAxis(in, 1, allTypes, o.Axis)
	if err != nil {
		return nil, err
	}
	if n := in[0].Shape[axis]; o.Start < 0 || o.End < o.Start || n >= 0 && o.End > n {
		return nil, fmt.Errorf("%w: [%d:%d] is not a part of axis %d", ErrShape, o.Start, o.End, axis)
	}
	return reshaped(in, array.WithDim(in[0].Shape, axis, o.End-o.Start)), nil
}

func (o sliceOp) View(in, _ []Spec, _ int) (input, offset int, ok bool) {
	return o.window(in[0], o.Start)
}

func (o sliceOp) Eval(env *Env, in, out []Buffer) error {
	loop.Extract(env, out[0], in[0], o.Axis, o.Start)
	return nil
}

func (o sliceOp) VJP(c *Context, a Application, upstream []*Tensor) []*Tensor {
	return []*Tensor{c.apply(sliceGradOp{o}, upstream[0], a.In[0])}
}

func (o sliceOp) JVP(c *Context, a Application, tangents []*Tensor) []*Tensor {
	return c.linearJVP(o, a, tangents)
}

// Selects lets a tape collect the gradients of many slices of one tensor.
func (o sliceOp) Selects(a Application) bool {
	return a.In[0].value().Size() >= 0 && o.length(a.In[0].spec()) >= 0
}

func (o sliceOp) PlacesWith(other Op) bool {
	slice, ok := other.(sliceOp)
	return ok && slice.Axis == o.Axis
}

// PlaceAll lays slices that do not overlap side by side, with zeros between them, and adds up
// as many such layers as it takes.
func (o sliceOp) PlaceAll(c *Context, ops []Op, in [][]*Tensor, upstream []*Tensor) *Tensor {
	x, sums := in[0][0], map[sliceOp]*Tensor{}
	for i, slice := range ops {
		sums[slice.(sliceOp)] = c.sumOf(sums[slice.(sliceOp)], upstream[i])
	}
	left := slices.SortedFunc(maps.Keys(sums), func(a, b sliceOp) int { return cmp.Or(a.Start-b.Start, a.End-b.End) })
	var total *Tensor
	for len(left) > 1 {
		var layer []*Tensor
		end := 0
		fillTo := func(start int) {
			if start > end {
				layer = append(layer, c.ZerosLike(c.Slice(x, o.Axis, end, start)))
			}
		}
		left = slices.DeleteFunc(left, func(slice sliceOp) bool {
			if slice.Start < end {
				return false
			}
			fillTo(slice.Start)
			layer, end = append(layer, sums[slice]), slice.End
			return true
		})
		fillTo(o.length(x.spec()))
		total = c.sumOf(total, c.Concat(o.Axis, layer...))
	}
	for _, slice := range left {
		total = c.sumOf(total, c.apply(sliceGradOp{slice}, sums[slice], x))
	}
	return total
}

// sliceGradOp takes (g, x), and puts g where the slice of x was, among zeros.
type sliceGradOp struct{ sliceOp }

var _ = register(sliceGradOp{})

func (sliceGradOp) Name() string                                         { return "SliceGrad" }
func (sliceGradOp) Traits() op.Traits                                    { return secondIsShape() }
func (sliceGradOp) View(_, _ []Spec, _ int) (input, offset int, ok bool) { return 0, 0, false }

func (sliceGradOp) Selects(Application) bool { return false }

func (o sliceGradOp) Infer(in []Spec) ([]Spec, error) {
	if err := floatTypes.checkAll(in, 2); err != nil {
		return nil, err
	}
	part, err := o.sliceOp.Infer(in[1:])
	if err != nil {
		return nil, err
	}
	return in[1:], checkUpstream(in[0], part[0])
}

func (o sliceGradOp) Eval(env *Env, in, out []Buffer) error {
	loop.Embed(env, out[0], in[0], o.Axis, o.Start)
	return nil
}

func (o sliceGradOp) VJP(c *Context, a Application, upstream []*Tensor) []*Tensor {
	return firstGradient(a, func() *Tensor { return c.apply(o.sliceOp, upstream[0]) })
}

func (o sliceGradOp) JVP(c *Context, a Application, tangents []*Tensor) []*Tensor {
	return c.linearJVP(o, a, tangents)
}

// Pad adds so many zeros before and after x along the axis.
func (c *Context) Pad(x *Tensor, axis, before, after int) *Tensor {
	return c.apply(padOp{margins{alongAxis{axis}, before, after}}, x)
}

type margins struct {
	alongAxis
	Before int `json:"before"`
	After  int `json:"after"`
}

// infer adds the margins to the axis, or takes them off if sign is -1.
func (m margins) infer(in []Spec, sign int) ([]Spec, error) {
	axis, err := inferAxis(in, 1, allTypes, m.Axis)
	if err != nil {
		return nil, err
	}
	n := in[0].Shape[axis]
	switch {
	case m.Before < 0 || m.After < 0:
		return nil, fmt.Errorf("%w: the padding %d, %d is negative; use Slice", ErrShape, m.Before, m.After)
	case m.Before > math.MaxInt-m.After-max(n, 0):
		return nil, fmt.Errorf("%w: the padding %d, %d overflows", ErrTooLarge, m.Before, m.After)
	case n == array.Unknown:
		return in, nil
	}
	n += sign * (m.Before + m.After)
	if n < 0 {
		return nil, fmt.Errorf("%w: axis %d is shorter than its padding", ErrShape, axis)
	}
	return reshaped(in, array.WithDim(in[0].Shape, axis, n)), nil
}

type padOp struct{ margins }

var _ = register(padOp{})

func (padOp) Name() string                      { return "Pad" }
func (o padOp) Infer(in []Spec) ([]Spec, error) { return o.infer(in, 1) }

func (o padOp) Eval(env *Env, in, out []Buffer) error {
	loop.Embed(env, out[0], in[0], o.Axis, o.Before)
	return nil
}

func (o padOp) VJP(c *Context, _ Application, upstream []*Tensor) []*Tensor {
	return []*Tensor{c.apply(padGradOp(o), upstream[0])}
}

func (o padOp) JVP(c *Context, a Application, tangents []*Tensor) []*Tensor {
	return c.linearJVP(o, a, tangents)
}

// padGradOp takes the margins off. Unlike Slice, it need not know the axis's size.
type padGradOp struct{ margins }

var _ = register(padGradOp{})

func (padGradOp) Name() string                      { return "PadGrad" }
func (o padGradOp) Infer(in []Spec) ([]Spec, error) { return o.infer(in, -1) }

func (o padGradOp) View(in, _ []Spec, _ int) (input, offset int, ok bool) {
	return o.window(in[0], o.Before)
}

func (o padGradOp) Eval(env *Env, in, out []Buffer) error {
	loop.Extract(env, out[0], in[0], o.Axis, o.Before)
	return nil
}

func (o padGradOp) VJP(c *Context, _ Application, upstream []*Tensor) []*Tensor {
	return []*Tensor{c.apply(padOp(o), upstream[0])}
}

func (o padGradOp) JVP(c *Context, a Application, tangents []*Tensor) []*Tensor {
	return c.linearJVP(o, a, tangents)
}
