package export

import (
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/format/onnxfile"
)

// pdev's recurrent ops take what the input adds to the gates, and ONNX's make that themselves.
var _ = defineMany(map[string]func(n *operation) []string{
	"LSTM": func(n *operation) []string {
		zeros := n.zeros(n.in[1].Shape()[0])
		return n.recurrent("LSTM", n.in[0], zeros, []int{0, 3, 1, 2}, 2)
	},
	"GRU": func(n *operation) []string {
		// Context.GRU splits the gates, and puts the candidate's hidden bias between the parts.
		joined := n.madeBy(n.in[0], "Concat")
		if joined == nil || len(joined.in) != 3 {
			return nil
		}
		split, candidate := n.madeBy(joined.in[2], "Split"), n.madeBy(joined.in[1], "BroadcastLike")
		if split == nil || candidate == nil {
			return nil
		}
		width := n.in[1].Shape()[1]
		gates := n.zeros(2 * width)
		if sum := n.madeBy(joined.in[0], "Add"); sum != nil {
			gates = sum.x(1)
		}
		bias := n.with("Concat", "axis", 0, gates, n.op("Expand", candidate.x(0), n.ints(width)))
		return n.recurrent("GRU", split.in[0], bias, []int{1, 0, 2}, 1, attribute("linear_before_reset", true))
	},
	"RNN":     plainRecurrent("Tanh"),
	"ReluRNN": plainRecurrent("Relu"),
})

func plainRecurrent(activation string) func(n *operation) []string {
	return func(n *operation) []string {
		zeros := n.zeros(n.in[1].Shape()[0])
		return n.recurrent("RNN", n.in[0], zeros, []int{0}, 1, attribute("activations", []string{activation}))
	}
}

func (n *operation) zeros(shape ...int) string { return n.op("Expand", n.number(0), n.ints(shape...)) }

// projection returns x, the weight and the bias that the gates are made of. If they are
// no linear layer's result, that is the gates and an identity.
func (n *operation) projection(gates *eager.Tensor) (x, weight, bias string) {
	size, product, bias := gates.Shape()[2], gates, ""
	if sum := n.madeBy(gates, "Add", "BiasAdd"); sum != nil && sum.in[1].Rank() == 1 && sum.in[1].Shape()[0] == size {
		product, bias = sum.in[0], sum.x(1)
	} else {
		bias = n.zeros(size)
	}
	p := n.madeBy(product, "MatMul")
	if p == nil || p.in[0].Rank() != 3 || p.in[1].Rank() != 2 || setting[bool](p, "transposeA") {
		return n.name(product), n.op("EyeLike", n.zeros(size, size)), bias
	}
	weight = p.x(1)
	if !setting[bool](p, "transposeB") {
		weight = n.swapped(weight, 2)
	}
	return p.x(0), weight, bias
}

// recurrent adds an LSTM, a GRU or an RNN. order gives, for each of ONNX's gates, its place among pdev's.
func (n *operation) recurrent(op string, gates *eager.Tensor, hiddenBias string, order []int, states int,
	attributes ...*onnxfile.Attribute) []string {
	width, first := n.in[1].Shape()[1], n.ints(0)
	reordered := func(x string) string {
		parts := n.add("Split", []string{x}, len(order), attribute("num_outputs", len(order)))
		sorted := make([]string, len(order))
		for i, place := range order {
			sorted[i] = parts[place]
		}
		return n.op("Unsqueeze", n.with("Concat", "axis", 0, sorted...), first)
	}
	x, weight, bias := n.projection(gates)
	inputs := []string{n.transpose(x, 1, 0, 2), reordered(weight), reordered(n.x(1)),
		n.with("Concat", "axis", 1, reordered(bias), reordered(hiddenBias)), ""}
	if lengths := 2 + states; len(n.in) > lengths {
		inputs[4] = n.cast(n.x(lengths), eager.Int32)
	}
	for i := range states {
		inputs = append(inputs, n.op("Unsqueeze", n.x(2+i), first))
	}
	attributes = append(attributes, attribute("hidden_size", width))
	if setting[bool](n, "reverse") {
		attributes = append(attributes, attribute("direction", "reverse"))
	}
	out := n.add(op, inputs, 1+states, attributes...)
	out[0] = n.transpose(n.op("Squeeze", out[0], n.ints(1)), 1, 0, 2)
	for i := 1; i < len(out); i++ {
		out[i] = n.op("Squeeze", out[i], first)
		if inputs[4] != "" { // ONNX Runtime gives an empty sequence a state of zeros
			empty := n.op("Equal", n.op("Unsqueeze", inputs[4], n.ints(1)), n.constant(eager.Scalar[int32](0)))
			out[i] = n.op("Where", empty, n.x(1+i), out[i])
		}
	}
	return out
}
