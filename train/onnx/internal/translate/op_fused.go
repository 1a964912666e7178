package translate

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/format/onnxfile"
)

// ONNX Runtime's optimizers write these ops in place of several standard ones. Each is taken apart again,
// and pdev's compiler fuses what it can.

const microsoft = "com.microsoft."

var (
	_ = define(microsoft+"FusedConv", 1, "xw?wx", windowAttributes+`kernel_shape:ints group:int
		activation:Relu|Tanh|Sigmoid|LeakyRelu|HardSigmoid|Clip activation_params:floats`, fusedConv)
	_ = define(microsoft+"FusedGemm", 1, "ww?w", `alpha:float beta:float transA:int transB:int
		activation_alpha:float activation_beta:float activation_gamma:float activation:Relu|Tanh|Sigmoid|LeakyRelu|`+
		`HardSigmoid|Elu|Selu|Softplus|Softsign|ThresholdedRelu|ScaledTanh|ParametricSoftplus`, fusedGemm)
	_ = define(microsoft+"FusedMatMul", 1, "ww", "alpha:float transA:int transB:int transBatchA:int transBatchB:int",
		fusedMatMul)

	_ = define(microsoft+"Gelu", 1, "x", "", unary((*call).GeluExact))
	_ = define(microsoft+"BiasGelu", 1, "xw", "", func(n *call) *value { return n.biased((*call).GeluExact) })
	_ = define(microsoft+"FastGelu", 1, "x?w", "", func(n *call) *value { return n.biased((*call).Gelu) })
	_ = define(microsoft+"GemmFastGelu", 1, "ww?w", "", func(n *call) *value {
		y := n.plus(n.as("MatMul", n.in[:2]), n.input(2))
		return y.with(n.Gelu(y.t))
	})
	_ = define(microsoft+"BiasSplitGelu", 1, "xw", "", func(n *call) *value {
		x := n.plus(n.in[0], n.in[1])
		last := resolve(-1, x.rank())
		halves := n.parts(x, last, x.shape[last]/2, x.shape[last]/2)
		return n.binary(n.Mul, halves[0], halves[1].with(n.GeluExact(halves[1].t)))
	})
	_ = define(microsoft+"QuickGelu", 1, "x", "alpha:float", func(n *call) *value {
		return n.as("Swish", n.in, floatAttribute("alpha", n.number("alpha", 1.702)))
	})

	// The optimizers put this in the standard domain at any opset, as they do LayerNormalization.
	_ = defineMany("SimplifiedLayerNormalization", 1, "xw", "axis:int epsilon:float stash_type:int",
		func(n *call) []*value {
			_, inverse := n.statistics(norm{x: n.in[0], axes: n.lastAxes(), epsilon: n.epsilon()}, 1)
			return []*value{rmsNorm(n), inverse}
		})
	_ = defineMany(microsoft+"SkipLayerNormalization", 1, "xxw?ww", "epsilon:float", func(n *call) []*value {
		return n.skipNorm(norm{centred: true, bias: n.input(3)}, n.input(4))
	})
	_ = defineMany(microsoft+"SkipSimplifiedLayerNormalization", 1, "xxw?w", "epsilon:float", func(n *call) []*value {
		return n.skipNorm(norm{}, n.input(3))
	})
	_ = defineMany(microsoft+"EmbedLayerNormalization", 1, "k?kwwwwwkk", "epsilon:float mask_index_type:int", embedNorm)
)

// PartSigmoids gives the Sigmoid of a FusedGemm or a FusedConv a node of its own again. Training takes the logits
// from before a last Sigmoid, and replaces the layer that gives them.
func PartSigmoids(g *onnxfile.Graph) {
	taken := map[string]bool{}
	for _, n := range g.Nodes {
		for _, name := range slices.Concat(n.Inputs, n.Outputs) {
			taken[name] = true
		}
	}
	var nodes []*onnxfile.Node
	isActivation := func(a *onnxfile.Attribute) bool { return strings.HasPrefix(a.Name, "activation") }
	for _, n := range g.Nodes {
		nodes = append(nodes, n)
		op, fused := strings.CutPrefix(qualified(n), microsoft+"Fused")
		activation := (&node{Node: n}).attribute("activation")
		if !fused || op != "Gemm" && op != "Conv" || activation == nil || activation.String != "Sigmoid" ||
			len(n.Inputs) > 3 || len(n.Outputs) != 1 || taken[n.Outputs[0]+"_logits"] {
			continue
		}
		logits := []string{n.Outputs[0] + "_logits"}
		nodes = append(nodes, &onnxfile.Node{Op: "Sigmoid", Inputs: logits, Outputs: n.Outputs})
		n.Domain, n.Op, n.Outputs = "", op, slices.Clone(logits)
		n.Attributes = slices.DeleteFunc(n.Attributes, isActivation)
	}
	g.Nodes = nodes
}

// as applies a standard op, in its newest form, to some inputs, and returns its first output.
func (n *call) as(op string, in []*value, attributes ...*onnxfile.Attribute) *value {
	def := slices.MaxFunc(definitions[op], func(a, b *definition) int { return a.since - b.since })
	source := &onnxfile.Node{Op: op, Inputs: make([]string, len(in)), Outputs: []string{op}, Attributes: attributes}
	other := *n
	other.node, other.in = &node{Node: source, def: def}, in
	return other.applied()[0]
}

func floatAttribute(name string, v float64) *onnxfile.Attribute {
	return &onnxfile.Attribute{Name: name, Float: float32(v)}
}

func textAttribute(name, text string) *onnxfile.Attribute {
	return &onnxfile.Attribute{Name: name, String: text}
}

// plus is Add, where the second may be nil.
func (n *call) plus(a, b *value) *value {
	if b == nil {
		return a
	}
	return n.binary(n.Add, a, b)
}

func (n *call) biased(f unaryFunc) *value {
	x := n.plus(n.in[0], n.input(1))
	return x.with(f(n, x.t))
}

func fusedConv(n *call) *value {
	y, activation := n.plus(conv(n), n.input(3)), n.text("activation", "")
	if activation == "" {
		return y
	}
	names := map[string][]string{"LeakyRelu": {"alpha"}, "HardSigmoid": {"alpha", "beta"}, "Clip": {"min", "max"}}
	var attributes []*onnxfile.Attribute
	for i, name := range names[activation] {
		given := n.node.attribute("activation_params")
		if given == nil || len(given.Floats) != len(names[activation]) {
			failValue("%s needs %d activation_params", activation, len(names[activation]))
		}
		attributes = append(attributes, floatAttribute(name, float64(given.Floats[i])))
	}
	return n.as(activation, []*value{y}, attributes...)
}

func fusedGemm(n *call) *value {
	y, activation := gemm(n), n.text("activation", "")
	if activation == "" {
		return y
	}
	var attributes []*onnxfile.Attribute
	for _, name := range []string{"alpha", "beta", "gamma"} {
		if n.has("activation_" + name) {
			attributes = append(attributes, floatAttribute(name, n.number("activation_"+name, 0)))
		}
	}
	return n.as(activation, []*value{y}, attributes...)
}

// fusedFactors returns what a MatMul or a FusedMatMul multiplies, and its scale.
func (n *call) fusedFactors() (a, b *value, alpha float64) {
	factors := slices.Clone(n.in)
	for i, v := range factors {
		if n.flag(fmt.Sprintf("transBatch%c", 'A'+i)) && v.rank() > 2 {
			v = n.moved(v, 0, v.rank()-2)
		}
		if n.flag(fmt.Sprintf("trans%c", 'A'+i)) && v.rank() > 1 {
			v = n.swapped(v)
		}
		factors[i] = v
	}
	return factors[0], factors[1], n.number("alpha", 1)
}

func fusedMatMul(n *call) *value {
	a, b, alpha := n.fusedFactors()
	y := n.as("MatMul", []*value{a, b})
	if fused := n.spelledAttention(a, b); fused != nil {
		y = fused
	}
	return y.with(n.scale(y.t, alpha))
}

// statistics returns a norm's mean and the inverse of its deviation, if the node has one of these outputs.
func (n *call) statistics(o norm, outputs ...int) (mean, inverse *value) {
	if !slices.ContainsFunc(outputs, n.wants) {
		return nil, nil
	}
	axes := upTo(o.x.rank())[o.x.rank()-o.axes:]
	mean, variance := n.moments(o.x, axes)
	if !o.centred {
		variance = n.reduced(o.x.with(n.Square(o.x.t)), (*call).average, axes, true)
	}
	inverse = variance.with(n.Rsqrt(n.AddScalar(variance.t, o.epsilon)))
	return n.converted(mean, eager.Float32), n.converted(inverse, eager.Float32)
}

// skipNorm normalizes the sum of the input, a bias and the skipped input, in the order in which a product adds them.
func (n *call) skipNorm(o norm, bias *value) []*value {
	o.x, o.axes, o.gain = n.plus(n.plus(n.in[0], bias), n.in[1]), 1, n.in[2]
	o.x.needRank("the input", 2, 3)
	o.epsilon = n.number("epsilon", 1e-12)
	mean, inverse := n.statistics(o, 1, 2)
	return []*value{n.normalize(o), mean, inverse, o.x}
}

// embedNorm is the start of BERT. Its second output counts each row's tokens, for Attention's mask.
func embedNorm(n *call) []*value {
	ids, segments, words, places, kinds := n.in[0], n.input(1), n.input(2), n.input(3), n.input(4)
	ids.needRank("the tokens", 2, 2)
	if words == nil || places == nil || n.input(5) == nil || (segments == nil) != (kinds == nil) {
		failValue("it lacks a table or its gain")
	}
	positions := n.input(8)
	if positions == nil {
		positions = newValue(n.positions(ids.shape[1], 1, 2))
	}
	sum := n.plus(n.as("Gather", []*value{words, ids}), n.as("Gather", []*value{places, positions}))
	if segments != nil {
		sum = n.plus(sum, n.as("Gather", []*value{kinds, segments}))
	}
	counts := n.Fill(eager.Int32, 0, ids.shape[0])
	if mask := n.tensor(7); mask != nil {
		counts = n.Sum(n.Cast(n.Equal(mask, like(mask, 1)), eager.Int32), 1)
	}
	y := n.normalize(norm{sum, 1, true, n.number("epsilon", 1e-12), n.in[5], n.input(6)})
	return []*value{y, newValue(counts), sum}
}
