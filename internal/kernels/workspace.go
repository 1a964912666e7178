package kernels

// Workspace is scratch memory for one goroutine at a time. The zero value is
// ready. It grows on demand, and keeps no reference to a caller's slices.
type Workspace struct {
	f32 *scratch[float32]
	f64 *scratch[float64]

	byteScratch *byteScratch
}

// scratch is a Workspace for one element type. The routines' arguments live
// here because a pointer passed through a table would escape to the heap.
type scratch[T Float] struct {
	storedTile    storedTile[T] // first, so that its sums are aligned
	panel         panel[T]
	block         rowBlock[T]
	origin        [1]segment // the segments of a plain product
	packed        buffer[T]  // Gemm's panel of b
	packedA       buffer[T]  // Gemm's block of a
	decoded       buffer[T]  // a block of a stored matrix
	swapped       buffer[T]  // Gemm's block of cᵀ
	row           buffer[T]  // row kernels and SumRows
	totals        buffer[float64]
	centres, sums buffer[T] // the channel kernels

	terms    [128]term[T]
	small    laneProducts[T]
	laneRuns [mostLaneRuns]laneRun

	conv      convScratch[T]
	windows   windowRun[T]
	attention attentionScratch[T]
	fourier   fourierScratch[T]
}

const cacheLine = 64

// buffer is a growing slice that starts on a cache line.
type buffer[T Float] struct{ data []T }

// take returns n elements of unspecified value, valid until the next take.
func (b *buffer[T]) take(n int) []T {
	if n > len(b.data) {
		data := make([]T, n+cacheLine/sizeOf[T]())
		b.data = data[int(-address(data)%cacheLine)/sizeOf[T]():]
	}
	return b.data[:n]
}
