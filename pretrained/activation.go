package pretrained

import (
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/train/nn"
)

// Activation returns the function that a setting such as hidden_act names.
func (c *Config) Activation(key, otherwise string) nn.Func {
	f := activation(c.Text(key, otherwise))
	if f == nil {
		c.Refuse(key)
	}
	return f
}

// activation returns a function by its name in transformers, or nil.
func activation(name string) nn.Func {
	switch name {
	case "gelu", "gelu_python":
		return (*eager.Context).GeluExact
	case "gelu_new", "gelu_fast", "gelu_accurate", "gelu_pytorch_tanh", "gelu_python_tanh":
		return (*eager.Context).Gelu
	case "quick_gelu":
		return func(c *eager.Context, x *eager.Tensor) *eager.Tensor { return c.Mul(x, c.Sigmoid(c.Scale(x, 1.702))) }
	case "relu":
		return (*eager.Context).Relu
	case "relu2":
		return func(c *eager.Context, x *eager.Tensor) *eager.Tensor { return c.Square(c.Relu(x)) }
	case "silu", "swish":
		return (*eager.Context).Silu
	case "sigmoid":
		return (*eager.Context).Sigmoid
	case "tanh":
		return (*eager.Context).Tanh
	case "linear":
		return func(_ *eager.Context, x *eager.Tensor) *eager.Tensor { return x }
	}
	return nil
}
