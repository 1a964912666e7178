package kernels

import "github.com/pdev/pdev/internal/kernels"

// UnaryOp is a function of one element.
type UnaryOp = kernels.UnaryOp

// The functions of [Unary]. Each computes what the tensor op of its name does.
const (
	Neg       = kernels.Neg
	Abs       = kernels.Abs
	Square    = kernels.Square
	Sqrt      = kernels.Sqrt
	Rsqrt     = kernels.Rsqrt
	Exp       = kernels.Exp
	Log       = kernels.Log
	Log1p     = kernels.Log1p
	Sin       = kernels.Sin
	Cos       = kernels.Cos
	Tanh      = kernels.Tanh
	Erf       = kernels.Erf
	Sigmoid   = kernels.Sigmoid
	Relu      = kernels.Relu
	Silu      = kernels.Silu
	Softplus  = kernels.Softplus
	Gelu      = kernels.Gelu
	GeluExact = kernels.GeluExact
	Sign      = kernels.Sign
	Floor     = kernels.Floor
	Round     = kernels.Round
)

// Unary sets dst[i] = op(x[i]). The lengths must be equal, and dst may be x.
func Unary[T Float](s *Set, op UnaryOp, dst, x []T) { kernels.Unary(s, op, dst, x) }

// BinaryOp is a function of two elements.
type BinaryOp = kernels.BinaryOp

// The functions of [Binary].
const (
	Add     = kernels.Add
	Sub     = kernels.Sub
	Mul     = kernels.Mul
	Div     = kernels.Div
	Maximum = kernels.Maximum
	Minimum = kernels.Minimum
	Pow     = kernels.Pow
)

// Binary sets dst[i] = op(a[i], b[i]). Each operand has the length of dst, which may be the same slice, or has one
// element, which is broadcast.
func Binary[T Float](s *Set, op BinaryOp, dst, a, b []T) { kernels.Binary(s, op, dst, a, b) }

// Sum returns the sum of x, computed pairwise.
func Sum[T Float](s *Set, x []T) T { return kernels.Sum(s, x) }

// Dot returns the sum of x[i]·y[i], computed pairwise. The lengths must be equal.
func Dot[T Float](s *Set, x, y []T) T { return kernels.Dot(s, x, y) }
