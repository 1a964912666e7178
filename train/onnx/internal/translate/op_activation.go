package translate

import (
	"math"

	"github.com/pdev/pdev/eager"
)

var (
	_ = define("Relu", 1, "x", "", unary((*call).relu))
	_ = define("Sigmoid", 1, "x", "", unary((*call).Sigmoid))
	_ = define("Softplus", 1, "x", "", unary((*call).Softplus))
	_ = define("Softsign", 1, "x", "", unary((*call).softsign))
	_ = define("Gelu", 20, "x", "approximate:none|tanh", unary(gelu))
	_ = define("PRelu", 7, "xw", "", folded(pRelu))
	_ = define("Mish", 18, "x", "", unary(func(n *call, x *eager.Tensor) *eager.Tensor {
		return n.Mul(x, n.Tanh(n.Softplus(x)))
	}))
	_ = define("Swish", 24, "x", "alpha:float", unary(swish))
	_ = define("LeakyRelu", 1, "x", "alpha:float", unary(func(n *call, x *eager.Tensor) *eager.Tensor {
		return n.leakyRelu(x, n.number("alpha", 0.01))
	}))
	_ = define("Elu", 1, "x", "alpha:float", unary(func(n *call, x *eager.Tensor) *eager.Tensor {
		return n.elu(x, n.number("alpha", 1), 1)
	}))
	_ = define("Celu", 12, "x", "alpha:float", unary(func(n *call, x *eager.Tensor) *eager.Tensor {
		return n.elu(x, n.number("alpha", 1), 1/n.number("alpha", 1))
	}))
	_ = define("Selu", 6, "x", "alpha:float gamma:float", unary(func(n *call, x *eager.Tensor) *eager.Tensor {
		return n.Scale(n.elu(x, n.number("alpha", 1.67326319217681884765625), 1),
			n.number("gamma", 1.05070102214813232421875))
	}))
	_ = define("HardSigmoid", 1, "x", "alpha:float beta:float", unary(func(n *call, x *eager.Tensor) *eager.Tensor {
		return n.hardSigmoid(x, n.number("alpha", 0.2), n.number("beta", 0.5))
	}))
	_ = define("HardSwish", 14, "x", "", unary(func(n *call, x *eager.Tensor) *eager.Tensor {
		return n.Mul(x, n.hardSigmoid(x, 1.0/6, 0.5))
	}))
	_ = define("Softmax", 1, "x", "axis:int", func(n *call) *value { return n.softmax(n.Softmax) })
	_ = define("LogSoftmax", 1, "x", "axis:int", func(n *call) *value { return n.softmax(n.LogSoftmax) })
	_ = defineMany("Dropout", 7, "m?ks", "ratio:float seed:int", dropout)
)

func (n *call) relu(x *eager.Tensor) *eager.Tensor {
	if x.DType().IsFloat() {
		return n.Relu(x)
	}
	return n.Maximum(x, like(x, 0))
}

// leakyRelu has the slope alpha at 0, as in PyTorch, and needs no Where, which has no SIMD kernel.
func (n *call) leakyRelu(x *eager.Tensor, alpha float64) *eager.Tensor {
	return n.Add(n.Relu(x), n.Scale(n.Clip(x, math.Inf(-1), 0), alpha))
}

func pRelu(n *call, x, slope *eager.Tensor) *eager.Tensor {
	if !x.DType().IsFloat() {
		return n.Where(n.Less(x, like(x, 0)), n.Mul(x, slope), x)
	}
	return n.Add(n.Relu(x), n.Mul(n.Clip(x, math.Inf(-1), 0), slope))
}

// elu is x above 0, and alpha·(exp(rate·x) - 1) below.
func (n *call) elu(x *eager.Tensor, alpha, rate float64) *eager.Tensor {
	return n.Add(n.Relu(x), n.scale(n.Expm1(n.scale(n.Clip(x, math.Inf(-1), 0), rate)), alpha))
}

func (n *call) hardSigmoid(x *eager.Tensor, alpha, beta float64) *eager.Tensor {
	return n.Clip(n.AddScalar(n.Scale(x, alpha), beta), 0, 1)
}

func (n *call) softsign(x *eager.Tensor) *eager.Tensor { return n.Div(x, n.AddScalar(n.Abs(x), 1)) }

func gelu(n *call, x *eager.Tensor) *eager.Tensor {
	if n.text("approximate", "none") == "tanh" {
		return n.Gelu(x)
	}
	return n.GeluExact(x)
}

func swish(n *call, x *eager.Tensor) *eager.Tensor {
	if alpha := n.number("alpha", 1); alpha != 1 {
		return n.Mul(x, n.Sigmoid(n.Scale(x, alpha)))
	}
	return n.Silu(x)
}

// softmaxAxes returns the first and the last axis that a softmax spans. Before
// opset 13, that is all from its axis on.
func (n *call) softmaxAxes() (first, last int) {
	rank := n.in[0].rank()
	if n.opset < 13 {
		return resolve(n.integer("axis", 1), rank), rank - 1
	}
	axis := resolve(n.integer("axis", -1), rank)
	return axis, axis
}

func (n *call) softmax(apply func(*eager.Tensor, int) *eager.Tensor) *value {
	x := n.in[0]
	first, last := n.softmaxAxes()
	if first == last {
		return n.along(x, first, apply)
	}
	return n.along(x.merged(first, last+1), first, apply).reshaped(x.shape...)
}

// dropout drops only in a training pass, and only where the graph asks for it.
func dropout(n *call) []*value {
	x, out := n.in[0], []*value{n.in[0], nil}
	kept := eager.Scalar(true)
	if mode := n.input(2); mode != nil && n.pass.Training && only(n.ints(mode)) != 0 {
		t, ratio := n.plain(x), like(x.t, 0.5)
		if n.input(1) != nil {
			ratio = n.cast(n.tensor(1), x.dtype())
		}
		kept = n.GreaterEqual(n.pass.Uniform(t), ratio)
		out[0] = newValue(n.Mul(t, n.Div(n.Cast(kept, x.dtype()), n.Sub(like(t, 1), ratio))))
	}
	if n.wants(1) {
		out[1] = newValue(n.BroadcastTo(kept, x.shape...))
		if n.opset < 10 {
			out[1] = n.converted(out[1], x.dtype())
		}
	}
	return out
}
