package loop

import (
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/op"
	"github.com/pdev/pdev/kernels"
)

// Curve is an elementwise function that takes several kernels. They run on one block after another,
// so that memory is read and written once.
type Curve uint8

// The curves. Those of one input x are given (g, x) for g times their slope.
const (
	Elu Curve = iota // x above 0, and alpha·(exp(rate·x) - 1) below
	HardSigmoid
	HardSwish
	Mish
	Ceil // which has no slope
	Leak // takes (v, x, slope), and gives v where x > 0, and else v·slope
)

// Map computes the curve. Only Elu uses alpha and rate.
func (c Curve) Map(env *op.Env, alpha, rate float64, in []array.Array, out array.Array) {
	array.ByFloat(out.DType, mapCurve[float32], mapCurve[float64])(c, env, alpha, rate, in, out)
}

func mapCurve[T kernels.Float](c Curve, env *op.Env, alpha, rate float64, in []array.Array, out array.Array) {
	inner, _ := op.Inner(env, 0) // Map uses the op's own scratch memory
	memory := op.ScratchOf[T](inner, 5*cachedBlock+2)
	Map(env, in, out, func(to array.Array, operands Operands) {
		dst := elements[T](to)
		for lo := 0; lo < len(dst); lo += cachedBlock {
			n := min(cachedBlock, len(dst)-lo)
			k := calculator[T]{
				set: env.Kernels, alpha: alpha, rate: rate, a: memory[:n], b: memory[cachedBlock:][:n],
				mask: array.BytesOf(memory[2*cachedBlock:])[:n], numbers: memory[5*cachedBlock:],
			}
			var x [len(operands)][]T
			for i := range in {
				switch x[i] = elements[T](operands[i]); {
				case len(x[i]) == len(dst):
					x[i] = x[i][lo:][:n]
				case i < 2: // a single number that stands for all elements
					block := memory[(3+i)*cachedBlock:][:n]
					kernels.Fill(env.Kernels, block, x[i][0])
					x[i] = block
				}
			}
			switch {
			case c == Leak:
				k.above(dst[lo:][:n], x[1], 0, x[0], k.binary(kernels.Mul, k.a, x[0], x[2]))
			case len(in) == 1:
				k.value(c, dst[lo:][:n], x[0])
			default:
				k.slope(c, dst[lo:][:n], x[0], x[1])
			}
		}
	})
}

// calculator applies kernels to blocks. Each method stores its result in dst, and returns that.
// An op's output may be its input, so a formula writes it last.
type calculator[T kernels.Float] struct {
	set         *kernels.Set
	alpha, rate float64
	a, b        []T // for what lies between
	mask        []uint8
	numbers     []T // one for a kernel's operand, and one for a zero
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
		k.above(dst, x, 0, x, k.scaled(a, k.unary(kernels.Expm1, a, k.scaled(a, x, k.rate)), k.alpha))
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
	case Elu:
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
