package kernels

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"time"
)

func benchmarkSets(b *testing.B, benchmark func(*testing.B, *Set)) {
	for _, isa := range Available() {
		b.Run(string(isa), func(b *testing.B) { benchmark(b, mustSet(b, isa, Caches{L2: 1 << 20})) })
	}
}

// fastest returns the seconds that a call takes in the best of many short
// windows, which other load on the machine hardly changes.
func fastest(b *testing.B, call func()) float64 {
	call()
	start := time.Now()
	call()
	calls, best := 1+int(100*time.Microsecond/(time.Since(start)+1)), math.Inf(1)
	for b.Loop() {
		start := time.Now()
		for range calls {
			call()
		}
		best = min(best, time.Since(start).Seconds()/float64(calls))
	}
	b.ReportMetric(0, "ns/op")
	return best
}

func BenchmarkCeiling(b *testing.B) {
	benchmarkSets(b, func(b *testing.B, s *Set) {
		b.ReportMetric(float64(BurnFMA(s))/fastest(b, func() { BurnFMA(s) })/1e9, "GFLOP/s")
	})
}

func BenchmarkGemm(b *testing.B) {
	shapes := []struct {
		form    string
		m, n, k int
	}{
		{"nn", 64, 64, 64}, {"nn", 256, 256, 256}, {"nn", 1024, 1024, 1024}, {"nn", 128, 512, 784},
		{"tn", 784, 512, 128}, {"nt", 128, 512, 256}, {"nn", 1024, 384, 128}, {"nn", 128, 10, 256},
		{"nt", 128, 512, 784}, {"nt", 16, 512, 784}, {"nt", 128, 256, 512}, {"nt", 1024, 384, 128},
		{"nt", 1024, 128, 512},
		{"nt", 64, 128, 3136}, {"nt", 32, 64, 64}, {"nt", 32, 10, 64}, {"nt", 125, 500, 777},
		{"nn", 128, 512, 256}, {"nn", 1024, 128, 512}, {"nn", 64, 3136, 128}, {"nn", 32, 64, 10}, {"nn", 1024, 32, 288},
		{"tn", 256, 784, 256}, {"tn", 384, 128, 1024}, {"tn", 512, 128, 1024}, {"tn", 128, 512, 1024},
		{"tn", 1024, 1024, 1024},
		{"tn", 64, 64, 32}, {"tn", 10, 64, 32}, {"tn", 500, 777, 125},
	}
	benchmarkSets(b, func(b *testing.B, s *Set) {
		var w Workspace
		for _, p := range shapes {
			b.Run(fmt.Sprintf("%s-%dx%dx%d", p.form, p.m, p.n, p.k), func(b *testing.B) {
				r := seeded()
				x := randomMatrix[float32](r, p.m, p.k, 0, p.form[0] == 't')
				y := randomMatrix[float32](r, p.k, p.n, 0, p.form[1] == 't')
				c := Dense(make([]float32, p.m*p.n), p.m, p.n)
				seconds := fastest(b, func() { Gemm(s, &w, c, x, y, Epilogue[float32]{}) })
				b.ReportMetric(2e-9*float64(p.m*p.n*p.k)/seconds, "GFLOP/s")
			})
		}
	})
}

func BenchmarkKernel(b *testing.B) {
	const side = 512
	r, w := seeded(), new(Workspace)
	x, y, dst := randomSlice[float32](r, side*side), randomSlice[float32](r, side*side), make([]float32, side*side)
	gain, sums, labels := randomSlice[float32](r, side), make([]float32, 2*side), make([]int32, 32)
	m, v := make([]float32, 4096), make([]float32, 4096)
	adam := AdamParams{Beta1: 0.9, Beta2: 0.999, Eps: 1e-8, StepSize: 1e-3, Correction2: 1}
	tiny := slices.Repeat([]float32{1e-21}, len(m)) // its square is subnormal
	benchmarkSets(b, func(b *testing.B, s *Set) {
		run := func(name string, call func()) {
			b.Run(name, func(b *testing.B) { b.ReportMetric(1e6*fastest(b, call), "us") })
		}
		run("exp", func() { Unary(s, Exp, dst, x) })
		run("tanh", func() { Unary(s, Tanh, dst, x) })
		run("gelu", func() { Unary(s, Gelu, dst, x) })
		run("gelu-grad", func() { Binary(s, GeluGrad, dst, y, x) })
		run("softmax", func() { Softmax(s, w, dst, x, side) })
		run("layernorm", func() { LayerNorm(s, w, dst, x, gain, gain, 1e-5) })
		run("layernorm-1024x128", func() { LayerNorm(s, w, dst[:1<<17], x[:1<<17], gain[:128], gain[:128], 1e-5) })
		run("layernorm-grad-1024x128", func() {
			LayerNormGrad(s, w, dst[:1<<17], sums[:128], sums[128:256], y[:1<<17], x[:1<<17], gain[:128], 1e-5)
		})
		run("sum", func() { Sum(s, x) })
		run("sum-rows", func() { SumRows(s, w, sums[:side], Dense(x, side, side)) })
		run("transpose", func() { Transpose(s, Dense(dst, side, side), Dense(x, side, side)) })
		run("add-64", func() { Binary(s, Add, dst[:64], x[:64], y[:64]) })
		run("loss-32x10", func() { _ = SoftmaxCrossEntropy(s, w, dst[:32], x[:320], labels, 10) })
		run("loss-grad-32x10", func() { _ = SoftmaxCrossEntropyGrad(s, w, dst[:320], y[:32], x[:320], labels, 10) })
		run("adam-4096", func() { Adam(s, dst[:len(m)], m, v, x[:len(m)], m, v, y[:len(m)], adam) })
		clear(m)
		clear(v)
		run("adam-4096-subnormal", func() { Adam(s, dst[:len(m)], m, v, x[:len(m)], m, v, tiny, adam) })
	})
}
