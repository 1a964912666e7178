package main

import (
	"strings"

	"github.com/pdev/pdev/internal/kernels/asmgen/simd"
)

func elementwise(g *generator) {
	g.unary("Neg", neg)
	g.unary("Abs", abs)
	g.unary("Square", func(f *fn, x vec) vec { return f.Mul(x, x) })
	g.unary("Sqrt", (*fn).Sqrt)
	g.unary("Rsqrt", func(f *fn, x vec) vec { return f.Div(f.Const(1), f.Sqrt(x)) })
	g.unary("Exp", exp)
	g.unary("Log", log)
	g.unary("Log1p", log1p)
	g.unary("Sin", sine(0))
	g.unary("Cos", sine(1))
	g.unary("Tanh", tanh)
	g.unary("Erf", erf)
	g.unary("Sigmoid", sigmoid)
	g.unary("Relu", relu)
	g.unary("Silu", silu)
	g.unary("Softplus", softplus)
	g.unary("Gelu", gelu)
	g.unary("GeluExact", geluExact)
	g.unary("Sign", sign)
	g.unary("Floor", floor)
	g.unary("Round", round)

	g.binary("Add", (*fn).Add)
	g.binary("Sub", (*fn).Sub)
	g.binary("Mul", (*fn).Mul)
	g.binary("Div", (*fn).Div)
	g.binary("Maximum", (*fn).Max)
	g.binary("Minimum", (*fn).Min)
	g.binary("ReluGrad", reluGrad)
	g.binary("GeluGrad", geluGrad)
	g.binary("TanhGrad", func(f *fn, g, y vec) vec { return f.Mul(g, f.FNMA(y, y, f.Const(1))) })
	g.binary("SigmoidGrad", func(f *fn, g, y vec) vec { return f.Mul(g, f.FNMA(y, y, y)) })
	g.binary("SiluGrad", siluGrad)
	g.binary("GeluExactGrad", geluExactGrad)

	g.routine("fill", "(dst []float32, v float32)", func(f *fn) {
		v := scalar(f, "v")
		fillWith(f, v)
	})
	g.routine("fromBytes", "(dst []float32, x []uint8, scale float32)", fromBytes)
}

func reluGrad(f *fn, g, y vec) vec {
	zero := f.Const(0)
	return f.Select(f.LessEqual(y, zero), zero, g)
}

// streamAhead is how many bytes ahead a sweep asks for its tensors. One core then reads memory
// half as fast again as it does by itself, on Zen 5.
const streamAhead = 2048

// operand gives an argument's elements for a step.
type operand func(simd.Step) vec

func slice(f *fn, name string) operand {
	p := f.Int(f.Arg(name))
	return func(at simd.Step) vec {
		at.Prefetch(p, streamAhead)
		return at.Load(p)
	}
}

func scalar(f *fn, name string) operand {
	v := f.Broadcast(f.Arg(name).Address())
	return func(simd.Step) vec { return v }
}

// fillWith stores a value for each element of the argument dst.
func fillWith(f *fn, value operand) {
	dst := f.Int(f.Arg("dst"))
	f.Sweep(f.Len(f.Arg("dst"))).Each(func(at simd.Step) {
		at.Prefetch(dst, streamAhead)
		at.Store(dst, value(at))
	})
}

func unexported(name string) string { return strings.ToLower(name[:1]) + name[1:] }

func (g *generator) unary(op string, formula func(*fn, vec) vec) {
	g.set("unary["+op+"]", g.Add(unexported(op), "(dst, x []float32)", func(f *fn) {
		x := slice(f, "x")
		fillWith(f, func(at simd.Step) vec { return formula(f, x(at)) })
	}))
}

func (g *generator) binary(op string, formula func(f *fn, a, b vec) vec) {
	form := func(field, suffix, signature string, left, right func(*fn, string) operand) {
		g.set("binary["+op+"]."+field, g.Add(unexported(op)+suffix, signature, func(f *fn) {
			a, b := left(f, "a"), right(f, "b")
			fillWith(f, func(at simd.Step) vec { return formula(f, a(at), b(at)) })
		}))
	}
	form("vectors", "", "(dst, a, b []float32)", slice, slice)
	form("scalarLeft", "Left", "(dst []float32, a float32, b []float32)", scalar, slice)
	form("scalarRight", "Right", "(dst, a []float32, b float32)", slice, scalar)
}

// fromBytes takes whole vectors only, since AVX2 cannot mask a load of bytes.
func fromBytes(f *fn) {
	dst, x, n := f.Int(f.Arg("dst")), f.Int(f.Arg("x")), f.Len(f.Arg("dst"))
	scale := f.Broadcast(f.Arg("scale").Address())
	f.While(func() {
		f.Store(simd.Run{Vectors: 1}, dst.At(0), f.Mul(f.ToFloat(f.LoadBytes(x.At(0))), scale))
		f.Advance(x, f.Lanes)
		f.Advance(dst, 4*f.Lanes)
		f.Advance(n, -f.Lanes)
	}, n.Is(simd.Greater, 0))
}
