//go:build unix

package kernels

import "testing"

// Every operand ends at an unmapped page, and then starts at one, so that a read
// beyond it is a crash. Other tests check the values.
func TestWindowsAndHeadsStayInsideTheirSlices(t *testing.T) {
	pages := [...][]float32{fenced(t), fenced(t), fenced(t), fenced(t), fenced(t), fenced(t), fenced(t)}
	eachSet(t, func(t *testing.T, s *Set) {
		var w Workspace
		for n := 1; n <= 70 && s.ISA() != Portable; n++ {
			for _, atEnd := range []bool{true, false} {
				operand := func(i, size int) []float32 {
					clear(pages[i])
					if atEnd {
						return pages[i][len(pages[i])-size:]
					}
					return pages[i][:size]
				}
				for _, c := range []ConvShape{
					squareConv(1, 3, n, 3, 2, 1, 0, 1), squareConv(1, 3, 3, n, 2, 1, 0, 1),
					squareConv(1, 3, n, n, 2, 1, 0, n),
					squareConv(1, 3, n, 1, 1, 1, 0, 1), squareConv(1, 3, 1, n, 1, 2, 0, 1),
					squareConv(1, 3, n, 1, 3, 1, 1, 1), squareConv(1, 3, 1, n, 3, 1, 1, 1),
				} {
					ny, nx, nf := c.sizes()
					y, x, filter := operand(0, ny), operand(1, nx), operand(2, nf)
					forward := Epilogue[float32]{Bias: operand(3, c.Filters), Add: operand(4, ny), Mask: operand(5, ny)}
					backward, out := Epilogue[float32]{Mask: operand(6, nx)}, c.places(c.Dilation)
					sums := newFilterGrad(s, &w, filter, y, x, &c)
					if c.Window[0] == 3 { // too small to be worth it, since it must fit in a page
						sums.method = winograd
					}
					for _, pass := range []convPass[float32]{
						forwardPass(s, &w, y, x, filter, &c, out, &forward),
						backwardPass(s, &w, x, y, filter, &c, out, &backward),
					} {
						pass.run(sums.method, Part{})
					}
					sums.run(interval{0, c.Filters}, interval{0, sums.depth})
				}
				for _, c := range []ConvShape{squareConv(1, 2, n, n, 2, 2, 0, 1), squareConv(1, 3, n, n, 3, 1, 1, 1)} {
					ny, nx, _ := c.sizes()
					y, x, dx := operand(0, ny), operand(1, nx), operand(2, nx)
					MaxPool(s, &w, y, x, c.Geometry)
					MaxPoolGrad(s, &w, dx, y, x, x, c.Geometry)
					MaxPoolTangent(s, &w, y, dx, x, c.Geometry)
					AvgPool(s, &w, y, x, c.Geometry)
					AvgPoolGrad(s, &w, dx, y, x, c.Geometry)
				}
				for _, shape := range [][2]int{{n, 5}, {9, n}} {
					m := func(i int) Matrix[float32] { return Dense(operand(i, shape[0]*shape[1]), shape[0], shape[1]) }
					h := Head[float32]{Q: m(0), K: m(1), V: m(2), Causal: true}
					Attention(s, &w, m(3), h)
					AttentionGrad(s, &w, m(3), m(4), m(5), m(6), h)
				}
			}
		}
	})
}
