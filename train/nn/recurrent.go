package nn

import (
	"cmp"
	"fmt"
	"math"

	"github.com/pdev/pdev/eager"
)

// RecurrentOptions give the shape of an [LSTM], a [GRU] or an [RNN].
type RecurrentOptions struct {
	// Layers is how many are stacked; 0 means 1.
	Layers int
	// Bidirectional also reads each sequence backwards, with weights of its own. A step's
	// two outputs lie side by side, the forward one first.
	Bidirectional bool
	// Dropout is the rate of a [Dropout] between the layers.
	Dropout float64
}

// RecurrentWeights holds parameters by PyTorch's names: weight_ih_l0, weight_hh_l0, bias_ih_l0
// and bias_hh_l0 for the first layer, and the same with _reverse for its backward direction.
// Delete the biases to have none.
type RecurrentWeights map[string]*Parameter

// State is what a recurrent layer carries from step to step. H and an LSTM's Cell are
// [layers·directions, batch, width], as in PyTorch. Nil stands for zeros.
type State struct{ H, Cell *eager.Tensor }

// LSTM is a long short-term memory over sequences [batch, time, inputs].
type LSTM struct {
	RecurrentWeights
	Options RecurrentOptions
}

// NewLSTM returns a layer whose state has the given width.
func NewLSTM(init *Initializer, inputs, width int, o RecurrentOptions) *LSTM {
	return &LSTM{o.draw(init, 4, inputs, width), o}
}

// Forward implements [Module]: it returns the outputs of whole sequences from a state of zeros.
func (l *LSTM) Forward(p *Pass, x *eager.Tensor) *eager.Tensor {
	outputs, _ := l.Run(p, x, nil, State{})
	return outputs
}

// Run returns the last layer's outputs [batch, time, directions·width] and the last state.
// lengths is nil, or says how many steps of each sequence are not padding, as in
// [eager.RecurrentOptions].
func (l *LSTM) Run(p *Pass, x, lengths *eager.Tensor, first State) (outputs *eager.Tensor, last State) {
	defer p.gave(l, &outputs)
	return recurrent{p, l.RecurrentWeights, l.Options, lengths, lstmDirection}.run(x, first)
}

func lstmDirection(
	p *Pass, x *eager.Tensor, w directionWeights, first State, o eager.RecurrentOptions,
) (outputs *eager.Tensor, last State) {
	outputs, last.H, last.Cell = p.LSTM(w.project(p, x, w.bothBiases(p)), w.hidden, first.H, first.Cell, o)
	return outputs, last
}

// GRU is a gated recurrent unit over sequences [batch, time, inputs].
type GRU struct {
	RecurrentWeights
	Options RecurrentOptions
}

// NewGRU returns a layer whose state has the given width.
func NewGRU(init *Initializer, inputs, width int, o RecurrentOptions) *GRU {
	return &GRU{o.draw(init, 3, inputs, width), o}
}

// Forward implements [Module], as for an [LSTM].
func (l *GRU) Forward(p *Pass, x *eager.Tensor) *eager.Tensor {
	outputs, _ := l.Run(p, x, nil, State{})
	return outputs
}

// Run is [LSTM.Run] for a state with no Cell.
func (l *GRU) Run(p *Pass, x, lengths *eager.Tensor, first State) (outputs *eager.Tensor, last State) {
	defer p.gave(l, &outputs)
	return recurrent{p, l.RecurrentWeights, l.Options, lengths, gruDirection}.run(x, first)
}

func gruDirection(
	p *Pass, x *eager.Tensor, w directionWeights, first State, o eager.RecurrentOptions,
) (outputs *eager.Tensor, last State) {
	outputs, last.H = p.GRU(w.project(p, x, w.inputBias), w.hidden, w.hiddenBias, first.H, o)
	return outputs, last
}

// RNN is Elman's plain recurrent layer over sequences [batch, time, inputs].
type RNN struct {
	RecurrentWeights
	Options RecurrentOptions
	// ReLU is the activation in place of tanh.
	ReLU bool
}

// NewRNN returns a layer whose state has the given width.
func NewRNN(init *Initializer, inputs, width int, o RecurrentOptions) *RNN {
	return &RNN{RecurrentWeights: o.draw(init, 1, inputs, width), Options: o}
}

// Forward implements [Module], as for an [LSTM].
func (l *RNN) Forward(p *Pass, x *eager.Tensor) *eager.Tensor {
	outputs, _ := l.Run(p, x, nil, State{})
	return outputs
}

// Run is [LSTM.Run] for a state with no Cell.
func (l *RNN) Run(p *Pass, x, lengths *eager.Tensor, first State) (outputs *eager.Tensor, last State) {
	defer p.gave(l, &outputs)
	return recurrent{p, l.RecurrentWeights, l.Options, lengths, l.direction}.run(x, first)
}

func (l *RNN) direction(
	p *Pass, x *eager.Tensor, w directionWeights, first State, o eager.RecurrentOptions,
) (outputs *eager.Tensor, last State) {
	outputs, last.H = p.RNN(w.project(p, x, w.bothBiases(p)), w.hidden, first.H, l.ReLU, o)
	return outputs, last
}

func (o RecurrentOptions) directions() int {
	if o.Bidirectional {
		return 2
	}
	return 1
}

// suffix ends the names of the parameters of one direction of one layer.
func suffix(layer, direction int) string {
	return fmt.Sprint("_l", layer, [...]string{"", "_reverse"}[direction])
}

func (o RecurrentOptions) draw(init *Initializer, gates, inputs, width int) RecurrentWeights {
	const mostLayers = 1 << 10
	if o.Layers < 0 || o.Layers > mostLayers || width < 1 {
		failure := invalid("a recurrent layer has a positive width and up to %d layers, not %d and %d",
			mostLayers, width, o.Layers)
		return RecurrentWeights{"weight_hh_l0": NewParameter("weight_hh_l0", failure)}
	}
	weights := RecurrentWeights{}
	for layer := range max(o.Layers, 1) {
		for direction := range o.directions() {
			add := func(name string, shape ...int) {
				name += suffix(layer, direction)
				weights[name] = NewParameter(name, init.Uniform(1/math.Sqrt(float64(width)), shape...))
			}
			add("weight_ih", gates*width, inputs)
			add("weight_hh", gates*width, width)
			add("bias_ih", gates*width)
			add("bias_hh", gates*width)
		}
		inputs = o.directions() * width
	}
	return weights
}

// directionWeights is the values of the parameters of one direction of one layer. A bias may be nil.
type directionWeights struct{ input, hidden, inputBias, hiddenBias *eager.Tensor }

func (w RecurrentWeights) read(p *Pass, suffix string) directionWeights {
	bias := func(name string) *eager.Tensor {
		if w[name] == nil {
			return nil
		}
		return w[name].Value(p)
	}
	return directionWeights{
		w["weight_ih"+suffix].Value(p), w["weight_hh"+suffix].Value(p), bias("bias_ih" + suffix),
		bias("bias_hh" + suffix),
	}
}

// bothBiases returns the sum of those that there are, or nil.
func (w directionWeights) bothBiases(p *Pass) *eager.Tensor {
	if w.inputBias == nil || w.hiddenBias == nil {
		return cmp.Or(w.inputBias, w.hiddenBias)
	}
	return p.Add(w.inputBias, w.hiddenBias)
}

// project computes what the inputs add to the gates, for all steps in one product.
func (w directionWeights) project(p *Pass, x, bias *eager.Tensor) *eager.Tensor {
	x = p.MatMulT(x, w.input, false, true)
	if bias == nil {
		return x
	}
	return p.Add(x, bias)
}

// recurrent is one run of a stack of layers.
type recurrent struct {
	p       *Pass
	weights RecurrentWeights
	RecurrentOptions
	lengths *eager.Tensor
	// direction runs one direction of one layer, whose states are [batch, width].
	direction func(p *Pass, x *eager.Tensor, w directionWeights, first State,
		o eager.RecurrentOptions) (*eager.Tensor, State)
}

func (r recurrent) run(x *eager.Tensor, first State) (outputs *eager.Tensor, last State) {
	p := r.p
	zeros, err := r.check(x, first)
	if err != nil {
		return p.fail(err), State{p.fail(err), p.fail(err)}
	}
	if r.lengths != nil {
		// A NaN in the padding would reach the weights' gradients, even times 0.
		steps := p.Range(eager.Int64, 0, float64(x.Shape()[1]), 1)
		present := p.Less(steps, p.ExpandDims(p.Cast(r.lengths, eager.Int64), -1))
		x = p.Where(p.ExpandDims(present, -1), x, constant(x, 0))
	}
	var hs, cells []*eager.Tensor
	start := func(all *eager.Tensor) *eager.Tensor {
		if all == nil {
			return zeros
		}
		return p.Squeeze(p.Slice(all, 0, len(hs), len(hs)+1), 0)
	}
	for layer := range max(r.Layers, 1) {
		if layer > 0 {
			x = Dropout{r.Dropout}.Forward(p, x)
		}
		sides := make([]*eager.Tensor, r.directions())
		for d := range sides {
			sides[d], last = r.direction(p, x, r.weights.read(p, suffix(layer, d)),
				State{start(first.H), start(first.Cell)},
				eager.RecurrentOptions{Lengths: r.lengths, Reverse: d == 1})
			hs, cells = append(hs, last.H), append(cells, last.Cell)
		}
		x = sides[0]
		if r.Bidirectional {
			x = p.Concat(2, sides...)
		}
	}
	last.H = p.Stack(0, hs...)
	if last.Cell != nil {
		last.Cell = p.Stack(0, cells...)
	}
	return x, last
}

// check refuses what the ops would explain badly, and returns a direction's state of zeros.
func (r recurrent) check(x *eager.Tensor, first State) (zeros *eager.Tensor, err error) {
	p, hidden := r.p, r.weights["weight_hh_l0"].Value(r.p)
	if err := firstError(x, hidden); err != nil {
		return nil, err
	}
	if shape := x.Shape(); len(shape) != 3 || min(shape[1], shape[2]) < 1 || hidden.Rank() != 2 {
		return nil, misshapen("a recurrent layer takes [batch, time, inputs] with one time, of a step or more, "+
			"on all devices, not %v", shape).Err()
	}
	if r.lengths != nil && r.lengths.Err() == nil && (r.lengths.Rank() != 1 || !r.lengths.DType().IsInteger()) {
		return nil, misshapen("the lengths are integers [batch], not %v%v", r.lengths.DType(), r.lengths.Shape()).Err()
	}
	count := max(r.Layers, 1) * r.directions()
	for _, t := range []*eager.Tensor{first.H, first.Cell} {
		if t != nil && t.Err() == nil && (t.Rank() != 3 || t.Shape()[0] != count) {
			return nil, misshapen("the state is [%d, batch, width], not %v", count, t.Shape()).Err()
		}
	}
	column := p.ZerosLike(p.Flatten(p.Slice(p.Slice(p.StopGradient(x), 1, 0, 1), 2, 0, 1), 1))
	zeros = p.BroadcastTo(column, -1, hidden.Shape()[1])
	return zeros, zeros.Err()
}
