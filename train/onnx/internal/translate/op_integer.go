package translate

import (
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/quantized"
	"github.com/pdev/pdev/internal/runtime/array"
)

// A product of integers is taken in steps: its exact sums, their scaling, a bias, and the rounding of the result.
// While tracing, each step that can becomes part of the product's op, and the compiler drops the op before it.
// A graph may spell the steps as nodes of their own, or as a float product between quantizing nodes.

const convAttributes = windowAttributes + "kernel_shape:ints group:int"

var (
	_ = defineInteger("MatMulInteger", 10, "kk?kk", "", noZero, func(n *call) *value {
		return n.asInt32(n.matrixSums(n.codes(0, noZero, 2), n.codes(1, noZero, 3), false))
	})
	_ = defineInteger("ConvInteger", 10, "kk?kk", convAttributes, noZero, func(n *call) *value {
		return n.asInt32(n.convSums(n.codes(0, noZero, 2), n.codes(1, noZero, 3)))
	})
	_ = defineInteger("QLinearMatMul", 10, "kkkkkkkk", "", 7, func(n *call) *value {
		a, b := n.codes(0, 1, 2), n.codes(3, 4, 5)
		return n.requantized(n.matrixSums(a, b, false), nil, n.sumScales(a, b, byRow(a.scale)), 6)
	})
	_ = defineInteger("QLinearConv", 10, "kkkkkkkk?k", convAttributes, 7, qLinearConv)
)

func qLinearConv(n *call) *value {
	x, w := n.codes(0, 1, 2), n.codes(3, 4, 5)
	sums := n.convSums(x, w)
	return n.requantized(sums, byFilter(n.input(8), sums), n.binary(n.Mul, x.scale, byFilter(w.scale, sums)), 6)
}

// integerProduct is an op that multiplies integers, with its inputs.
type integerProduct struct {
	op quantized.Conv
	in quantized.Operands
	// shared says that several nodes read it, or what it was derived from, so that the compiler cannot drop it.
	shared bool
}

// markShared marks the products that come to the node in a value which others read too.
func (n *call) markShared() {
	for i, v := range n.in {
		if v == nil || n.scope.readers[n.node.Inputs[i]] < 2 {
			continue
		}
		if v.codes != nil {
			v = v.codes.x
		}
		if v.integers != nil {
			v.integers.shared = true
		}
	}
}

// yielded applies a product, whose result has the layout of another value.
func (n *call) yielded(p integerProduct, like *value) *value {
	return n.noted(like.with(p.op.Apply(n.Context, p.in)), p)
}

// noted lets later steps join the product that has given y.
func (n *call) noted(y *value, p integerProduct) *value {
	if n.tracing && n.Context != n.host {
		y.integers = &p
	}
	return y
}

// vector returns v as a vector, if it has an element for each filter of y's product or one for all.
func (n *call) vector(v, y *value) (*eager.Tensor, bool) {
	if v == nil {
		return nil, true
	}
	axis, filters := 1, y.integers.op.Filter.Filters
	if y.integers.op.Window == (quantized.Window{}) {
		axis = y.rank() - 1
	}
	if v.rank() > y.rank() ||
		v.size() != 1 && !slices.Equal(v.padded(y.rank()).shape, alongAxis(filters, axis, y.rank())) {
		return nil, false
	}
	return n.plain(v.reshaped(v.size())), true
}

// byRow and byFilter give a vector the shape in which it lines up with the rows of a matrix, or with channels.
func byRow(v *value) *value {
	if v.rank() == 1 && v.size() > 1 {
		return v.reshaped(v.size(), 1)
	}
	return v
}

func byFilter(v, images *value) *value {
	if v == nil || v.size() == 1 {
		return v
	}
	return perChannel(v, images)
}

// sumScales returns the scales of the sums of a product, given those of its left factor. Like the sums, they have
// no axis in the place of a factor that is a vector.
func (n *call) sumScales(a, b codes, left *value) *value {
	scales := n.binary(n.Mul, left, b.scale)
	switch last := scales.rank() - 1; {
	case scales.size() == 1:
		return scales.reshaped()
	case b.x.rank() == 1:
		return scales.without([]int{last})
	case a.x.rank() == 1 && last > 0:
		return scales.without([]int{last - 1})
	}
	return scales
}

// unpacked returns v as plain bytes if it is packed, and packedAs its tensor in a layout.
func (n *call) unpacked(v *value) *value {
	if v.packed == nil {
		return v
	}
	return newValue(quantized.Unpack(n.Context, v.packed, v.t, v.shape...))
}

func (n *call) packedAs(v *value, layout quantized.Layout) *eager.Tensor {
	if v.packed == layout {
		return v.t
	}
	return quantized.Pack(n.Context, layout, n.plain(n.unpacked(v)))
}

// matrixLayout returns the layout of a right factor, which has a row for each output if it is transposed.
func matrixLayout(shape []int, transposed bool) kernels.ByteFilter {
	if len(shape) != 2 {
		return kernels.ByteFilter{}
	}
	ones := [2]int{1, 1}
	f := kernels.ByteFilter{Filters: shape[0], Channels: shape[1], Groups: 1, Window: ones, Dilation: ones}
	if !transposed {
		f.Filters, f.Channels, f.Transposed = shape[1], shape[0], true
	}
	return f
}

// filterLayout returns that of a convolution's filter. It is not valid for a volume.
func (n *node) filterLayout(shape []int) kernels.ByteFilter {
	dilations := (&call{node: n}).integers("dilations")
	if len(shape) != 3 && len(shape) != 4 || dilations != nil && len(dilations) != len(shape)-2 {
		return kernels.ByteFilter{}
	}
	f := matrixLayout(shape[:2], true)
	f.Groups = int(n.Int("group", 1))
	copy(f.Window[4-len(shape):], shape[2:])
	copy(f.Dilation[4-len(shape):], dilations)
	return f
}

// exactTerms is how many products of centred bytes can be added in float32 with no rounding.
const exactTerms = 1 << 24 / (255 * 255)

// sums returns the product of x with weights, but for those two operands, if the kernel can take them.
func (n *call) sums(x, w codes, layout kernels.ByteFilter) (p integerProduct, ok bool) {
	if !layout.Valid() || !x.areBytes() || !w.areBytes() || x.zero.size() != 1 ||
		w.zero.size() != 1 && (w.zero.size() != layout.Filters || w.zero.shape[w.zero.rank()-1] != layout.Filters) {
		return p, false
	}
	p.op = quantized.Conv{Filter: layout, Result: eager.Int32}
	p.in = quantized.Operands{Zero: n.scalar(x.zero), WeightZeros: n.plain(w.zero.reshaped(w.zero.size()))}
	return p, true
}

// matrixSums returns the exact product of centred integers, as int32 or as floats.
func (n *call) matrixSums(a, b codes, transposed bool) *value {
	left := n.unpacked(a.x)
	left.needRank("a factor", 1, array.MaxRank)
	if p, ok := n.sums(a, b, matrixLayout(b.x.shape, transposed)); ok {
		var perm []int
		p.in.X, perm = n.trailing(left, 1)
		p.in.Weights = n.packedAs(b.x, p.op.Filter)
		return n.noted(permuted(p.op.Apply(n.Context, p.in), perm), p)
	}
	right := n.unpacked(b.x)
	if transposed {
		right = n.swapped(right)
	}
	right.needRank("a factor", 1, array.MaxRank)
	if y := n.batchSums(left, right, a, b); y != nil {
		return y
	}
	const mostRuns = 64
	depth, dtype, run, down := left.shape[left.rank()-1], eager.Float32, exactTerms, max(right.rank()-2, 0)
	if depth > mostRuns*run || !a.areBytes() || !b.areBytes() || depth != right.shape[down] {
		dtype, run = eager.Float64, depth
	}
	left, right = n.centred(left, byRow(a.zero), dtype), n.centred(right, b.zero, dtype)
	if depth <= run {
		return matMulOp(n.taking(left, right))
	}
	var total *value
	for k := 0; k < depth; k += run {
		end := min(k+run, depth)
		part := n.asInt32(matMulOp(n.taking(n.sliced(left, left.rank()-1, k, end), n.sliced(right, down, k, end))))
		if total != nil {
			part = n.binary(n.Add, total, part)
		}
		total = part
	}
	return total
}

// batchSums is matrixSums for a batch of right factors, or nil if the kernel cannot take them.
func (n *call) batchSums(left, right *value, a, b codes) *value {
	rank := max(left.rank(), right.rank())
	if left.rank() < 2 || right.rank() < 3 {
		return nil
	}
	left, right = left.padded(rank), right.padded(rank)
	weights, transposed := n.matrices(right)
	p, ok := n.sums(a, b, matrixLayout(check(weights).Shape()[rank-2:], transposed))
	if !ok {
		return nil
	}
	batch := slices.Clone(left.shape[:rank-2])
	for axis, size := range batch {
		if size == 1 {
			batch[axis] = right.shape[axis]
		}
	}
	spread := func(t *eager.Tensor) *eager.Tensor {
		return n.BroadcastTo(t, slices.Concat(batch, check(t).Shape()[rank-2:])...)
	}
	p.op.Batched, p.in.X, p.in.Weights = true, spread(n.plain(left)), spread(weights)
	return n.noted(newValue(p.op.Apply(n.Context, p.in)), p)
}

// convSums is matrixSums for a convolution.
func (n *call) convSums(x, w codes) *value {
	images := n.unpacked(x.x)
	_, taps, groups := n.taking(images, w.x).filter()
	slides := n.slides(images, taps)
	if p, ok := n.sums(x, w, n.node.filterLayout(w.x.shape)); ok {
		p.in.Weights = n.packedAs(w.x, p.op.Filter)
		y := n.planar(images, slides, func(images *eager.Tensor, rows, columns slide) *eager.Tensor {
			p.in.X, p.op.Window = images, windowOf(rows, columns)
			return p.op.Apply(n.Context, p.in)
		})
		return n.noted(y, p)
	}
	const dtype = eager.Float64
	zeros := w.zero
	if zeros.size() != 1 {
		zeros = zeros.reshaped(alongAxis(w.x.shape[0], 0, w.x.rank())...)
	}
	return n.convolve(n.centred(images, x.zero.reshaped(), dtype), n.centred(w.x, zeros, dtype), slides, groups)
}

// asInt32 returns sums as int32, which wraps around.
func (n *call) asInt32(sums *value) *value {
	if sums.dtype() == eager.Float64 {
		sums = n.converted(sums, eager.Int64)
	}
	return n.converted(sums, eager.Int32)
}

// scaled returns (sums + offsets)·scales in float32. The offsets may be nil.
func (n *call) scaled(sums, offsets, scales *value) *value {
	if y := n.scaledProduct(sums, offsets, scales); y != nil {
		return y
	}
	if offsets != nil {
		sums = n.binary(n.Add, sums, n.converted(offsets, sums.dtype()))
	}
	return n.binary(n.Mul, n.converted(sums, eager.Float32), scales)
}

func (n *call) scaledProduct(sums, offsets, scales *value) *value {
	if sums.integers == nil || sums.integers.op.Result != eager.Int32 || scales.dtype() != eager.Float32 {
		return nil
	}
	p, fit, fits := *sums.integers, false, false
	p.in.Offsets, fit = n.vector(offsets, sums)
	p.in.Scales, fits = n.vector(scales, sums)
	if !fit || !fits {
		return nil
	}
	p.op.Result = eager.Float32
	return n.yielded(p, sums)
}

// scaledSums recognises a Mul of sums that were cast to floats.
func (n *call) scaledSums() *value {
	for i, v := range n.in {
		if in := v.madeBy("Cast"); in != nil && v.dtype() == eager.Float32 && v.from.node.result == 0 {
			return n.scaledProduct(in[0], nil, n.in[1-i])
		}
	}
	return nil
}

// withBias returns y plus a bias, which may be nil.
func (n *call) withBias(y, bias *value) *value {
	if bias == nil {
		return y
	}
	p := y.integers
	if p != nil && p.op.Result == eager.Float32 && p.in.Bias == nil && bias.size() == p.op.Filter.Filters {
		if vector, ok := n.vector(bias, y); ok {
			with := *p
			with.in.Bias = vector
			return n.yielded(with, y)
		}
	}
	return n.binary(n.Add, y, bias)
}

// quantizedProductOf returns the codes of x if that comes from a product of integers, perhaps through a Relu.
func (n *call) quantizedProductOf(x *value, q codes, most uint8) *value {
	in := x.madeBy("Relu")
	if in != nil {
		x = in[0]
	}
	if x.integers == nil || x.integers.op.Result != eager.Float32 {
		return nil
	}
	p := *x.integers
	p.op.Result, p.op.Most, p.op.Steps.Relu = eager.Uint8, most, in != nil
	p.in.ResultScale, p.in.ResultZero = n.scalar(q.scale), n.scalar(q.zero)
	return n.yielded(p, x)
}

// requantized gives scaled sums the scale and the zero point that are the inputs from i on. It divides the scales,
// and not each sum, as ONNX Runtime does.
func (n *call) requantized(sums, offsets, scales *value, i int) *value {
	q := n.codes(noZero, i, i+1)
	scales, q.scale = n.binary(n.Div, scales, q.scale), known(eager.Scalar[float32](1))
	if scales.size() == 1 {
		scales = scales.reshaped()
	}
	return n.quantized(n.scaled(sums, offsets, scales), q)
}

// byOutput reports weights whose scales change at most along an axis, which is that of the outputs.
func (q *codes) byOutput(axis int) bool {
	return q != nil && q.areBytes() && (q.areUniform() || q.block == 0 && resolve(q.axis, q.x.rank()) == axis)
}

// quantizedProduct applies a MatMul or a Gemm whose weights have been dequantized.
func (n *call) quantizedProduct() (y *value) {
	a, b, transposed, outputs := n.in[0].codes, n.in[1].codes, n.flag("transB"), 1
	if transposed {
		outputs = 0
	}
	if n.node.Op == "MatMul" && a.areUniform() && b.areUniform() && b.x.rank() > 2 {
		return n.scaled(n.matrixSums(*a, *b, false), nil, n.scalesOf(*a, *b).reshaped())
	}
	if b == nil || b.x.rank() != 2 || n.flag("transA") || n.node.Op == "Gemm" && n.in[0].rank() != 2 {
		return nil
	}
	if a.areUniform() && b.byOutput(outputs) {
		y = n.scaled(n.matrixSums(*a, *b, transposed), nil, n.scalesOf(*a, *b))
	} else if y = n.weightOnlyProduct(n.in[0], *b, transposed); y == nil {
		return nil
	} else {
		y = y.with(n.scale(y.t, n.number("alpha", 1)))
	}
	if bias, beta := n.input(2), n.number("beta", 1); bias != nil && beta != 0 {
		return n.withBias(y, bias.with(n.scale(bias.t, beta)))
	}
	return y
}

// scalesOf returns those of the sums of a product, times its attribute alpha.
func (n *call) scalesOf(a, b codes) *value {
	scales := n.binary(n.Mul, a.scale.reshaped(), b.scale)
	return scales.with(n.scale(scales.t, n.number("alpha", 1)))
}

// quantizedConv applies a Conv whose images and filter have been dequantized.
func (n *call) quantizedConv() *value {
	x, w := n.in[0].codes, n.in[1].codes
	if !x.areUniform() || !w.byOutput(0) || !n.node.filterLayout(w.x.shape).Valid() {
		return nil
	}
	sums := n.convSums(*x, *w)
	y := n.scaled(sums, nil, byFilter(n.scalesOf(*x, *w), sums))
	if bias := n.input(2); bias != nil {
		return n.withBias(y, perChannel(bias, y))
	}
	return y
}
