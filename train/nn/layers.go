package nn

import (
	"fmt"

	"github.com/pdev/pdev/eager"
)

// Sequential applies its modules in order. They are named 0, 1, 2 and so on.
type Sequential []Module

// Forward implements [Module].
func (s Sequential) Forward(p *Pass, x *eager.Tensor) *eager.Tensor {
	for i, m := range s {
		if m == nil {
			return p.invalid("module %d of a Sequential is nil", i)
		}
		y := m.Forward(p, x)
		if y.Err() != nil && x.Err() == nil {
			return p.fail(s.locate(i, y.Err()))
		}
		p.gave(&s[i], &y)
		x = y
	}
	return x
}

// locate adds to the error of module i where that was made, since no line of the user's calls it.
// Only parameters know that, so a module without any is placed by the nearest one that has some.
func (s Sequential) locate(i int, err error) error {
	phrase := fmt.Sprintf("in module %d of a Sequential (%T)", i, s[i])
	for distance := range len(s) {
		for _, j := range []int{i - distance, i + distance} {
			if j < 0 || j >= len(s) {
				continue
			}
			if found, _ := Parameters(s[j]); len(found) > 0 && found[0].made.String() != "" {
				if j != i {
					return found[0].made.Explain(err, fmt.Sprintf("%s, whose module %d was made at", phrase, j))
				}
				return found[0].made.Explain(err, phrase+", made at")
			}
		}
	}
	return err
}

// Linear computes x·Weightᵀ + Bias along the last axis.
type Linear struct {
	Weight *Parameter // [out, in]
	Bias   *Parameter // [out], or nil for none
	LoRA   *LoRA      `nn:"lora"` // nil, unless [AddLoRA] has adapted the layer
}

// NewLinear returns a linear layer with a bias.
func NewLinear(init *Initializer, in, out int) *Linear {
	return &Linear{Weight: init.fanIn("weight", in, out, in), Bias: init.fanIn("bias", in, out)}
}

// Forward implements [Module].
func (l *Linear) Forward(p *Pass, x *eager.Tensor) (output *eager.Tensor) {
	defer p.gave(l, &output)
	y := addBias(p, p.MatMulT(x, l.Weight.Value(p), false, true), l.Bias)
	if l.LoRA == nil {
		return y
	}
	return l.LoRA.add(p, x, y)
}

func addBias(p *Pass, x *eager.Tensor, bias *Parameter) *eager.Tensor {
	if bias == nil {
		return x
	}
	return p.Add(x, bias.Value(p))
}

// Flatten merges all axes after the first.
type Flatten struct{}

// Forward implements [Module].
func (Flatten) Forward(p *Pass, x *eager.Tensor) *eager.Tensor {
	return p.Flatten(x, 1)
}

// Dropout zeroes each element with probability Rate in training, and scales the
// others by 1/(1-Rate). It draws from [Pass.Random].
type Dropout struct{ Rate float64 }

// Forward implements [Module].
func (d Dropout) Forward(p *Pass, x *eager.Tensor) *eager.Tensor {
	switch {
	case !(d.Rate >= 0 && d.Rate <= 1):
		return p.invalid("a dropout rate lies between 0 and 1, and %v does not", d.Rate)
	case !p.Training || d.Rate == 0:
		return x
	}
	scale := 0.0
	if d.Rate < 1 {
		scale = 1 / (1 - d.Rate)
	}
	kept := p.GreaterEqual(p.Uniform(p.StopGradient(x)), constant(x, d.Rate))
	return p.Mul(x, p.Where(kept, constant(x, scale), constant(x, 0)))
}
