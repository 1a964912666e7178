package bench

import (
	"context"
	"testing/fstest"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/pretrained"
	"github.com/pdev/pdev/pretrained/tokenizer"
	"github.com/pdev/pdev/train"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/optim"
)

// The sizes of all-MiniLM-L6-v2 and SmolLM2-135M, as in peers/hub_models.py.
const (
	miniLMConfig = `{"model_type": "bert", "hidden_size": 384, "num_hidden_layers": 6, "num_attention_heads": 12,
		"intermediate_size": 1536, "vocab_size": 30522}`
	smolConfig = `{"model_type": "llama", "hidden_size": 576, "num_hidden_layers": 30, "num_attention_heads": 9,
		"num_key_value_heads": 3, "intermediate_size": 1536, "vocab_size": 49152, "max_position_embeddings": 8192,
		"tie_word_embeddings": true, "dtype": "bfloat16"}`
)

// openRandom returns a published architecture with random weights, which times as the real model does.
func openRandom(config string, o pretrained.Options) (*pretrained.Model, error) {
	o.Random = true
	return pretrained.OpenFS(context.Background(), fstest.MapFS{"config.json": {Data: []byte(config)}}, o)
}

// tuning is a job of peers/hub_peer.py on random tokens. A row is a text's length and its class.
type tuning struct {
	config  string
	options pretrained.Options
	length  func(uniform float64) int
	flops   float64 // of the products, for a token
}

func tuningBenchmarks() (list []benchmark) {
	// Short reviews have 15 tokens on average, and the longest of a batch has over twice that.
	review := func(uniform float64) int { return 4 + int(34*uniform*uniform) }
	miniLM := tuning{miniLMConfig, pretrained.Options{Train: true, Labels: []string{"bad", "good"}}, review,
		6 * 6 * 12 * 384 * 384}
	smol := tuning{smolConfig, pretrained.Options{Train: true, LoRA: 8}, func(float64) int { return 256 },
		4 * (30*576*(2*576+2*192+3*1536) + 576*49152)}
	for _, w := range []workload{{"minilm", 32, miniLM.build, miniLM.batches}, {"smol", 4, smol.build, smol.batches}} {
		b := training{workload: w, family: "tune/"}.benchmark()
		b.extra, b.projects = true, false // its batches have many shapes
		list = append(list, b)
	}
	return list
}

func (t tuning) batches(rows int) [][]*eager.Tensor {
	rng := newRandom()
	return generate(batchCount, func() []*eager.Tensor {
		return []*eager.Tensor{
			eager.FromSlice(generate(rows, func() int32 { return int32(t.length(rng.Float64())) })),
			eager.FromSlice(generate(rows, func() int32 { return rng.Int32N(2) })),
		}
	})
}

func (t tuning) build() (trainee, error) {
	m, err := openRandom(t.config, t.options)
	if err != nil {
		return trainee{}, err
	}
	rng := newRandom()
	token := func() int32 { return rng.Int32N(int32(m.Vocabulary)) }
	collate := func(rows []*eager.Tensor, packs int) ([]*eager.Tensor, error) {
		lengths, _ := eager.ToSlice[int32](rows[0]) // batches has made both
		classes, _ := eager.ToSlice[int32](rows[1])
		texts := make([]tokenizer.Encoding, len(lengths))
		for i, length := range lengths {
			texts[i].IDs = generate(int(length), token)
		}
		b, k := m.Pack(texts, packs)
		// A target is one more than its label, so that a spare place has 0.
		if m.Causal {
			return append(b.Tensors(), nn.PerToken(k, func(int, int) int32 { return 1 + token() })), nil
		}
		return append(b.Tensors(), nn.PerSequence(k, func(i int) int32 { return 1 + classes[i] })), nil
	}
	objective := func(p *nn.Pass, in []*eager.Tensor) *eager.Tensor {
		b, targets := pretrained.BatchOf(in[:pretrained.BatchTensors]), in[pretrained.BatchTensors]
		used := p.Minimum(targets, eager.Scalar[int32](1))
		labels, weights := p.Sub(targets, used), p.Cast(used, eager.Float32)
		if m.Causal {
			return p.WeightedMean(m.TokenLosses(p, b, labels), weights)
		}
		return p.WeightedMean(p.SparseSoftmaxCrossEntropy(m.Logits(p, b), labels), weights)
	}
	const points = 1000
	tokens := 0.0
	for i := range points {
		tokens += float64(t.length((float64(i)+0.5)/points)) / points
	}
	cfg := train.Config{Optimizer: optim.AdamW{Rate: 1e-5, WeightDecay: 0.01}, Collate: collate, Objective: objective}
	return trainee{m, cfg, t.flops * tokens}, nil
}
