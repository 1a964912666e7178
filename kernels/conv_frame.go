package kernels

import "math"

// frame is the layout of an image inside a border of zeros.
type frame struct {
	size, before, outer [2]int // the image's sides, the border before it, and the whole
}

func newFrame(size, before, after [2]int, channels int) frame {
	outer := [2]int{before[0] + size[0] + after[0], before[1] + size[1] + after[1]}
	// A canvas holds piecePixels images at most, unless they are small.
	require(outer[0] <= math.MaxInt/piecePixels/outer[1]/channels, "the padded image is too large")
	return frame{size, before, outer}
}

// canvas is some rows and channels of some framed images.
type canvas[T Float] struct {
	data   []T
	steps  [3]int   // to the next image, row and pixel
	inside interval // the elements of the first image that lie in no row of zeros
}

// framed returns a canvas of x. Unless the frame has no border, it is a copy in b.
func framed[T Float](s *Set, f *frame, b *buffer[T], x *images[T], batch, rows, channels interval) (c canvas[T]) {
	if f.outer == f.size {
		c.data, c.steps = x.data[x.offset(batch.lo, rows.lo, 0)+channels.lo:], [3]int{x.offset(1, 0, 0), x.offset(0, 1, 0), x.channels}
		c.inside = interval{0, c.steps[0]}
		return c
	}
	n := channels.size()
	row := f.outer[1] * n
	top := min(max(f.before[0], rows.lo), rows.hi)
	bottom := max(min(f.before[0]+f.size[0], rows.hi), top)
	c.steps, c.inside = [3]int{rows.size() * row, row, n}, interval{(top - rows.lo) * row, (bottom - rows.lo) * row}
	c.data = b.take(batch.size() * c.steps[0])
	t, done := tableOf[T](s), 0
	for image := batch.lo; image < batch.hi; image++ {
		for i := top; i < bottom && f.size[1] > 0; i++ {
			at, src := (image-batch.lo)*c.steps[0]+(i-rows.lo)*row+f.before[1]*n, x.data[x.offset(image, i-f.before[0], 0)+channels.lo:]
			clear(c.data[done:at])
			if done = at + f.size[1]*n; n == x.channels {
				copy(c.data[at:done], src)
			} else {
				t.copyMatrix(c.data[at:done], src, f.size[1], n, n, x.channels)
			}
		}
	}
	clear(c.data[done:])
	return c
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
