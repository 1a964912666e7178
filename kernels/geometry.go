package kernels

import "math"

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
func fills[T Float](x []T, first int, middle [2]int, last int) bool {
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

// frame is the layout of an image inside a border of zeros.
type frame struct {
	size, before, outer [2]int // the image's sides, the border before it, and the whole
	channels            int
}

func newFrame(size, before, after [2]int, channels int) frame {
	outer := [2]int{before[0] + size[0] + after[0], before[1] + size[1] + after[1]}
	// A canvas holds piecePixels images at most.
	require(outer[0] <= math.MaxInt/piecePixels/outer[1]/channels, "the padded image is too large")
	return frame{size, before, outer, channels}
}

// steps returns the distances between rows and between pixels.
func (f *frame) steps() [2]int { return [2]int{f.outer[1] * f.channels, f.channels} }

func (f *frame) elements() int { return f.outer[0] * f.outer[1] * f.channels }

// interval is the elements lo to hi-1 of some framed images.
type interval struct{ lo, hi int }

// inside returns all of so many images but the rows of zeros above the first and below the last.
func (f *frame) inside(images int) interval {
	row := f.steps()[0]
	return interval{f.before[0] * row, (images-1)*f.elements() + (f.before[0]+f.size[0])*row}
}

// trim drops from both ends the segments that start outside v, counted from corner,
// since they would only multiply zeros. It keeps one, so that a tile still runs at speed.
func (v interval) trim(segments []segment, corner int) []segment {
	outside := func(g segment) bool { return corner+g.a < v.lo || corner+g.a >= v.hi }
	for len(segments) > 1 && outside(segments[0]) {
		segments = segments[1:]
	}
	for len(segments) > 1 && outside(segments[len(segments)-1]) {
		segments = segments[:len(segments)-1]
	}
	return segments
}

// canvas returns zeros with room for some framed images, or nil if there is no border.
func canvas[T Float](f *frame, b *buffer[T], images int) []T {
	if f.outer == f.size {
		return nil
	}
	zeros := b.take(images * f.elements())
	clear(zeros)
	return zeros
}

// framed returns images lo to hi-1 of x in their frames, on a canvas if they need one.
func framed[T Float](f *frame, canvas, x []T, lo, hi int) []T {
	row := f.size[1] * f.channels
	x = x[lo*f.size[0]*row : hi*f.size[0]*row]
	if canvas == nil {
		return x
	}
	steps := f.steps()
	for image := range hi - lo {
		at := image*f.elements() + f.before[0]*steps[0] + f.before[1]*steps[1]
		for range f.size[0] {
			copy(canvas[at:], x[:row])
			at, x = at+steps[0], x[row:]
		}
	}
	return canvas
}
