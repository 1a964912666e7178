package kernels

import "math/bits"

// Matrix is a view of a slice as Rows × Cols elements. Element (i, j) is
// Data[i*Stride+j], or Data[j*Stride+i] if Transposed.
type Matrix[T Float] struct {
	Data               []T
	Rows, Cols, Stride int
	Transposed         bool
}

// Dense views data as a row-major matrix with no gaps between rows.
func Dense[T Float](data []T, rows, cols int) Matrix[T] {
	return Matrix[T]{Data: data, Rows: rows, Cols: cols, Stride: cols}
}

// T returns the transpose of m, as a view of the same data.
func (m Matrix[T]) T() Matrix[T] {
	m.Rows, m.Cols, m.Transposed = m.Cols, m.Rows, !m.Transposed
	return m
}

// SliceRows returns the view of rows lo to hi-1.
func (m Matrix[T]) SliceRows(lo, hi int) Matrix[T] {
	require(0 <= lo && lo <= hi && hi <= m.Rows, "SliceRows: range outside the matrix")
	down, _ := m.steps()
	m.Data, m.Rows = m.Data[min(lo*down, len(m.Data)):], hi-lo
	return m
}

// slice returns the view of a block that lies inside m.
func (m *Matrix[T]) slice(b block) Matrix[T] {
	down, right := m.steps()
	return Matrix[T]{
		m.Data[min(b.rows.lo*down+b.cols.lo*right, len(m.Data)):], b.rows.size(), b.cols.size(), m.Stride, m.Transposed,
	}
}

// setSlice is slice without the copy of a new struct, which stalls the processor and shows in
// small products.
func (m *Matrix[T]) setSlice(of *Matrix[T], b block) {
	down, right := of.steps()
	m.Data, m.Rows, m.Cols = of.Data[min(b.rows.lo*down+b.cols.lo*right, len(of.Data)):], b.rows.size(), b.cols.size()
	m.Stride, m.Transposed = of.Stride, of.Transposed
}

// steps returns the distances to the next row and the next column.
func (m *Matrix[T]) steps() (down, right int) {
	if m.Transposed {
		return 1, m.Stride
	}
	return m.Stride, 1
}

// valid reports whether the elements are distinct and all within Data.
func (m *Matrix[T]) valid() bool {
	if m.Transposed {
		return holds(len(m.Data), m.Cols, m.Rows, m.Stride)
	}
	return holds(len(m.Data), m.Rows, m.Cols, m.Stride)
}

// holds reports whether length elements hold a row-major matrix.
func holds(length, rows, cols, stride int) bool {
	if rows <= 0 || cols <= 0 {
		return rows >= 0 && cols >= 0
	}
	return (stride >= cols || rows == 1) && remaining(length, rows, stride) >= cols
}

// remaining returns how many of length elements remain from the start of the last of
// count > 0 runs that are stride apart, or -1 if it starts outside. It cannot overflow.
func remaining(length, count, stride int) int {
	high, last := bits.Mul(uint(count-1), uint(stride))
	if length < 0 || stride < 0 || high != 0 || last > uint(length) {
		return -1
	}
	return length - int(last)
}
