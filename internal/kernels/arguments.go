package kernels

// The assembly reads these structs. The generator takes their layout from this
// file, which therefore refers to nothing else in the package but Float.

// segment is one term of a tile's sum: offsets, in elements, into a and b.
type segment struct{ a, b int }

// panel is the part of a tile that one micro-kernel call computes: at most
// table.width columns. The fields mean what they do in tile; those of the
// epilogue are empty when unused. m, n, k and len(segments) are at least 1.
type panel[T Float] struct {
	c, a, b          []T
	bias, add, mask  []T
	segments         []segment
	m, n, k          int
	cStride, bStride int
	aStride, aStep   int
	relu             int // 1 to apply it, and 2 to apply the ceiling too
	ceiling          T
	packed           []T // where packingPanel leaves the rows of b
	sums             []T // scratch for panelBLAS
	// The first left addresses of ahead are still to be prefetched, from the last one down.
	ahead []uintptr
	left  int
}

// nearPoint and farPoint, and their negatives, are where Winograd's method evaluates polynomials.
// Their powers and products are exact in float32.
const nearPoint, farPoint = 0.625, 1.5

// mixing is the argument of a one-dimensional transform of Winograd's, which makes each of a
// few points of dst a weighted sum of a few points of x. A point is a run of cols elements.
// It is repeated over two loops. All sizes are at least 1.
type mixing[T Float] struct {
	dst, x             []T
	bias, add, mask    []T // the epilogue of a transform to fewer than six points, as in panel
	relu               int
	ceiling            T
	outer, inner, cols int
	dstSteps, xSteps   mixSteps
	ahead              int // if not 0, the elements from the pixels to those of an image that are to be prefetched
	// Only the points first to last-1 exist on the side that is not Winograd's. Others are
	// read as zeros or are not stored. x starts at the first, and a dst has the point 0.
	first, last int
}

// mixSteps is the distances between the points of a mixing, and between the rounds of its loops.
type mixSteps struct{ point, inner, outer int }

// blockRows is the most rows in a rowBlock.
const blockRows = 64

// rowBlock is the argument of the row routines: a few rows that fit in the L1
// cache. Each routine uses only some of the fields. rows and cols are at least 1.
type rowBlock[T Float] struct {
	rows, cols int

	dst, x, y                []T // rows × cols, dense
	gain, bias, dgain, dbias []T // a value per column

	shift, scale, offset, slope, level [blockRows]T // inputs, a value per row
	first, second                      [blockRows]T // results, a value per row
}

// windowRun is the argument of the pool routines: count windows of one row of the
// result, each of rows × cols pixels inside the image. All sizes are at least 1.
type windowRun[T Float] struct {
	y                           []T // a pixel per window, dense
	x, dx                       []T // the image and its derivative, from the first window's corner
	count, rows, cols, channels int
	step, colStride, rowStride  int // in x and dx, to the next window, pixel and row
	add                         int // 1 to add a gradient to dx, 0 to store it
	rectified                   int // 1 to drop the gradient of a maximum <= 0
	scale                       T   // of a sum, to make it a mean
}

// butterflies is the argument of a Fourier transform's routines: count transforms of radix complex numbers, in
// which each number is a run of elements. Distances count elements. The routines change from, to and turn.
type butterflies[T Float] struct {
	re, im, toRe, toIm     []T
	roots                  []T // the matrix of a transform, in pairs
	turns                  []T // what each output is then multiplied by, in pairs
	radix, count, run      int // at least 1
	from, to, turn         int // where the first begins in the inputs, the outputs and the turns
	step, toStep, turnStep int // to the next transform
	leg, toLeg             int // to a transform's next input and output
}

// These are how many sums the micro-kernels for one row keep going: vectors of columns, or runs of k.
const rowVectors, runsAtOnce = 8, 4

// stripQueries is the most queries whose scores attention holds at a time.
const stripQueries = 64

// columnBlock is the argument of attention's column routines: cols columns, from column
// first on, of rows that lie stride apart. rows and cols are at least 1.
type columnBlock[T Float] struct {
	x, y                      []T // x is changed in place
	rows, first, cols, stride int
	shift, sum                [stripQueries]T // a value per column, carried from block to block
	scale                     T
}

// channelBlock is the argument of the routines that add to two sums for each column of
// rows that lie stride apart. There are len(first) columns; they and rows are at least 1.
type channelBlock[T Float] struct {
	x, grad            []T
	mean, scale, shift []T // a value per column
	first, second      []T // the sums
	rows, stride       int
	lo, hi             T
}

// adamFactors is AdamParams, ready to multiply by.
type adamFactors[T Float] struct {
	beta1, rest1, beta2, rest2, eps, step, correction, l2, keep T
}

// sgdFactors is SGDParams, ready to multiply by. The step's direction is
// ofGradient·g + ofMomentum·m.
type sgdFactors[T Float] struct {
	rate, momentum, l2, ofGradient, ofMomentum T
}

const (
	// groupSize is how many neighbours in a row of a quantized factor may share a scale.
	groupSize = 32
	// leftBytes is the size of a group of a left factor: its int8s, their float32 scale, and as an int32
	// their sum times minus the weights' zero, which is where a sum of their products starts.
	leftBytes = groupSize + 8
	// halfStep is the columns of a matrix of halves that a micro-kernel takes at a time.
	halfStep = 8
	// rounder is a float32 that can have no fraction, and so rounds what is added to it.
	rounder = 3 << 22
	// leastRange stands for the range of a group of zeros, so that it can be inverted.
	leastRange = 1e-30
	// The search for a scale of 4 bits puts the largest weight at so many places, a step apart.
	searchPlaces, firstPlace, placeStep = 9, 7.0, 0.25
)

// storedTile is the argument of a micro-kernel that multiplies a few rows by the transpose of some rows
// of a stored matrix. The kernel fixes both numbers. The epilogue is as in panel.
type storedTile[T Float] struct {
	sums               [8 * 16]T // scratch for integers
	c, bias, add, mask []T
	cStride, relu      int
	ceiling            T
	steps              int    // of halfStep or groupSize columns; at least 1
	a                  []T    // for halves, the transpose of the left factor
	left               []byte // for integers, a group of each of its rows, and leftStride on their next
	leftStride         int
	b                  []byte
	bStride            int     // the bytes to the next row of halves, or to the next panel
	weights            int     // the bytes before a panel's integers
	ahead              uintptr // what to prefetch, which is laid out as b is

	// A BlockMatrix is taken in so many blocks, each of so many steps. With a, a step is a line.
	blocks        int
	scales, zeros blockTable[T]
}

// blockTable is the scales or the zero points of a BlockMatrix, from some block of some panel on.
type blockTable[T Float] struct {
	data                   []T
	blockBytes, panelBytes int // to the next of each
}

// A micro-kernel for bytes has at most so many rows and columns.
const byteRows, byteCols = 6, 64

// byteTile is the argument of the routines for an exact product of bytes. A micro-kernel fills the sums of
// a few rows and panels, and the others turn m × n of them into results, where n is whole panels.
type byteTile struct {
	sums         [byteRows * byteCols]int32
	start, zeros [byteCols]int32   // where a column's sums start, and its weights' zero point
	scales, bias [byteCols]float32 // of each column

	x, w       []byte
	rows       []int // where each row starts in x
	segments   []int // where each run of a row starts within it, and then -1
	steps      int   // of four bytes in a run; at least 1
	panelBytes int
	ahead      uintptr // what to prefetch, a line for each step

	m, n        int
	rowSums     []int32
	floats, add []float32
	bytes       []byte
	stride      int     // of the result, in elements
	floor       float32 // no float is less: 0 for a ReLU, and otherwise -Inf
	rounding    rounding
}

// rounding makes a byte of x: the integer from low to high that is nearest to x/scale, plus zero.
type rounding struct{ scale, low, high, zero float32 }

// byteSum is the argument of a sum of what two bytes stand for.
type byteSum struct {
	scaleA, zeroA, scaleB, zeroB float32
	rounding                     rounding
}

// blockRun is the argument of a routine that decodes some blocks of a panel of a BlockMatrix.
type blockRun struct {
	dst           []float32
	x             []byte
	scales, zeros []float32
	blocks, lines int // lines in each block; both are at least 1
	dstStride     int
	zeroStride    int // to the next block's
}

// term is one step of putTerms. Its places count elements.
type term[T Float] struct {
	to, from int
	add      int // 1 to add to dst, 0 to store there
	weight   T
}

// laneProducts is the argument of multiplyLanes: count groups of small products, which lie a step apart.
// Each run of a group stores a whole vector, of which the next run overwrites what is not needed.
type laneProducts[T Float] struct {
	c, a, b             []T
	runs                []laneRun
	count, k            int // at least 1
	cStep, aStep, bStep int
	aDepth, bDepth      int // from one term of a sum to the next
}

// laneRun is some consecutive results of a group. It has the places of its vectors for the first term, and
// the lane of each factor's vector that each result takes.
type laneRun struct {
	c, a, b        int
	aLanes, bLanes [16]int32
}
