package translate

import (
	"cmp"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/runtime/array"
)

// ONNX Runtime's quantizers write these ops. The products among them multiply integers. The rest are
// their standard ops between a dequantizing and a quantizing step, which a plan joins into one pass where it can.

const poolAttributes = windowAttributes + "kernel_shape:ints! ceil_mode:int count_include_pad:int channels_last:int"

var (
	_ = defineQLinear("Add", "kk?kkkkkk", "", 6, 0, 3)
	_ = defineQLinear("Mul", "kk?kkkkkk", "", 6, 0, 3)
	_ = defineQLinear("Sigmoid", "kk?kkk", "", 3, 0)
	_ = defineQLinear("LeakyRelu", "kk?kkk", "alpha:float", 3, 0)
	_ = defineQLinear("Softmax", "kk?kkk", "axis:int opset:int!", 3, 0)
	_ = defineQLinear("AveragePool", "kk?kkk", poolAttributes, 3, 0)
	_ = defineQLinear("GlobalAveragePool", "kkkkk", "channels_last:int", 3, 0)
	_ = defineInteger(microsoft+"QLinearWhere", 1, "kkkkkkkkk", "", 8, func(n *call) *value {
		y := where(n.taking(n.in[0], n.dequantized(n.codes(1, 2, 3)), n.dequantized(n.codes(4, 5, 6))))
		return n.quantized(y, n.codes(noZero, 7, 8))
	})
	_ = defineInteger(microsoft+"QLinearConcat", 1, "kkk*", "axis:int!", 1, qLinearConcat)

	_ = defineInteger(microsoft+"QLinearConv", 1, "kkkkkkkk?k", convAttributes+" channels_last:int", 7,
		func(n *call) *value {
			if n.flag("channels_last") {
				return n.withChannelsLast(qLinearConv)
			}
			return qLinearConv(n)
		})
	_ = defineInteger(microsoft+"NhwcMaxPool", 1, "k", windowAttributes+"kernel_shape:ints! ceil_mode:int", 0,
		func(n *call) *value {
			return n.taking(n.held(n.in[0], n.node.typeOf(0))).withChannelsLast(func(n *call) *value {
				if y := n.maxPoolOfBytes(); y != nil {
					return y
				}
				return maxPool(n)[0]
			})
		})

	_ = defineInteger(microsoft+"QGemm", 1, "kkkkkk?kkk", "alpha:float transA:int transB:int", 8, qGemm)
	_ = defineInteger(microsoft+"MatMulIntegerToFloat", 1, "kkkk?kkk", "", noZero, func(n *call) *value {
		return n.floatProduct(n.codes(0, 2, 4), n.codes(1, 3, 5), n.input(6))
	})
	_ = defineInteger(microsoft+"DynamicQuantizeMatMul", 1, "xkk?kk", "", noZero, func(n *call) *value {
		return n.floatProduct(n.fitted(n.in[0]), n.codes(1, 2, 3), n.input(4))
	})
	_ = defineManyInteger(microsoft+"DynamicQuantizeLSTM", 1, "xkk?kkxxkkkkk", recurrentAttributes+"input_forget:int",
		quantizedLSTM)
	_ = defineManyInteger(microsoft+"QAttention", 1, "kkkkk?kkkx", `num_heads:int! scale:float unidirectional:int
		mask_filter_value:float do_rotary:int past_present_share_buffer:int`, func(n *call) []*value {
		n.in[0].needRank("the input", 3, 3)
		qkv := n.floatProduct(n.codes(0, 3, 6), n.codes(1, 4, 7), n.in[2])
		return n.packedAttention(qkv, n.input(5), n.input(8), nil)
	})
	_ = defineManyInteger(microsoft+"QEmbedLayerNormalization", 1, "k?kkkkkkkkkkkkkkkkk", "epsilon:float", qEmbedNorm)
	_ = limit(microsoft+"QAttention", func(n *node) []string {
		return n.flagged("do_rotary", "past_present_share_buffer")
	})
)

// withChannelsLast applies an op on images to a first input that has its channels last, as the result has.
func (n *call) withChannelsLast(apply func(*call) *value) *value {
	in := slices.Clone(n.in)
	in[0].needRank("the images", 3, array.MaxRank)
	in[0] = n.moved(n.unpacked(in[0]), in[0].rank()-1, 1)
	y := apply(n.taking(in...))
	return n.moved(y, 1, y.rank()-1)
}

// standard applies a standard op with the node's own attributes, of which one may give the opset.
func (n *call) standard(op string, in ...*value) []*value {
	newest := slices.MaxFunc(definitions[op], func(a, b *definition) int { return cmp.Compare(a.since, b.since) })
	r, inner := *n.run, n.taking(in...)
	r.opset, inner.run = n.integer("opset", NewestOpset), &r
	return newest.apply(inner)
}

// defineQLinear adds the quantized form of a standard op. Each operand is three inputs: its codes, their scale
// and their zero point. The result's scale and zero point are the inputs from result on.
func defineQLinear(op, inputs, attributes string, result int, operands ...int) struct{} {
	return defineInteger(microsoft+"QLinear"+op, 1, inputs, attributes, result+1, func(n *call) *value {
		var in []*value
		for _, i := range operands {
			in = append(in, n.dequantized(n.codes(i, i+1, i+2)))
		}
		q := n.codes(noZero, result, result+1)
		if op == "Add" {
			if sum := n.quantizedSum(in, q); sum != nil {
				return sum
			}
		}
		channelsLast := n.flag("channels_last")
		if channelsLast {
			in[0] = n.moved(in[0], in[0].rank()-1, 1)
		}
		var y *value
		if op == "Softmax" && !n.has("axis") { // whose default differs from that of the old opsets
			y = n.along(in[0], -1, n.Softmax)
		} else {
			y = n.standard(op, in...)[0]
		}
		if channelsLast {
			y = n.moved(y, 1, y.rank()-1)
		}
		return n.quantized(y, q)
	})
}

func qLinearConcat(n *call) *value {
	if len(n.in)%3 != 2 {
		failShape("it has %d inputs, and takes two and then three for each part", len(n.in))
	}
	var parts []*value
	for i := 2; i < len(n.in); i += 3 {
		parts = append(parts, n.quantized(n.dequantized(n.codes(i, i+1, i+2)), n.codes(noZero, 0, 1)))
	}
	y := n.joined(n.integer("axis", 0), parts...)
	return y.with(y.t)
}

func qGemm(n *call) *value {
	a, b := n.codes(0, 1, 2), n.codes(3, 4, 5)
	a.x.needRank("a factor", 2, 2)
	b.x.needRank("a factor", 2, 2)
	if n.flag("transA") {
		a.x = n.swapped(n.unpacked(a.x))
	}
	sums, scales := n.matrixSums(a, b, n.flag("transB")), n.scalesOf(a, b)
	if n.input(7) == nil {
		return n.scaled(sums, n.input(6), scales)
	}
	return n.requantized(sums, n.input(6), scales, 7)
}

// floatProduct returns the product of what some codes stand for, plus a bias that may be nil. The scales broadcast
// as in the Mul that ONNX Runtime has fused, so a vector of either has one for each column.
func (n *call) floatProduct(a, b codes, bias *value) *value {
	return n.withBias(n.scaled(n.matrixSums(a, b, false), nil, n.sumScales(a, b, a.scale)), bias)
}

// qEmbedNorm has the inputs of [embedNorm], and then the scales and the zero points of its tables, gain and bias.
func qEmbedNorm(n *call) []*value {
	const plainInputs, weights = 8, 5
	if len(n.in) < plainInputs+2*weights {
		failShape("it lacks the scales or the zero points of its weights")
	}
	in := slices.Clone(n.in[:plainInputs])
	for i := range weights {
		if in[2+i] != nil {
			in[2+i] = n.dequantized(n.codes(2+i, plainInputs+i, plainInputs+weights+i))
		}
	}
	return embedNorm(n.taking(in...))
}

// quantizedLSTM dequantizes the weights, which are [directions, inputs, gates], and rounds nothing else.
func quantizedLSTM(n *call) []*value {
	const plainInputs = 8
	if n.input(plainInputs) == nil || n.input(plainInputs+2) == nil {
		failShape("it lacks the scales of its weights")
	}
	in := slices.Clone(n.in[:plainInputs])
	for i := 1; i <= 2; i++ {
		q := n.codes(i, plainInputs+2*i-2, plainInputs+2*i-1)
		q.x.needRank("its weights", 3, 3)
		byGate := func(v *value) *value {
			if v.size() == 1 {
				return v
			}
			return v.reshaped(q.x.shape[0], 1, v.size()/q.x.shape[0])
		}
		in[i] = n.swapped(n.binary(n.Mul, n.centred(q.x, byGate(q.zero), eager.Float32), byGate(q.scale)))
	}
	return n.standard("LSTM", in...)
}
