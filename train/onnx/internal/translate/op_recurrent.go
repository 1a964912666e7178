package translate

import (
	"slices"
	"strings"

	"github.com/pdev/pdev/eager"
)

const recurrentAttributes = `hidden_size:int direction:forward|reverse|bidirectional layout:int clip:float
	activation_alpha:floats activation_beta:floats
	activations:[Relu|Tanh|Sigmoid|Affine|LeakyRelu|ThresholdedRelu|ScaledTanh|HardSigmoid|Elu|Softsign|Softplus] `

var (
	_ = defineMany("RNN", 7, "xww?wkx", recurrentAttributes, cell{1, 1, []string{"tanh"}, runRNN}.apply)
	_ = defineMany("GRU", 7, "xww?wkx", recurrentAttributes+"linear_before_reset:int",
		cell{3, 1, []string{"sigmoid", "tanh"}, runGRU}.apply)
	_ = defineMany("LSTM", 7, "xww?wkxxw", recurrentAttributes+"input_forget:int",
		cell{4, 2, []string{"sigmoid", "tanh", "tanh"}, runLSTM}.apply)
)

// cell is a kind of recurrent layer.
type cell struct {
	gates, states int
	activations   []string // the defaults
	run           func(n *call, d direction) (outputs *eager.Tensor, last []*eager.Tensor)
}

// direction is one pass over the sequences, with its part of each operand.
type direction struct {
	reverse     bool
	width       int
	x           *eager.Tensor // [batch, time, inputs]
	input       *eager.Tensor // [gates·width, inputs]
	hidden      *eager.Tensor // [gates·width, width]
	inputBias   *eager.Tensor
	hiddenBias  *eager.Tensor
	peepholes   *eager.Tensor // or nil
	lengths     *eager.Tensor // or nil
	states      []*eager.Tensor
	activations []activation
}

type activation struct {
	name        string
	alpha, beta float64
}

func (c cell) apply(n *call) []*value {
	for i, what := range []string{"the input", "the input's weights", "the state's weights"} {
		n.in[i].needRank(what, 3, 3)
	}
	way, batchFirst := n.text("direction", "forward"), n.flag("layout")
	count, width := 1, n.in[2].shape[2]
	if way == "bidirectional" {
		count = 2
	}
	swap := func(v *value) *value { return n.transposed(v, 1, 0, 2) }
	x := n.in[0]
	if !batchFirst {
		x = swap(x)
	}
	batch, gates := x.shape[0], c.gates*width
	// operand returns a direction's part of an input, or zeros.
	operand := func(i, way int, shape ...int) *eager.Tensor {
		v := n.input(i)
		if v == nil {
			return n.Fill(x.dtype(), 0, shape...)
		}
		if isState := i == 5 || i == 6; isState && batchFirst && v.rank() == 3 {
			v = swap(v)
		}
		want := append([]int{count}, shape...)
		if !slices.Equal(v.shape, want) || n.integer("hidden_size", width) != width {
			failShape("input %d is %v, and not %v, or hidden_size is not %d", i+1, v.shape, want, width)
		}
		return n.plain(n.sliced(v, 0, way, way+1).unmerged(0))
	}
	results, activations := make([][]*value, 1+c.states), n.activations(slices.Repeat(c.activations, count))
	for i := range count {
		biases := n.Split(operand(3, i, 2*gates), 0, gates, gates)
		d := direction{
			reverse: way == "reverse" || i == 1, width: width, x: n.plain(x), lengths: n.tensor(4),
			input: operand(1, i, gates, x.shape[2]), hidden: operand(2, i, gates, width), inputBias: biases[0],
			hiddenBias:  biases[1],
			activations: activations[i*len(c.activations):][:len(c.activations)],
		}
		for k := range c.states {
			d.states = append(d.states, operand(5+k, i, batch, width))
		}
		if n.input(7) != nil {
			d.peepholes = operand(7, i, 3*width)
		}
		outputs, last := c.run(n, d)
		if d.lengths != nil { // the specification is silent, and ONNX Runtime gives an empty sequence a state of zeros
			empty := n.Equal(n.Reshape(d.lengths, batch, 1), like(d.lengths, 0))
			for k := range last {
				last[k] = n.MaskedFill(last[k], empty, 0)
			}
		}
		for k, t := range append([]*eager.Tensor{outputs}, last...) {
			results[k] = append(results[k], newValue(n.ExpandDims(t, -2)))
		}
	}
	out := make([]*value, len(results))
	for k, parts := range results {
		out[k] = n.joined(-2, parts...)
		if !batchFirst {
			out[k] = n.moved(out[k], 0, out[k].rank()-2)
		}
	}
	return out
}

// activations reads the functions. Those that take an alpha or a beta use up the lists in turn.
func (n *call) activations(names []string) []activation {
	if a := n.node.attribute("activations"); a != nil {
		if len(a.Strings) < len(names) {
			failValue("it has %d activations, and needs %d", len(a.Strings), len(names))
		}
		names = a.Strings
	}
	defaults := map[string][]float64{
		"affine": {1, 0}, "leakyrelu": {0.01}, "thresholdedrelu": {1}, "scaledtanh": {1, 1}, "hardsigmoid": {0.2, 0.5},
		"elu": {1},
	}
	var given [2][]float32
	for i, name := range []string{"activation_alpha", "activation_beta"} {
		if a := n.node.attribute(name); a != nil {
			given[i] = a.Floats
		}
	}
	list := make([]activation, len(names))
	for i, name := range names {
		var settings [2]float64
		name = strings.ToLower(name)
		for k := range copy(settings[:], defaults[name]) {
			if len(given[k]) > 0 {
				settings[k], given[k] = float64(given[k][0]), given[k][1:]
			}
		}
		list[i] = activation{name, settings[0], settings[1]}
	}
	return list
}

// gate applies an activation to what a gate is given, within the node's limit.
func (n *call) gate(a activation, x *eager.Tensor) *eager.Tensor {
	if n.has("clip") {
		x = n.Clip(x, -n.number("clip", 0), n.number("clip", 0))
	}
	return n.activate(a, x)
}

func (n *call) activate(a activation, x *eager.Tensor) *eager.Tensor {
	switch a.name {
	case "relu":
		return n.Relu(x)
	case "tanh":
		return n.Tanh(x)
	case "sigmoid":
		return n.Sigmoid(x)
	case "affine":
		return n.AddScalar(n.Scale(x, a.alpha), a.beta)
	case "leakyrelu":
		return n.LeakyRelu(x, a.alpha)
	case "thresholdedrelu":
		return n.Where(n.Greater(x, like(x, a.alpha)), x, like(x, 0))
	case "scaledtanh":
		return n.Scale(n.Tanh(n.Scale(x, a.beta)), a.alpha)
	case "hardsigmoid":
		return n.hardSigmoid(x, a.alpha, a.beta)
	case "elu":
		return n.Elu(x, a.alpha)
	case "softsign":
		return n.Softsign(x)
	}
	return n.Softplus(x)
}

func (n *call) linear(x, weight *eager.Tensor) *eager.Tensor {
	return n.MatMulT(x, weight, false, true)
}

// recur runs a cell, whose first state is its output, over what the input adds to its gates.
func (n *call) recur(d direction, gates *eager.Tensor,
	next func(n *call, gates *eager.Tensor, states []*eager.Tensor) []*eager.Tensor,
) (*eager.Tensor, []*eager.Tensor) {
	timeFirst := func(v *value) *eager.Tensor {
		v = n.transposed(v, 1, 0, 2)
		if d.reverse {
			v = n.flipped(v, 0)
		}
		return n.plain(v)
	}
	sequences := []*eager.Tensor{timeFirst(newValue(gates))}
	if shape := gates.Shape(); d.lengths != nil {
		live := n.Less(n.positions(shape[1], 1, 3), n.Reshape(n.cast(d.lengths, eager.Int64), shape[0], 1, 1))
		sequences = append(sequences, timeFirst(newValue(live)))
	}
	last, outputs := n.loop(d.states, sequences,
		func(n *call, states, items []*eager.Tensor) (after, outputs []*eager.Tensor) {
			after = next(n, items[0], states)
			if len(items) == 1 {
				return after, after[:1]
			}
			outputs = []*eager.Tensor{n.Where(items[1], after[0], like(after[0], 0))}
			for i := range after {
				after[i] = n.Where(items[1], after[i], states[i])
			}
			return after, outputs
		})
	y := newValue(outputs[0])
	if d.reverse {
		y = n.flipped(y, 0)
	}
	return n.plain(n.transposed(y, 1, 0, 2)), last
}

// isUsual reports whether a direction is one that pdev's own op can run.
func (n *call) isUsual(d direction) bool {
	isOther := func(a activation) bool { return a.name != "tanh" }
	return d.activations[0].name == "sigmoid" && !slices.ContainsFunc(d.activations[1:], isOther) &&
		!n.has("clip") && !n.flag("input_forget") && d.peepholes == nil
}

// reordered returns a weight or a bias with its gates in another order.
func (n *call) reordered(t *eager.Tensor, width int, order ...int) *eager.Tensor {
	return n.Concat(0, pick(n.Split(t, 0, slices.Repeat([]int{width}, len(order))...), order)...)
}

func (d direction) options() eager.RecurrentOptions {
	return eager.RecurrentOptions{Lengths: d.lengths, Reverse: d.reverse}
}

func runRNN(n *call, d direction) (*eager.Tensor, []*eager.Tensor) {
	gates := n.Add(n.linear(d.x, d.input), n.Add(d.inputBias, d.hiddenBias))
	if name := d.activations[0].name; (name == "tanh" || name == "relu") && !n.has("clip") {
		outputs, h := n.RNN(gates, d.hidden, d.states[0], name == "relu", d.options())
		return outputs, []*eager.Tensor{h}
	}
	return n.recur(d, gates, func(n *call, x *eager.Tensor, states []*eager.Tensor) []*eager.Tensor {
		return []*eager.Tensor{n.gate(d.activations[0], n.Add(n.linear(states[0], d.hidden), x))}
	})
}

// runGRU has the gates in ONNX's order: update, reset, candidate.
func runGRU(n *call, d direction) (*eager.Tensor, []*eager.Tensor) {
	if n.isUsual(d) && n.flag("linear_before_reset") {
		ours := func(t *eager.Tensor) *eager.Tensor { return n.reordered(t, d.width, 1, 0, 2) }
		outputs, h := n.GRU(n.Add(n.linear(d.x, ours(d.input)), ours(d.inputBias)), ours(d.hidden), ours(d.hiddenBias),
			d.states[0], d.options())
		return outputs, []*eager.Tensor{h}
	}
	weights, biases := n.Split(d.hidden, 0, d.width, d.width, d.width),
		n.Split(d.hiddenBias, 0, d.width, d.width, d.width)
	return n.recur(d, n.Add(n.linear(d.x, d.input), d.inputBias),
		func(n *call, gates *eager.Tensor, states []*eager.Tensor) []*eager.Tensor {
			h, x := states[0], n.Split(gates, 1, d.width, d.width, d.width)
			of := func(h *eager.Tensor, gate int) *eager.Tensor {
				return n.Add(n.linear(h, weights[gate]), biases[gate])
			}
			update, reset := n.gate(d.activations[0], n.Add(of(h, 0), x[0])),
				n.gate(d.activations[0], n.Add(of(h, 1), x[1]))
			var recalled *eager.Tensor
			if n.flag("linear_before_reset") {
				recalled = n.Mul(reset, of(h, 2))
			} else {
				recalled = of(n.Mul(reset, h), 2)
			}
			candidate := n.gate(d.activations[1], n.Add(recalled, x[2]))
			return []*eager.Tensor{n.Add(candidate, n.Mul(update, n.Sub(h, candidate)))}
		})
}

// runLSTM has the gates in ONNX's order: input, output, forget, candidate.
func runLSTM(n *call, d direction) (*eager.Tensor, []*eager.Tensor) {
	if n.isUsual(d) {
		ours := func(t *eager.Tensor) *eager.Tensor { return n.reordered(t, d.width, 0, 2, 3, 1) }
		gates := n.Add(n.linear(d.x, ours(d.input)), ours(n.Add(d.inputBias, d.hiddenBias)))
		outputs, h, memory := n.LSTM(gates, ours(d.hidden), d.states[0], d.states[1], d.options())
		return outputs, []*eager.Tensor{h, memory}
	}
	gates := n.Add(n.linear(d.x, d.input), n.Add(d.inputBias, d.hiddenBias))
	return n.recur(d, gates, func(n *call, x *eager.Tensor, states []*eager.Tensor) []*eager.Tensor {
		parts := n.Split(n.Add(n.linear(states[0], d.hidden), x), 1, d.width, d.width, d.width, d.width)
		open := func(gate int, memory *eager.Tensor) *eager.Tensor {
			if d.peepholes != nil {
				parts[gate] = n.Add(parts[gate], n.Mul(memory, n.Slice(d.peepholes, 0, gate*d.width, (gate+1)*d.width)))
			}
			return n.gate(d.activations[0], parts[gate])
		}
		input, forget := open(0, states[1]), open(2, states[1])
		if n.flag("input_forget") {
			forget = n.Sub(like(input, 1), input)
		}
		memory := n.Add(n.Mul(forget, states[1]), n.Mul(input, n.gate(d.activations[1], parts[3])))
		return []*eager.Tensor{n.Mul(open(1, memory), n.activate(d.activations[2], memory)), memory}
	})
}
