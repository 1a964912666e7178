package kernels

// In all pools, Padding is at most half of Window and the images have at least one
// pixel, so that no window is empty. Images are independent of each other.

// MaxPool stores in y the greatest element of each window of x, channel by channel,
// or NaN if one is. The padding takes no part.
func MaxPool[T Float](s *Set, w *Workspace, y, x []T, g Geometry) {
	MaxPoolPart(s, w, y, x, g, Part{})
}

// MaxPoolPart is a part of [MaxPool], which keeps to the order of the images' rows.
func MaxPoolPart[T Float](s *Set, w *Workspace, y, x []T, g Geometry, part Part) {
	p := startPool(w, &g, y, x)
	p.x, part.InOrder = x, part != Part{}
	for b := (grid{rows: g.Images * p.out[0], cols: 1, rowGrain: 1, colGrain: 1}).share(part); b.next(); {
		p.runLines(tableOf[T](s).poolMax, b.rows)
	}
	p.release()
}

// MaxPoolGrad stores in dx the gradient of [MaxPool] at x, given up for its result.
// A window's gradient goes to its first maximum, or to its last NaN. If mask is not
// nil, dx is 0 where mask <= 0, which costs nothing when mask is x.
func MaxPoolGrad[T Float](s *Set, w *Workspace, dx, up, x, mask []T, g Geometry) {
	require(len(x) == len(dx) && (mask == nil || len(mask) == len(dx)), "MaxPoolGrad: the lengths differ")
	p := startPool(w, &g, up, dx)
	p.x, p.dx = x, dx
	if mask != nil && address(mask) == address(x) {
		p.windows.rectified, mask = 1, nil
	}
	t := tableOf[T](s)
	reach := min(g.Window[0], g.Size[0]) * p.windows.rowStride
	if !p.hasFewChannels() || reach > 1<<24 { // up to which a float32 counts exactly
		p.scatter(s, t.poolMaxGrad, mask)
		return
	}
	places := scratchOf[T](w).row.take(reach + p.out[1]*g.Channels)
	places, winners := places[:reach], places[reach:]
	for i := range places {
		places[i] = T(i)
	}
	p.scatter(s, func(r *windowRun[T]) { r.addToWinners(t, places, winners) }, mask)
}

// addToWinners is poolMaxGrad with one store for each window and channel. It finds where as the tangent does,
// in an image whose elements are their own places. Comparisons in Go would mostly be mispredicted.
func (r *windowRun[T]) addToWinners(t *table[T], places, winners []T) {
	up, dx := r.y[:r.count*r.channels], r.dx
	r.y, r.dx = winners, places
	t.poolMaxTangent(r)
	for i, place := range winners[:len(up)] {
		at := int(place)
		if r.rectified != 0 && r.x[at] <= 0 {
			continue
		}
		dx[at] += up[i]
	}
}

// MaxPoolTangent stores in y the element of dx that [MaxPoolGrad] would choose in each
// window of x. That is the derivative of [MaxPool] in the direction dx.
func MaxPoolTangent[T Float](s *Set, w *Workspace, y, dx, x []T, g Geometry) {
	require(len(x) == len(dx), "MaxPoolTangent: the lengths differ")
	p := startPool(w, &g, y, x)
	p.x, p.dx = x, dx
	p.run(tableOf[T](s).poolMaxTangent, 0, g.Images)
	p.release()
}

// AvgPool stores in y the mean of each window of x, in which the padding counts as zeros.
func AvgPool[T Float](s *Set, w *Workspace, y, x []T, g Geometry) {
	p := startPool(w, &g, y, x)
	p.x = x
	p.run(tableOf[T](s).poolMean, 0, g.Images)
	p.release()
}

// AvgPoolGrad stores in dx the gradient of [AvgPool], given up for its result. If mask
// is not nil, dx is 0 where mask <= 0.
func AvgPoolGrad[T Float](s *Set, w *Workspace, dx, up, mask []T, g Geometry) {
	require(mask == nil || len(mask) == len(dx), "AvgPoolGrad: the lengths differ")
	p := startPool(w, &g, up, dx)
	p.dx = dx
	if p.hasFewChannels() {
		p.scatter(s, poolMeanGradGo[T], mask)
	} else {
		p.scatter(s, tableOf[T](s).poolMeanGrad, mask)
	}
}

// pool hands the windows of some images to a routine, in runs of one shape.
type pool[T Float] struct {
	Geometry
	out      [2]int
	y, x, dx []T
	windows  *windowRun[T]
}

// startPool checks the sizes of a pool's result and images. The caller ends with release.
func startPool[T Float](w *Workspace, g *Geometry, y, images []T) pool[T] {
	out := g.places([2]int{1, 1})
	require(min(g.Size[0], g.Size[1]) > 0 && 2*g.Padding[0] <= g.Window[0] &&
		2*g.Padding[1] <= g.Window[1], "pool: a window is empty")
	require(fills(images, g.Images, g.Size, g.Channels) && fills(y, g.Images, out, g.Channels),
		"pool: the sizes do not match")
	r := &scratchOf[T](w).windows
	*r = windowRun[T]{
		step: g.Stride[1] * g.Channels, colStride: g.Channels, rowStride: g.Size[1] * g.Channels,
		scale: T(1 / float64(g.Window[0]*g.Window[1])),
	}
	return pool[T]{Geometry: *g, out: out, y: y, windows: r}
}

func (p *pool[T]) release() { p.windows.y, p.windows.x, p.windows.dx = nil, nil, nil }

// clip returns the first pixel and the number of pixels of the image that the
// window covers at a place along an axis.
func (g *Geometry) clip(axis, place int) (first, count int) {
	start := place*g.Stride[axis] - g.Padding[axis]
	first = max(start, 0)
	return first, min(start+g.Window[axis], g.Size[axis]) - first
}

// run covers images lo to hi-1.
func (p *pool[T]) run(routine func(*windowRun[T]), lo, hi int) {
	p.runLines(routine, interval{lo * p.out[0], hi * p.out[0]})
}

// runLines covers some rows of the result, which count through the batch.
func (p *pool[T]) runLines(routine func(*windowRun[T]), lines interval) {
	if p.Channels == 0 {
		return
	}
	r := p.windows
	longest := max(8*span/p.Channels/p.Window[0]/p.Window[1], 1)
	inside := (p.Size[1]+p.Padding[1]-p.Window[1])/p.Stride[1] + 1 // places that end within the row
	for line := lines.lo; line < lines.hi; line++ {
		image, i := line/p.out[0], line%p.out[0]
		var top, left int
		top, r.rows = p.clip(0, i)
		for j, count := 0, 0; j < p.out[1]; j += count {
			left, r.cols = p.clip(1, j)
			count = 1
			if r.cols == p.Window[1] {
				count = min(inside-j, longest)
			}
			// Windows that lie a pixel apart are one window of more channels, which fills the vectors.
			r.count, r.channels = count, p.Channels
			if p.Stride[1] == 1 && p.Channels%maxLanes != 0 {
				r.count, r.channels = 1, count*p.Channels
			}
			at := (image*p.Size[0]+top)*r.rowStride + left*p.Channels
			r.x, r.dx = from(p.x, at), from(p.dx, at)
			r.y = p.y[((image*p.out[0]+i)*p.out[1]+j)*p.Channels:]
			routine(r)
		}
	}
}

// tiles reports whether each pixel is in exactly one window.
func (p *pool[T]) tiles() bool {
	for axis, places := range p.out {
		if p.Stride[axis] != p.Window[axis] || places*p.Window[axis]-p.Padding[axis] < p.Size[axis] {
			return false
		}
	}
	return true
}

// hasFewChannels reports whether a gradient is best stored one element at a time. Masked stores that
// overlap are slower, and slower still if what they store is soon loaded again.
func (p *pool[T]) hasFewChannels() bool {
	joined := p.Stride[1] == 1 && p.out[1] >= maxLanes
	return !joined && (p.Channels < 3 || p.Channels == 3 && !p.tiles())
}

// scatter runs a gradient's routine and releases p. Vectors for windows that tile the image write
// each element once. Other routines add to an image that has just been cleared, and so is in cache.
func (p *pool[T]) scatter(s *Set, routine func(*windowRun[T]), mask []T) {
	p.windows.add = int(bit(!p.tiles() || p.hasFewChannels()))
	size := p.Size[0] * p.windows.rowStride
	for image := 0; image*size < len(p.dx); image++ {
		dx := p.dx[image*size:][:size]
		if p.windows.add != 0 {
			clear(dx)
		}
		p.run(routine, image, image+1)
		if mask != nil {
			Binary(s, ReluGrad, dx, dx, mask[image*size:][:size])
		}
	}
	p.release()
}
