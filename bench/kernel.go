package bench

import (
	"slices"

	"github.com/pdev/pdev/internal/kernels"
)

// kernelSide is the side of the square that each kernel reads.
const kernelSide = 512

type kernelArguments struct {
	set          *kernels.Set
	workspace    *kernels.Workspace
	out, x, ones []float32
}

func kernelBenchmarks() []benchmark {
	return []benchmark{
		kernelBenchmark("exp", func(a *kernelArguments) { kernels.Unary(a.set, kernels.Exp, a.out, a.x) }),
		kernelBenchmark("tanh", func(a *kernelArguments) { kernels.Unary(a.set, kernels.Tanh, a.out, a.x) }),
		kernelBenchmark("gelu", func(a *kernelArguments) { kernels.Unary(a.set, kernels.Gelu, a.out, a.x) }),
		kernelBenchmark("softmax", func(a *kernelArguments) {
			kernels.Softmax(a.set, a.workspace, a.out, a.x, kernelSide)
		}),
		kernelBenchmark("layernorm", func(a *kernelArguments) {
			kernels.LayerNorm(a.set, a.workspace, a.out, a.x, a.ones, a.ones, 1e-5)
		}),
		kernelBenchmark("sum", func(a *kernelArguments) { a.out[0] = kernels.Sum(a.set, a.x) }),
	}
}

func kernelBenchmark(name string, call func(*kernelArguments)) benchmark {
	return benchmark{name: "kernel/" + name, oneCore: true, measure: func(r *runner) (Line, error) {
		x := normal(kernelSide * kernelSide)
		a := &kernelArguments{
			set:       r.set,
			workspace: new(kernels.Workspace),
			out:       make([]float32, len(x)),
			x:         x,
			ones:      slices.Repeat([]float32{1}, kernelSide),
		}
		t, err := r.time(repeat(func() { call(a) }))
		return t.microseconds(), err
	}}
}
