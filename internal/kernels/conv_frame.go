package kernels

import "math"

// frame is the layout of an image inside a border of zeros.
type frame struct {
	size, before, outer [2]int // the image's sides, the border before it, and the whole
	pairing             pairing
}

// pairing is what the pairs of bfloat16 on a canvas are made of. It is the axis of a sum.
type pairing uint8

const (
	unpaired pairing = iota
	pairChannels
	pairImages // image i of the canvas has images 2i and 2i+1
)

func newFrame(size, before, after [2]int, channels int) frame {
	outer := [2]int{before[0] + size[0] + after[0], before[1] + size[1] + after[1]}
	// A canvas holds piecePixels images at most, unless they are small.
	require(outer[0] <= math.MaxInt/piecePixels/outer[1]/channels, "the padded image is too large")
	return frame{size: size, before: before, outer: outer}
}

// canvas is some rows and channels of some framed images.
type canvas[T Float] struct {
	data   []T
	steps  [3]int   // to the next image, row and pixel
	inside interval // the elements of the first image that lie in no row of zeros
}

// framed returns a canvas of x. It is a copy in b if there is a border, or if the set rounds.
func framed[T Float](s *Set, f *frame, b *buffer[T], x *images[T], batch, rows, channels interval) (c canvas[T]) {
	t := tableOf[T](s)
	if f.outer == f.size && !t.rounds {
		c.data = x.data[x.offset(batch.lo, rows.lo, 0)+channels.lo:]
		c.steps = [3]int{x.offset(1, 0, 0), x.offset(0, 1, 0), x.channels}
		c.inside = interval{0, c.steps[0]}
		return c
	}
	n := channels.size()
	if f.pairing == pairChannels {
		n = pairsOf(n)
	}
	row := f.outer[1] * n
	top := min(max(f.before[0], rows.lo), rows.hi)
	bottom := max(min(f.before[0]+f.size[0], rows.hi), top)
	c.steps, c.inside = [3]int{rows.size() * row, row, n}, interval{(top - rows.lo) * row, (bottom - rows.lo) * row}
	c.data = b.take(batch.size() * c.steps[0])
	done := 0
	for image := batch.lo; image < batch.hi; image++ {
		for i := top; i < bottom && f.size[1] > 0; i++ {
			at := (image-batch.lo)*c.steps[0] + (i-rows.lo)*row + f.before[1]*n
			clear(c.data[done:at])
			done = at + f.size[1]*n
			x.copyPixels(t, c.data[at:done], n, f.pairing, image, (i-f.before[0])*f.size[1], f.size[1], channels)
		}
	}
	clear(c.data[done:])
	return c
}

// copyPixels stores some channels of count pixels of an image, from the first on, stride apart in dst.
func (x *images[T]) copyPixels(
	t *table[T], dst []T, stride int, p pairing, image, first, count int, channels interval,
) {
	if p == pairImages {
		image *= 2
	}
	src := view(x.data[x.offset(image, 0, first)+channels.lo:], count, channels.size(), x.channels)
	if src.Cols == x.channels && (p == pairChannels && 2*stride == src.Cols ||
		p != pairChannels && stride == src.Cols) {
		src.Rows, src.Cols = 1, count*src.Cols
	}
	switch next := x.offset(1, 0, 0); {
	case p == pairChannels:
		t.pairAcross(dst, stride, src)
	case p == pairImages && (image+1)*next < len(x.data):
		t.pairWith(dst, stride, src, src.Data[next:])
	case p == pairImages:
		t.pairWith(dst, stride, src, nil)
	case src.Rows == 1 && !t.rounds:
		copy(dst[:src.Cols], src.Data)
	default:
		t.copyOperand(dst, stride, src)
	}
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
