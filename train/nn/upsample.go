package nn

import "github.com/pdev/pdev/eager"

// Upsample resizes NHWC images, as PyTorch's layer does in the modes nearest and bilinear.
type Upsample struct {
	// Set either Scale, which multiplies the height and the width, or Size, which replaces them.
	Scale int
	Size  [2]int
	// Bilinear interpolates between four pixels, in place of repeating one.
	Bilinear bool
	// AlignCorners, with Bilinear, keeps the centres of the corner pixels in place, not their outer edges.
	AlignCorners bool
}

// Forward implements [Module].
func (l Upsample) Forward(p *Pass, x *eager.Tensor) *eager.Tensor {
	switch {
	case (l.Scale == 0) == (l.Size == [2]int{}) || l.Scale < 0 || l.Scale > maxSide:
		return p.invalid("Upsample needs either a Scale from 1 to %d or a Size, and has %d and %v",
			maxSide, l.Scale, l.Size)
	case l.AlignCorners && !l.Bilinear:
		return p.invalid("Upsample's AlignCorners needs Bilinear")
	case l.Scale > 0 && x.Rank() == 4:
		l.Size = [2]int{l.Scale * x.Shape()[1], l.Scale * x.Shape()[2]}
	}
	if err := checkResize("Upsample", x, l.Size); err != nil {
		return p.fail(err)
	}
	o := eager.ResizeOptions{AlignCorners: l.AlignCorners}
	if l.Bilinear {
		o.Mode = eager.ResizeLinear
	}
	return p.Resize(x, o, l.Size[:]...)
}

// maxSide bounds the lists of places that a resizing layer makes.
const maxSide = 1 << 20

// checkResize checks images, and the height and width that a layer is to give them.
func checkResize(layer string, x *eager.Tensor, size [2]int) error {
	switch shape := x.Shape(); {
	case x.Err() != nil:
		return x.Err()
	case len(shape) != 4 || min(shape[1], shape[2]) < 1:
		return misshapen("%s takes images [batch, height, width, channels] of one size, with a pixel or more, not %v",
			layer, shape).Err()
	case min(size[0], size[1]) < 1 || max(size[0], size[1]) > maxSide:
		return invalid("%s gives sides from 1 to %d, not %v", layer, maxSide, size).Err()
	}
	return nil
}
