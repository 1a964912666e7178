package bench

import (
	"fmt"
	"runtime"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/gonum"

	"github.com/pdev/pdev/internal/kernels"
)

// product is an m×k matrix times a k×n one. Its form has a t for a factor that is
// stored transposed, and an n for one that is not.
type product struct {
	form    string
	m, n, k int
}

// gemmBenchmarks has the shapes of peers/blas_peer.py.
func gemmBenchmarks() (list []benchmark) {
	for _, p := range []product{
		{"nn", 64, 64, 64}, {"nn", 256, 256, 256}, {"nn", 1024, 1024, 1024},
		{"nn", 128, 512, 784}, {"tn", 784, 512, 128}, {"nt", 128, 512, 256},
		{"nn", 1024, 384, 128}, {"nn", 128, 10, 256},
		{"nt", 512, 1536, 384}, {"tn", 768, 384, 1024}, {"nt", 512, 8192, 256}, {"nt", 32, 512, 128},
	} {
		name := fmt.Sprintf("gemm/%s-%dx%dx%d", p.form, p.m, p.n, p.k)
		list = append(list, benchmark{name: name, oneCore: true, measure: p.measure})
	}
	return list
}

func (p product) measure(r *runner) (Line, error) {
	c, a, b := p.matrices()
	var w kernels.Workspace
	t, err := r.time(repeat(func() { kernels.Gemm(r.set, &w, c, a, b, kernels.Epilogue[float32]{}) }))
	if err != nil {
		return Line{}, err
	}
	work := 2e-9 * float64(p.m) * float64(p.n) * float64(p.k)
	line := t.line(work/t.median, gigaflops)
	if r.Brief {
		return line, nil
	}
	line.Ceiling, err = r.shareOfCeiling(line.Value)
	if err != nil {
		return Line{}, err
	}
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1)) // gonum has no other way to stay on one core
	t, err = r.time(repeat(func() { gonumGemm(c, a, b) }))
	line.Gonum = work / t.median
	return line, err
}

func (p product) matrices() (c, a, b kernels.Matrix[float32]) {
	rng := newRandom()
	factor := func(form byte, rows, cols int) kernels.Matrix[float32] {
		values := generate(rows*cols, rng.Float32)
		if form == 't' {
			return kernels.Dense(values, cols, rows).T()
		}
		return kernels.Dense(values, rows, cols)
	}
	return kernels.Dense(make([]float32, p.m*p.n), p.m, p.n), factor(p.form[0], p.m, p.k), factor(p.form[1], p.k, p.n)
}

func gonumGemm(c, a, b kernels.Matrix[float32]) {
	form := func(m kernels.Matrix[float32]) blas.Transpose {
		if m.Transposed {
			return blas.Trans
		}
		return blas.NoTrans
	}
	gonum.Implementation{}.Sgemm(form(a), form(b), c.Rows, c.Cols, a.Cols, 1, a.Data, a.Stride,
		b.Data, b.Stride, 0, c.Data, c.Stride)
}
