package translate

import (
	"github.com/pdev/pdev/eager"
)

var (
	_ = define("Constant", 1, "", "value:tensor value_float:float value_floats:floats value_int:int value_ints:ints",
		constant)
	_ = define("ConstantOfShape", 9, "s", "value:tensor", constantOfShape)
	_ = define("Range", 11, "sss", "", rangeOp)
	_ = define("EyeLike", 9, "l", "dtype:dtype k:int", eyeLike)
	_ = define("Trilu", 14, "m?k", "upper:int", trilu)
	_ = define("OneHot", 9, "ksk", "axis:int", oneHot)
)

func constant(n *call) *value {
	if len(n.node.Attributes) != 1 {
		failValue("it has %d values", len(n.node.Attributes))
	}
	switch a := n.node.Attributes[0]; a.Name {
	case "value_float":
		return known(eager.Scalar(a.Float))
	case "value_floats":
		return known(eager.FromSlice(a.Floats))
	case "value_int":
		return known(eager.Scalar(a.Int))
	case "value_ints":
		return known(eager.FromSlice(a.Ints))
	default:
		return known(n.Stored[a.Tensor].Constant)
	}
}

func constantOfShape(n *call) *value {
	fill := eager.Scalar[float32](0)
	if a := n.node.attribute("value"); a != nil {
		fill = n.host.Reshape(n.Stored[a.Tensor].Constant)
	}
	return newValue(n.BroadcastTo(fill, n.sizes(n.in[0])...))
}

func rangeOp(n *call) *value {
	return newValue(n.Range(n.in[0].dtype(), only(n.floats(n.in[0])), only(n.floats(n.in[1])), only(n.floats(n.in[2]))))
}

// diagonals returns the column less the row, for each element of a matrix.
func (n *call) diagonals(rows, columns int) *eager.Tensor {
	return n.Sub(n.positions(columns, 1, 2), n.positions(rows, 0, 2))
}

func eyeLike(n *call) *value {
	x := n.in[0]
	x.needRank("the matrix", 2, 2)
	on := n.Equal(n.diagonals(x.shape[0], x.shape[1]), eager.Scalar(int64(n.integer("k", 0))))
	return newValue(n.cast(on, n.dtype("dtype", x.dtype())))
}

func trilu(n *call) *value {
	x, k := n.in[0], n.input(1)
	keep, compare := n.Triu, n.GreaterEqual
	if n.integer("upper", 1) == 0 {
		keep, compare = n.Tril, n.LessEqual
	}
	if k == nil {
		return newValue(keep(n.plain(x), 0))
	} else if k.known {
		return newValue(keep(n.plain(x), only(n.ints(k))))
	}
	// A diagonal that the graph computes needs no plan of its own.
	diagonals := n.diagonals(x.shape[resolve(-2, x.rank())], x.shape[x.rank()-1])
	return newValue(n.Where(compare(diagonals, n.Reshape(n.plain(k))), n.plain(x), like(x.t, 0)))
}

// oneHot gives a row of the off value for an index that is out of range.
func oneHot(n *call) *value {
	at, depth, values := n.cast(n.tensor(0), eager.Int64), only(n.sizes(n.in[1])), n.plain(n.in[2].reshaped(2))
	axis := resolve(n.integer("axis", -1), at.Rank()+1)
	if n.opset >= 11 {
		at = n.fromStart(at, depth)
	}
	on := n.Equal(n.ExpandDims(at, axis), n.positions(depth, axis, at.Rank()+1))
	return newValue(n.Where(on, n.Slice(values, 0, 1, 2), n.Slice(values, 0, 0, 1)))
}
