package bench

import (
	"fmt"
	"math"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/tape"
	"github.com/pdev/pdev/train/nn"
)

// prepareOp returns the call that peers/op_peer.py makes for an op of the sweep, and
// the sources of its gradient.
func prepareOp(
	c *eager.Context, op string, in []*eager.Tensor, args []int,
) (call func() *eager.Tensor, sources []tape.Source) {
	x := in[0]
	if layer, parameters := sweepLayer(op, in, args); layer != nil {
		p := nn.Training(c, nn.NewRandomState(0))
		return func() *eager.Tensor { return layer.Forward(p, x) }, append(tape.Sources(parameters), x)
	}
	if f := unaryOps(c)[op]; f != nil {
		call = func() *eager.Tensor { return f(x) }
	} else if f := binaryOps(c)[op]; f != nil {
		call = func() *eager.Tensor { return f(x, in[1]) }
	} else if f := opsOnAxes(c)[op]; f != nil {
		call = func() *eager.Tensor { return f(x, args...) }
	} else if f := signalOp(c, op, in, args); f != nil {
		call = f
	} else {
		call = otherOp(c, op, in, args)
	}
	return call, tape.Sources(in)
}

func unaryOps(c *eager.Context) map[string]func(*eager.Tensor) *eager.Tensor {
	key := eager.FromSlice([]int64{1, 2})
	moved := func(f func(*eager.Tensor) *eager.Tensor, by float64) func(*eager.Tensor) *eager.Tensor {
		return func(x *eager.Tensor) *eager.Tensor { return f(c.AddScalar(x, by)) }
	}
	cast := func(dtype eager.DType) func(*eager.Tensor) *eager.Tensor {
		return func(x *eager.Tensor) *eager.Tensor { return c.Cast(x, dtype) }
	}
	return map[string]func(*eager.Tensor) *eager.Tensor{
		"Neg": c.Neg, "Abs": c.Abs, "Square": c.Square, "Sqrt": c.Sqrt, "Rsqrt": c.Rsqrt, "Exp": c.Exp, "Log": c.Log,
		"Log1p": c.Log1p, "Expm1": c.Expm1, "Erf": c.Erf, "Round": c.Round,
		"Sin": c.Sin, "Cos": c.Cos, "Tan": c.Tan, "Atan": c.Atan,
		"Sinh": c.Sinh, "Cosh": c.Cosh, "Tanh": c.Tanh, "Asinh": c.Asinh,
		"Sigmoid": c.Sigmoid, "Relu": c.Relu, "Silu": c.Silu, "Softplus": c.Softplus,
		"Gelu": c.Gelu, "GeluExact": c.GeluExact,
		"Asin": moved(c.Asin, -1), "Acos": moved(c.Acos, -1), "Atanh": moved(c.Atanh, -1), "Acosh": moved(c.Acosh, 1),
		"Sign": c.Sign, "Floor": c.Floor, "IsFinite": c.IsFinite,
		"ToFloat64": cast(eager.Float64), "ToInt32": cast(eager.Int32), "ToBool": cast(eager.Bool),
		"Selu": c.Selu, "HardSigmoid": c.HardSigmoid, "HardSwish": c.HardSwish, "Mish": c.Mish, "Softsign": c.Softsign,
		"Ceil": c.Ceil, "IsNaN": c.IsNaN, "IsInf": c.IsInf,
		"LeakyRelu":       func(x *eager.Tensor) *eager.Tensor { return c.LeakyRelu(x, 0.01) },
		"Elu":             func(x *eager.Tensor) *eager.Tensor { return c.Elu(x, 1) },
		"Celu":            func(x *eager.Tensor) *eager.Tensor { return c.Celu(x, 1) },
		"EluSigned":       moved(func(x *eager.Tensor) *eager.Tensor { return c.Elu(x, 1) }, -1),
		"SeluSigned":      moved(c.Selu, -1),
		"LeakyReluSigned": moved(func(x *eager.Tensor) *eager.Tensor { return c.LeakyRelu(x, 0.01) }, -1),
		"Triu":            func(x *eager.Tensor) *eager.Tensor { return c.Triu(x, 0) },
		"Tril":            func(x *eager.Tensor) *eager.Tensor { return c.Tril(x, 0) },
		"PixelShuffle":    func(x *eager.Tensor) *eager.Tensor { return c.PixelShuffle(x, 2) },
		"PixelUnshuffle":  func(x *eager.Tensor) *eager.Tensor { return c.PixelUnshuffle(x, 2) },
		"Clip":            func(x *eager.Tensor) *eager.Tensor { return c.Clip(x, 0.75, 1.25) },
		"Scale":           func(x *eager.Tensor) *eager.Tensor { return c.Scale(x, 3) },
		"AddScalar":       func(x *eager.Tensor) *eager.Tensor { return c.AddScalar(x, 3) },
		"RandomUniform":   func(x *eager.Tensor) *eager.Tensor { return c.RandomUniformLike(key, x) },
		"RandomNormal":    func(x *eager.Tensor) *eager.Tensor { return c.RandomNormalLike(key, x) },
	}
}

func binaryOps(c *eager.Context) map[string]func(a, b *eager.Tensor) *eager.Tensor {
	return map[string]func(a, b *eager.Tensor) *eager.Tensor{
		"Add": c.Add, "Sub": c.Sub, "Mul": c.Mul, "Div": c.Div, "Maximum": c.Maximum,
		"Minimum": c.Minimum, "Pow": c.Pow, "Mod": c.Mod, "Fmod": c.Fmod, "PRelu": c.PRelu,
		"Equal": c.Equal, "Less": c.Less, "GreaterEqual": c.GreaterEqual, "MatMul": c.MatMul,
		"SigmoidCrossEntropy": c.SigmoidCrossEntropy,
		"RMSNorm":             func(x, gain *eager.Tensor) *eager.Tensor { return c.RMSNorm(x, gain, 1e-7) },
	}
}

func opsOnAxes(c *eager.Context) map[string]func(*eager.Tensor, ...int) *eager.Tensor {
	type tensor = eager.Tensor
	one := func(f func(*tensor, int) *tensor) func(*tensor, ...int) *tensor {
		return func(x *tensor, axes ...int) *tensor { return f(x, axes[0]) }
	}
	differenceOfHalves := func(x *tensor, axis int) *tensor {
		halves := c.Split(x, axis, x.Shape()[axis]/2, -1)
		return c.Sub(halves[0], halves[1])
	}
	return map[string]func(*tensor, ...int) *tensor{
		"Sum": c.Sum, "Mean": c.Mean, "Max": c.Max, "Min": c.Min, "LogSumExp": c.LogSumExp,
		"Transpose": c.Transpose, "BroadcastTo": c.BroadcastTo,
		"ArgMax": one(c.ArgMax), "CumSum": one(c.CumSum), "Softmax": one(c.Softmax), "LogSoftmax": one(c.LogSoftmax),
		"Prod": c.Prod, "Norm": c.Norm, "Flip": c.Flip, "ArgMin": one(c.ArgMin),
		"TopK": one(func(x *tensor, axis int) *tensor {
			values, _ := c.TopK(x, axis, 3, true)
			return values
		}),
		"StridedSlice": one(func(x *tensor, axis int) *tensor {
			return c.StridedSlice(x, axis, 0, math.MaxInt, 2)
		}),
		"PadReflect": one(func(x *tensor, axis int) *tensor {
			return c.PadWith(x, axis, 2, 2, eager.PadReflect)
		}),
		"PadValue":         one(func(x *tensor, axis int) *tensor { return c.PadValue(x, axis, 1, 1, 3) }),
		"Tile":             one(func(x *tensor, axis int) *tensor { return c.Tile(x, 2-axis, 1+axis) }),
		"RepeatInterleave": one(func(x *tensor, axis int) *tensor { return c.RepeatInterleave(x, axis, 2) }),
		"Resize": func(x *tensor, args ...int) *tensor { // the mode, the side, and whether to antialias
			return c.Resize(x, eager.ResizeOptions{Mode: eager.ResizeMode(args[0]), Antialias: args[2] == 1},
				args[1], args[1])
		},
		"ArgSort":    one(func(x *tensor, axis int) *tensor { return c.ArgSort(x, axis, false) }),
		"PowScalar":  one(func(x *tensor, n int) *tensor { return c.Pow(x, eager.Scalar(float32(n))) }),
		"Slice":      one(func(x *tensor, axis int) *tensor { return c.Slice(x, axis, 1, 1+x.Shape()[axis]/2) }),
		"Pad":        one(func(x *tensor, axis int) *tensor { return c.Pad(x, axis, 1, 1) }),
		"Split":      one(differenceOfHalves),
		"SplitDense": one(differenceOfHalves), // for which the peer copies the halves too
		"Moments": one(func(x *tensor, axis int) *tensor {
			mean, variance, _ := c.Moments(x, axis, axis+1)
			return c.Add(variance, mean)
		}),
	}
}

// scattered returns indices that are in no order.
func scattered(count, below int) *eager.Tensor {
	i := int64(-1)
	return eager.FromSlice(generate(count, func() int64 { i++; return i * 7919 % int64(below) }))
}

func otherOp(c *eager.Context, op string, in []*eager.Tensor, args []int) func() *eager.Tensor {
	x, shape := in[0], in[0].Shape()
	switch op {
	case "Where":
		cond := c.Less(x, eager.Scalar[float32](1))
		return func() *eager.Tensor { return c.Where(cond, x, in[1]) }
	case "Gather":
		at := scattered(shape[args[0]], shape[args[0]])
		return func() *eager.Tensor { return c.Gather(x, at, args[0]) }
	case "ScatterAdd", "ScatterSet":
		at, scatter := scattered(shape[args[0]], shape[args[0]]), c.ScatterAdd
		if op == "ScatterSet" {
			scatter = c.ScatterSet
		}
		return func() *eager.Tensor { return scatter(x, at, in[1], args[0]) }
	case "TakeAlong", "PutAlong", "PutAlongAdd", "PutAlongMax":
		at := c.ReshapeLike(scattered(eager.Spec{Shape: shape}.Size(), shape[args[0]]), x)
		if op == "TakeAlong" {
			return func() *eager.Tensor { return c.TakeAlong(x, at, args[0]) }
		}
		how := map[string]eager.Combination{"PutAlongAdd": eager.CombineAdd, "PutAlongMax": eager.CombineMax}[op]
		return func() *eager.Tensor { return c.PutAlong(x, at, in[1], args[0], how) }
	case "Index", "IndexPut":
		rows, columns := c.ExpandDims(scattered(shape[0], shape[0]), 1), scattered(shape[1], shape[1])
		if op == "Index" {
			return func() *eager.Tensor { return c.Index(x, rows, columns) }
		}
		return func() *eager.Tensor { return c.IndexPut(x, x, eager.CombineAdd, rows, columns) }
	case "Conv3D", "ConvTranspose3D":
		o := eager.ConvNDOptions{Stride: cube(args[0]), Padding: cube(1)}
		if op == "Conv3D" {
			return func() *eager.Tensor { return c.ConvND(x, in[1], o) }
		}
		return func() *eager.Tensor { return c.ConvTransposeND(x, in[1], o) }
	case "MaxPool3D", "AvgPool3D":
		o := eager.PoolNDOptions{Window: cube(args[0]), Stride: cube(args[1]), Padding: cube(args[2])}
		pool := c.MaxPoolND
		if op == "AvgPool3D" {
			pool = c.AvgPoolND
		}
		return func() *eager.Tensor { return pool(x, o) }
	case "GridSample":
		o := eager.GridOptions{Mode: eager.ResizeLinear}
		return func() *eager.Tensor { return c.GridSample(x, c.AddScalar(in[1], -1), o) }
	case "Einsum":
		equation := []string{"bqhd,bkhd->bhqk", "bqhd,bqhd->bqh", "bqhd,bqhe->de", "bqhd,bqgd->bqhg"}[args[0]]
		return func() *eager.Tensor { return c.Einsum(equation, in...) }
	case "Concat":
		return func() *eager.Tensor { return c.Concat(args[0], in...) }
	case "Stack":
		return func() *eager.Tensor { return c.Stack(args[0], in...) }
	case "OneHot":
		labels := scattered(shape[0], shape[1])
		return func() *eager.Tensor { return c.OneHot(labels, shape[1], eager.Float32) }
	case "CrossEntropy":
		labels := scattered(shape[0], shape[1])
		return func() *eager.Tensor { return c.SparseSoftmaxCrossEntropy(x, labels) }
	case "LayerNorm":
		return func() *eager.Tensor { return c.LayerNorm(x, in[1], in[2], 1e-5) }
	case "Attention":
		return func() *eager.Tensor { return c.Attention(x, in[1], in[2], nil, args[0] == 1) }
	case "Conv2D":
		filter := in[1].Shape()
		o := eager.ConvOptions{Stride: square(args[0]), Padding: square(filter[2] / 2), Groups: shape[3] / filter[1]}
		return func() *eager.Tensor { return c.Conv2D(x, in[1], o) }
	}
	return func() *eager.Tensor { return eager.Fail(fmt.Errorf("the sweep has no op %q", op)) }
}

func cube(side int) []int    { return []int{side, side, side} }
func square(side int) [2]int { return [2]int{side, side} }

// sweepLayer returns the layer of that name, if there is one, and its parameters.
func sweepLayer(op string, in []*eager.Tensor, args []int) (nn.Module, []*eager.Variable) {
	switch init := nn.NewInitializer(0); op {
	case "Dropout":
		return nn.Dropout{Rate: 0.1}, nil
	case "MaxPool2D":
		return nn.MaxPool2D{Window: square(args[0]), Stride: square(args[1]), Padding: square(args[2])}, nil
	case "AvgPool2D":
		return nn.AvgPool2D{Window: square(args[0]), Stride: square(args[1]), Padding: square(args[2])}, nil
	case "Upsample":
		return nn.Upsample{Scale: 2, Bilinear: args[0] == 1}, nil
	case "BatchNorm":
		l := nn.NewBatchNorm(init, in[1].Shape()[0])
		return l, []*eager.Variable{l.Weight.Variable, l.Bias.Variable}
	case "GroupNorm":
		l := nn.NewGroupNorm(init, 8, in[1].Shape()[0])
		return l, []*eager.Variable{l.Weight.Variable, l.Bias.Variable}
	}
	return nil, nil
}
