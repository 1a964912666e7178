package everyday

import (
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/train/nn"
)

const (
	lstmSteps  = 100
	lstmInputs = 32
	lstmWidth  = 128
	lstmLayers = 2
)

// sequenceClassifier tells a sequence's class from the last output of an LSTM.
type sequenceClassifier struct {
	LSTM nn.Module // from [batch, time, inputs] to [batch, time, width]
	Head *nn.Linear
}

func newSequenceClassifier(init *nn.Initializer) Model {
	return &sequenceClassifier{
		LSTM: nn.NewLSTM(init, lstmInputs, lstmWidth, nn.RecurrentOptions{Layers: lstmLayers}),
		Head: nn.NewLinear(init, lstmWidth, classes),
	}
}

// Cost implements [Model].
func (*sequenceClassifier) Cost() Cost {
	const gates = lstmSteps * 4 * lstmWidth
	return Cost{OnData: gates * lstmInputs, Rest: gates*(2*lstmLayers-1)*lstmWidth + lstmWidth*classes}
}

// Logits implements [Model].
func (m *sequenceClassifier) Logits(p *nn.Pass, in []*eager.Tensor) *eager.Tensor {
	return m.Head.Forward(p, p.Squeeze(p.Slice(m.LSTM.Forward(p, in[0]), 1, lstmSteps-1, lstmSteps), 1))
}
