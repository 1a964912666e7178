package kernels

// The vectors of a tile run along the rows of c. Computing cᵀ = bᵀ·aᵀ turns them
// along its columns, and gives the same bits. That pays when c has too few
// columns to fill a vector, as in a classifier's last layer, and when a is much
// cheaper to transpose than b, as in a Linear layer on a few rows.

// worthSwapping compares the costs of the two ways, in multiply-adds.
func worthSwapping[T Float](s *Set, a, b *Matrix[T]) bool {
	t := tableOf[T](s)
	least := t.transposers[len(t.transposers)-1].height
	if s.isa == Portable || sizeOf[T]() != 4 || a.Rows < least {
		return false
	}
	// For an element. With 16 lanes, Zen 4 takes 3 and Zen 5, with twice the arithmetic, 7.
	const transposingInGo = 24
	transposing := max(3, t.lanes/3)
	cost := func(rows, cols int, transposed bool) int { // for one step of k
		if transposed {
			rows += transposing
		}
		if cols <= t.lanes { // a single vector is bound by its loads
			return rows * t.lanes * 5 / 4
		}
		return rows * t.wholeVectors(cols)
	}
	m, n, k, back := a.Rows, b.Cols, a.Cols, transposing
	if n < least {
		back = transposingInGo
	}
	saved := k*(cost(m, n, b.Transposed)-cost(n, m, !a.Transposed)) - m*n*back
	return saved > k*m*n/32 // less is within the estimate's error
}

// gemmSwapped is Gemm with no Add or Mask, by way of blocks of cᵀ.
func gemmSwapped[T Float](s *Set, w *scratch[T], c, a, b *Matrix[T], e *Epilogue[T]) {
	const rows, cols = 64, 384 // of c, at a time
	t := tableOf[T](s)
	for i := 0; i < c.Rows; i += rows {
		right := a.SliceRows(i, min(i+rows, c.Rows)).T()
		for j := 0; j < c.Cols; j += cols {
			left := b.T().SliceRows(j, min(j+cols, c.Cols))
			block := Matrix[T]{Rows: left.Rows, Cols: right.Cols, Stride: t.wholeVectors(right.Cols)}
			block.Data = w.swapped.take(block.Rows * block.Stride)
			epilogue := Epilogue[T]{Relu: e.Relu, Ceiling: e.Ceiling}
			if e.Bias != nil { // it is now a value per row
				for r, bias := range e.Bias[j:][:block.Rows] {
					t.fill(block.Data[r*block.Stride:][:block.Stride], bias)
				}
				epilogue.Add = block.Data
			}
			gemmBlocked(s, w, &block, &left, &right, &epilogue)
			t.transposeBlock(c.Data[i*c.Stride+j:], block.Data, block.Rows, block.Cols, c.Stride, block.Stride)
		}
	}
}
