package everyday

import (
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/train/nn"
)

// The shape of MiniLM-L6.
const (
	bertTokens  = 30522
	bertContext = 64
	bertWidth   = 384
	bertHeads   = 12
	bertBlocks  = 6
)

// Bert is an encoder with a head for two classes. Token 0 is padding.
type Bert struct {
	Token, Position *nn.Embedding
	Norm            *nn.LayerNorm
	Blocks          []*encoderBlock
	Drop            nn.Dropout
	Head            *nn.Linear
}

type encoderBlock struct {
	QKV, Proj *nn.Linear
	Norm1     *nn.LayerNorm
	Up, Down  *nn.Linear
	Norm2     *nn.LayerNorm
}

func newBert(init *nn.Initializer) Model {
	const d = bertWidth
	m := &Bert{
		Token: nn.NewEmbedding(init, bertTokens, d), Position: nn.NewEmbedding(init, bertContext, d),
		Norm: nn.NewLayerNorm(init, d), Drop: nn.Dropout{Rate: 0.1}, Head: nn.NewLinear(init, d, 2),
	}
	for range bertBlocks {
		m.Blocks = append(m.Blocks, &encoderBlock{
			QKV: nn.NewLinear(init, d, 3*d), Proj: nn.NewLinear(init, d, d), Norm1: nn.NewLayerNorm(init, d),
			Up: nn.NewLinear(init, d, 4*d), Down: nn.NewLinear(init, 4*d, d), Norm2: nn.NewLayerNorm(init, d),
		})
	}
	return m
}

// Cost implements [Model].
func (*Bert) Cost() Cost {
	return Cost{Rest: bertBlocks*bertContext*bertWidth*(12*bertWidth+2*bertContext) + 2*bertWidth}
}

// Logits implements [Model].
func (m *Bert) Logits(p *nn.Pass, in []*eager.Tensor) *eager.Tensor {
	tokens := in[0]
	x := m.Drop.Forward(p, m.Norm.Forward(p, p.Add(m.Token.Forward(p, tokens), m.Position.Weight.Value(p))))
	mask := p.Reshape(p.NotEqual(tokens, eager.Scalar[int32](0)), -1, 1, 1, bertContext)
	for _, b := range m.Blocks {
		qkv := p.Split(b.QKV.Forward(p, x), 2, bertWidth, bertWidth, bertWidth)
		for i, part := range qkv {
			qkv[i] = splitHeads(p, part, bertContext, bertHeads, bertWidth/bertHeads)
		}
		heads := joinHeads(p, p.Attention(qkv[0], qkv[1], qkv[2], mask, false))
		x = b.Norm1.Forward(p, p.Add(x, m.Drop.Forward(p, b.Proj.Forward(p, heads))))
		x = b.Norm2.Forward(p, p.Add(x, m.Drop.Forward(p, b.Down.Forward(p, p.GeluExact(b.Up.Forward(p, x))))))
	}
	return m.Head.Forward(p, p.Mean(x, 1))
}

// splitHeads turns [batch, time, heads·depth] into [batch, heads, time, depth].
func splitHeads(p *nn.Pass, x *eager.Tensor, time, heads, depth int) *eager.Tensor {
	return p.Transpose(p.Reshape(x, -1, time, heads, depth), 0, 2, 1, 3)
}

func joinHeads(p *nn.Pass, x *eager.Tensor) *eager.Tensor {
	return p.Flatten(p.Transpose(x, 0, 2, 1, 3), 2)
}
