package eager

import (
	"cmp"
	"slices"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/op"
)

// ArgSort returns, as int64, the places along the axis that put x in order. Equal
// elements keep their order, and NaN is the greatest. The first k of a descending
// order are the top k.
func (c *Context) ArgSort(x *Tensor, axis int, descending bool) *Tensor {
	return c.apply(argSortOp{axis, descending}, x)
}

type argSortOp struct {
	Axis       int  `json:"axis"`
	Descending bool `json:"descending"`
}

var _ = register(argSortOp{})

func (argSortOp) Name() string      { return "ArgSort" }
func (argSortOp) Traits() op.Traits { return op.Traits{} }

func (o argSortOp) Infer(in []Spec) ([]Spec, error) {
	if _, err := inferAxis(in, 1, numberTypes, o.Axis); err != nil {
		return nil, err
	}
	return []Spec{{DType: Int64, Shape: in[0].Shape}}, nil
}

// Work counts the lines along the axis.
func (o argSortOp) Work(in, _ []Spec) op.Work {
	outer, _, inner := array.Around(in[0].Shape, o.Axis)
	return op.Work{Units: outer * inner, Cost: in[0].Size() * 8 * costScalar}
}

func (o argSortOp) Eval(env *Env, in, out []Buffer) error {
	switch in[0].DType {
	case Float32:
		sortLines[float32](o, env, in[0], out[0])
	case Float64:
		sortLines[float64](o, env, in[0], out[0])
	case Int32:
		sortLines[int32](o, env, in[0], out[0])
	case Int64:
		sortLines[int64](o, env, in[0], out[0])
	case Uint8:
		sortLines[uint8](o, env, in[0], out[0])
	}
	return nil
}

func sortLines[T array.Number](o argSortOp, env *Env, in, out Buffer) {
	_, n, inner := array.Around(in.Shape, o.Axis)
	x, dst, places := Data[T](in), Data[int64](out), op.ScratchOf[int64](env, n)
	lo, hi := op.Range(env)
	for line := lo; line < hi; line++ {
		first := line/inner*n*inner + line%inner
		for i := range places {
			places[i] = int64(i)
		}
		slices.SortFunc(places, func(i, j int64) int {
			a, b := x[first+int(i)*inner], x[first+int(j)*inner]
			order := cmp.Compare(a, b)
			if hasNaN := a != a || b != b; hasNaN != o.Descending { // package cmp has NaN as the least
				order = -order
			}
			return cmp.Or(order, cmp.Compare(i, j))
		})
		for i, place := range places {
			dst[first+i*inner] = place
		}
	}
}
