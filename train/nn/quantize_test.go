package nn_test

import (
	"math"
	"path/filepath"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/tape"
	"github.com/pdev/pdev/train/checkpoint"
	"github.com/pdev/pdev/train/nn"
)

// wordModel has a head on its embedding's variable.
type wordModel struct {
	Words       *nn.Embedding
	Inner, Head *nn.Linear
}

func newWordModel(seed uint64) *wordModel {
	init := nn.NewInitializer(seed)
	m := &wordModel{Words: nn.NewEmbedding(init, 20, 40), Inner: nn.NewLinear(init, 40, 40)}
	m.Head = &nn.Linear{Weight: &nn.Parameter{Variable: m.Words.Weight.Variable}}
	return m
}

func (m *wordModel) logits(c *eager.Context) *eager.Tensor {
	p := nn.Evaluation(c)
	return m.Head.Forward(p, m.Inner.Forward(p, m.Words.Forward(p, eager.FromSlice([]int32{3, 19, 0}))))
}

// distance returns the norm of the difference over that of want.
func distance(got, want *eager.Tensor) float64 {
	c := eager.NewContext()
	return math.Sqrt(expect.Must(c.Div(c.Sum(c.Square(c.Sub(got, want))), c.Sum(c.Square(want))).Item()))
}

func TestQuantizeKeepsAModelsOutputsAndTies(t *testing.T) {
	c := eager.NewContext()
	for dtype, limit := range map[eager.DType]float64{
		eager.Float16: 1e-3, eager.Bfloat16: 1e-2, eager.Qint8: 2e-2, eager.Qint4: 0.15,
	} {
		m, table := newWordModel(1), dtype
		want := m.logits(c)
		if dtype == eager.Qint4 {
			table = eager.Qint8
		}
		if err := nn.Quantize(c, m, dtype); err != nil {
			t.Fatal(err)
		}
		if m.Inner.Weight.DType() != dtype || m.Words.Weight.DType() != table ||
			m.Head.Weight.Variable != m.Words.Weight.Variable || len(expect.Must(nn.Trainable(m))) != 1 {
			t.Errorf("%v: the dtypes, ties or frozen parameters are wrong", dtype)
		}
		if d := distance(m.logits(c), want); !(d < limit) {
			t.Errorf("%v: the outputs moved by %g", dtype, d)
		}

		// A saved model loads exactly into one like it, and as its values into one in float32.
		store, same, wide := checkpoint.Path(filepath.Join(t.TempDir(), "m")), newWordModel(2), newWordModel(3)
		for _, err := range []error{
			checkpoint.SaveModel(store, m, checkpoint.About{}), nn.Quantize(c, same, dtype),
			expect.Must(checkpoint.Open(store)).LoadModel(same), expect.Must(checkpoint.Open(store)).LoadModel(wide),
		} {
			if err != nil {
				t.Fatal(err)
			}
		}
		expect.Tensor(t, "loaded", same.logits(c), m.logits(c), 0)
		if err := nn.Quantize(c, m, eager.Float32); err != nil {
			t.Fatal(err)
		}
		expect.Tensor(t, "widened", wide.logits(c), m.logits(c), 0)
	}
	layers := map[string]*nn.Linear{"q_proj": newWordModel(1).Inner, "v_proj": newWordModel(1).Inner}
	if err := nn.Quantize(c, layers, eager.Qint4); err != nil ||
		layers["q_proj"].Weight.DType() != eager.Qint4 || layers["v_proj"].Weight.DType() != eager.Qint8 {
		t.Errorf("the values alone should keep 8 bits: %v", err)
	}
	expect.Error(t, nn.Quantize(c, newWordModel(1), eager.Int32), "int32")
	expect.Error(t, nn.Quantize(c, nn.Flatten{}, eager.Qint8), "no *nn.Linear")
}

func TestAdaptersTrainOnStoredWeights(t *testing.T) {
	c := eager.NewContext()
	for _, dtype := range []eager.DType{eager.Bfloat16, eager.Qint4} {
		var grads [2]*eager.Tensor
		m, wide := newWordModel(1), newWordModel(1)
		for _, err := range []error{
			nn.Quantize(c, m, dtype), nn.Quantize(c, wide, dtype), nn.Quantize(c, wide, eager.Float32),
		} {
			if err != nil {
				t.Fatal(err)
			}
		}
		for i, m := range []*wordModel{m, wide} {
			if err := nn.AddLoRA(nn.NewInitializer(5), m.Inner, 2, 4); err != nil {
				t.Fatal(err)
			}
			b := m.Inner.LoRA.B.Variable
			_, g, err := tape.Gradient(c, []*eager.Variable{b}, func(c *eager.Context) *eager.Tensor {
				return c.Sum(m.logits(c))
			})
			if err != nil || c.Assign(b, c.Scale(g[0], 0.01)) != nil || nn.MergeLoRA(m) != nil {
				t.Fatalf("%v: no step and merge: %v", dtype, err)
			}
			grads[i] = g[0]
		}
		expect.Tensor(t, "gradient", grads[0], grads[1], 1e-5)
		expect.Tensor(t, "merged", c.Read(m.Inner.Weight.Variable), c.Read(wide.Inner.Weight.Variable), 1e-5)
	}
}

func TestBagsOfStoredWeights(t *testing.T) {
	c, ids := eager.NewContext(), eager.FromSlice([]int32{1, 2, 0, 0}, 2, 2)
	for _, mode := range []eager.Reduction{eager.ReduceMean, eager.ReduceMax} {
		bag := &nn.EmbeddingBag{
			Weight: nn.NewParameter("w", eager.FromSlice([]float32{9, 3, 3}, 3, 1)), Mode: mode, Padding: []int{0},
		}
		if err := nn.Quantize(c, bag, eager.Bfloat16); err != nil {
			t.Fatal(err)
		}
		expect.Tensor(t, "bags", bag.Forward(nn.Evaluation(c), ids), eager.FromSlice([]float32{3, 0}, 2, 1), 0)
	}
}
