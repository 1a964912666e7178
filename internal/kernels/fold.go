package kernels

// FoldRows is [SumRows] if op is Add. For Mul it stores each column's product, and for Maximum and
// Minimum its extreme, or NaN if it has one. x is not Transposed, and has at least one row.
func FoldRows[T Float](s *Set, w *Workspace, op BinaryOp, dst []T, x Matrix[T]) {
	require(x.valid() && !x.Transposed && x.Rows > 0 && len(dst) == x.Cols, "FoldRows: the sizes do not match")
	if op == Add {
		SumRows(s, w, dst, x)
		return
	}
	require(op == Mul || op == Maximum || op == Minimum, "FoldRows: the op is not Add, Mul, Maximum or Minimum")
	const height, width = 256, 512
	f := tableOf[T](s).productColumns
	switch op {
	case Maximum:
		f = tableOf[T](s).maxColumns
	case Minimum:
		f = tableOf[T](s).minColumns
	}
	for j := 0; j < x.Cols; j += width {
		part := dst[j:min(j+width, x.Cols)]
		f(part, x.Data[j:], min(height, x.Rows), x.Stride)
		for i := height; i < x.Rows; i += height {
			next := scratchOf[T](w).row.take(len(part))
			f(next, x.Data[i*x.Stride+j:], min(height, x.Rows-i), x.Stride)
			Binary(s, op, part, part, next)
		}
	}
}

func extremeColumnsGo[T Float](greatest bool) func(dst, x []T, rows, stride int) {
	return func(dst, x []T, rows, stride int) {
		copy(dst, x)
		for i := 1; i < rows; i++ {
			for j, v := range x[i*stride:][:len(dst)] {
				if greatest {
					dst[j] = max(dst[j], v)
				} else {
					dst[j] = min(dst[j], v)
				}
			}
		}
	}
}
