package loop

import (
	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/op"
)

// Frame turns a point's two coordinates into a column and a row of pixels: coordinate·Scale + Shift.
type Frame struct{ Scale, Shift [2]float64 }

// image is one of a batch, with zeros around it.
type image[T kernels.Float] struct {
	height, width, channels int
	scale, shift            [2]T
}

func imageOf[T kernels.Float](x array.Array, f Frame) image[T] {
	return image[T]{
		x.Shape[1], x.Shape[2], x.Shape[3], [2]T{T(f.Scale[0]), T(f.Scale[1])}, [2]T{T(f.Shift[0]), T(f.Shift[1])},
	}
}

// locate returns the pixel at or before a coordinate, and how far past that it is. For one that is too far out
// to matter, the pixel and its neighbour are both outside.
func locate[T kernels.Float](at T, size int) (pixel int, past T) {
	switch {
	case at >= 0 && at < T(size):
		return int(at), at - T(int(at))
	case at < 0 && at >= -1:
		return -1, at + 1
	case at != at:
		return -2, at
	}
	return -2, 0
}

// pixel returns the channels at a place, or else those that stand for the outside.
func (m *image[T]) pixel(pixels, outside []T, row, col int) []T {
	if uint(row) >= uint(m.height) || uint(col) >= uint(m.width) {
		return outside
	}
	return pixels[(row*m.width+col)*m.channels:]
}

// Bilinear reads images [batch, height, width, channels] at the points of a grid [batch, points, 2].
// Its units are the points.
func Bilinear(env *op.Env, f Frame, dst, x, grid array.Array) {
	array.ByFloat(dst.DType, bilinear[float32], bilinear[float64])(env, f, dst, x, grid)
}

func bilinear[T kernels.Float](env *op.Env, f Frame, to, from, at array.Array) {
	m, points := imageOf[T](from, f), at.Shape[1]
	zeros := op.ScratchOf[T](env, m.channels)
	clear(zeros)
	for lo, hi := op.Range(env); lo < hi; {
		end := min(hi, (lo/points+1)*points)
		m.read(elements[T](to)[lo*m.channels:], elements[T](from)[lo/points*m.height*m.width*m.channels:],
			elements[T](at)[2*lo:2*end], zeros)
		lo = end
	}
}

func (m *image[T]) read(dst, x, grid, zeros []T) {
	for ; len(grid) >= 2; dst, grid = dst[m.channels:], grid[2:] {
		col, right := locate(grid[0]*m.scale[0]+m.shift[0], m.width)
		row, down := locate(grid[1]*m.scale[1]+m.shift[1], m.height)
		to := dst[:m.channels]
		wa, wb, wc, wd := (1-right)*(1-down), right*(1-down), (1-right)*down, right*down
		if row >= 0 && row < m.height-1 && col >= 0 && col < m.width-1 {
			n, at := len(to), (row*m.width+col)*len(to)
			top, bottom := x[at:at+2*n], x[at+m.width*n:at+(m.width+2)*n]
			for k := range to {
				to[k] = wa*top[k] + wb*top[n+k] + (wc*bottom[k] + wd*bottom[n+k])
			}
			continue
		}
		a, b := m.pixel(x, zeros, row, col)[:len(to)], m.pixel(x, zeros, row, col+1)[:len(to)]
		c, d := m.pixel(x, zeros, row+1, col)[:len(to)], m.pixel(x, zeros, row+1, col+1)[:len(to)]
		for k := range to {
			to[k] = wa*a[k] + wb*b[k] + (wc*c[k] + wd*d[k])
		}
	}
}

// BilinearGrad stores the gradients of Bilinear for the images and the grid. Its units are the images.
func BilinearGrad(env *op.Env, f Frame, in, out []array.Array) {
	array.ByFloat(in[0].DType, bilinearGrad[float32], bilinearGrad[float64])(env, f, in, out)
}

// bilinearGrad takes (g, x, grid).
func bilinearGrad[T kernels.Float](env *op.Env, f Frame, in, out []array.Array) {
	m, points := imageOf[T](in[1], f), in[2].Shape[1]
	size, scratch := m.height*m.width*m.channels, op.ScratchOf[T](env, 2*m.channels)
	clear(scratch)
	zeros, lost := scratch[:m.channels], scratch[m.channels:]
	for i, hi := op.Range(env); i < hi; i++ {
		x, dx := elements[T](in[1])[i*size:], elements[T](out[0])[i*size:][:size]
		grid, dGrid, g := elements[T](in[2]), elements[T](out[1]), elements[T](in[0])
		clear(dx)
		for p := i * points; p < (i+1)*points; p++ {
			col, right := locate(grid[2*p]*m.scale[0]+m.shift[0], m.width)
			row, down := locate(grid[2*p+1]*m.scale[1]+m.shift[1], m.height)
			up := g[p*m.channels:][:m.channels]
			corner := func(row, col int, weight T) (dot T) {
				from, to := m.pixel(x, zeros, row, col)[:len(up)], m.pixel(dx, lost, row, col)[:len(up)]
				for k, v := range up {
					to[k] += weight * v
					dot += from[k] * v
				}
				return dot
			}
			a, b := corner(row, col, (1-right)*(1-down)), corner(row, col+1, right*(1-down))
			c, d := corner(row+1, col, (1-right)*down), corner(row+1, col+1, right*down)
			dGrid[2*p], dGrid[2*p+1] = ((b-a)*(1-down)+(d-c)*down)*m.scale[0], ((c-a)*(1-right)+(d-b)*right)*m.scale[1]
		}
	}
}
