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
	if p.relu == 2 {
		sum = min(sum, p.ceiling)
	}
	if len(p.mask) > 0 && p.mask[at] <= 0 {
		sum = 0
	}
	p.c[at] = sum
}

// panelGo is the portable micro-kernel. Its tiles repeat the last row or column
// where they overhang, and store it once.
func panelGo[T Float](p *panel[T]) {
	for i := 0; i < p.m; i += 2 {
		for j := 0; j < p.n; j += 3 {
			upper, lower := p.sum2x3(i, min(i+1, p.m-1), j)
			for d := range min(3, p.n-j) {
				p.store(i, j+d, upper[d])
				if i+1 < p.m {
					p.store(i+1, j+d, lower[d])
				}
			}
		}
	}
}

// sum2x3 takes six sums at once, which is as many as Go keeps in registers.
func (p *panel[T]) sum2x3(i0, i1, j int) (upper, lower [3]T) {
	var u0, u1, u2, l0, l1, l2 T
	second, third := min(1, p.n-1-j), min(2, p.n-1-j)
	for _, g := range p.segments {
		a, b, gap := p.a, p.b, (i1-i0)*p.aStride
		ai, bi := g.a+i0*p.aStride, g.b+j
		for q := p.k; q > 0; q-- {
			x, y, b0, b1, b2 := a[ai], a[ai+gap], b[bi], b[bi+second], b[bi+third]
			u0, u1, u2 = u0+x*b0, u1+x*b1, u2+x*b2
			l0, l1, l2 = l0+y*b0, l1+y*b1, l2+y*b2
			ai, bi = ai+p.aStep, bi+p.bStride
		}
	}
	return [3]T{u0, u1, u2}, [3]T{l0, l1, l2}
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
