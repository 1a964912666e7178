package nn

import "github.com/pdev/pdev/eager"

// Conv2D convolves NHWC images.
type Conv2D struct {
	Weight  *Parameter // [out, in/groups, height, width]
	Bias    *Parameter // [out], or nil for none
	Options eager.ConvOptions
}

// NewConv2D returns a convolution from in to out channels, with a bias.
func NewConv2D(init *Initializer, in, out int, window [2]int, o eager.ConvOptions) *Conv2D {
	groups := max(o.Groups, 1)
	if o.Groups < 0 || in%groups != 0 || out%groups != 0 {
		return &Conv2D{Weight: NewParameter("weight", misshapen("Conv2D: %d groups do not divide %d and %d channels", o.Groups, in, out))}
	}
	inputs := in / groups * window[0] * window[1]
	return &Conv2D{
		Weight:  init.fanIn("weight", inputs, out, in/groups, window[0], window[1]),
		Bias:    init.fanIn("bias", inputs, out),
		Options: o,
	}
}

// Forward implements [Module].
func (l *Conv2D) Forward(p *Pass, x *eager.Tensor) *eager.Tensor {
	return addBias(p, p.Conv2D(x, l.Weight.Value(p), l.Options), l.Bias)
}

// MaxPool2D takes the largest value of each window of NHWC images.
type MaxPool2D eager.PoolOptions

// Forward implements [Module].
func (l MaxPool2D) Forward(p *Pass, x *eager.Tensor) *eager.Tensor {
	return p.MaxPool2D(x, eager.PoolOptions(l))
}

// AvgPool2D takes the mean of each window of NHWC images.
type AvgPool2D eager.PoolOptions

// Forward implements [Module].
func (l AvgPool2D) Forward(p *Pass, x *eager.Tensor) *eager.Tensor {
	return p.AvgPool2D(x, eager.PoolOptions(l))
}
