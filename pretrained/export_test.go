package pretrained

import (
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/train/nn"
)

// FromAllTokens is Logits or Vectors, with every token computed in every block.
func (m *Model) FromAllTokens(p *nn.Pass, b Batch) *eager.Tensor {
	states := m.States(p, b)
	switch {
	case m.Task.HasLabels():
		return m.Head.Forward(p, m.network.Pool(p, b, states))
	case m.architecture.Images:
		return m.network.Pool(p, b, states)
	}
	return m.sentence.forward(p, b, states)
}
