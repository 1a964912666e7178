package translate

import (
	"regexp"
	"slices"
	"strings"

	"github.com/pdev/pdev/internal/format/onnxfile"
	"github.com/pdev/pdev/internal/runtime/array"
)

// quantizedWeights gives the inputs at which quantized ops take weights and biases.
// Their other stored inputs are scales and zero points.
var quantizedWeights = map[string][]int{
	"QuantizeLinear": {0}, "DequantizeLinear": {0}, "MatMulInteger": {0, 1}, "ConvInteger": {1},
	"QLinearMatMul": {0, 3}, "QLinearConv": {3, 8}, "QLinearAdd": {0, 3}, "QLinearMul": {0, 3}, "QGemm": {3, 6},
	"DynamicQuantizeMatMul": {1, 4}, "MatMulIntegerToFloat": {1, 6}, "QAttention": {1, 2},
	"DynamicQuantizeLSTM": {1, 2, 3}, "MatMulNBits": {1, 5}, "GatherBlockQuantized": {0},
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
			case n.Op == "MatMulNBits" && i == 1:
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
