package everyday

import (
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/train/nn"
)

const (
	llamaTokens   = 8192
	llamaContext  = 256
	llamaWidth    = 256
	llamaWide     = 688
	llamaBlocks   = 4
	llamaDepth    = llamaWidth / llamaHeads
	llamaHeads    = 8
	llamaKeyHeads = 2
)

// llama is a decoder with rotary positions, grouped queries, SwiGLU and a tied head.
type llama struct {
	Token  *nn.Embedding
	Norm   *nn.RMSNorm
	Blocks []*decoderBlock
}

type decoderBlock struct {
	Q, K, V, O     *nn.Linear
	Gate, Up, Down *nn.Linear
	Norm1, Norm2   *nn.RMSNorm
}

func newLlama(init *nn.Initializer) Model {
	const d, keys = llamaWidth, llamaKeyHeads * llamaDepth
	linear := func(in, out int) *nn.Linear { return &nn.Linear{Weight: nn.NewLinear(init, in, out).Weight} }
	m := &llama{
		Token: &nn.Embedding{Weight: nn.NewParameter("weight", init.Normal(0.02, llamaTokens, d))},
		Norm:  nn.NewRMSNorm(init, d),
	}
	for range llamaBlocks {
		m.Blocks = append(m.Blocks, &decoderBlock{
			Q: linear(d, d), K: linear(d, keys), V: linear(d, keys), O: linear(d, d),
			Gate: linear(d, llamaWide), Up: linear(d, llamaWide), Down: linear(llamaWide, d),
			Norm1: nn.NewRMSNorm(init, d), Norm2: nn.NewRMSNorm(init, d),
		})
	}
	return m
}

// Cost implements [Model]. Causal attention counts half of its square.
func (*llama) Cost() Cost {
	const block = 2*llamaWidth + 2*llamaKeyHeads*llamaDepth + 3*llamaWide + llamaContext
	return Cost{Rest: llamaContext * llamaWidth * (llamaBlocks*block + llamaTokens)}
}

// Logits implements [Model].
func (m *llama) Logits(p *nn.Pass, in []*eager.Tensor) *eager.Tensor {
	x, s := m.Token.Forward(p, in[0]), fullRows(in[0])
	angles := nn.Rotary{}.Angles(p, s.Positions, llamaDepth, x.DType())
	for _, b := range m.Blocks {
		x = p.Add(x, b.attend(p, b.Norm1.Forward(p, x), s, angles))
		h := b.Norm2.Forward(p, x)
		x = p.Add(x, b.Down.Forward(p, p.Mul(p.Silu(b.Gate.Forward(p, h)), b.Up.Forward(p, h))))
	}
	return p.MatMulT(m.Norm.Forward(p, x), m.Token.Weight.Value(p), false, true)
}

func (b *decoderBlock) attend(p *nn.Pass, x *eager.Tensor, s nn.Sequences, angles nn.Angles) *eager.Tensor {
	heads := func(l *nn.Linear, count int) *eager.Tensor {
		return p.Reshape(l.Forward(p, x), -1, llamaContext, count, llamaDepth)
	}
	q, k := angles.Turn(p, heads(b.Q, llamaHeads)), angles.Turn(p, heads(b.K, llamaKeyHeads))
	y := s.Attend(p, 0, q, k, heads(b.V, llamaKeyHeads), eager.AttentionOptions{Causal: true})
	return b.O.Forward(p, p.Flatten(y, 2))
}
