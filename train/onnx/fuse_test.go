package onnx_test

import (
	"math"
	"strings"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/onnx"
)

// opsRun returns the output y of a traced call, and the table of the ops that its plan ran.
func opsRun(t *testing.T, m *onnx.Model, x *tensor) (*tensor, string) {
	var profile eager.Profile
	var table strings.Builder
	y := run(t, m, eager.NewContext(eager.WithProfile(&profile)), tensors{"x": x})["y"]
	expect.Must(0, profile.WriteTable(&table))
	return y, table.String()
}

// Op by op nothing is fused, so that gives what the nodes mean.
func TestSpellingsAreFusedAndNearMissesAreNot(t *testing.T) {
	const (
		centre = "m = ReduceMean x last; d = Sub x m; "
		scores = "k = Neg x; kt = Transpose2 k; s = MatMul x kt; "
	)
	c := eager.NewContext()
	visible := c.Pad(c.Greater(random(4, 8, 9), number(0)), 0, 1, 0) // the first query sees no key
	for _, k := range []struct {
		op    string
		fused bool
		nodes string
	}{
		{"LayerNorm", true, centre + "q = Pow d two; v = ReduceMean q last; e = Add v eps; r = Sqrt e; " +
			"n = Div d r; g = Mul n gain; y = Add g bias"},
		{"LayerNorm", true,
			centre + "q = Mul d d; v = ReduceMean q last; e = Add eps v; r = Sqrt e; i = Reciprocal r; y = Mul i d"},
		{"LayerNorm", false, "m = ReduceMean x middle; d = Sub x m; q = Mul d d; v = ReduceMean q last; " +
			"e = Add v eps; r = Sqrt e; y = Div d r"},
		{"RMSNorm", true, "q = Pow x two; v = ReduceMean q last; e = Add v eps; r = Sqrt e; i = Div one r; " +
			"n = Mul x i; g = Mul gain n; y = Add g bias"},
		{"RMSNorm", false, "q = Pow x two; v = ReduceMean q middle; e = Add v eps; r = Sqrt e; y = Div x r"},
		{"RMSNorm", false, "q = Abs x; v = ReduceMean q last; e = Add v eps; r = Sqrt e; y = Div x r"},
		{"GeluExact", true, "a = Div x root; b = Erf a; c = Add b one; d = Mul x c; y = Mul d half"},
		{"GeluExact", true, "z = Mul x gain; a = Div z root; b = Erf a; c = Add one b; d = Mul half z; y = Mul d c"},
		{"GeluExact", false, "a = Div x two; b = Erf a; c = Add b one; d = Mul x c; y = Mul d half"},
		{"Gelu", true, "p = Pow x three; a = Mul p cubic; b = Add x a; c = Mul b linear; d = Tanh c; " +
			"e = Add d one; f = Mul x half; y = Mul f e"},
		{"Gelu", false, "p = Pow x two; a = Mul p cubic; b = Add x a; c = Mul b linear; d = Tanh c; " +
			"e = Add d one; f = Mul x half; y = Mul f e"},
		{"Silu", true, "s = Sigmoid x; y = Mul x s"},
		{"Silu", false, "s = Sigmoid x; y = Mul gain s"},
		{"Attention", true, scores + "t = Div s three; w = Softmax t; y = MatMul w x"},
		{"Attention", true, scores + "b = Where visible zero never; t = Add s b; w = Softmax t; n = IsNaN w; " +
			"u = Where n zero w; y = MatMul u x"},
		{"Attention", true, scores + "h = Not visible; t = Where h lowest s; w = Softmax t; y = MatMul w x"},
		{"Attention", true, scores + "f = CastLike visible x; h = Sub one f; b = Mul h lowest; t = Add s b; " +
			"w = Softmax t; y = MatMul w x"},
		{"Attention", true, scores + "b = Where visible zero two; t = Add b s; u = Add t b; w = Softmax u; " +
			"y = MatMul w x"},
		{"Attention", false, scores + "t = Where visible s two; w = Softmax t; y = MatMul w x"},
		{"Attention", false, scores + "b = Where visible zero two; t = Mul s b; w = Softmax t; y = MatMul w x"},
	} {
		g := newGraph().input("x", eager.Float32, 2, 9, 8).output("y").stored("last", ints(-1)).
			stored("middle", ints(1)).
			stored("gain", random(1, 8)).stored("bias", random(2, 8)).stored("visible", visible)
		for name, v := range map[string]float32{
			"zero": 0, "half": 0.5, "one": 1, "two": 2, "three": 3, "root": math.Sqrt2, "eps": 1e-3,
			"cubic": 0.044715, "linear": 0.7978845608, "never": float32(math.Inf(-1)), "lowest": -math.MaxFloat32,
		} {
			g.stored(name, number(v))
		}
		for _, n := range g.nodes(k.nodes).Nodes {
			if n.Op == "Transpose2" {
				n.Op, n.Attributes = "Transpose", append(n.Attributes, attribute("perm", []int{0, 2, 1}))
			}
		}
		m, x := g.load(t), random(3, 2, 9, 8)
		y, ops := opsRun(t, m, x)
		wantNear(t, k.nodes, y, m.Forward(nn.Evaluation(c), x))
		if strings.Contains(ops, k.op) != k.fused {
			t.Errorf("%s: want %s to be %v in\n%s", k.nodes, k.op, k.fused, ops)
		}
	}
}

func TestImagesStayChannelsLastAndBatchNormFolds(t *testing.T) {
	g := newGraph().input("x", eager.Float32, -1, 8, 8, 2).output("y").
		stored("w", random(1, 2, 2, 1, 1)).stored("b", random(2, 2)).stored("v", floats(0.5, 2)).
		stored("gain", random(3, 2, 1, 1)).
		stored("m", random(4, 2)).stored("scales", floats(1, 1, 2, 2)).
		node("a = Transpose x", attrs{"perm": []int{0, 3, 1, 2}}).
		nodes("c = Conv a w b; d = BatchNormalization c b b m v; e = Mul d gain; f = Add e a; "+
			"g = Resize f _ scales; h = Conv g w").
		node("i = Concat h g", attrs{"axis": 1}).node("y = Transpose i", attrs{"perm": []int{0, 2, 3, 1}})
	m, x := g.load(t), random(5, 3, 8, 8, 2)
	y, ops := opsRun(t, m, x)
	wantNear(t, "the images", y, m.Forward(nn.Evaluation(eager.NewContext()), x))
	if strings.Contains(ops, "Transpose") || strings.Contains(ops, "Normalize") {
		t.Errorf("the plan ran\n%s", ops)
	}
}
