package nn

import "github.com/pdev/pdev/eager"

// FlattenNCHW merges the axes of NHWC images channel by channel, as PyTorch's Flatten
// does with its NCHW images. Use it in place of [Flatten] in a model that exchanges weights
// with PyTorch: with the wrong order, the next layer's weights fit but mean nothing.
type FlattenNCHW struct{}

// Forward implements [Module].
func (FlattenNCHW) Forward(p *Pass, x *eager.Tensor) *eager.Tensor {
	if err := firstError(x); err != nil {
		return p.fail(err)
	}
	if x.Rank() != 4 {
		return p.misshapen("FlattenNCHW needs images [batch, height, width, channels], and was given %v", x.Shape())
	}
	return p.Flatten(p.Transpose(x, 0, 3, 1, 2), 1)
}
