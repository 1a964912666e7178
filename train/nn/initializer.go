package nn

import (
	"math"
	"math/rand/v2"

	"github.com/pdev/pdev/eager"
)

// Initializer draws the first values of parameters. A seed gives the same values on
// every platform. It belongs to one goroutine at a time.
type Initializer struct {
	// DType is Float32, the default, or Float64.
	DType eager.DType

	source rand.PCG
}

// NewInitializer returns an initializer for float32 parameters.
func NewInitializer(seed uint64) *Initializer {
	return &Initializer{source: *rand.NewPCG(seed, 0x70646576)}
}

// Uniform draws a tensor from the uniform distribution on (-bound, bound].
func (in *Initializer) Uniform(bound float64, shape ...int) *eager.Tensor {
	return in.generate(shape, func() float64 { return bound * (2*in.unit() - 1) })
}

// Normal draws a tensor from the normal distribution with mean 0.
func (in *Initializer) Normal(deviation float64, shape ...int) *eager.Tensor {
	// Kinderman and Monahan's ratio of uniforms: the logarithm, whose last bit depends
	// on the platform, only accepts or rejects a value that is exactly rounded.
	const reach = 0.8577638849607069 // sqrt(2/e)
	const slope = 5.136101666750966  // 4·e^¼; the line 5 - slope·u is a tangent from below, and spares most logarithms
	return in.generate(shape, func() float64 {
		for {
			u := in.unit()
			if x := reach * (2*in.unit() - 1) / u; x*x <= 4.999-slope*u || x*x <= -4*math.Log(u) {
				return deviation * x
			}
		}
	})
}

// Fill returns a tensor whose elements all equal v.
func (in *Initializer) Fill(v float64, shape ...int) *eager.Tensor {
	return in.generate(shape, func() float64 { return v })
}

// unit draws from (0, 1].
func (in *Initializer) unit() float64 { return float64(in.source.Uint64()>>11+1) / (1 << 53) }

func (in *Initializer) generate(shape []int, next func() float64) *eager.Tensor {
	spec := eager.Spec{DType: in.DType, Shape: shape}
	if spec.DType == 0 {
		spec.DType = eager.Float32
	}
	if !spec.DType.IsFloat() {
		return invalid("parameters are float32 or float64, not %v", spec.DType)
	}
	b, err := eager.NewBuffer(spec)
	if err != nil {
		return eager.Fail(err)
	}
	singles, doubles := eager.Data[float32](b), eager.Data[float64](b)
	for i := range singles {
		singles[i] = float32(next())
	}
	for i := range doubles {
		doubles[i] = next()
	}
	return eager.Borrow(b)
}

// fanIn draws as PyTorch does for the weights and biases of linear layers.
func (in *Initializer) fanIn(name string, inputs int, shape ...int) *Parameter {
	return NewParameter(name, in.Uniform(1/math.Sqrt(float64(max(inputs, 1))), shape...))
}
