package kernels

// Row kernels make a few passes over a block of rows that stays in the L1
// cache. Each pass is one routine that loops over the block's rows, so short
// rows overlap in the processor's pipeline and share the cost of a call.

// blockElements is the size of a block of rows: three of them fit in any L1 cache.
const blockElements = 2048

// rowCount returns how many rows of cols elements make up length.
func rowCount(length, cols int) int {
	if length == 0 && cols >= 0 {
		return 0
	}
	require(cols > 0 && length%cols == 0, "the length is not a whole number of rows")
	return length / cols
}

// startRows returns the workspace's block and the most rows to put in it.
// The caller ends with release.
func startRows[T Float](w *Workspace, cols int) (b *rowBlock[T], height int) {
	b = &scratchOf[T](w).block
	b.cols = cols
	return b, min(max(blockElements/max(cols, 1), 1), blockRows)
}

// cover sizes the block to the next rows from top, and returns their range of elements.
func (b *rowBlock[T]) cover(top, height, rows int) (lo, hi int) {
	b.rows = min(height, rows-top)
	return top * b.cols, (top + b.rows) * b.cols
}

// release drops the block's references to the caller's slices.
func (b *rowBlock[T]) release() {
	b.dst, b.x, b.y, b.gain, b.bias, b.dgain, b.dbias = nil, nil, nil, nil, nil, nil, nil
}

// run calls a routine on the block. A row longer than span is alone in its
// block, and goes in pieces whose results are added.
func (b *rowBlock[T]) run(routine func(*rowBlock[T])) {
	if b.cols <= span {
		routine(b)
		return
	}
	cols := b.cols
	fields := [...]*[]T{&b.dst, &b.x, &b.y, &b.gain, &b.bias, &b.dgain, &b.dbias}
	var whole [len(fields)][]T
	for i, f := range fields {
		whole[i] = *f
	}
	var first, second float64
	for j := 0; j < cols; j += span {
		b.cols = min(span, cols-j)
		for i, f := range fields {
			*f = from(whole[i], j)
		}
		routine(b)
		first, second = first+float64(b.first[0]), second+float64(b.second[0])
	}
	b.cols, b.first[0], b.second[0] = cols, T(first), T(second)
	for i, f := range fields {
		*f = whole[i]
	}
}
