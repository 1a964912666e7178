package models

import (
	"fmt"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/nn"
)

const (
	// embeddingWidth is the number of inputs that a column of codes or words becomes.
	embeddingWidth = 16
	// Where ids have effects of their own, those do most of the work. The embeddings,
	// with which a network could soon memorise the rows, are held back.
	effectGain, embeddingGain = 3, 0.05
)

// embedded is a model whose rows end in ids. It gives Network the other inputs, and for
// each column of ids the sum of their embeddings.
type embedded struct {
	Embeddings []*nn.Embedding
	Network    nn.Module
	// Effects, if there are any, are added to the output, as in a linear model of one-hot inputs.
	Effects []*nn.Embedding

	lookups []data.Lookup
	numbers int // the inputs before the ids
}

// withLookups designs a model for a description's rows, from a network of so many inputs.
func withLookups(d Description, effects bool, network func(inputs int) design) (design, error) {
	numbers, ids := product(d.Input), 0.0
	if len(d.Lookups) == 0 {
		return network(numbers), nil
	}
	for _, l := range d.Lookups {
		if l.Slots < 1 || l.Slots > numbers || l.Size < 1 || len(d.Input) != 1 {
			return design{}, fmt.Errorf("a row of %v cannot hold %d ids below %d", d.Input, l.Slots, l.Size)
		}
		numbers, ids = numbers-l.Slots, ids+float64(l.Size)
	}
	inner := network(numbers + embeddingWidth*len(d.Lookups))
	weights := inner.weights + ids*embeddingWidth
	if effects {
		weights += ids * float64(d.Outputs)
	}
	return design{weights, func(init *nn.Initializer) nn.Module {
		// Zeros, so that an id which training never saw says nothing.
		zeros := func(size, width int) *nn.Embedding {
			return &nn.Embedding{Weight: nn.NewParameter("weight", init.Fill(0, size, width))}
		}
		m := &embedded{Network: inner.build(init), lookups: d.Lookups, numbers: numbers}
		for _, l := range d.Lookups {
			m.Embeddings = append(m.Embeddings, zeros(l.Size, embeddingWidth))
			if effects {
				m.Effects = append(m.Effects, zeros(l.Size, d.Outputs))
			}
		}
		return m
	}}, nil
}

func (m *embedded) Forward(p *nn.Pass, x *eager.Tensor) *eager.Tensor {
	var inputs, effects []*eager.Tensor
	at := m.numbers
	if at > 0 {
		inputs = append(inputs, p.Slice(x, 1, 0, at))
	}
	for i, l := range m.lookups {
		slots := p.Slice(x, 1, at, at+l.Slots)
		ids, used := p.Cast(slots, eager.Int32), p.ExpandDims(p.Sign(slots), 2) // id 0 stands for nothing
		sum := func(e *nn.Embedding) *eager.Tensor { return p.Sum(p.Mul(e.Forward(p, ids), used), 1) }
		at += l.Slots
		if m.Effects == nil {
			inputs = append(inputs, sum(m.Embeddings[i]))
		} else {
			inputs = append(inputs, p.Scale(sum(m.Embeddings[i]), embeddingGain))
			effects = append(effects, p.Scale(sum(m.Effects[i]), effectGain))
		}
	}
	if shape := x.Shape(); x.Err() == nil && (len(shape) != 2 || shape[1] != at) {
		return misshapen(p, "the model takes rows of %d numbers, and the batch is %v", at, shape)
	}
	y := m.Network.Forward(p, p.Concat(1, inputs...))
	for _, effect := range effects {
		y = p.Add(y, effect)
	}
	return y
}
