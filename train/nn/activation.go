package nn

import "github.com/pdev/pdev/eager"

// Func makes a module of a function that has no parameters, such as any op with one
// input: nn.Func((*eager.Context).Softplus).
type Func func(c *eager.Context, x *eager.Tensor) *eager.Tensor

// Forward implements [Module].
func (f Func) Forward(p *Pass, x *eager.Tensor) *eager.Tensor {
	return f(p.Context, x)
}

// ReLU is max(x, 0).
type ReLU struct{}

// Forward implements [Module].
func (ReLU) Forward(p *Pass, x *eager.Tensor) *eager.Tensor {
	return p.Relu(x)
}

// GELU is the Gaussian error linear unit: exact, as PyTorch's is by default, or by
// the faster approximation with tanh.
type GELU struct{ Approximate bool }

// Forward implements [Module].
func (g GELU) Forward(p *Pass, x *eager.Tensor) *eager.Tensor {
	if g.Approximate {
		return p.Gelu(x)
	}
	return p.GeluExact(x)
}

// SiLU is x·sigmoid(x).
type SiLU struct{}

// Forward implements [Module].
func (SiLU) Forward(p *Pass, x *eager.Tensor) *eager.Tensor {
	return p.Silu(x)
}

// Tanh is the hyperbolic tangent.
type Tanh struct{}

// Forward implements [Module].
func (Tanh) Forward(p *Pass, x *eager.Tensor) *eager.Tensor {
	return p.Tanh(x)
}

// Sigmoid is 1/(1+exp(-x)).
type Sigmoid struct{}

// Forward implements [Module].
func (Sigmoid) Forward(p *Pass, x *eager.Tensor) *eager.Tensor {
	return p.Sigmoid(x)
}
