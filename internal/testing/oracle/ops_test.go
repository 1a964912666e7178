package oracle

import "github.com/pdev/pdev/eager"

type (
	context = eager.Context
	tensor  = eager.Tensor
)

type row struct {
	sized       bool // by its values, so that it can be neither traced nor packed
	run         func(c *context, x []*tensor, a attrs) *tensor
	elementwise bool
}

var ops = map[string]row{
	"Neg":      unary((*context).Neg),
	"Abs":      unary((*context).Abs),
	"Square":   unary((*context).Square),
	"Exp":      unary((*context).Exp),
	"Sin":      unary((*context).Sin),
	"Cos":      unary((*context).Cos),
	"Tanh":     unary((*context).Tanh),
	"Erf":      unary((*context).Erf),
	"Sigmoid":  unary((*context).Sigmoid),
	"Relu":     unary((*context).Relu),
	"Silu":     unary((*context).Silu),
	"Softplus": unary((*context).Softplus),
	"Gelu":     unary((*context).Gelu),
	"Log":      unary((*context).Log),
	"Log1p":    unary((*context).Log1p),
	"Sqrt":     unary((*context).Sqrt),
	"Rsqrt":    unary((*context).Rsqrt),

	"Add":     binary((*context).Add),
	"Sub":     binary((*context).Sub),
	"Mul":     binary((*context).Mul),
	"Div":     binary((*context).Div),
	"Pow":     binary((*context).Pow),
	"Maximum": binary((*context).Maximum),
	"Minimum": binary((*context).Minimum),
	"Equal":   binary((*context).Equal),
	"Less":    binary((*context).Less),
	"Greater": binary((*context).Greater),
	"BiasAdd": binary((*context).BiasAdd),
	"Where": {elementwise: true, run: func(c *context, x []*tensor, _ attrs) *tensor {
		return c.Where(x[0], x[1], x[2])
	}},
	"SigmoidCrossEntropy": binary((*context).SigmoidCrossEntropy),

	"Sum":       reduction((*context).Sum, eager.ReduceSum),
	"Mean":      reduction((*context).Mean, eager.ReduceMean),
	"Max":       reduction((*context).Max, eager.ReduceMax),
	"Min":       reduction((*context).Min, eager.ReduceMin),
	"LogSumExp": reduction((*context).LogSumExp, eager.ReduceLogSumExp),

	"Softmax":    along((*context).Softmax),
	"LogSoftmax": along((*context).LogSoftmax),
	"ArgMax":     along((*context).ArgMax),
	"CumSum":     along((*context).CumSum),

	"Reshape":     {run: func(c *context, x []*tensor, a attrs) *tensor { return c.Reshape(x[0], a.Shape...) }},
	"Transpose":   {run: func(c *context, x []*tensor, a attrs) *tensor { return c.Transpose(x[0], a.Perm...) }},
	"BroadcastTo": {run: func(c *context, x []*tensor, a attrs) *tensor { return c.BroadcastTo(x[0], a.Shape...) }},
	"Concat":      {run: func(c *context, x []*tensor, a attrs) *tensor { return c.Concat(a.Axis, x...) }},
	"Slice": {run: func(c *context, x []*tensor, a attrs) *tensor {
		return c.Slice(x[0], a.Axis, a.Start, a.End)
	}},
	"Pad": {run: func(c *context, x []*tensor, a attrs) *tensor {
		return c.Pad(x[0], a.Axis, a.Before, a.After)
	}},
	"Gather": {run: func(c *context, x []*tensor, a attrs) *tensor { return c.Gather(x[0], x[1], a.Axis) }},
	"MatMul": {run: func(c *context, x []*tensor, a attrs) *tensor {
		return c.MatMulT(x[0], x[1], a.TransposeA, a.TransposeB)
	}},
	"LayerNorm": {run: func(c *context, x []*tensor, a attrs) *tensor { return c.LayerNorm(x[0], x[1], x[2], a.Eps) }},
	"RMSNorm":   {run: func(c *context, x []*tensor, a attrs) *tensor { return c.RMSNorm(x[0], x[1], a.Eps) }},
	"Conv2D":    {run: func(c *context, x []*tensor, a attrs) *tensor { return c.Conv2D(x[0], x[1], a.conv()) }},
	"MaxPool2D": {run: func(c *context, x []*tensor, a attrs) *tensor { return c.MaxPool2D(x[0], a.pool()) }},
	"AvgPool2D": {run: func(c *context, x []*tensor, a attrs) *tensor { return c.AvgPool2D(x[0], a.pool()) }},
	"Attention": {run: func(c *context, x []*tensor, a attrs) *tensor {
		return c.Attention(x[0], x[1], x[2], optional(x, 3), a.Causal)
	}},

	"Selu": unary((*context).Selu), "HardSigmoid": unary((*context).HardSigmoid),
	"HardSwish": unary((*context).HardSwish), "Mish": unary((*context).Mish), "Softsign": unary((*context).Softsign),
	"Ceil": unary(func(c *context, x *tensor) *tensor {
		return c.Add(c.Ceil(x), c.Scale(x, 0)) // for a gradient of zeros
	}),
	"DivTrunc": binary((*context).DivTrunc),
	"IsNaN":    unary((*context).IsNaN), "IsInf": unary((*context).IsInf),
	"LeakyRelu": curved((*context).LeakyRelu), "Elu": curved((*context).Elu), "Celu": curved((*context).Celu),
	"PRelu": binary((*context).PRelu), "Fmod": binary((*context).Fmod),
	"Prod": reduction((*context).Prod, eager.ReduceProd), "Norm": reduction((*context).Norm, eager.ReduceNorm),
	"ArgMin": along((*context).ArgMin),

	"Flip":           {run: func(c *context, x []*tensor, a attrs) *tensor { return c.Flip(x[0], a.Axes...) }},
	"Triu":           {run: func(c *context, x []*tensor, a attrs) *tensor { return c.Triu(x[0], a.Diagonal) }},
	"Tril":           {run: func(c *context, x []*tensor, a attrs) *tensor { return c.Tril(x[0], a.Diagonal) }},
	"Tile":           {run: func(c *context, x []*tensor, a attrs) *tensor { return c.Tile(x[0], a.Shape...) }},
	"Einsum":         {run: func(c *context, x []*tensor, a attrs) *tensor { return c.Einsum(a.Equation, x...) }},
	"Index":          {run: func(c *context, x []*tensor, _ attrs) *tensor { return c.Index(x[0], x[1:]...) }},
	"TakeAlong":      {run: func(c *context, x []*tensor, a attrs) *tensor { return c.TakeAlong(x[0], x[1], a.Axis) }},
	"PixelShuffle":   {run: func(c *context, x []*tensor, a attrs) *tensor { return c.PixelShuffle(x[0], a.Side) }},
	"PixelUnshuffle": {run: func(c *context, x []*tensor, a attrs) *tensor { return c.PixelUnshuffle(x[0], a.Side) }},
	"RepeatInterleave": {run: func(c *context, x []*tensor, a attrs) *tensor {
		return c.RepeatInterleave(x[0], a.Axis, a.Times)
	}},
	"StridedSlice": {run: func(c *context, x []*tensor, a attrs) *tensor {
		return c.StridedSlice(x[0], a.Axis, a.Start, a.End, a.Step)
	}},
	"PadValue": {run: func(c *context, x []*tensor, a attrs) *tensor {
		return c.PadValue(x[0], a.Axis, a.Before, a.After, a.Alpha)
	}},
	"PadWith": {run: func(c *context, x []*tensor, a attrs) *tensor {
		return c.PadWith(x[0], a.Axis, a.Before, a.After, map[string]eager.PadMode{
			"reflect": eager.PadReflect, "replicate": eager.PadReplicate, "circular": eager.PadCircular,
		}[a.Mode])
	}},
	"TopK": {run: func(c *context, x []*tensor, a attrs) *tensor {
		values, _ := c.TopK(x[0], a.Axis, a.K, a.Greatest)
		return values
	}},
	"PutAlong": {run: func(c *context, x []*tensor, a attrs) *tensor {
		return c.PutAlong(x[0], x[1], x[2], a.Axis, a.combination())
	}},
	"IndexPut": {run: func(c *context, x []*tensor, a attrs) *tensor {
		return c.IndexPut(x[0], x[1], a.combination(), x[2:]...)
	}},
	"WeightedGather": {run: func(c *context, x []*tensor, _ attrs) *tensor {
		return c.WeightedGather(x[0], x[1], x[2], 0)
	}},
	"Resize": {run: func(c *context, x []*tensor, a attrs) *tensor {
		o := eager.ResizeOptions{Mode: a.resizing(), AlignCorners: a.AlignCorners, Antialias: a.Antialias}
		return c.Resize(x[0], o, a.Shape...)
	}},
	"MaxPoolND": {run: func(c *context, x []*tensor, a attrs) *tensor {
		return c.MaxPoolND(x[0], a.Options.PoolNDOptions)
	}},
	"AvgPoolND": {run: func(c *context, x []*tensor, a attrs) *tensor {
		return c.AvgPoolND(x[0], a.Options.PoolNDOptions)
	}},
	"ConvND": {run: func(c *context, x []*tensor, a attrs) *tensor { return c.ConvND(x[0], x[1], a.convND()) }},
	"ConvTransposeND": {run: func(c *context, x []*tensor, a attrs) *tensor {
		return c.ConvTransposeND(x[0], x[1], a.convND(), a.Options.Extra...)
	}},
	"GridSample": {run: func(c *context, x []*tensor, a attrs) *tensor {
		return c.GridSample(x[0], x[1],
			eager.GridOptions{Mode: a.resizing(), Padding: a.Outside, AlignCorners: a.AlignCorners})
	}},
	"GroupNorm": {run: func(c *context, x []*tensor, a attrs) *tensor {
		return c.GroupNorm(x[0], x[1], x[2], a.Groups, a.Eps)
	}},

	"FFT":    {run: func(c *context, x []*tensor, _ attrs) *tensor { return c.FFT(x[0]) }},
	"IFFT":   {run: func(c *context, x []*tensor, _ attrs) *tensor { return c.IFFT(x[0]) }},
	"RFFT":   {run: func(c *context, x []*tensor, _ attrs) *tensor { return c.RFFT(x[0]) }},
	"IRFFT":  {run: func(c *context, x []*tensor, a attrs) *tensor { return c.IRFFT(x[0], a.K) }},
	"STFT":   {run: func(c *context, x []*tensor, a attrs) *tensor { return c.STFT(x[0], x[1], a.Step, a.Center) }},
	"Unfold": {run: func(c *context, x []*tensor, a attrs) *tensor { return c.Unfold(x[0], a.K, a.Step) }},
	"LocalResponseNorm": {run: func(c *context, x []*tensor, a attrs) *tensor {
		return c.LocalResponseNorm(x[0], a.K, a.Alpha, a.Beta, a.Bias)
	}},
	"RoiAlign": {run: func(c *context, x []*tensor, a attrs) *tensor { return c.RoiAlign(x[0], x[1], x[2], a.Roi) }},
	"AffineGrid": {run: func(c *context, x []*tensor, a attrs) *tensor {
		return c.AffineGrid(x[0], a.AlignCorners, a.Shape...)
	}},
	"MaxPoolIndices": {run: func(c *context, x []*tensor, a attrs) *tensor {
		return c.MaxPoolIndices(x[0], a.Options.PoolNDOptions)
	}},
	"MaxUnpool": {run: func(c *context, x []*tensor, a attrs) *tensor { return c.MaxUnpool(x[0], x[1], a.Shape...) }},

	"NonZero": {sized: true, run: func(c *context, x []*tensor, _ attrs) *tensor { return c.NonZero(x[0]) }},
	"MaskedSelect": {sized: true, run: func(c *context, x []*tensor, _ attrs) *tensor {
		return c.MaskedSelect(x[0], x[1])
	}},
	"Compress": {sized: true, run: func(c *context, x []*tensor, a attrs) *tensor {
		return c.Compress(x[0], x[1], a.Axis)
	}},
	"Unique": {sized: true, run: func(c *context, x []*tensor, a attrs) *tensor {
		values, inverse, counts := c.Unique(x[0], a.Axis)
		return []*tensor{values, inverse, counts}[a.K]
	}},
	"NMS": {sized: true, run: func(c *context, x []*tensor, a attrs) *tensor {
		return c.NMS(x[0], x[1], a.Alpha, a.K)
	}},

	"SparseSoftmaxCrossEntropy": {run: func(c *context, x []*tensor, _ attrs) *tensor {
		return c.SparseSoftmaxCrossEntropy(x[0], x[1])
	}},
}

func unary(f func(*context, *tensor) *tensor) row {
	return row{elementwise: true, run: func(c *context, x []*tensor, _ attrs) *tensor { return f(c, x[0]) }}
}

func binary(f func(*context, *tensor, *tensor) *tensor) row {
	return row{elementwise: true, run: func(c *context, x []*tensor, _ attrs) *tensor { return f(c, x[0], x[1]) }}
}

func reduction(f func(*context, *tensor, ...int) *tensor, kind eager.Reduction) row {
	return row{run: func(c *context, x []*tensor, a attrs) *tensor {
		if a.KeepDims {
			return c.Reduce(x[0], kind, true, a.Axes...)
		}
		return f(c, x[0], a.Axes...)
	}}
}

func along(f func(*context, *tensor, int) *tensor) row {
	return row{run: func(c *context, x []*tensor, a attrs) *tensor { return f(c, x[0], a.Axis) }}
}

func (a attrs) conv() eager.ConvOptions {
	return eager.ConvOptions{Stride: a.Stride, Padding: a.Padding, Dilation: a.Dilation, Groups: a.Groups}
}

func (a attrs) pool() eager.PoolOptions {
	return eager.PoolOptions{Window: a.Window, Stride: a.Stride, Padding: a.Padding}
}

func optional(x []*tensor, i int) *tensor {
	if i < len(x) {
		return x[i]
	}
	return nil
}

func curved(f func(*context, *tensor, float64) *tensor) row {
	return row{elementwise: true, run: func(c *context, x []*tensor, a attrs) *tensor { return f(c, x[0], a.Alpha) }}
}

func (a attrs) combination() eager.Combination {
	return map[string]eager.Combination{
		"sum": eager.CombineAdd, "prod": eager.CombineMul, "amax": eager.CombineMax, "amin": eager.CombineMin,
	}[a.How]
}

func (a attrs) resizing() eager.ResizeMode {
	return map[string]eager.ResizeMode{"linear": eager.ResizeLinear, "cubic": eager.ResizeCubic}[a.Mode]
}

func (a attrs) convND() eager.ConvNDOptions {
	o := a.Options
	return eager.ConvNDOptions{Stride: o.Stride, Padding: o.Padding, Dilation: o.Dilation, Groups: o.Groups}
}
