package models

import (
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/train/nn"
)

// NewCache returns an empty cache of keys and values for NextLogits.
func (m *gpt) NewCache() (*eager.KVCache, error) {
	heads := m.Blocks[0].(*block).heads
	return eager.NewKVCache(len(m.Blocks), heads, m.Token.Weight.Shape()[1]/heads)
}

// NextLogits scores the token after each of some sequences, which lie end to end and may go on from caches.
func (m *gpt) NextLogits(p *nn.Pass, tokens *eager.Tensor, s nn.Sequences) *eager.Tensor {
	x := p.Add(m.Token.Forward(p, tokens), m.Position.Forward(p, s.Positions))
	for layer, module := range m.Blocks {
		b := module.(*block)
		x = b.around(p, x, func(qkv *eager.Tensor) *eager.Tensor {
			parts := p.Chunk(p.Reshape(qkv, 1, tokens.Shape()[1], 3*b.heads, -1), 2, 3)
			return p.Flatten(s.Attend(p, layer, parts[0], parts[1], parts[2], eager.AttentionOptions{Causal: true}), 2)
		})
	}
	return m.Head.Forward(p, m.Norm.Forward(p, s.Last(p, x)))
}
