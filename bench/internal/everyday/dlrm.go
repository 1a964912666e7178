package everyday

import (
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/train/nn"
)

const (
	dlrmNumbers = 13
	dlrmTables  = 8
	dlrmIDs     = 250_000
	dlrmWidth   = 32
	dlrmPairs   = (dlrmTables + 1) * (dlrmTables + 1)
)

// dlrm has tables of ids, whose vectors meet in dot products.
type dlrm struct {
	Tables      []*nn.Embedding
	Bottom, Top nn.Sequential
}

func newDLRM(init *nn.Initializer) Model {
	linear := func(in, out int) nn.Module { return nn.NewLinear(init, in, out) }
	m := &dlrm{
		Bottom: nn.Sequential{linear(dlrmNumbers, 256), nn.ReLU{}, linear(256, dlrmWidth), nn.ReLU{}},
		Top:    nn.Sequential{linear(dlrmWidth+dlrmPairs, 256), nn.ReLU{}, linear(256, 128), nn.ReLU{}, linear(128, 2)},
	}
	for range dlrmTables {
		m.Tables = append(m.Tables, nn.NewEmbedding(init, dlrmIDs, dlrmWidth))
	}
	return m
}

func (*dlrm) Cost() Cost {
	const bottom = 256 * dlrmWidth
	const top = (dlrmWidth+dlrmPairs)*256 + 256*128 + 128*2
	return Cost{OnData: dlrmNumbers * 256, Rest: bottom + dlrmPairs*dlrmWidth + top}
}

func (m *dlrm) Logits(p *nn.Pass, in []*eager.Tensor) *eager.Tensor {
	numbers, ids := in[0], in[1]
	dense := m.Bottom.Forward(p, numbers)
	vectors := []*eager.Tensor{dense}
	for i, table := range m.Tables {
		vectors = append(vectors, table.Forward(p, p.Squeeze(p.Slice(ids, 1, i, i+1), 1)))
	}
	parts := p.Stack(1, vectors...)
	return m.Top.Forward(p, p.Concat(1, dense, p.Flatten(p.MatMulT(parts, parts, false, true), 1)))
}
