package translate

import (
	"cmp"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/format/onnxfile"
	"github.com/pdev/pdev/internal/quantized"
)

const (
	quantizeAttributes   = dequantizeAttributes + "saturate:int precision:int"
	dequantizeAttributes = "axis:int block_size:int output_dtype:int "
)

var (
	_ = defineInteger("QuantizeLinear", 10, "xk?k", quantizeAttributes, 2, quantizeOp)
	_ = defineInteger("DequantizeLinear", 10, "kk?k", dequantizeAttributes, noZero, dequantizeOp)
	_ = defineInteger(microsoft+"QuantizeLinear", 1, "xk?k", "axis:int", 2, quantizeOp)
	_ = defineInteger(microsoft+"DequantizeLinear", 1, "kk?k", "axis:int", noZero, dequantizeOp)
	_ = limit("QuantizeLinear", unknownResult)
	_ = limit("DequantizeLinear", unknownResult)
	_ = defineMany("DynamicQuantizeLinear", 11, "x", "", func(n *call) []*value {
		q := n.fitted(n.in[0])
		return []*value{q.x, q.scale, q.zero}
	})
)

func unknownResult(n *node) []string {
	if t := onnxfile.Type(n.Int("output_dtype", 0)); t != 0 && t.DType() == 0 {
		return []string{"attribute output_dtype=" + t.String()}
	}
	return nil
}

// coding is what a value has to do with quantization. All but packed is known only while tracing.
type coding struct {
	packed   quantized.Layout // set if its tensor is weights in that layout, which only [integerOps] are given
	codes    *codes           // set if it is these, dequantized
	integers *integerProduct  // set if it comes straight from a product of integers
	opaque   bool             // its node does not say how it was made, so no spelling may be looked for in it
}

// codes are integers that stand for scale·(x - zero).
type codes struct {
	x, scale, zero *value // x and zero are bytes if their type fits in one
	kind           onnxfile.Type
	axis, block    int // along which the scales change, and after how many elements; 0 if there is a vector of them
}

// codes returns those whose parts are these inputs. x is noZero for those that are yet to be made.
func (n *call) codes(x, scale, zero int) codes {
	q := codes{axis: n.integer("axis", 1), block: n.integer("block_size", 0), kind: n.node.result}
	if scale != noZero {
		q.scale = n.input(scale)
	}
	if x != noZero {
		q.x, q.kind = n.in[x], cmp.Or(n.node.typeOf(x), n.node.typeOf(zero))
		if !q.x.dtype().IsInteger() || q.x.dtype() == eager.Uint8 && n.node.typeOf(x) != q.kind {
			failValue("input %d is not integers of the type of their zero point", x+1)
		}
	}
	if q.x == nil && q.kind == 0 || q.x != nil && q.kind == 0 && q.x.dtype() == eager.Uint8 {
		q.kind = onnxfile.Uint8
	}
	q.x, q.zero = n.held(q.x, q.kind), n.held(n.input(zero), q.kind)
	dtype := cmp.Or(q.kind.Held(), eager.Int32)
	switch {
	case q.zero == nil && dtype == eager.Uint8:
		q.zero = known(eager.Scalar(uint8(q.kind.Offset())))
	case q.zero == nil:
		q.zero = known(eager.Scalar[int32](0))
	case q.zero.dtype() != dtype || dtype == eager.Uint8 && cmp.Or(n.node.typeOf(zero), onnxfile.Uint8) != q.kind &&
		n.in[zero].dtype() == eager.Uint8:
		failValue("input %d, a zero point, does not have the type of its integers", zero+1)
	}
	return q
}

func (q *codes) areBytes() bool { return q.zero.dtype() == eager.Uint8 }

// areUniform reports bytes with one scale and one zero point.
func (q *codes) areUniform() bool {
	return q != nil && q.areBytes() && q.zero.size() == 1 && (q.scale == nil || q.scale.size() == 1)
}

// scalar returns the one element of v as a tensor of rank 0.
func (n *call) scalar(v *value) *eager.Tensor { return n.reshape(v.t) }

// spread returns q's scales or zero points in a shape that broadcasts to that of the codes.
func (n *call) spread(v *value, q codes, shape []int) *value {
	if v.size() == 1 {
		return v.reshaped()
	}
	axis := resolve(q.axis, len(shape))
	want := []int{shape[axis]}
	if q.block > 0 {
		want = slices.Clone(shape)
		want[axis] = (want[axis]-1)/q.block + 1
	}
	if !slices.Equal(v.shape, want) {
		failShape("there are scales or zero points of %v, and %v needs %v", v.shape, shape, want)
	}
	if q.block <= 0 {
		return v.reshaped(alongAxis(shape[axis], axis, len(shape))...)
	}
	return n.picked(v, axis, n.Div(n.positions(shape[axis], 0, 1), eager.Scalar(int64(q.block))))
}

func dequantizeOp(n *call) *value { return n.dequantized(n.codes(0, 1, 2)) }

func (n *call) dequantized(q codes) (y *value) {
	if x := n.unpacked(q.x); q.areUniform() {
		y = x.with(n.Apply(quantized.Dequantize{}, x.t, n.scalar(q.scale), n.scalar(q.zero))[0])
	} else {
		y = n.binary(n.Mul, n.centred(x, n.spread(q.zero, q, x.shape), eager.Float32), n.spread(q.scale, q, x.shape))
	}
	if n.tracing {
		y.codes, y.opaque = &q, true
	}
	return y
}

// centred returns integers less their zero points, as floats.
func (n *call) centred(x, zero *value, dtype eager.DType) *value {
	x = n.unpacked(x)
	if dtype == eager.Float32 && x.dtype() == eager.Uint8 && zero.size() == 1 {
		return x.with(n.Apply(quantized.Dequantize{}, x.t, eager.Scalar[float32](1), n.scalar(zero))[0])
	}
	return n.binary(n.Sub, n.converted(x, dtype), n.converted(zero, dtype))
}

func quantizeOp(n *call) *value { return n.quantized(n.in[0], n.codes(noZero, 1, 2)) }

// quantized returns the codes of x that have the type, the scales and the zero points of q.
func (n *call) quantized(x *value, q codes) *value {
	if x.dtype() == eager.Int32 {
		x = n.converted(x, eager.Float32)
	}
	most := 1<<q.kind.Bits() - 1
	if !q.areUniform() {
		least := 0
		if !q.areBytes() {
			least = -q.kind.Offset()
		}
		y := n.binary(n.Div, x, n.spread(q.scale, q, x.shape))
		y = n.binary(n.Add, y.with(n.Round(y.t)), n.converted(n.spread(q.zero, q, x.shape), eager.Float32))
		return y.with(n.Cast(n.Clip(y.t, float64(least), float64(least+most)), q.zero.dtype()))
	}
	if from := x.codes; from.areUniform() && from.kind == q.kind && from.hasScaleOf(q) {
		return n.unpacked(from.x).reshaped(x.shape...)
	}
	if y := n.quantizedProductOf(x, q, uint8(most)); y != nil {
		return y
	}
	if y := n.quantizedSum(x.madeBy("Add"), q); y != nil {
		return y
	}
	return x.with(n.Apply(quantized.Quantize{Most: uint8(most)}, x.t, n.scalar(q.scale), n.scalar(q.zero))[0])
}

// quantizedSum returns the codes of the sum of two values that have been dequantized, or nil.
func (n *call) quantizedSum(terms []*value, q codes) *value {
	if len(terms) != 2 || !q.areUniform() || !terms[0].codes.areUniform() || !terms[1].codes.areUniform() ||
		!slices.Equal(terms[0].shape, terms[1].shape) || terms[0].size() == 1 {
		return nil
	}
	a, b := terms[0].codes, terms[1].codes
	return n.binary(func(x, y *eager.Tensor) *eager.Tensor {
		return n.Apply(quantized.Add{Most: uint8(1<<q.kind.Bits() - 1)}, x, n.scalar(a.scale), n.scalar(a.zero),
			y, n.scalar(b.scale), n.scalar(b.zero), n.scalar(q.scale), n.scalar(q.zero))[0]
	}, n.unpacked(a.x), n.unpacked(b.x))
}

// isOrderly reports a known scale with which the floats keep the order of their codes, and can be told apart.
func (q *codes) isOrderly() bool {
	scale, ok := q.scale.scalar()
	return ok && scale > 1e-30 && scale < 1e30
}

// hasScaleOf reports whether both are known to have the same scale and zero point.
func (q *codes) hasScaleOf(other codes) bool {
	scale, _ := q.scale.scalar()
	zero, ok := q.zero.scalar()
	return ok && q.isOrderly() && other.scale.is(scale) && other.zero.is(zero)
}

// fitted quantizes x with the scale and the zero point that fit its range.
func (n *call) fitted(x *value) codes {
	least, most := eager.Scalar[float32](0), eager.Scalar[float32](0)
	if x.size() > 0 {
		least, most = n.Min(x.t), n.Max(x.t)
	}
	fit := n.Apply(quantized.Fit{}, least, most)
	check(fit[0])
	q := codes{scale: newValue(fit[0]), zero: newValue(fit[1]), kind: onnxfile.Uint8}
	q.x = n.quantized(x.with(x.t), q) // which needs all of x first, so nothing can be fused with it
	return q
}

// rearrangedCodes applies an op to the codes of its input, and dequantizes the result. A table then stays in
// bytes, and a node that quantizes the result as before has nothing to do.
func (n *call) rearrangedCodes() *value {
	q := n.in[0].codes
	if !q.areUniform() || n.wants(1) || n.node.Op == "MaxPool" && !q.isOrderly() {
		return nil
	}
	moved, onCodes := *q, n.taking(append([]*value{n.unpacked(q.x)}, n.in[1:]...)...)
	if n.node.Op != "MaxPool" {
		moved.x = n.node.def.apply(onCodes)[0]
	} else if moved.x = onCodes.maxPoolOfBytes(); moved.x == nil {
		return nil
	}
	return n.dequantized(moved)
}

// maxPoolOfBytes returns nil for a pool that the kernel cannot do.
func (n *call) maxPoolOfBytes() *value {
	slides := n.slides(n.in[0], n.integers("kernel_shape"))
	if len(slides) > 2 || n.wants(1) || slices.ContainsFunc(slides, func(s slide) bool { return s.dilation > 1 }) {
		return nil
	}
	return n.planar(n.in[0], slides, func(images *eager.Tensor, rows, columns slide) *eager.Tensor {
		pool := quantized.MaxPool{Window: windowOf(rows, columns), Size: [2]int{rows.taps, columns.taps}}
		if p := n.in[0].integers; p != nil && !p.shared && len(slides) == 2 {
			if both, ok := p.op.WithPool(pool, n.in[0].shape[0]); ok {
				return both.Apply(n.Context, p.in)
			}
		}
		return n.Apply(pool, images)[0]
	})
}

func windowOf(rows, columns slide) quantized.Window {
	return quantized.Window{
		Stride: [2]int{rows.stride, columns.stride}, Before: [2]int{rows.before, columns.before},
		Out: [2]int{rows.out, columns.out},
	}
}
