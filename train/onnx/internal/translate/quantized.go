package translate

import (
	"regexp"
	"slices"
	"strings"

	"github.com/pdev/pdev/internal/format/onnxfile"
	"github.com/pdev/pdev/internal/quantized"
	"github.com/pdev/pdev/internal/runtime/array"
)

// quantizedWeights gives the inputs at which quantized ops take weights and biases.
// Their other stored inputs are scales and zero points.
var quantizedWeights = map[string][]int{
	"QuantizeLinear": {0}, "DequantizeLinear": {0}, "MatMulInteger": {0, 1}, "ConvInteger": {1},
	"QLinearMatMul": {0, 3}, "QLinearConv": {3, 8}, "QLinearAdd": {0, 3}, "QLinearMul": {0, 3}, "QGemm": {3, 6},
	"DynamicQuantizeMatMul": {1, 4}, "MatMulIntegerToFloat": {1, 6}, "QAttention": {1, 2},
	"DynamicQuantizeLSTM": {1, 2, 3}, "MatMulNBits": {1, 5}, "MatMulBnb4": {1}, "GatherBlockQuantized": {0},
}

var quantizationSetting = regexp.MustCompile(`_(scales?|zero_points?)$`)

// Quantized returns, for each initializer that serves quantization, how many weights it holds.
func Quantized(g *onnxfile.Graph) map[string]int {
	stored, sizes := map[string]*onnxfile.Tensor{}, map[string]int{}
	for _, t := range g.Initializers {
		stored[t.Name] = t
	}
	for _, n := range g.Nodes {
		places, isQuantized := quantizedWeights[n.Op]
		for i, name := range n.Inputs {
			t := stored[name]
			switch {
			case t == nil:
			case (n.Op == "MatMulNBits" || n.Op == "MatMulBnb4") && i == 1:
				sizes[name] = int(n.Int("K", 0) * n.Int("N", 0))
			case slices.Contains(places, i):
				sizes[name] = array.Size(t.Shape)
			case isQuantized:
				sizes[name] = 0
			case n.Op == "Gather" && i == 0 && len(t.Shape) == 2 && strings.HasSuffix(t.Type.String(), "int8"):
				sizes[name] = array.Size(t.Shape)
			}
		}
	}
	if len(sizes) > 0 { // dynamic quantization multiplies its scales with plain ops
		for name := range stored {
			if quantizationSetting.MatchString(name) &&
				stored[quantizationSetting.ReplaceAllString(name, "_quantized")] != nil {
				sizes[name] = 0
			}
		}
	}
	return sizes
}

// RoundsActivations reports whether the main graph quantizes what it computes. No gradient passes such a node.
func (p *Program) RoundsActivations() bool {
	return slices.ContainsFunc(p.main.nodes, func(n *node) bool {
		zero, isInteger := integerOps[qualified(n.Node)]
		return isInteger && zero != noZero || strings.HasPrefix(n.Op, "DynamicQuantize")
	})
}

// Layouts returns, for each initializer of integers that only one product reads, the order in which it does.
// A model that is loaded so holds its weights once. A wrong layout costs only time and memory.
func (p *Program) Layouts() map[string]quantized.Layout {
	g, layouts := p.main, map[string]quantized.Layout{}
	readers, makers := map[string]*node{}, map[string]*node{}
	for _, n := range g.nodes {
		for _, name := range n.Inputs {
			if g.readers[name] == 1 {
				readers[name] = n
			}
		}
		for _, name := range n.Outputs {
			makers[name] = n
		}
	}
	for _, t := range g.stored {
		n := readers[t.Name]
		if n == nil || t.Type.Held() != array.Uint8 || array.Size(t.Shape) <= smallKnown {
			continue
		}
		var layout quantized.Layout
		is := func(input int, ops ...string) bool {
			return slices.Contains(ops, n.Op) && slices.Index(n.Inputs, t.Name) == input
		}
		switch {
		case is(1, "MatMulInteger", "MatMulIntegerToFloat", "DynamicQuantizeMatMul", "QAttention"),
			is(3, "QLinearMatMul", "QGemm"):
			layout = matrixLayout(t.Shape, n.Int("transB", 0) != 0)
		case is(1, "ConvInteger"), is(3, "QLinearConv"):
			layout = n.filterLayout(t.Shape)
		case is(1, "MatMulNBits"):
			layout = n.denseLayout()
		case is(0, "DequantizeLinear") && len(n.Outputs) == 1 && readers[n.Outputs[0]] != nil:
			layout = dequantizedLayout(t, n, readers[n.Outputs[0]], makers)
		}
		if layout != nil && layout.Valid() && layout.WeightBytes() == array.Size(t.Shape) &&
			layout.PackedBytes() <= 2*layout.WeightBytes() { // and a narrow one, which would be mostly padding, is not
			layouts[t.Name] = layout
		}
	}
	return layouts
}

// dequantizedLayout returns the layout for weights that a node dequantizes for a product, or nil.
func dequantizedLayout(t *onnxfile.Tensor, dequantizer, product *node, makers map[string]*node) quantized.Layout {
	if slices.Index(product.Inputs, dequantizer.Outputs[0]) != 1 {
		return nil
	}
	left, block := makers[product.Inputs[0]], int(dequantizer.Int("block_size", 0))
	inBytes := left != nil && left.Op == "DequantizeLinear" && block == 0 &&
		(left.typeOf(0) == 0 || left.typeOf(0).Bits() <= 8)
	switch transposed := product.Int("transB", 0) != 0; {
	case product.Op == "Conv" && inBytes:
		return product.filterLayout(t.Shape)
	case product.Op != "MatMul" && product.Op != "Gemm":
		return nil
	case inBytes:
		return matrixLayout(t.Shape, transposed)
	default:
		return blockLayout(t.Shape, t.Type, transposed, int(dequantizer.Int("axis", 1)), block)
	}
}
