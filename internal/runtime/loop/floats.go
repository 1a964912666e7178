package loop

import (
	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/op"
)

// Map spends some 40 ns on each run, mostly copying arrays, which is more than a
// kernel takes for 500 floats. So the usual cases go straight to the kernels.

// MapUnary is Map of Unary.
func MapUnary(env *op.Env, f kernels.UnaryOp, in, out []array.Array) {
	if out[0].DType == array.Float32 {
		if dst, x := elements[float32](out[0]), elements[float32](in[0]); len(x) == len(dst) {
			lo, hi := op.Range(env)
			kernels.Unary(env.Kernels, f, dst[lo:hi], x[lo:hi])
			return
		}
	}
	Map(env, in, out[0], func(dst array.Array, x Operands) { Unary(env.Kernels, f, dst, x[0]) })
}

// MapBinary is Map of Binary.
func MapBinary(env *op.Env, f kernels.BinaryOp, in, out []array.Array) {
	if out[0].DType != array.Float32 || !binaryFloats(env, f, in, out) {
		Map(env, in, out[0], func(dst array.Array, x Operands) { Binary(env.Kernels, f, dst, x[0], x[1]) })
	}
}

func binaryFloats(env *op.Env, f kernels.BinaryOp, in, out []array.Array) (done bool) {
	dst, a, b := elements[float32](out[0]), elements[float32](in[0]), elements[float32](in[1])
	switch lo, hi := op.Range(env); {
	case lo == hi:
	case len(a) == len(dst) && len(b) == len(dst):
		kernels.Binary(env.Kernels, f, dst[lo:hi], a[lo:hi], b[lo:hi])
	case len(a) == len(dst) && len(b) == 1:
		kernels.Binary(env.Kernels, f, dst[lo:hi], a[lo:hi], b)
	case len(a) == 1 && len(b) == len(dst):
		kernels.Binary(env.Kernels, f, dst[lo:hi], a, b[lo:hi])
	default:
		return len(a)+len(b) > 2 && broadcastFloats(env, f, in, out)
	}
	return true
}

func broadcastFloats(env *op.Env, f kernels.BinaryOp, in, out []array.Array) (done bool) {
	var views [2]View
	run := broadcastViews(views[:], in, out[0].Shape)
	if run < worthACall {
		return false
	}
	dst, a, b := elements[float32](out[0]), elements[float32](in[0]), elements[float32](in[1])
	lo, hi := op.Range(env)
	for n := run - lo%run; lo < hi; lo, n = lo+n, run {
		n = min(n, hi-lo)
		aFrom, aTo := views[0].span(lo, n)
		bFrom, bTo := views[1].span(lo, n)
		kernels.Binary(env.Kernels, f, dst[lo:lo+n], a[aFrom:aTo], b[bFrom:bTo])
	}
	return true
}

// MapTan is Map of the tangent, as the quotient of two kernels' results.
func MapTan(env *op.Env, in []array.Array, out array.Array) {
	const block = 2048
	Map(env, in, out, func(dst array.Array, x Operands) {
		for lo, n := 0, array.Len(dst); lo < n; lo += block {
			to, from := array.Flat(dst, lo, min(lo+block, n)), array.Flat(x[0], lo, min(lo+block, n))
			cos := array.Run(op.Scratch(env, block*dst.DType.Size()), dst.DType, array.Len(to))
			Unary(env.Kernels, kernels.Cos, cos, from)
			Unary(env.Kernels, kernels.Sin, to, from)
			Binary(env.Kernels, kernels.Div, to, to, cos)
		}
	})
}
