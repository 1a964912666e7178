package translate

import (
	"slices"

	"github.com/pdev/pdev/eager"
)

var (
	_ = define("Relu", 1, "x", "", unary((*call).Relu))
	_ = define("Sigmoid", 1, "x", "", unary((*call).Sigmoid))
	_ = define("Softplus", 1, "x", "", unary((*call).Softplus))
	_ = define("Softsign", 1, "x", "", unary((*call).Softsign))
	_ = define("Gelu", 20, "x", "approximate:none|tanh", unary(gelu))
	_ = define("PRelu", 7, "xw", "", folded(pRelu))
	_ = define("Mish", 18, "x", "", unary((*call).Mish))
	_ = define("Swish", 24, "x", "alpha:float", unary(swish))
	_ = define("LeakyRelu", 1, "x", "alpha:float", unary(func(n *call, x *eager.Tensor) *eager.Tensor {
		return n.LeakyRelu(x, n.number("alpha", 0.01))
	}))
	_ = define("Elu", 1, "x", "alpha:float", unary(func(n *call, x *eager.Tensor) *eager.Tensor {
		return n.Elu(x, n.number("alpha", 1))
	}))
	_ = define("Celu", 12, "x", "alpha:float", unary(func(n *call, x *eager.Tensor) *eager.Tensor {
		return n.Celu(x, n.number("alpha", 1))
	}))
	_ = define("Selu", 6, "x", "alpha:float gamma:float", unary(func(n *call, x *eager.Tensor) *eager.Tensor {
		return n.Scale(n.Elu(x, n.number("alpha", 1.67326319217681884765625)),
			n.number("gamma", 1.05070102214813232421875))
	}))
	_ = define("HardSigmoid", 1, "x", "alpha:float beta:float", unary(func(n *call, x *eager.Tensor) *eager.Tensor {
		return n.hardSigmoid(x, n.number("alpha", 0.2), n.number("beta", 0.5))
	}))
	_ = define("HardSwish", 14, "x", "", unary((*call).HardSwish))
	_ = define("Softmax", 1, "x", "axis:int", func(n *call) *value { return n.softmax(n.Softmax) })
	_ = define("LogSoftmax", 1, "x", "axis:int", func(n *call) *value { return n.softmax(n.LogSoftmax) })
	_ = defineMany("Dropout", 7, "m?ks", "ratio:float seed:int", dropout)
)

func pRelu(n *call, x, slope *eager.Tensor) *eager.Tensor {
	if !x.DType().IsFloat() {
		return n.Where(n.Less(x, like(x, 0)), n.Mul(x, slope), x)
	}
	if shape := broadcast(check(x).Shape(), check(slope).Shape()); !slices.Equal(shape, x.Shape()) {
		x = n.BroadcastTo(x, shape...)
	}
	return n.PRelu(x, slope)
}

// hardSigmoid is alpha·x + beta, limited to [0, 1]. PyTorch's has 1/6 and 1/2.
func (n *call) hardSigmoid(x *eager.Tensor, alpha, beta float64) *eager.Tensor {
	if float32(alpha) != 1.0/6 || beta != 0.5 {
		return n.Clip(n.AddScalar(n.Scale(x, alpha), beta), 0, 1)
	}
	return n.HardSigmoid(x)
}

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
