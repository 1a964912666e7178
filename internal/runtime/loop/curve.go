package loop

import (
	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/op"
)

// Curve is an elementwise function that takes several kernels. They run on one block after another,
// so that memory is read and written once.
type Curve uint8

// The curves. Those of one input x are given (g, x) for g times their slope.
const (
	Elu  Curve = iota // x above 0, and alpha·(exp(rate·x) - 1) below
	Selu              // Elu, times SeluScale
	HardSigmoid
	HardSwish
	Mish
	Ceil // which has no slope
)

// SeluScale keeps the variance at 1.
const SeluScale = 1.0507009873554805

// Map computes the curve. Only Elu and Selu use alpha and rate.
func (c Curve) Map(env *op.Env, alpha, rate float64, in []array.Array, out array.Array) {
	array.ByFloat(out.DType, mapCurve[float32], mapCurve[float64])(c, env, alpha, rate, in, out)
}

func mapCurve[T kernels.Float](c Curve, env *op.Env, alpha, rate float64, in []array.Array, out array.Array) {
	k := newCalculator[T](env)
	k.alpha, k.rate = alpha, rate
	Map(env, in, out, func(to array.Array, x Operands) {
		for lo, dst := 0, elements[T](to); lo < len(dst); lo += cachedBlock {
			k.begin(lo, min(cachedBlock, len(dst)-lo))
			if len(in) == 1 {
				k.value(c, k.block(0, dst), k.block(0, elements[T](x[0])))
			} else {
				k.slope(c, k.block(0, dst), k.block(0, elements[T](x[0])), k.block(1, elements[T](x[1])))
			}
		}
	})
}

// MapLeak takes (v, x, slope), and gives v where x > 0, and else v·slope.
func MapLeak(env *op.Env, in []array.Array, out array.Array) {
	array.ByFloat(out.DType, mapLeak[float32], mapLeak[float64])(env, in, out)
}

func mapLeak[T kernels.Float](env *op.Env, in []array.Array, out array.Array) {
	k, slopes := newCalculator[T](env), elements[T](in[2])
	lo, hi := op.Range(env)
	period := len(slopes)
	isRow := period == 1 || period < array.Len(out) && in[2].Shape[len(in[2].Shape)-1] == period
	if !isRow || period > cachedBlock {
		Map(env, in, out, func(dst array.Array, x Operands) {
			for at, n := 0, array.Len(dst); at < n; at += cachedBlock {
				k.begin(at, min(cachedBlock, n-at))
				k.leak(k.block(0, elements[T](dst)), k.block(0, elements[T](x[0])), k.block(1, elements[T](x[1])),
					k.block(2, elements[T](x[2])))
			}
		})
		return
	}
	// For slopes in (0, 1], PRelu is the greater of x and x·slope, which saves a pass.
	isMaximum := array.Address(in[0]) == array.Address(in[1]) && array.Len(in[0]) == array.Len(in[1]) &&
		kernels.Min(k.set, slopes) > 0 && kernels.Max(k.set, slopes) <= 1
	size := cachedBlock / period * period
	if period > 1 { // they are repeated once, to serve every block
		repeated := k.memory[4*cachedBlock:][:min(size, lo%period+hi-lo)]
		repeat(repeated, copy(repeated, slopes))
		slopes = repeated
	}
	for ; lo < hi; lo += k.n {
		k.begin(lo, min(size-lo%period, hi-lo))
		dst, v, slope := k.block(0, elements[T](out)), k.block(0, elements[T](in[0])), slopes
		if period > 1 {
			slope = slopes[lo%period:][:k.n]
		}
		if isMaximum {
			k.binary(kernels.Maximum, dst, v, k.binary(kernels.Mul, k.a, v, slope))
		} else {
			k.leak(dst, v, k.block(1, elements[T](in[1])), slope)
		}
	}
}

// calculator applies kernels to blocks. Each method stores its result in dst, and returns that.
// An op's output may be its input, so a formula writes it last.
type calculator[T kernels.Float] struct {
	set         *kernels.Set
	alpha, rate float64
	a, b        []T // for what lies between
	mask        []uint8
	numbers     []T // one for a kernel's operand, and one for a zero
	memory      []T // a, b, a block for each of three operands, the mask and the numbers
	lo, n       int // the block in hand
}

func newCalculator[T kernels.Float](env *op.Env) calculator[T] {
	inner, _ := op.Inner(env, 0) // Map uses the op's own scratch memory
	memory := op.ScratchOf[T](inner, 6*cachedBlock+2)
	return calculator[T]{set: env.Kernels, memory: memory, numbers: memory[6*cachedBlock:]}
}

func (k *calculator[T]) begin(lo, n int) {
	k.lo, k.n, k.a, k.b = lo, n, k.memory[:n], k.memory[cachedBlock:][:n]
	k.mask = array.BytesOf(k.memory[5*cachedBlock:])[:n]
}

// block returns the part in hand of operand i, which may be one number that stands for all.
func (k *calculator[T]) block(i int, x []T) []T {
	if len(x) >= k.lo+k.n {
		return x[k.lo:][:k.n]
	}
	filled := k.memory[(2+i)*cachedBlock:][:k.n]
	kernels.Fill(k.set, filled, x[0])
	return filled
}

func (k *calculator[T]) leak(dst, v, x, slope []T) {
	k.above(dst, x, 0, v, k.binary(kernels.Mul, k.a, v, slope))
}

// elu leaves out the exponentials of a block that needs none.
func (k *calculator[T]) elu(dst, x []T) []T {
	if x[0] > 0 && x[len(x)-1] > 0 && kernels.Min(k.set, x) > 0 {
		return x
	}
	return k.above(dst, x, 0, x, k.scaled(k.a, k.unary(kernels.Expm1, k.a, k.scaled(k.a, x, k.rate)), k.alpha))
}

func (k *calculator[T]) unary(f kernels.UnaryOp, dst, x []T) []T {
	kernels.Unary(k.set, f, dst, x)
	return dst
}

func (k *calculator[T]) binary(f kernels.BinaryOp, dst, x, y []T) []T {
	kernels.Binary(k.set, f, dst, x, y)
	return dst
}

func (k *calculator[T]) number(v float64) []T {
	k.numbers[0] = T(v)
	return k.numbers[:1]
}

func (k *calculator[T]) zero() []T {
	k.numbers[1] = 0
	return k.numbers[1:]
}

// scaled returns x·by, which it need not store if that is x.
func (k *calculator[T]) scaled(dst, x []T, by float64) []T {
	if by == 1 {
		return x
	}
	return k.binary(kernels.Mul, dst, x, k.number(by))
}

// above chooses the first where x is above a limit, and else the second.
func (k *calculator[T]) above(dst, x []T, limit float64, first, second []T) []T {
	kernels.Compare(k.set, kernels.Less, k.mask, k.number(limit), x)
	kernels.Where(k.set, dst, k.mask, first, second)
	return dst
}

// below is above for x below the limit.
func (k *calculator[T]) below(dst, x []T, limit float64, first, second []T) []T {
	kernels.Compare(k.set, kernels.Less, k.mask, x, k.number(limit))
	kernels.Where(k.set, dst, k.mask, first, second)
	return dst
}

func (k *calculator[T]) hardSigmoid(dst, x []T) []T {
	k.scaled(k.a, x, 1.0/6)
	kernels.Clip(k.set, dst, k.binary(kernels.Add, k.a, k.a, k.number(0.5)), 0, 1)
	return dst
}

func (k *calculator[T]) value(c Curve, dst, x []T) {
	switch a := k.a; c {
	case Elu:
		copy(dst, k.elu(dst, x))
	case Selu:
		k.scaled(dst, k.elu(a, x), SeluScale)
	case HardSigmoid:
		k.hardSigmoid(dst, x)
	case HardSwish:
		k.binary(kernels.Mul, dst, x, k.hardSigmoid(a, x))
	case Mish:
		k.binary(kernels.Mul, dst, x, k.unary(kernels.Tanh, a, k.unary(kernels.Softplus, a, x)))
	default:
		k.unary(kernels.Neg, dst, k.unary(kernels.Floor, a, k.unary(kernels.Neg, a, x)))
	}
}

func (k *calculator[T]) slope(c Curve, dst, g, x []T) {
	switch a, b := k.a, k.b; c {
	case Elu, Selu:
		if c == Selu {
			g = k.scaled(b, g, SeluScale)
		}
		k.scaled(a, k.unary(kernels.Exp, a, k.scaled(a, x, k.rate)), k.alpha*k.rate)
		k.above(dst, x, 0, g, k.binary(kernels.Mul, a, a, g))
	case HardSigmoid:
		k.below(dst, k.unary(kernels.Abs, a, x), 3, k.scaled(b, g, 1.0/6), k.zero())
	case HardSwish: // 0 up to -3, then x/3 + 1/2, and from 3 on 1
		k.scaled(a, x, 1.0/3)
		k.binary(kernels.Mul, a, k.binary(kernels.Add, a, a, k.number(0.5)), g)
		k.above(dst, x, -3, k.below(a, x, 3, a, g), k.zero())
	default: // with t = tanh(softplus(x)), Mish has the slope t + x·sigmoid(x)·(1 - t²)
		k.unary(kernels.Tanh, a, k.unary(kernels.Softplus, a, x))
		k.binary(kernels.TanhGrad, b, k.unary(kernels.Silu, b, x), a)
		k.binary(kernels.Mul, dst, g, k.binary(kernels.Add, a, a, b))
	}
}

// cachedBlock is how many elements pass through several kernels at a time, within the first cache.
const cachedBlock = 1024
