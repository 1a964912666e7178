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
	l := &Conv2D{Options: o}
	l.Weight, l.Bias = init.filter("Conv2D", o.Groups, out, out, in, window[:]...)
	return l
}

// Forward implements [Module].
func (l *Conv2D) Forward(p *Pass, x *eager.Tensor) (output *eager.Tensor) {
	defer p.gave(l, &output)
	return addBias(p, p.Conv2D(x, l.Weight.Value(p), l.Options), l.Bias)
}

// Conv1DOptions configures a [Conv1D], as [eager.ConvOptions] does along one axis.
type Conv1DOptions struct{ Stride, Padding, Dilation, Groups int }

// Conv1D convolves sequences [batch, time, channels].
type Conv1D struct {
	Weight  *Parameter // [out, in/groups, taps]
	Bias    *Parameter // [out], or nil for none
	Options Conv1DOptions
}

// NewConv1D returns a convolution from in to out channels, with a bias.
func NewConv1D(init *Initializer, in, out, taps int, o Conv1DOptions) *Conv1D {
	l := &Conv1D{Options: o}
	l.Weight, l.Bias = init.filter("Conv1D", o.Groups, out, out, in, taps)
	return l
}

// Forward implements [Module].
func (l *Conv1D) Forward(p *Pass, x *eager.Tensor) (output *eager.Tensor) {
	defer p.gave(l, &output)
	if x.Err() == nil && x.Rank() != 3 {
		return p.misshapen("Conv1D takes [batch, time, channels], not %v", x.Shape())
	}
	o := l.Options
	y := p.Conv2D(p.ExpandDims(x, 1), p.ExpandDims(l.Weight.Value(p), 2),
		eager.ConvOptions{
			Stride: [2]int{1, o.Stride}, Padding: [2]int{0, o.Padding}, Dilation: [2]int{1, o.Dilation},
			Groups: o.Groups,
		})
	return p.Squeeze(addBias(p, y, l.Bias), 1)
}

// Conv3D convolves volumes [batch, depth, height, width, channels].
type Conv3D struct {
	Weight  *Parameter // [out, in/groups, depth, height, width]
	Bias    *Parameter // [out], or nil for none
	Options eager.ConvNDOptions
}

// NewConv3D returns a convolution from in to out channels, with a bias.
func NewConv3D(init *Initializer, in, out int, window [3]int, o eager.ConvNDOptions) *Conv3D {
	l := &Conv3D{Options: o}
	l.Weight, l.Bias = init.filter("Conv3D", o.Groups, out, out, in, window[:]...)
	return l
}

// Forward implements [Module].
func (l *Conv3D) Forward(p *Pass, x *eager.Tensor) (output *eager.Tensor) {
	defer p.gave(l, &output)
	return addBias(p, p.ConvND(x, l.Weight.Value(p), l.Options), l.Bias)
}

// ConvTranspose2D enlarges NHWC images by [eager.Context.ConvTranspose2D].
type ConvTranspose2D struct {
	Weight  *Parameter // [in, out/groups, height, width]
	Bias    *Parameter // [out], or nil for none
	Options eager.ConvOptions
	// OutputPadding adds so many pixels at the bottom and on the right.
	OutputPadding [2]int
}

// NewConvTranspose2D returns a transposed convolution from in to out channels, with a bias.
func NewConvTranspose2D(init *Initializer, in, out int, window [2]int, o eager.ConvOptions) *ConvTranspose2D {
	l := &ConvTranspose2D{Options: o}
	l.Weight, l.Bias = init.filter("ConvTranspose2D", o.Groups, out, in, out, window[:]...)
	return l
}

// Forward implements [Module].
func (l *ConvTranspose2D) Forward(p *Pass, x *eager.Tensor) (output *eager.Tensor) {
	defer p.gave(l, &output)
	return addBias(p, p.ConvTranspose2D(x, l.Weight.Value(p), l.Options, l.OutputPadding), l.Bias)
}

// filter draws a weight [filters, channels/groups, window...] and so many biases.
func (in *Initializer) filter(
	layer string, groups, biases, filters, channels int, window ...int,
) (weight, bias *Parameter) {
	if groups < 0 || channels%max(groups, 1) != 0 || filters%max(groups, 1) != 0 {
		return NewParameter("weight",
			misshapen("%s: %d groups do not divide %d and %d channels", layer, groups, channels, filters)), nil
	}
	shape := append([]int{filters, channels / max(groups, 1)}, window...)
	inputs := eager.Spec{Shape: shape[1:]}.Size()
	return in.fanIn("weight", inputs, shape...), in.fanIn("bias", inputs, biases)
}
