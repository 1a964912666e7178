package nn_test

import (
	"fmt"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/train/nn"
)

type tagger struct {
	Embed  *nn.Embedding
	Reader *nn.GRU
	Blocks []nn.Sequential
	Out    *nn.Linear
}

func (m *tagger) Forward(p *nn.Pass, ids *eager.Tensor) *eager.Tensor {
	return m.Out.Forward(p, m.Blocks[0].Forward(p, m.Reader.Forward(p, m.Embed.Forward(p, ids))))
}

func ExampleSummarize() {
	init := nn.NewInitializer(1)
	model := &tagger{
		Embed: nn.NewEmbedding(init, 1000, 8), Reader: nn.NewGRU(init, 8, 4, nn.RecurrentOptions{}),
		Blocks: []nn.Sequential{{nn.NewBatchNorm(init, 4), nn.Flatten{}, nn.NewLinear(init, 20, 8), nn.ReLU{}}},
	}
	model.Out = &nn.Linear{Weight: model.Embed.Weight}
	delete(model.Reader.RecurrentWeights, "bias_ih_l0")
	delete(model.Reader.RecurrentWeights, "bias_hh_l0")
	model.Reader.RecurrentWeights["weight_hh_l0"].Frozen = true
	fmt.Println(expect.Must(nn.Summarize(model, eager.FromSlice(make([]int32, 10), 2, 5))))
	// Output:
	// Layer       Type             Output    Parameters  Weights
	// (model)     tagger           [2 1000]  8,320
	// embed       Embedding        [2 5 8]   8,000       weight [1000 8]
	// reader      GRU              [2 5 4]   144         weight_hh_l0 [12 4] frozen, weight_ih_l0 [12 8]
	// blocks      []nn.Sequential            176
	// blocks.0    Sequential       [2 8]     176
	// blocks.0.0  BatchNorm        [2 5 4]   8           weight [4], bias [4]
	// blocks.0.1  Flatten          [2 20]    0
	// blocks.0.2  Linear           [2 8]     168         weight [8 20], bias [8]
	// blocks.0.3  ReLU             [2 8]     0
	// out         Linear           [2 1000]  8,000       weight [1000 8]
	// 8,320 parameters, of which 8,272 are trained; 9 numbers in buffers
}

func TestSummaryOfOddModels(t *testing.T) {
	init := nn.NewInitializer(1)
	_, err := nn.Summarize(nn.Sequential{nn.NewLinear(init, 3, 2)}, init.Fill(0, 1, 4))
	expect.ErrorIs(t, err, eager.ErrShape, "summary_test.go")
	dotted := map[string]*nn.Parameter{"a.b": nn.NewParameter("w", init.Fill(0, 7))}
	for _, model := range []any{dotted, dotted["a.b"], struct{ All any }{dotted}} {
		if s, err := nn.SummarizeWith(model, nil); err != nil || s.Trainable != 7 || s.Layers[0].Parameters != 7 {
			t.Errorf("%T: got %v, %v", model, s, err)
		}
	}
}
