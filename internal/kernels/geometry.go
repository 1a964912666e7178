package kernels

// Geometry describes a window that slides over a batch of NHWC images. Pairs are
// (vertical, horizontal). Window and Stride are at least 1, and the window fits
// in the padded image. Along each axis it has (Size + 2·Padding - Window)/Stride + 1
// places, and the result has a pixel for each.
type Geometry struct {
	Images, Channels              int
	Size, Window, Stride, Padding [2]int
}

// longestSide keeps sums and products of a few sides from overflowing.
const longestSide = 1<<31 - 1

// places checks g and counts the places of a window whose taps lie dilation apart.
func (g *Geometry) places(dilation [2]int) (out [2]int) {
	for axis := range out {
		size, window, stride, padding := g.Size[axis], g.Window[axis], g.Stride[axis], g.Padding[axis]
		require(min(size, padding) >= 0 && min(window, stride, dilation[axis]) > 0 &&
			max(size, padding, window, stride, dilation[axis]) <= longestSide, "a side of the geometry is out of range")
		slack := size + 2*padding - ((window-1)*dilation[axis] + 1)
		require(slack >= 0, "the window is larger than the padded image")
		out[axis] = slack/stride + 1
	}
	return out
}

// fills reports whether x is exactly an array of four dimensions. It cannot overflow.
func fills[T any](x []T, first int, middle [2]int, last int) bool {
	if least := min(first, middle[0], middle[1], last); least <= 0 {
		return least == 0 && len(x) == 0
	}
	rest := len(x)
	for _, n := range [...]int{first, middle[0], middle[1]} {
		if rest%n != 0 {
			return false
		}
		rest /= n
	}
	return rest == last
}
