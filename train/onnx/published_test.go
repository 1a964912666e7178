package onnx_test

import (
	"errors"
	"math"
	"math/cmplx"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/format/onnxfile"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/tape"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/onnx"
)

// gradients returns those of a loss on the first output for the model's weights, in the order of their names.
func gradients(m *onnx.Model, loss func(c *eager.Context, y *tensor) *tensor, in ...*tensor) []*tensor {
	_, grads, err := tape.Gradient(eager.NewContext(), expect.Must(nn.Trainable(m)), func(c *eager.Context) *tensor {
		return loss(c, m.First(nn.Evaluation(c), in))
	})
	return expect.Must(grads, err)
}

func TestTheOpsOfPublishedFilesHaveGradients(t *testing.T) {
	c := eager.NewContext()
	wide := func(seed uint64, shape ...int) *tensor { return c.Cast(random(seed, shape...), eager.Float64) }
	with := func(a, b *tensor) *graph { return newGraph().output("y").stored("a", a).stored("b", b) }
	images := wide(1, 2, 3, 4, 5)
	for name, g := range map[string]*graph{
		"GridSample": with(images, c.Scale(wide(2, 2, 2, 3, 2), 1.5)).nodes("y = GridSample a b"),
		"cubic GridSample": with(images, c.Scale(wide(2, 2, 2, 3, 2), 2)).
			node("y = GridSample a b", attrs{"mode": "cubic", "padding_mode": "reflection"}),
		"RoiAlign": with(images, ints(1, 1)).stored("boxes", eager.FromSlice([]float32{0, 1, 4, 3, -2, 0, 3, 9}, 2, 4)).
			node("y = RoiAlign a boxes b", attrs{"output_height": 2}),
		"STFT": with(wide(1, 2, 16, 1), wide(2, 6)).stored("step", ints(4)).nodes("y = STFT a step b"),
		"DFT":  with(wide(1, 2, 5, 2), ints(7)).node("y = DFT a b", attrs{"inverse": 1}),
		"LRN":  with(images, ints(0)).node("y = LRN a", attrs{"size": 2, "alpha": 0.5}),
		"attention with a learnt bias": with(wide(1, 2, 3, 4), wide(2, 1, 2, 3, 3)).
			node("y = com.microsoft.MultiHeadAttention a a a _ _ b", attrs{"num_heads": 2}),
	} {
		m := g.load(t, onnx.WithParameters(func(name string, _ bool) bool { return name != "boxes" }))
		loss := func(c *eager.Context, y *tensor) *tensor { return c.Sum(c.Sin(y)) }
		grads := gradients(m, loss)
		for i, w := range expect.Must(nn.Trainable(m)) {
			const step = 1e-6
			start := c.Read(w)
			direction := wide(3, start.Shape()...)
			at := func(by float64) *tensor {
				expect.Must(0, c.Assign(w, c.Add(start, c.Scale(direction, by))))
				return loss(c, m.First(nn.Evaluation(c), nil))
			}
			slope := c.Scale(c.Sub(at(step), at(-step)), 0.5/step)
			at(0)
			wantNear(t, name, c.Sum(c.Mul(grads[i], direction)), slope)
		}
	}
}

func TestAPaddingRowThatTheExporterNotesIsNotTrained(t *testing.T) {
	for arguments, want := range map[string]*tensor{
		"%p_weight, %x, 1": floats(1, 0, 1), "%p_weight, %x": floats(1, 2, 1),
	} {
		g := newGraph().input("x", eager.Int64, 4).output("y").stored("weight", random(1, 3, 1)).
			nodes("y = Gather weight x")
		g.Nodes[0].Metadata = []onnxfile.Entry{{Key: "pkg.torch.onnx.fx_node", Value: "%embedding : [num_users=1] = " +
			"call_function[target=torch.ops.aten.embedding.default](args = (" + arguments + "), kwargs = {})"}}
		grads := gradients(g.load(t), func(c *eager.Context, y *tensor) *tensor { return c.Sum(y) }, ints(0, 1, 1, 2))
		wantNear(t, arguments, eager.NewContext().Reshape(grads[0], 3), want)
	}
}

func TestLogitsComeFromBeforeAFusedSigmoid(t *testing.T) {
	c, x, w := eager.NewContext(), random(1, 2, 3), random(2, 3, 4)
	m := newGraph().input("x", eager.Float32, -1, 3).output("y").stored("w", w).
		node("y = com.microsoft.FusedGemm x w", attrs{"activation": "Sigmoid"}).load(t)
	logits, _ := m.Logits()
	wantNear(t, "the logits", logits.Forward(nn.Evaluation(c), x), c.MatMul(x, w))
	wantNear(t, "y", reloaded(m).Forward(nn.Evaluation(c), x), c.Sigmoid(c.MatMul(x, w)))
}

func TestAFourierTransformOfAPrimeLength(t *testing.T) {
	const length = 131
	x := random(1, 1, length, 2)
	parts, want := expect.Must(eager.ToSlice[float32](x)), []float32{}
	for k := range length {
		var sum complex128
		for i := range length {
			sum += complex128(complex(parts[2*i], parts[2*i+1])) * cmplx.Rect(1, -2*math.Pi*float64(i*k)/length)
		}
		want = append(want, float32(real(sum)), float32(imag(sum)))
	}
	m := newGraph().input("x", eager.Float32, 1, length, 2).output("y").nodes("y = DFT x").load(t)
	wantNear(t, "y", run(t, m, eager.NewContext(), tensors{"x": x})["y"], eager.FromSlice(want, 1, length, 2))
}

// ONNX Runtime has no kernel for these on a processor, so they are compared with their definitions.
func TestFusedOpsThatOnlyGPUsRun(t *testing.T) {
	m := newGraph().input("x", eager.Float32, 2, 3, 4).output("gemm", "gated", "gemm2", "gated2").
		stored("w", random(1, 4, 4)).stored("b", random(2, 4)).
		nodes("gemm = com.microsoft.GemmFastGelu x w b; gated = com.microsoft.BiasSplitGelu x b").
		nodes("p = MatMul x w; q = Add p b; s = Add x b").node("gemm2 = Gelu q", attrs{"approximate": "tanh"}).
		node("left right = Split s", attrs{"axis": 2}).nodes("gate = Gelu right; gated2 = Mul left gate").
		node("joined = com.microsoft.MultiHeadAttention packed", attrs{"num_heads": 2}).
		node("joined2 = com.microsoft.MultiHeadAttention x s q", attrs{"num_heads": 2}).output("joined", "joined2").
		stored("heads", ints(2, 3, 2, 1, 2)).nodes("x5 = Reshape x heads; s5 = Reshape s heads; q5 = Reshape q heads").
		node("packed = Concat x5 s5 q5", attrs{"axis": 3}).load(t)
	out := run(t, m, eager.NewContext(), tensors{"x": random(3, 2, 3, 4)})
	for _, name := range []string{"gemm", "gated", "joined"} {
		wantNear(t, name, out[name], out[name+"2"])
	}
}

func TestWhatAnOpCannotDoIsRefusedOnLoading(t *testing.T) {
	g := newGraph().input("x", eager.Float32, 2).output("x").
		node("a = com.microsoft.Attention x x", attrs{"num_heads": 1, "do_rotary": 1}).
		node("b k v qk = com.microsoft.MultiHeadAttention x x x _ _ _ _ _ x", attrs{"num_heads": 1}).
		node("c = com.microsoft.GroupQueryAttention x _ _ _ _ x x _ _ _ _ _ x",
			attrs{"num_heads": 1, "kv_num_heads": 1, "qk_output": 1}).
		node("d = com.microsoft.FusedConv x x", attrs{"activation": "Mish"}).
		node("e = DFT x", attrs{"inverse": 1, "onesided": 1}).node("f = LpNormalization x", attrs{"p": 3}).
		node("i = LRN x", attrs{"size": 1000}).
		nodes("g = com.microsoft.nchwc.Conv x x; h m1 v1 m2 = BatchNormalization x x x x x")
	_, err := loadBytes(g.bytes())
	expect.ErrorIs(t, err, errors.ErrUnsupported,
		"attribute do_rotary of com.microsoft.Attention", "input past_sequence_length of", "output qk of",
		"input 13 of com.microsoft.GroupQueryAttention", "attribute qk_output of", "attribute activation=Mish of",
		"attribute onesided with inverse of DFT", "attribute p=3 of LpNormalization", "ORT_ENABLE_EXTENDED",
		"output saved_mean of BatchNormalization", "attribute size=1000 (the limit is 256) of LRN")
}
