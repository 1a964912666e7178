package nn

import (
	"cmp"

	"github.com/pdev/pdev/eager"
)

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
	// The rows come last, since whole lines are the cheaper to copy.
	return l.resize(p, l.resize(p, x, 2), 1)
}

func (l Upsample) resize(p *Pass, x *eager.Tensor, axis int) *eager.Tensor {
	if x.Err() != nil {
		return x
	}
	size, n := x.Shape()[axis], l.Size[axis-1]
	before, after, shares := make([]int64, n), make([]int64, n), make([]float64, n)
	for i := range n {
		at := float64(i * size / n)
		if l.AlignCorners {
			at = float64(i*(size-1)) / float64(cmp.Or(n-1, 1))
		} else if l.Bilinear {
			at = max((float64(i)+0.5)*float64(size)/float64(n)-0.5, 0)
		}
		before[i] = int64(at)
		after[i], shares[i] = min(before[i]+1, int64(size-1)), at-float64(before[i])
	}
	y := p.Gather(x, eager.FromSlice(before), axis)
	if !l.Bilinear {
		return y
	}
	share := p.Cast(eager.FromSlice(shares, []int{n, 1, 1}[:4-axis]...), x.DType())
	if axis == 2 && x.Shape()[3] > 0 { // whole lines multiply faster than single pixels
		share = p.Mul(share, p.Fill(x.DType(), 1, x.Shape()[3]))
	}
	return p.Add(p.Mul(y, p.Sub(constant(x, 1), share)), p.Mul(p.Gather(x, eager.FromSlice(after), axis), share))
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
