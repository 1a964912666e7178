package kernels

import "math"

// row returns the block's columns of row i of x, which may also be shift or sum.
func (c *columnBlock[T]) row(x []T, i int) []T { return x[i*c.stride+c.first:][:c.cols] }

// columnTriangleGo sets the first i columns of each row i to -Inf. It wants rows <= cols.
func columnTriangleGo[T Float](c *columnBlock[T]) {
	for i := range c.rows {
		fillGo(c.row(c.x, i)[:i], T(math.Inf(-1)))
	}
}

// columnMaxGo raises shift to the maxima. The assembly may overlook a NaN, which
// columnExp then passes on.
func columnMaxGo[T Float](c *columnBlock[T]) {
	shift := c.row(c.shift[:], 0)
	for i := range c.rows {
		for j, x := range c.row(c.x, i) {
			shift[j] = max(shift[j], x)
		}
	}
}

// addSums adds to sum the block's own sums, which keeps a long column accurate.
func (c *columnBlock[T]) addSums(part *[stripQueries]T) {
	sum := c.row(c.sum[:], 0)
	addGo(sum, sum, part[:c.cols])
}

func columnExpGo[T Float](c *columnBlock[T]) {
	var part [stripQueries]T
	for i := range c.rows {
		x := c.row(c.x, i)
		for j, shift := range c.row(c.shift[:], 0) {
			x[j] = T(math.Exp(float64(x[j] - shift)))
			part[j] += x[j]
		}
	}
	c.addSums(&part)
}

// columnNormalizeGo divides by the sums. One below 1 is that of a column of zeros, since
// the exponential of any other's maximum is 1.
func columnNormalizeGo[T Float](c *columnBlock[T]) {
	for i := range c.rows {
		x := c.row(c.x, i)
		for j, sum := range c.row(c.sum[:], 0) {
			x[j] /= max(sum, 0.5)
		}
	}
}

func columnDotGo[T Float](c *columnBlock[T]) {
	var part [stripQueries]T
	for i := range c.rows {
		y := c.row(c.y, i)
		for j, x := range c.row(c.x, i) {
			part[j] += x * y[j]
		}
	}
	c.addSums(&part)
}

func columnSoftmaxGradGo[T Float](c *columnBlock[T]) {
	for i := range c.rows {
		x, y := c.row(c.x, i), c.row(c.y, i)
		for j, sum := range c.row(c.sum[:], 0) {
			x[j] = (x[j] - sum) * y[j] * c.scale
		}
	}
}

// prefetchRowsGo does nothing: Go cannot ask for memory without waiting for it.
func prefetchRowsGo[T Float]([]T, int, int, int) {}
