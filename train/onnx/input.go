package onnx

import (
	"math"
	"slices"

	"github.com/pdev/pdev/internal/format/onnxfile"
	"github.com/pdev/pdev/internal/runtime/array"
)

// PixelRange returns the values of black and of white in the images that the first input takes,
// if the file tells them: by its dtype, by ONNX's metadata for images, or by scaling them itself.
func (m *Model) PixelRange() (black, white float64, ok bool) {
	inputs := m.Inputs()
	if len(inputs) == 0 {
		return 0, 0, false
	}
	if inputs[0].DType != 0 && !inputs[0].DType.IsFloat() {
		return 0, 255, true
	}
	switch m.Metadata["Image.NominalPixelRange"] {
	case "NominalRange_0_255":
		return 0, 255, true
	case "NominalRange_16_235":
		return 16, 235, true
	case "Normalized_0_1":
		return 0, 1, true
	case "Normalized_1_1":
		return -1, 1, true
	}
	// What brings pixels to about ±1 shrinks bytes, or subtracts a mean that is over 1.
	scale, shift := m.draft().inputScaling(inputs[0].Name)
	switch {
	case scale == 1 && shift == 0, !(math.Abs(scale) > 0):
		return 0, 0, false
	case math.Abs(scale) < 0.1 || math.Abs(shift/scale) > 2:
		return 0, 255, true
	}
	return 0, 1, true
}

// inputScaling returns what the graph's first nodes do to an input x, as scale·x + shift for its first channel.
func (d *draft) inputScaling(name string) (scale, shift float64) {
	const mostSteps = 16
	scale = 1
	for range mostSteps {
		readers := slices.DeleteFunc(slices.Clone(d.Nodes), func(n *onnxfile.Node) bool {
			return n.Op == "Shape" || !slices.Contains(n.Inputs, name) || n.Op == "CastLike" && n.Inputs[0] != name
		})
		if len(readers) != 1 || len(readers[0].Outputs) == 0 {
			break
		}
		n := readers[0]
		by, isConstant := 0.0, false
		if len(n.Inputs) == 2 && (n.Inputs[0] == name || n.Op == "Add" || n.Op == "Mul") {
			by, isConstant = d.channelConstant(n.Inputs[1-slices.Index(n.Inputs, name)])
		}
		switch {
		case n.Op == "Resize" || slices.Contains(rearranging, n.Op):
		case isConstant && n.Op == "Add":
			shift += by
		case isConstant && n.Op == "Sub":
			shift -= by
		case isConstant && n.Op == "Mul":
			scale, shift = scale*by, shift*by
		case isConstant && n.Op == "Div":
			scale, shift = scale/by, shift/by
		default:
			return scale, shift
		}
		name = n.Outputs[0]
	}
	return scale, shift
}

// channelConstant returns the first element of a stored value that has at most one for each channel.
func (d *draft) channelConstant(name string) (float64, bool) {
	const mostChannels = 4
	passing := append([]string{"CastLike"}, rearranging...)
	for n := d.makers[name]; n != nil && slices.Contains(passing, n.Op); n = d.makers[name] {
		name = n.Inputs[0]
	}
	if n := d.makers[name]; n != nil && n.Op == "Constant" && len(n.Attributes) == 1 {
		switch a := n.Attributes[0]; a.Kind {
		case onnxfile.KindFloat:
			return float64(a.Float), true
		case onnxfile.KindInt:
			return float64(a.Int), true
		}
	}
	t, _ := d.storedAs(name)
	if t == nil || array.Size(t.Shape) == 0 || array.Size(t.Shape) > mostChannels {
		return 0, false
	}
	elements, err := d.stored[t].Elements()
	if err != nil {
		return 0, false
	}
	return array.Float(elements, 0), true
}
