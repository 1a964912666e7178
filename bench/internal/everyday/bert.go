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

// Bert is an encoder with a head for two classes, of the layers that package pretrained has. Those take offsets
// where its twin takes a mask, so the rows have no token 0, which is the twin's padding.
type Bert struct {
	Token, Position *nn.Embedding
	Norm            *nn.LayerNorm
	Blocks          []*encoderBlock
	Dropout         float64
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
		Norm: nn.NewLayerNorm(init, d), Dropout: 0.1, Head: nn.NewLinear(init, d, 2),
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
	s := fullRows(in[0])
	x := p.Add(m.Token.Forward(p, in[0]), m.Position.Weight.Value(p))
	x = s.Dropout(p, m.Norm.Forward(p, x), m.Dropout)
	for _, b := range m.Blocks {
		qkv := p.Chunk(p.Reshape(b.QKV.Forward(p, x), -1, bertContext, 3*bertHeads, bertWidth/bertHeads), 2, 3)
		heads := p.Flatten(s.Attend(p, 0, qkv[0], qkv[1], qkv[2], eager.AttentionOptions{}), 2)
		x = b.Norm1.Forward(p, p.Add(x, s.Dropout(p, b.Proj.Forward(p, heads), m.Dropout)))
		y := b.Down.Forward(p, p.GeluExact(b.Up.Forward(p, x)))
		x = b.Norm2.Forward(p, p.Add(x, s.Dropout(p, y, m.Dropout)))
	}
	return m.Head.Forward(p, p.Squeeze(s.Mean(p, x), 1))
}
