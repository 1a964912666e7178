package eager

import (
	"fmt"
	"math"

	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/op"
)

// Convolutions and pools both slide a window over images. This file has their geometry.

func checkImages(x Spec) error {
	if len(x.Shape) != 4 {
		return fmt.Errorf("%w: the images must be [batch, height, width, channels], not %v", ErrShape, x.Shape)
	}
	return nil
}

func imageGeometry(x []int, window, stride, padding [2]int) kernels.Geometry {
	return kernels.Geometry{
		Images: x[0], Size: [2]int(x[1:]), Channels: x[3], Window: window, Stride: stride, Padding: padding,
	}
}

// windowPlaces checks a geometry, in which sizes may be unknown, and returns the sides of the result.
func windowPlaces(g kernels.Geometry, dilation [2]int) (sides [2]int, err error) {
	for _, option := range [...]struct {
		name  string
		pair  [2]int
		least int
	}{
		{"stride", g.Stride, 1}, {"padding", g.Padding, 0}, {"dilation", dilation, 1},
		{"window", g.Window, array.Unknown}, {"image size", g.Size, array.Unknown},
	} {
		if pair := option.pair; min(pair[0], pair[1]) < option.least || max(pair[0], pair[1]) > math.MaxInt32 {
			return sides, fmt.Errorf("%w: the %s %v is out of range", ErrValue, option.name, pair)
		}
	}
	for axis, name := range [...]string{"height", "width"} {
		size, span := g.Size[axis]+2*g.Padding[axis], (g.Window[axis]-1)*dilation[axis]+1
		switch {
		case g.Size[axis] == array.Unknown || g.Window[axis] == array.Unknown:
			sides[axis] = array.Unknown
		case size < span:
			return sides, fmt.Errorf("%w: the window spans %d pixels, but the %s of the images, with padding, is %d",
				ErrShape, span, name, size)
		default:
			sides[axis] = (size-span)/g.Stride[axis] + 1
		}
	}
	return sides, nil
}

// eachSample is the rule of an op whose tensors all have the batch as their first axis, and
// which needs the other axes whole.
func eachSample(in, out []Spec, input, axis int) (op.Along, bool) {
	a, _ := op.SameAxis(in, out, input, axis)
	return a, axis == 0
}

// someImages returns the elements of images lo to hi-1.
func someImages[T kernels.Float](b Buffer, lo, hi int) []T {
	size := array.Size(b.Shape[1:])
	return Data[T](b)[lo*size : hi*size]
}
