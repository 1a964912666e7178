package everyday

import (
	"fmt"
	"math"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/train/nn"
)

const lstmSteps = 100

// The sizes of a [SequenceClassifier]'s LSTM.
const (
	LSTMInputs = 32
	LSTMWidth  = 128
	LSTMLayers = 2
)

// SequenceClassifier tells a sequence's class from the last output of an LSTM.
type SequenceClassifier struct {
	LSTM nn.Module // from [batch, time, inputs] to [batch, time, width]
	Head *nn.Linear
}

// NewSequenceClassifier returns the model with an LSTM that is unrolled in ops.
func NewSequenceClassifier(init *nn.Initializer) *SequenceClassifier {
	weights := unrolledLSTM{}
	for layer, in := range [LSTMLayers]int{LSTMInputs, LSTMWidth} {
		add := func(name string, shape ...int) {
			weights[fmt.Sprint(name, layer)] = nn.NewParameter(name, init.Uniform(1/math.Sqrt(LSTMWidth), shape...))
		}
		add("weight_ih_l", 4*LSTMWidth, in)
		add("weight_hh_l", 4*LSTMWidth, LSTMWidth)
		add("bias_ih_l", 4*LSTMWidth)
		add("bias_hh_l", 4*LSTMWidth)
	}
	return &SequenceClassifier{LSTM: weights, Head: nn.NewLinear(init, LSTMWidth, classes)}
}

// Cost implements [Model].
func (*SequenceClassifier) Cost() Cost {
	const gates = lstmSteps * 4 * LSTMWidth
	return Cost{OnData: gates * LSTMInputs, Rest: gates*(2*LSTMLayers-1)*LSTMWidth + LSTMWidth*classes}
}

// Logits implements [Model].
func (m *SequenceClassifier) Logits(p *nn.Pass, in []*eager.Tensor) *eager.Tensor {
	return m.Head.Forward(p, p.Squeeze(p.Slice(m.LSTM.Forward(p, in[0]), 1, lstmSteps-1, lstmSteps), 1))
}

// unrolledLSTM holds its weights by PyTorch's names.
type unrolledLSTM map[string]*nn.Parameter

func (l unrolledLSTM) Forward(p *nn.Pass, x *eager.Tensor) *eager.Tensor {
	steps := make([]*eager.Tensor, lstmSteps)
	for t := range steps {
		steps[t] = p.Squeeze(p.Slice(x, 1, t, t+1), 1)
	}
	for layer := range LSTMLayers {
		linear := func(of string) *nn.Linear {
			return &nn.Linear{Weight: l[fmt.Sprint("weight_", of, "_l", layer)], Bias: l[fmt.Sprint("bias_", of, "_l", layer)]}
		}
		input, hidden := linear("ih"), linear("hh")
		h := p.Fill(x.DType(), 0, 1, LSTMWidth)
		cell := h
		for t := range steps {
			gates := p.Split(p.Add(input.Forward(p, steps[t]), hidden.Forward(p, h)), 1, LSTMWidth, LSTMWidth, LSTMWidth, LSTMWidth)
			cell = p.Add(p.Mul(p.Sigmoid(gates[1]), cell), p.Mul(p.Sigmoid(gates[0]), p.Tanh(gates[2])))
			h = p.Mul(p.Sigmoid(gates[3]), p.Tanh(cell))
			steps[t] = h
		}
	}
	return p.Stack(1, steps...)
}
