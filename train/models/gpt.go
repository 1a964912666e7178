package models

import (
	"cmp"
	"fmt"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/train/nn"
)

type gpt struct {
	Token, Position *nn.Embedding
	Blocks          nn.Sequential
	Norm            *nn.LayerNorm
	Head            *nn.Linear
}

type block struct {
	Norm1     *nn.LayerNorm
	QKV, Proj *nn.Linear
	Norm2     *nn.LayerNorm
	Up, Down  *nn.Linear
	heads     int
}

func completeGPT(d *Description) {
	d.Input, d.Outputs = orDefault(d.Input, 128), cmp.Or(d.Outputs, 256)
	d.Width, d.Heads, d.Blocks = cmp.Or(d.Width, 128), cmp.Or(d.Heads, 4), cmp.Or(d.Blocks, 4)
}

func designGPT(d Description) (design, error) {
	switch {
	case len(d.Input) != 1:
		return design{}, fmt.Errorf("a gpt needs rows of tokens, and a row is %v", d.Input)
	case len(d.Hidden) > 0:
		return design{}, fmt.Errorf("a gpt has no hidden sizes to set, and was given %v", d.Hidden)
	case min(d.Width, d.Heads, d.Blocks) < 1 || d.Width%d.Heads != 0:
		return design{}, fmt.Errorf("a gpt cannot have %d blocks of width %d with %d heads", d.Blocks, d.Width, d.Heads)
	}
	w, tokens := float64(d.Width), float64(d.Outputs)
	embeddings, eachBlock, normAndHead := (tokens+float64(d.Input[0]))*w, 12*w*w+13*w, 2*w+(w+1)*tokens
	build := func(init *nn.Initializer) nn.Module { return newGPT(d, init) }
	return design{embeddings + float64(d.Blocks)*eachBlock + normAndHead, build}, nil
}

func newGPT(d Description, init *nn.Initializer) *gpt {
	w := d.Width
	m := &gpt{Token: nn.NewEmbedding(init, d.Outputs, w), Position: nn.NewEmbedding(init, d.Input[0], w)}
	for range d.Blocks {
		m.Blocks = append(m.Blocks, &block{
			Norm1: nn.NewLayerNorm(init, w), QKV: nn.NewLinear(init, w, 3*w), Proj: nn.NewLinear(init, w, w),
			Norm2: nn.NewLayerNorm(init, w), Up: nn.NewLinear(init, w, 4*w), Down: nn.NewLinear(init, 4*w, w),
			heads: d.Heads,
		})
	}
	m.Norm, m.Head = nn.NewLayerNorm(init, w), nn.NewLinear(init, w, d.Outputs)
	return m
}

func (m *gpt) Forward(p *nn.Pass, tokens *eager.Tensor) *eager.Tensor {
	shape, context := tokens.Shape(), m.Position.Weight.Shape()[0]
	switch {
	case tokens.Err() != nil:
		return tokens
	case len(shape) != 2 || shape[1] < 1 || shape[1] > context:
		return misshapen(p, "the model takes rows of 1 to %d tokens, and the batch is %v", context, shape)
	}
	// Also at the full length, since an export needs the same ops at every length.
	positions := p.Slice(m.Position.Weight.Value(p), 0, 0, shape[1])
	x := p.Add(m.Token.Forward(p, tokens), positions)
	return m.Head.Forward(p, m.Norm.Forward(p, m.Blocks.Forward(p, x)))
}

func (b *block) Forward(p *nn.Pass, x *eager.Tensor) *eager.Tensor {
	return b.around(p, x, func(qkv *eager.Tensor) *eager.Tensor { return p.SelfAttention(qkv, b.heads, true) })
}

// around is the block with a given attention, which takes the queries, keys and values side by side.
func (b *block) around(p *nn.Pass, x *eager.Tensor, attend func(qkv *eager.Tensor) *eager.Tensor) *eager.Tensor {
	x = p.Add(x, b.Proj.Forward(p, attend(b.QKV.Forward(p, b.Norm1.Forward(p, x)))))
	return p.Add(x, b.Down.Forward(p, p.Gelu(b.Up.Forward(p, b.Norm2.Forward(p, x)))))
}
