package kernels

import "math"

func (b *rowBlock[T]) row(x []T, i int) []T { return x[i*b.cols:][:b.cols] }

// rowMaxGo sets shift, where rowExp wants it. The assembly may overlook a NaN,
// which rowExp then passes on.
func rowMaxGo[T Float](b *rowBlock[T]) {
	for i := range b.rows {
		b.shift[i] = maxGo(b.row(b.x, i))
	}
}

func rowSumGo[T Float](b *rowBlock[T]) {
	for i := range b.rows {
		b.first[i] = sumGo(b.row(b.x, i))
	}
}

func rowDotGo[T Float](b *rowBlock[T]) {
	for i := range b.rows {
		b.first[i] = dotGo(b.row(b.x, i), b.row(b.y, i))
	}
}

func rowExpGo[T Float](b *rowBlock[T]) {
	for i := range b.rows {
		dst := b.row(b.dst, i)
		for j, x := range b.row(b.x, i) {
			dst[j] = T(math.Exp(float64(x - b.shift[i])))
		}
		b.first[i] = sumGo(dst)
	}
}

func rowScaleGo[T Float](b *rowBlock[T]) {
	for i := range b.rows {
		dst := b.row(b.dst, i)
		for j, x := range b.row(b.x, i) {
			dst[j] = x * b.scale[i]
		}
	}
}

func rowShiftGo[T Float](b *rowBlock[T]) {
	for i := range b.rows {
		dst := b.row(b.dst, i)
		for j, x := range b.row(b.x, i) {
			dst[j] = x - b.shift[i] - b.offset[i]
		}
	}
}

func rowSoftmaxGradGo[T Float](b *rowBlock[T]) {
	for i := range b.rows {
		dst, y := b.row(b.dst, i), b.row(b.y, i)
		for j, x := range b.row(b.x, i) {
			dst[j] = (x - b.shift[i]) * y[j]
		}
	}
}

func rowMomentsGo[T Float](b *rowBlock[T]) {
	for i := range b.rows {
		var first, second float64
		for _, x := range b.row(b.x, i) {
			d := float64(x - b.shift[i])
			first, second = first+d, second+d*d
		}
		b.first[i], b.second[i] = T(first), T(second)
	}
}

// normal is x of row i, normalized.
func (b *rowBlock[T]) normal(i int, x T) T { return (x-b.shift[i])*b.scale[i] + b.offset[i] }

func rowNormalizeGo[T Float](b *rowBlock[T]) {
	for i := range b.rows {
		dst := b.row(b.dst, i)
		for j, x := range b.row(b.x, i) {
			dst[j] = b.normal(i, x)*b.gain[j] + b.bias[j]
		}
	}
}

// rowNormSumsGo takes all the sums of a normalization's gradient, with y upstream.
func rowNormSumsGo[T Float](b *rowBlock[T]) {
	for i := range b.rows {
		var first, second float64
		y := b.row(b.y, i)
		for j, x := range b.row(b.x, i) {
			normal, g := b.normal(i, x), y[j]*b.gain[j]
			first, second = first+float64(g), second+float64(g*normal)
			b.dgain[j] += y[j] * normal
			b.dbias[j] += y[j]
		}
		b.first[i], b.second[i] = T(first), T(second)
	}
}

func rowNormGradGo[T Float](b *rowBlock[T]) {
	for i := range b.rows {
		dst, y := b.row(b.dst, i), b.row(b.y, i)
		for j, x := range b.row(b.x, i) {
			dst[j] = (y[j]*b.gain[j] - (b.normal(i, x)*b.slope[i] + b.level[i])) * b.scale[i]
		}
	}
}
