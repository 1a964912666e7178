package nn

import (
	"cmp"

	"github.com/pdev/pdev/eager"
)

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

// LeakyReLU is x above 0, and Slope·x elsewhere. A Slope of 0 stands for PyTorch's 0.01.
type LeakyReLU struct{ Slope float64 }

// Forward implements [Module].
func (l LeakyReLU) Forward(p *Pass, x *eager.Tensor) *eager.Tensor {
	return p.LeakyRelu(x, cmp.Or(l.Slope, 0.01))
}

// PReLU is a [LeakyReLU] that learns its slopes.
type PReLU struct {
	Weight *Parameter // [1], or one for each channel of the last axis
}

// NewPReLU returns a layer with so many slopes of 0.25.
func NewPReLU(init *Initializer, slopes int) *PReLU {
	return &PReLU{NewParameter("weight", init.Fill(0.25, slopes))}
}

// Forward implements [Module].
func (l *PReLU) Forward(p *Pass, x *eager.Tensor) (output *eager.Tensor) {
	defer p.gave(l, &output)
	return p.PRelu(x, l.Weight.Value(p))
}

// ELU is x above 0, and Alpha·(exp(x) - 1) elsewhere. An Alpha of 0 stands for 1.
type ELU struct{ Alpha float64 }

// Forward implements [Module].
func (l ELU) Forward(p *Pass, x *eager.Tensor) *eager.Tensor {
	return p.Elu(x, cmp.Or(l.Alpha, 1))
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
