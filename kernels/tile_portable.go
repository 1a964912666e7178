package kernels

import (
	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/gonum"
)

// store applies the epilogue to the sum for element (i, j).
func (p *panel[T]) store(i, j int, sum T) {
	at := i*p.cStride + j
	if len(p.bias) > 0 {
		sum += p.bias[j]
	}
	if len(p.add) > 0 {
		sum += p.add[at]
	}
	if p.relu != 0 {
		sum = max(sum, 0)
	}
	if len(p.mask) > 0 && p.mask[at] <= 0 {
		sum = 0
	}
	p.c[at] = sum
}

// panelGo is the portable micro-kernel.
func panelGo[T Float](p *panel[T]) {
	for i := 0; i < p.m; i += 2 {
		below := min(i+1, p.m-1) // an odd last row is computed twice and stored once
		j := 0
		for ; j+4 <= p.n; j += 4 {
			upper, lower := p.sum2x4(i, below, j)
			for d := range 4 {
				p.store(i, j+d, upper[d])
				if below > i {
					p.store(below, j+d, lower[d])
				}
			}
		}
		for ; j < p.n; j++ {
			for row := i; row <= below; row++ {
				p.store(row, j, p.sum1x1(row, j))
			}
		}
	}
}

func (p *panel[T]) sum1x1(i, j int) (sum T) {
	for _, g := range p.segments {
		a, b := p.a[g.a+i*p.aStride:], p.b[g.b+j:]
		for q := range p.k {
			sum += a[q*p.aStep] * b[q*p.bStride]
		}
	}
	return sum
}

// sum2x4 is eight sum1x1 at once, which is as many as stay in registers.
func (p *panel[T]) sum2x4(i0, i1, j int) (upper, lower [4]T) {
	var u0, u1, u2, u3, l0, l1, l2, l3 T
	a, b, aStep, bStride, gap := p.a, p.b, p.aStep, p.bStride, (i1-i0)*p.aStride
	for _, g := range p.segments {
		ai, bi := g.a+i0*p.aStride, g.b+j
		for range p.k {
			x, y, row := a[ai], a[ai+gap], b[bi:bi+4:bi+4]
			u0, l0 = u0+x*row[0], l0+y*row[0]
			u1, l1 = u1+x*row[1], l1+y*row[1]
			u2, l2 = u2+x*row[2], l2+y*row[2]
			u3, l3 = u3+x*row[3], l3+y*row[3]
			ai, bi = ai+aStep, bi+bStride
		}
	}
	return [4]T{u0, u1, u2, u3}, [4]T{l0, l1, l2, l3}
}

// blasSide is the side of gonum's blocks. It starts goroutines for larger products.
const blasSide = 64

func useBLAS(t *table[float64]) {
	t.lanes, t.panels = blasSide, []panelForms[float64]{{panelBLAS, panelBLAS}}
}

// panelBLAS is panelGo through gonum, which sums in the same order.
func panelBLAS(p *panel[float64]) {
	form, lda := blas.NoTrans, p.aStride
	if p.aStep != 1 {
		form, lda = blas.Trans, p.aStep
	}
	plain := p.aStep == 1 && lda >= p.k || p.aStep != 1 && p.aStride == 1 && lda >= p.m
	// gonum skips the zeros of a, which would turn 0·NaN and 0·Inf into 0.
	if !plain || p.bStride < p.n || p.n < 16 || !finiteB(p) {
		panelGo(p)
		return
	}
	if p.sums == nil {
		p.sums = make([]float64, blasSide*blasSide)
	}
	for top := 0; top < p.m; top += blasSide {
		m := min(blasSide, p.m-top)
		sums := p.sums[:m*p.n]
		clear(sums)
		for _, g := range p.segments {
			gonum.Implementation{}.Dgemm(form, blas.NoTrans, m, p.n, p.k,
				1, p.a[g.a+top*p.aStride:], lda, p.b[g.b:], p.bStride, 1, sums, p.n)
		}
		for i := range m {
			for j, sum := range sums[i*p.n:][:p.n] {
				p.store(top+i, j, sum)
			}
		}
	}
}

func finiteB(p *panel[float64]) bool {
	for _, g := range p.segments {
		for q := range p.k {
			for _, v := range p.b[g.b+q*p.bStride:][:p.n] {
				if v*0 != 0 {
					return false
				}
			}
		}
	}
	return true
}
