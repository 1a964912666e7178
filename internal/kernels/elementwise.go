package kernels

// UnaryOp is a function of one element, for [Unary].
type UnaryOp uint8

// The unary ops. All of them pass NaN on.
const (
	Neg UnaryOp = iota
	Abs
	Square
	Sqrt
	Rsqrt
	Exp // in float32, a result below 2e-38 may be 0
	Log
	Log1p
	Sin
	Cos
	Tanh
	Erf
	Sigmoid
	Relu
	Silu
	Softplus
	Gelu      // the tanh approximation
	GeluExact // x·Φ(x)
	Sign      // -1, 0 or 1
	Floor
	Round // halves to the even number
	Expm1
	Sinh
	Cosh
	Asinh
	Acosh
	Atanh
	Asin
	Acos
	Atan
	unaryOps
)

// BinaryOp is a function of two elements, for [Binary].
type BinaryOp uint8

// The binary ops. The gradients take the upstream gradient g as their first
// operand, and the activation's input x or output y as their second.
const (
	Add BinaryOp = iota
	Sub
	Mul
	Div
	Maximum // NaN if either operand is
	Minimum // NaN if either operand is
	Pow
	ReluGrad      // (g, y): 0 where y <= 0, else g
	GeluGrad      // (g, x), for Gelu
	TanhGrad      // (g, y)
	SigmoidGrad   // (g, y)
	SiluGrad      // (g, x)
	GeluExactGrad // (g, x)
	Mod           // the remainder, with the sign of the second operand
	binaryOps
)

// Unary sets dst[i] = op(x[i]). The lengths must be equal, and dst may be x.
func Unary[T Float](s *Set, op UnaryOp, dst, x []T) {
	require(len(dst) == len(x), "Unary: the lengths differ")
	f := tableOf[T](s).unary[op]
	for len(dst) > span {
		f(dst[:span], x[:span])
		dst, x = dst[span:], x[span:]
	}
	f(dst, x)
}

// finishHuge completes an assembly sine or cosine, which returns huge arguments
// as they are. No true result lies outside [-1, 1], so those are easy to find.
func (t *table[T]) finishHuge(op UnaryOp, exact func(float64) float64) {
	routine := t.unary[op]
	t.unary[op] = func(dst, x []T) {
		routine(dst, x)
		if t.min(dst) >= -1 && t.max(dst) <= 1 {
			return
		}
		for i, v := range dst {
			if v < -1 || v > 1 {
				dst[i] = T(exact(float64(v)))
			}
		}
	}
}

// Binary sets dst[i] = op(a[i], b[i]). Each operand has the length of dst, which
// may be the same slice, or has length 1 and is broadcast.
func Binary[T Float](s *Set, op BinaryOp, dst, a, b []T) {
	f, n := &tableOf[T](s).binary[op], len(dst)
	switch {
	case len(a) == n && len(b) == n:
		for len(dst) > span {
			f.vectors(dst[:span], a[:span], b[:span])
			dst, a, b = dst[span:], a[span:], b[span:]
		}
		f.vectors(dst, a, b)
	case len(a) == n && len(b) == 1:
		for i, v := 0, b[0]; i < n; i += span {
			end := min(i+span, n)
			f.scalarRight(dst[i:end], a[i:end], v)
		}
	case len(a) == 1 && len(b) == n:
		for i, v := 0, a[0]; i < n; i += span {
			end := min(i+span, n)
			f.scalarLeft(dst[i:end], v, b[i:end])
		}
	default:
		require(len(a) == 1 && len(b) == 1, "Binary: an operand's length is neither dst's nor 1")
		if n > 0 {
			f.vectors(dst[:1], a, b)
			Fill(s, dst, dst[0])
		}
	}
}

// Fill sets every element of dst to v.
func Fill[T Float](s *Set, dst []T, v T) {
	f := tableOf[T](s).fill
	for i := 0; i < len(dst); i += span {
		f(dst[i:min(i+span, len(dst))], v)
	}
}

// Scale sets dst[i] = T(x[i])·scale, as for pixels. The lengths must be equal.
func Scale[T Float](s *Set, dst []T, x []uint8, scale T) {
	require(len(dst) == len(x), "Scale: the lengths differ")
	t := tableOf[T](s)
	whole := len(dst) & -t.lanes
	for i := 0; i < whole; i += span {
		end := min(i+span, whole)
		t.fromBytes(dst[i:end], x[i:end], scale)
	}
	fromBytesGo(dst[whole:], x[whole:], scale) // one rounding, so the same bits
}
