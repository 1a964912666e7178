// Package selftest checks, in a fraction of a second, that this machine computes correctly.
package selftest

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/pdev/pdev/internal/kernels"
)

// The sizes are odd, so that whole vectors and their tails both run.
const rows, cols = 37, 67

// probe runs one kernel. a and b are rows × cols, with values in [0.1, 2.1) and [-1, 1).
type probe struct {
	name string
	run  func(s *kernels.Set, dst, a, b []float32) error
}

// Kernels compares a kernel set with the portable one, and returns how many kernels it ran.
func Kernels(set *kernels.Set) (int, error) {
	twin, err := kernels.New(kernels.Portable, kernels.Caches{})
	all := probes()
	if err == nil && set.Bfloat16() {
		// Attention is left out, because it rounds its weights, in which the sets differ by a little.
		all = slices.DeleteFunc(all, func(p probe) bool {
			return !strings.HasPrefix(p.name, "gemm") && !strings.HasPrefix(p.name, "convolution")
		})
		twin, err = twin.WithBfloat16()
	}
	if err != nil {
		return 0, err
	}
	for _, p := range all {
		if err := compare(p, set, twin); err != nil {
			return 0, fmt.Errorf("%s: %w", p.name, err)
		}
	}
	return len(all), nil
}

func compare(p probe, set, twin *kernels.Set) error {
	random := rand.New(rand.NewPCG(1, 2))
	a, b := make([]float32, rows*cols), make([]float32, rows*cols)
	for i := range a {
		a[i], b[i] = 0.1+2*random.Float32(), 2*random.Float32()-1
	}
	got, want := make([]float32, rows*cols), make([]float32, rows*cols)
	if err := p.run(set, got, a, b); err != nil {
		return err
	}
	if err := p.run(twin, want, a, b); err != nil {
		return err
	}
	return near(got, want)
}

// near allows for sums of a few hundred float32 terms in another order. A NaN is never near.
func near(got, want []float32) error {
	const tolerance = 1e-4
	if len(got) != len(want) {
		return fmt.Errorf("%d elements, and should be %d", len(got), len(want))
	}
	for i, w := range want {
		if !(math.Abs(float64(got[i]-w)) <= tolerance*(1+math.Abs(float64(w)))) {
			return fmt.Errorf("element %d is %v, and should be %v", i, got[i], w)
		}
	}
	return nil
}

func probes() (all []probe) {
	add := func(name string, run func(s *kernels.Set, dst, a, b []float32)) {
		all = append(all, probe{name,
			func(s *kernels.Set, dst, a, b []float32) error { run(s, dst, a, b); return nil }})
	}
	for op := kernels.Neg; op <= kernels.GeluExact; op++ {
		add(fmt.Sprint("unary op ", op), func(s *kernels.Set, dst, a, b []float32) {
			if op == kernels.Sqrt || op == kernels.Rsqrt || op == kernels.Log || op == kernels.Log1p {
				b = a
			}
			kernels.Unary(s, op, dst, b)
		})
	}
	for op := kernels.Add; op <= kernels.SigmoidGrad; op++ {
		add(fmt.Sprint("binary op ", op),
			func(s *kernels.Set, dst, a, b []float32) { kernels.Binary(s, op, dst, a, b) })
	}
	add("reductions", func(s *kernels.Set, dst, a, b []float32) {
		dst[0], dst[1], dst[2], dst[3] = kernels.Sum(s, a), kernels.Dot(s, a, a), kernels.Max(s, b), kernels.Min(s, b)
	})

	w := new(kernels.Workspace)
	matrix := func(data []float32, rows, cols int, transposed bool) kernels.Matrix[float32] {
		m := kernels.Dense(data[:rows*cols], rows, cols)
		if transposed {
			m.Stride, m.Transposed = rows, true
		}
		return m
	}
	for form, name := range []string{"a·b", "aᵀ·b", "a·bᵀ", "aᵀ·bᵀ"} {
		add("gemm "+name, func(s *kernels.Set, dst, a, b []float32) {
			kernels.Gemm(s, w, matrix(dst, rows, cols, false), matrix(a, rows, rows, form&1 != 0),
				matrix(b, rows, cols, form&2 != 0),
				kernels.Epilogue[float32]{Bias: b[:cols], Relu: form == 0})
		})
	}
	add("softmax", func(s *kernels.Set, dst, _, b []float32) { kernels.Softmax(s, w, dst, b, cols) })
	add("layer norm", func(s *kernels.Set, dst, a, b []float32) {
		kernels.LayerNorm(s, w, dst, b, a[:cols], b[:cols], 1e-5)
	})
	add("layer norm gradient", func(s *kernels.Set, dst, a, b []float32) {
		kernels.LayerNormGrad(s, w, dst, nil, nil, b, a, a[:cols], 1e-5)
	})
	add("adam", func(s *kernels.Set, dst, a, b []float32) {
		m, v := make([]float32, len(dst)), make([]float32, len(dst))
		kernels.Adam(s, dst, m, v, b, b, a, b,
			kernels.AdamParams{Beta1: 0.9, Beta2: 0.999, Eps: 1e-8, StepSize: 0.5, Correction2: 0.5})
	})
	add("attention", func(s *kernels.Set, dst, a, b []float32) {
		q, k := matrix(a, rows, cols, false), matrix(b, rows, cols, false)
		kernels.Attention(s, w, matrix(dst, rows, cols, false), kernels.Head[float32]{Q: q, K: k, V: q, Causal: true})
	})

	const side, channels, filters = 7, 5, 19
	window := kernels.Geometry{Images: 2, Channels: channels, Size: [2]int{side, side}, Window: [2]int{3, 3},
		Stride: [2]int{1, 1}, Padding: [2]int{1, 1}}
	const pixels = 2 * side * side
	add("convolution", func(s *kernels.Set, dst, a, b []float32) {
		shape := kernels.ConvShape{Geometry: window, Dilation: [2]int{1, 1}, Filters: filters, Groups: 1}
		kernels.Conv(s, w, dst[:pixels*filters], a[:pixels*channels], b[:filters*channels*9], shape,
			kernels.Epilogue[float32]{})
	})
	add("convolution by Winograd's method", func(s *kernels.Set, dst, a, b []float32) {
		const width = 16
		shape := kernels.ConvShape{Geometry: window, Dilation: [2]int{1, 1}, Filters: width, Groups: 1}
		shape.Channels = width
		kernels.Conv(s, w, dst[:pixels*width], a[:pixels*width], b[:width*width*9], shape, kernels.Epilogue[float32]{})
	})
	add("max pool", func(s *kernels.Set, dst, _, b []float32) {
		kernels.MaxPool(s, w, dst[:pixels*channels], b[:pixels*channels], window)
	})
	return append(all, probe{"cross-entropy", func(s *kernels.Set, dst, _, b []float32) error {
		labels := make([]int32, rows)
		for i := range labels {
			labels[i] = int32(7 * i % cols)
		}
		return kernels.SoftmaxCrossEntropy(s, w, dst[:rows], b, labels, cols)
	}})
}
