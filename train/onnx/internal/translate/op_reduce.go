package translate

import (
	"math"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/runtime/array"
)

// reducer combines the elements along some axes, of which there may be none, and leaves those with size 1.
type reducer = func(n *call, x *eager.Tensor, axes []int) *eager.Tensor

var _ = func() struct{} {
	for op, reduce := range map[string]reducer{
		"ReduceSum": (*call).sum, "ReduceMean": (*call).average, "ReduceProd": product,
		"ReduceMax": extreme(eager.ReduceMax, -1), "ReduceMin": extreme(eager.ReduceMin, 1),
		"ReduceLogSumExp": inFloats(extreme(eager.ReduceLogSumExp, -1)),
		"ReduceL1":        func(n *call, x *eager.Tensor, axes []int) *eager.Tensor { return n.sum(n.Abs(x), axes) },
		"ReduceSumSquare": func(n *call, x *eager.Tensor, axes []int) *eager.Tensor { return n.sum(n.Square(x), axes) },
		"ReduceL2":        inFloats((*call).length),
		"ReduceLogSum": inFloats(func(n *call, x *eager.Tensor, axes []int) *eager.Tensor {
			return n.Log(n.sum(x, axes))
		}),
	} {
		define(op, 1, "x?s", "axes:ints keepdims:int noop_with_empty_axes:int", func(n *call) *value {
			x, axes := n.in[0], n.list(1, "axes")
			if len(axes) == 0 && !n.flag("noop_with_empty_axes") {
				axes = upTo(x.rank())
			}
			return n.reduced(x, reduce, resolveAll(axes, x.rank()), n.integer("keepdims", 1) != 0)
		})
	}
	return struct{}{}
}()

var (
	_ = define("GlobalAveragePool", 1, "x", "", globalPool((*call).average))
	_ = define("GlobalMaxPool", 1, "x", "", globalPool(extreme(eager.ReduceMax, -1)))
	_ = define("ArgMax", 1, "k", "axis:int keepdims:int select_last_index:int", placeOf((*call).ArgMax))
	_ = define("ArgMin", 1, "k", "axis:int keepdims:int select_last_index:int", placeOf((*call).ArgMin))
	_ = define("CumSum", 11, "xs", "exclusive:int reverse:int", cumSum)
)

func (n *call) reduced(v *value, reduce reducer, axes []int, keep bool) *value {
	t, perm := n.layout(v)
	v = permuted(reduce(n, t, pick(perm, axes)), perm)
	if keep {
		return v
	}
	return v.without(axes)
}

func (n *call) reduce(x *eager.Tensor, kind eager.Reduction, axes []int) *eager.Tensor {
	if len(axes) == 0 {
		return x
	}
	return n.Reduce(x, kind, true, axes...)
}

func (n *call) sum(x *eager.Tensor, axes []int) *eager.Tensor {
	return n.reduce(x, eager.ReduceSum, axes)
}

func (n *call) average(x *eager.Tensor, axes []int) *eager.Tensor {
	if x.DType().IsFloat() {
		return n.reduce(x, eager.ReduceMean, axes)
	}
	count := eager.Scalar(int64(max(array.Size(pick(x.Shape(), axes)), 1)))
	return n.cast(n.divide(n.sum(n.cast(x, eager.Int64), axes), count), x.DType())
}

// length is the Euclidean norm.
func (n *call) length(x *eager.Tensor, axes []int) *eager.Tensor {
	if len(axes) == 0 {
		return n.Abs(x)
	}
	return n.reduce(x, eager.ReduceNorm, axes)
}

// extreme returns a reducer that gives an infinity of the sign, or the nearest thing, for no elements.
func extreme(kind eager.Reduction, sign int) reducer {
	return func(n *call, x *eager.Tensor, axes []int) *eager.Tensor {
		dtype := x.DType()
		if dtype == eager.Bool {
			x = n.Cast(x, eager.Uint8)
		}
		if array.Size(pick(x.Shape(), axes)) == 0 {
			return n.cast(n.BroadcastLike(n.cast(eager.Scalar(math.Inf(sign)), x.DType()), n.sum(x, axes)), dtype)
		}
		return n.cast(n.reduce(x, kind, axes), dtype)
	}
}

// inFloats lets a reducer of floats take integers.
func inFloats(reduce reducer) reducer {
	return func(n *call, x *eager.Tensor, axes []int) *eager.Tensor {
		if x.DType().IsFloat() {
			return reduce(n, x, axes)
		}
		return n.Cast(reduce(n, n.Cast(x, eager.Float64), axes), x.DType())
	}
}

func product(n *call, x *eager.Tensor, axes []int) *eager.Tensor {
	return n.reduce(x, eager.ReduceProd, axes)
}

func globalPool(reduce reducer) func(*call) *value {
	return func(n *call) *value {
		x := n.in[0]
		x.needRank("the images", 2, array.MaxRank)
		return n.reduced(x, reduce, upTo(x.rank())[2:], true)
	}
}

// placeOf returns the op that gives the place of an extreme.
func placeOf(find func(n *call, x *eager.Tensor, axis int) *eager.Tensor) func(*call) *value {
	return func(n *call) *value {
		x := n.in[0]
		axis, last := resolve(n.integer("axis", 0), x.rank()), n.flag("select_last_index")
		if last {
			x = n.flipped(x, axis)
		}
		return n.reduced(x, func(n *call, t *eager.Tensor, axes []int) *eager.Tensor {
			at := n.ExpandDims(find(n, t, axes[0]), axes[0])
			if last {
				return n.SubFrom(float64(x.shape[axis]-1), at)
			}
			return at
		}, []int{axis}, n.integer("keepdims", 1) != 0)
	}
}

func cumSum(n *call) *value {
	x := n.in[0]
	axis := resolve(only(n.ints(n.in[1])), x.rank())
	if slices.Contains(x.shape, 0) {
		return x
	}
	if n.flag("reverse") {
		x = n.flipped(x, axis)
	}
	if n.flag("exclusive") {
		x = n.bordered(n.sliced(x, axis, 0, x.shape[axis]-1), axis, 1, 0, nil)
	}
	x = n.along(x, axis, n.CumSum)
	if n.flag("reverse") {
		return n.flipped(x, axis)
	}
	return x
}
