package pretrained_test

import (
	"fmt"
	"slices"
	"testing"
	"testing/fstest"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/pretrained"
	"github.com/pdev/pdev/pretrained/tokenizer"
	"github.com/pdev/pdev/tape"
	"github.com/pdev/pdev/train/nn"
)

// lossAndGradients returns a compiled step's loss, which depends on all outputs, and then its gradients.
func lossAndGradients(
	c *eager.Context, m *pretrained.Model, b pretrained.Batch, output func(*nn.Pass, pretrained.Batch) *eager.Tensor,
) ([]*eager.Tensor, error) {
	in := b.Tensors()
	for i := range in {
		in[i] = parallel.Split(c, in[i])
	}
	sources, random := tape.Sources(expect.Must(nn.Trainable(m))), nn.NewRandomState(1)
	return c.Call(eager.NewFunction("step", func(c *eager.Context, in []*eager.Tensor) ([]*eager.Tensor, error) {
		var record tape.Tape
		var loss *eager.Tensor
		record.Watch(sources...)
		record.Record(c, func() {
			p := nn.Training(c, random)
			loss = p.Mean(p.Sin(p.Scale(output(p, pretrained.BatchOf(in)), 2)))
		})
		slopes, err := record.Gradient(c, loss, sources...)
		return append([]*eager.Tensor{loss}, slopes...), err
	}), in...)
}

func TestFirstTokensGiveTheLossAndGradientsOfAll(t *testing.T) {
	const dropout = `{"hidden_dropout_prob": 0.3, "attention_probs_dropout_prob": 0.3, "dropout": 0.3}`
	for i, test := range []struct {
		name, config string
		options      pretrained.Options
	}{
		{name: "bert-classifier"},
		{name: "distilbert-classifier", options: pretrained.Options{Recompute: true}},
		{name: "mpnet-classifier", options: pretrained.Options{LoRA: 2}},
		{name: "xlm-roberta-classifier", options: pretrained.Options{LoRA: 2, Weights: eager.Qint8}},
		{name: "bert-ranker", config: `{"num_hidden_layers": 1}`, options: pretrained.Options{Random: true}},
		{name: "bert-embedder"},
		{name: "vit", options: pretrained.Options{Recompute: true}},
		{name: "vit", options: pretrained.Options{Task: pretrained.Embedding}},
	} {
		t.Run(fmt.Sprint(i, test.name), func(t *testing.T) {
			files := copyOf(t, test.name)
			change(files, "config.json", dropout)
			if test.config != "" {
				change(files, "config.json", test.config)
			}
			if test.name == "bert-embedder" {
				change(files, "1_Pooling/config.json", `{"pooling_mode": ["cls"]}`)
			}
			test.options.Train = true
			m, c := expect.Must(openFiles(t, files, test.options)), contextOf(t, 1+i%2*2)
			var b pretrained.Batch
			if m.Images != nil {
				b.Images = imagesFor(t, m)
			} else {
				texts := encodeAll(m, []string{"Works well.", "It broke at once.", "Fine", "Never again"}, "")
				b, _ = m.Pack(slices.Insert(texts, 1, tokenizer.Encoding{}), 3)
			}
			got := expect.Must(lossAndGradients(c, m, b, outputOf(m)))
			for k, want := range expect.Must(lossAndGradients(c, m, b, m.FromAllTokens)) {
				if want != nil || got[k] != nil {
					expect.Near(t, fmt.Sprint("result ", k), numbersOf(t, got[k]), numbersOf(t, want), 1e-5)
				}
			}
		})
	}
}

func TestAnEncoderWithinAUsersArchitectureComputesAllTokens(t *testing.T) {
	encoder := mustOpen(t, inZoo("bert-embedder"), pretrained.Options{})
	averaged := pretrained.Architecture{Class: "Averaged", Prefix: "averaged"}
	averaged.Build = func(_ *pretrained.Config, s pretrained.Source) pretrained.Network {
		return pretrained.Network{
			Width: encoder.Width, Vocabulary: encoder.Vocabulary, Positions: encoder.Positions, Padding: -1,
			States: encoder.States, Head: s.Outputs("classifier", encoder.Width, false),
			Pool: func(p *nn.Pass, b pretrained.Batch, x *eager.Tensor) *eager.Tensor { return b.Mean(p, x) },
		}
	}
	m := expect.Must(openFiles(t, fstest.MapFS{"config.json": {Data: []byte(`{"model_type": "averaged"}`)}},
		pretrained.Options{
			Architectures: map[string]pretrained.Architecture{"averaged": averaged},
			Labels:        []string{"no", "yes"}, Random: true,
		}))
	p := nn.Evaluation(eager.NewContext())
	b, _ := encoder.Pack(encodeAll(encoder, []string{"Works well.", "It broke at once."}, ""), 1)
	expect.Tensor(t, "logits", m.Logits(p, b), m.Head.Forward(p, b.Mean(p, encoder.States(p, b))), 0)
}
