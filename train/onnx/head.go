package onnx

import (
	"errors"
	"fmt"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/format/onnxfile"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/train/nn"
)

// WithHead returns the model with a new last layer of so many outputs: the product or convolution
// that the first output comes from. Its weights keep their names, and start as those of [nn.NewLinear].
// The other parameters are shared with m. A last Sigmoid becomes a Softmax, if there are several outputs.
func (m *Model) WithHead(init *nn.Initializer, outputs int) (*Model, error) {
	d := m.draft()
	h, err := d.findHead()
	if err != nil {
		return nil, err
	}
	inputs := array.Size(h.weight.Shape) / h.outputs()
	fresh, c := nn.NewLinear(init, inputs, outputs), eager.NewContext()
	weight := c.Read(fresh.Weight.Variable)
	if h.axis == 1 {
		weight = c.Transpose(weight, 1, 0)
	}
	weight = c.Cast(c.Reshape(weight, array.WithDim(h.weight.Shape, h.axis, outputs)...), h.weight.Type.DType())
	if err := weight.Err(); err != nil {
		return nil, err
	}
	d.replace(h.weight, weight)
	for _, bias := range h.biases {
		axis := len(bias.Shape) - 1
		if h.Op == "Conv" { // whose channels come before the image's axes, if the bias has those
			axis = max(axis-(len(h.weight.Shape)-2), 0)
		}
		shape := array.WithDim(bias.Shape, axis, outputs)
		d.replace(bias, c.Cast(c.Reshape(c.Read(fresh.Bias.Variable), shape...), bias.Type.DType()))
	}
	for _, n := range h.tail {
		d.refit(n, h, outputs)
	}
	d.forgetShapes(h, outputs)
	return d.model()
}

// head is a graph's last layer.
type head struct {
	*onnxfile.Node
	weight *onnxfile.Tensor
	axis   int // of the weight, along which the outputs lie
	biases []*onnxfile.Tensor
	tail   []*onnxfile.Node // from the first output back to the layer
}

func (h head) outputs() int { return h.weight.Shape[h.axis] }

// channelwise ops treat each of a layer's outputs alike, however many there are.
var channelwise = slices.Concat(rearranging, []string{
	"Softmax", "LogSoftmax", "Sigmoid", "Exp", "Log", "Relu", "Clip", "Resize",
	"ReduceMean", "GlobalAveragePool", "GlobalMaxPool", "AveragePool", "MaxPool",
})

var errNoHead = fmt.Errorf("%w: the graph's first output does not come from a layer that can be replaced",
	errors.ErrUnsupported)

func (d *draft) findHead() (h head, err error) {
	n := d.makers[d.Outputs[0].Name]
	for n != nil && !slices.Contains([]string{"Gemm", "MatMul", "Conv"}, n.Op) {
		if len(n.Inputs) == 0 {
			return h, errNoHead
		}
		next := n.Inputs[0]
		switch {
		case slices.Contains(channelwise, n.Op):
		case n.Op == "Add" || n.Op == "Mul" || n.Op == "Div":
			other := n.Inputs[1]
			if t, _ := d.storedAs(next); t != nil {
				next, other = other, next
			}
			t, _ := d.storedAs(other)
			isBias := t != nil && n.Op == "Add" && len(t.Shape) > 0
			if t == nil || !isBias && array.Size(t.Shape) != 1 {
				return h, errNoHead
			}
			if isBias {
				h.biases = append(h.biases, t)
			}
		default:
			return h, errNoHead
		}
		h.tail, n = append(h.tail, n), d.makers[next]
	}
	if n == nil || n.Int("group", 1) != 1 {
		return h, errNoHead
	}
	var transposed bool
	h.Node = n
	h.weight, transposed = d.storedAs(n.Inputs[1])
	if h.weight == nil || !d.stored[h.weight].IsWeight() || len(h.weight.Shape) < 2 ||
		array.Size(h.weight.Shape) == 0 {
		return h, errNoHead
	}
	if n.Op != "Conv" && transposed == (n.Int("transB", 0) != 0) {
		h.axis = 1
	}
	if len(n.Inputs) > 2 {
		if bias, _ := d.storedAs(n.Inputs[2]); bias != nil && len(bias.Shape) > 0 {
			h.biases = append(h.biases, bias)
		}
	}
	for _, t := range append(h.biases, h.weight) {
		isWhole := t == h.weight || array.Size(t.Shape) == h.outputs()
		if !isWhole || d.initializer(t.Name) != t || d.isShared(t.Name) { // as a tied head has two
			return h, errNoHead
		}
	}
	return h, nil
}

// storedAs returns the stored tensor that a value is, perhaps cast or as a transposed matrix, or nil.
func (d *draft) storedAs(name string) (t *onnxfile.Tensor, transposed bool) {
	for n := d.makers[name]; n != nil; n = d.makers[name] {
		switch {
		case n.Op == "Constant" && len(n.Attributes) == 1:
			return n.Attributes[0].Tensor, transposed
		case n.Op == "Transpose":
			transposed = !transposed
		case n.Op == "Cast" && onnxfile.Type(n.Int("to", 0)).DType().IsFloat(): // as of a half to float32
		case n.Op != "Identity":
			return nil, false
		}
		name = n.Inputs[0]
	}
	return d.initializer(name), transposed
}

// isShared reports whether several nodes read a stored tensor, or what [draft.storedAs] sees through.
func (d *draft) isShared(name string) bool {
	readers := slices.DeleteFunc(slices.Clone(d.Nodes), func(n *onnxfile.Node) bool {
		return n.Op == "Shape" || !slices.Contains(n.Inputs, name)
	})
	if len(readers) != 1 {
		return true
	}
	result := readers[0].Outputs[0]
	t, _ := d.storedAs(result)
	return t != nil && d.isShared(result)
}

// refit changes a node behind the head that relies on the number of outputs.
func (d *draft) refit(n *onnxfile.Node, h head, outputs int) {
	switch {
	case n.Op == "Sigmoid" && outputs > 1:
		axis := &onnxfile.Attribute{Name: "axis", Kind: onnxfile.KindInt, Int: -1}
		if h.Op == "Conv" {
			axis.Int = 1
		}
		n.Op, n.Attributes = "Softmax", []*onnxfile.Attribute{axis}
	case n.Op == "Reshape":
		n.Inputs[1] = d.resizedShape(n.Inputs[1], true, h.outputs(), outputs)
	case n.Op == "Resize" && len(n.Inputs) == 4 && n.Inputs[3] != "":
		n.Inputs[3] = d.resizedShape(n.Inputs[3], true, h.outputs(), outputs)
	case n.Op == "Squeeze" && h.outputs() == 1 && h.Op != "Conv":
		n.Op, n.Inputs, n.Attributes = "Identity", n.Inputs[:1], nil
	}
}

// resizedShape returns a list of sizes in which the first constant that is from has become to.
// The size of the batch stays, if the list begins with that.
func (d *draft) resizedShape(name string, hasBatch bool, from, to int) string {
	resized := fmt.Sprint(name, ":", len(d.Nodes))
	if n := d.makers[name]; n != nil && n.Op == "Concat" {
		for i, part := range n.Inputs {
			if changed := d.resizedShape(part, i == 0, from, to); changed != part {
				own := *n
				own.Name, own.Inputs, own.Outputs = "", slices.Clone(n.Inputs), []string{resized + ":all"}
				own.Inputs[i], d.Nodes = changed, slices.Insert(d.Nodes, slices.Index(d.Nodes, n), &own)
				return own.Outputs[0]
			}
		}
	}
	t, _ := d.storedAs(name)
	if t == nil || d.stored[t].Constant == nil || array.Size(t.Shape) > array.MaxRank {
		return name
	}
	sizes, _ := eager.ToSlice[int64](d.stored[t].Constant) // of which another dtype has none
	for i, size := range sizes {
		if size == int64(from) && (i > 0 || !hasBatch) {
			sizes[i] = int64(to)
			return d.constant(resized, eager.FromSlice(sizes))
		}
	}
	return name
}

// forgetShapes drops what the file says of the values behind the head, and corrects its outputs.
func (d *draft) forgetShapes(h head, outputs int) {
	behind := map[string]bool{h.weight.Name: true}
	for _, t := range h.biases {
		behind[t.Name] = true
	}
	for _, n := range d.Nodes { // which ONNX has in order
		if slices.ContainsFunc(n.Inputs, func(name string) bool { return behind[name] }) {
			for _, name := range n.Outputs {
				behind[name] = name != ""
			}
		}
	}
	d.Values = slices.DeleteFunc(d.Values, func(v *onnxfile.Value) bool {
		return behind[v.Name] && d.makers[v.Name] != nil
	})
	for i, v := range d.Outputs {
		if !behind[v.Name] || len(v.Shape) == 0 {
			continue
		}
		v.Shape = slices.Clone(v.Shape)
		axis := len(v.Shape) - 1
		if h.Op == "Conv" && axis > 0 && v.Shape[1].Size == h.outputs() {
			axis = 1
		}
		switch {
		case axis > 0 && v.Shape[axis].Size == h.outputs():
			v.Shape[axis].Size = outputs
		case i == 0 && axis == 0 && h.outputs() == 1: // which was squeezed
			v.Shape = append(v.Shape, onnxfile.Dim{Size: outputs})
		}
	}
}
