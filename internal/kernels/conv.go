package kernels

// ConvShape describes a convolution. Its filter is OIHW: Filters × Channels/Groups
// × Window. With dilation, the window spans (Window-1)·Dilation + 1 pixels.
type ConvShape struct {
	Geometry
	Dilation        [2]int // at least 1
	Filters, Groups int    // Groups is at least 1, and divides Channels and Filters
}

// convScratch is the part of a Workspace that convolutions use.
type convScratch[T Float] struct {
	image, gradient buffer[T] // framed, packed or transformed
	filter, sums    buffer[T]
	slice, strip    buffer[T] // a little of a filter or an image, between two steps
	taps, rows      []segment
	runs            []pixelRun
	places          []int
	mixing          mixing[T]
}

// convMethod is a way to compute a convolution and its gradients.
type convMethod uint8

const (
	direct    convMethod = iota // tiles read the windows in place
	pointwise                   // a 1 × 1 window that meets every pixel once: a plain product
	winograd                    // 3 × 3 windows, with a quarter of the multiplications
)

// methodOf chooses from the shapes alone, for a batch of so many images.
func methodOf[T Float](c *ConvShape, images int, packed bool) convMethod {
	switch one := [2]int{1, 1}; {
	case c.Groups == 1 && c.Stride == one && c.Window == one && c.Padding == [2]int{}:
		return pointwise
	case c.suitsWinograd() && sizeOf[T]() == 4 && winogradPays(c, images, packed):
		return winograd
	}
	return direct
}

// typicalBatch stands for the batch where an image's bits must not depend on it.
const typicalBatch = 16

func (c *ConvShape) taps() int { return c.Window[0] * c.Window[1] }

func (c *ConvShape) depthwise() bool {
	return c.Groups > 1 && c.Channels == c.Groups && c.Filters == c.Groups
}

// check checks c, and returns the sides of its result.
func (c *ConvShape) check() [2]int {
	require(c.Groups > 0 && c.Channels%c.Groups == 0 && c.Filters%c.Groups == 0,
		"Conv: the groups do not divide the channels")
	return c.places(c.Dilation)
}

// checkImages is check with the sizes of the result and the images too.
func checkImages[T Float](c *ConvShape, y, x []T) (out [2]int) {
	out = c.check()
	require(fills(x, c.Images, c.Size, c.Channels) && fills(y, c.Images, out, c.Filters),
		"Conv: the sizes do not match")
	return out
}

// checkConv is checkImages with the filter too.
func checkConv[T Float](c *ConvShape, y, x, filter []T) (out [2]int) {
	out = checkImages(c, y, x)
	require(fills(filter, c.Filters, c.Window, c.Channels/c.Groups), "Conv: the sizes do not match")
	return out
}

// Conv stores in y the cross-correlation of the images x with a filter, through
// the epilogue e, which sees y as a row per pixel. An image gets the same bits
// whichever others are computed with it.
func Conv[T Float](s *Set, w *Workspace, y, x, filter []T, c ConvShape, e Epilogue[T]) {
	out := checkConv(&c, y, x, filter)
	r := forwardPass(s, w, y, x, filter, &c, out, &e)
	r.run(methodOf[T](&c, typicalBatch, false), Part{})
}

// ConvPart is a part of [Conv]. It chooses its method for the size of the batch, so an
// image's bits may depend on that.
func ConvPart[T Float](s *Set, w *Workspace, y, x, filter []T, c ConvShape, e Epilogue[T], p Part) {
	out := checkConv(&c, y, x, filter)
	r := forwardPass(s, w, y, x, filter, &c, out, &e)
	r.run(methodOf[T](&c, c.Images, false), p)
}

// ConvInputGrad stores in dx the gradient of [Conv] for its images, given g for its
// result, through the epilogue e. Images are independent, as in Conv.
func ConvInputGrad[T Float](s *Set, w *Workspace, dx, g, filter []T, c ConvShape, e Epilogue[T]) {
	out := checkConv(&c, g, dx, filter)
	r := backwardPass(s, w, dx, g, filter, &c, out, &e)
	r.run(methodOf[T](&c, typicalBatch, false), Part{})
}

// ConvInputGradPart is a part of [ConvInputGrad], in the way of [ConvPart].
func ConvInputGradPart[T Float](s *Set, w *Workspace, dx, g, filter []T, c ConvShape, e Epilogue[T], p Part) {
	out := checkConv(&c, g, dx, filter)
	r := backwardPass(s, w, dx, g, filter, &c, out, &e)
	r.run(methodOf[T](&c, c.Images, false), p)
}

// ConvFilterGrad stores the gradient of [Conv] for filters lo to hi-1, given g for its
// result, in their part of the whole filter df. Their bits do not depend on the range.
func ConvFilterGrad[T Float](s *Set, w *Workspace, df, g, x []T, c ConvShape, lo, hi int) {
	a := newFilterGrad(s, w, df, g, x, &c)
	require(0 <= lo && lo <= hi && hi <= c.Filters, "ConvFilterGrad: the range lies outside the filters")
	if lo < hi && len(df) > 0 {
		a.run(interval{lo, hi}, interval{0, c.Channels / c.Groups})
	}
}

// ConvFilterGradPart is [ConvFilterGrad] for a part of df, which may be as small as 16
// filters by 16 channels.
func ConvFilterGradPart[T Float](s *Set, w *Workspace, df, g, x []T, c ConvShape, p Part) {
	a := newFilterGrad(s, w, df, g, x, &c)
	layout := grid{rows: c.Channels / c.Groups, cols: c.Filters, rowGrain: 16, colGrain: 16, bandRows: 64}
	if c.Filters*layout.rows >= 256*128 { // enough for 64 cores in wider blocks
		layout.colGrain = 32
	}
	for b := layout.share(p); b.next(); {
		a.run(b.cols, b.rows)
	}
}

// images is a batch of NHWC images.
type images[T Float] struct {
	data     []T
	size     [2]int
	channels int
}

// offset returns where a pixel starts.
func (x *images[T]) offset(image, row, col int) int {
	return ((image*x.size[0]+row)*x.size[1] + col) * x.channels
}

// pixels views the batch as a row per pixel.
func (x *images[T]) pixels() Matrix[T] { return Dense(x.data, len(x.data)/x.channels, x.channels) }

// columns is some channels of pixels.
func (x *images[T]) columns(channels interval) Matrix[T] {
	return view(x.data[channels.lo:], len(x.data)/x.channels, channels.size(), x.channels)
}

// convPass is a convolution or its input gradient. Each computes the pixels of dst from
// windows of src.
type convPass[T Float] struct {
	ConvShape
	Epilogue[T]
	set      *Set
	work     *Workspace
	dst, src images[T]
	filter   filterSource[T]
}

func forwardPass[T Float](
	s *Set, w *Workspace, y, x, filter []T, c *ConvShape, out [2]int, e *Epilogue[T],
) convPass[T] {
	return convPass[T]{
		*c, *e, s, w, images[T]{y, out, c.Filters}, images[T]{x, c.Size, c.Channels}, newFilterSource(filter, c, false),
	}
}

func backwardPass[T Float](
	s *Set, w *Workspace, dx, g, filter []T, c *ConvShape, out [2]int, e *Epilogue[T],
) convPass[T] {
	return convPass[T]{
		*c, *e, s, w, images[T]{dx, c.Size, c.Channels}, images[T]{g, out, c.Filters}, newFilterSource(filter, c, true),
	}
}

func (r *convPass[T]) run(method convMethod, p Part) {
	if len(r.dst.data) == 0 {
		return
	}
	result := r.dst.pixels()
	require(r.fits(len(result.Data), result.Rows, result.Cols, result.Stride), "Conv: the epilogue does not fit")
	r.filter.prepare(tableOf[T](r.set), method, r.Groups)
	switch {
	case len(r.src.data) == 0: // an empty sum
		GemmPart(r.set, r.work, result, Dense[T](nil, result.Rows, 0), Dense[T](nil, 0, result.Cols), r.Epilogue, p)
	case method == pointwise && r.filter.packed != nil:
		GemmPacked(r.set, r.work, result, r.src.pixels(), r.filter.packed, r.Epilogue, p)
	case method == pointwise:
		filter := Dense(r.filter.raw, r.Filters, r.Channels)
		if !r.filter.backward {
			filter = filter.T()
		}
		GemmPart(r.set, r.work, result, r.src.pixels(), filter, r.Epilogue, p)
	case r.depthwise():
		r.runDepthwise(p)
	case method == winograd:
		r.runWinograd(p)
	case r.filter.backward && r.worthScattering():
		r.runScattered(p)
	default:
		r.runDirect(p)
	}
	scratchOf[T](r.work).forget()
}

// columnGrain is the fewest channels of a result that a core takes. Fewer would spend too
// much of the time on reading the images.
const columnGrain = 32
