package onnx_test

import (
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/onnx"
)

// rowPickers are ways to keep some rows of h, whose count depends on their elements.
var rowPickers = map[string]func(*graph) *graph{
	"NonZero":  func(g *graph) *graph { return g.nodes("at = NonZero keep; i = Squeeze at first; some = Gather h i") },
	"Compress": func(g *graph) *graph { return g.node("some = Compress h keep", attrs{"axis": 0}) },
	"Slice": func(g *graph) *graph {
		return g.node("ones = Cast keep", attrs{"to": 7}).nodes("end = ReduceSum ones; some = Slice h first end")
	},
	"sequence": func(g *graph) *graph {
		return g.nodes("list = SequenceConstruct h h; at = NonZero keep; i = Squeeze at first; part = Gather h i; " +
			"longer = SequenceInsert list part; some = SequenceAt longer last")
	},
}

// twoStages has a spelled-out SiLU before it picks rows, and a spelled-out RMSNorm after. Only a plan fuses those.
func twoStages(t *testing.T, picker string, width int) *onnx.Model {
	g := newGraph().input("x", eager.Float32, -1, width).output("y", "h").stored("w", random(1, width, width)).
		stored("first", ints(0)).stored("last", eager.Scalar[int64](-1)).stored("second", ints(1)).
		stored("zero", number(0)).stored("eps", number(1e-3)).stored("column", eager.Scalar[int64](0)).
		nodes("s = Sigmoid x; h = Mul x s").node("score = Gather x column", attrs{"axis": 1}).
		nodes("keep = Greater score zero")
	return rowPickers[picker](g).nodes("wt = Transpose w; p = MatMul some wt; q = Mul p p; v = ReduceMean q second; " +
		"e = Add v eps; r = Sqrt e; y = Div p r").load(t)
}

// positiveIn returns rows, of which the first so many start with a positive number.
func positiveIn(count, rows, width int) *tensor {
	c := eager.NewContext()
	sign := c.SubFrom(float64(count)-0.5, c.Range(eager.Float32, 0, float64(rows), 1))
	return c.Concat(1, c.Reshape(sign, rows, 1), random(2, rows, width-1))
}

func TestASizeThatDependsOnValuesEndsOnePlanAndBeginsTheNext(t *testing.T) {
	dev := newDevice(t, 3)
	for picker := range rowPickers {
		m := twoStages(t, picker, 32)
		var callers sync.WaitGroup
		for _, count := range []int{5, 0, 12, 5} {
			x := positiveIn(count, 12, 32)
			want := m.Forward(nn.Evaluation(eager.NewContext()), x)
			y, ops := opsRun(t, m, x)
			wantNear(t, picker, y, want)
			planned := strings.Contains(ops, "Silu") && (count == 0 || strings.Contains(ops, "RMSNorm"))
			if y.Shape()[0] != count || !planned {
				t.Errorf("%s kept %v of %d rows, and ran\n%s", picker, y.Shape(), count, ops)
			}
			callers.Go(func() {
				out, err := m.Run(dev.Context(), tensors{"x": x})
				if err != nil || out["y"].Shape()[0] != count {
					t.Errorf("%s, concurrently, kept %v of %d rows: %v", picker, out["y"].Shape(), count, err)
				}
			})
		}
		callers.Wait()
	}
}

func TestPlansForManySizesShareTheirPackedWeights(t *testing.T) {
	const width, sizes = 256, 60
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	m, c, before := twoStages(t, "Slice", width), eager.NewContext(), heap()
	for count := range sizes {
		run(t, m, c, tensors{"x": positiveIn(count, sizes, width)})
	}
	if grown, copies := heap()-before, 16; grown > copies*width*width*4 {
		t.Errorf("%d sizes took %d bytes", sizes, grown)
	}
	runtime.KeepAlive(m)
}

func TestNoiseHasItsDistributionAndChangesWithEachCall(t *testing.T) {
	const count = 4096
	m := newGraph().input("x", eager.Float32, count).output("normal", "uniform", "coins", "classes").
		stored("logits", eager.FromSlice([]float32{0, 1.0986123}, 1, 2)).
		node("normal = RandomNormalLike x", attrs{"mean": 3.0, "scale": 2.0}).
		node("uniform = RandomUniform", attrs{"shape": []int{count}, "low": 1.0, "high": 4.0}).
		nodes("coins = Bernoulli x").node("classes = Multinomial logits", attrs{"sample_size": count}).load(t)
	c := eager.NewContext()
	in := tensors{"x": c.Fill(eager.Float32, 0.25, count)}
	first, second := run(t, m, c, in), run(t, m, c, in)
	for name, want := range map[string][]float32{
		"normal": {3, 4}, "uniform": {2.5, 0.75}, "coins": {0.25, 0.1875}, "classes": {0.75, 0.1875},
	} {
		x := c.Cast(first[name], eager.Float32)
		moments := c.Stack(0, c.Mean(x), c.Mean(c.Square(c.Sub(x, c.Mean(x)))))
		wantClose(t, name+"'s mean and variance", moments, floats(want...), 0.1, 0)
		if expect.Must(c.Sum(c.Cast(c.NotEqual(first[name], second[name]), eager.Int64)).Item()) < count/4 {
			t.Errorf("two calls drew much the same %s", name)
		}
	}
}
