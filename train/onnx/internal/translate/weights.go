package translate

import (
	"math"
	"regexp"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/format/onnxfile"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/train/onnx/internal/pytorch"
)

// ONNX stores weights and constants alike. This file tells them apart: by the notes that
// PyTorch's new exporter leaves, and else by how a tensor is used and what it holds.

// use is a set of the ways in which a value's elements are used.
type use uint8

const (
	asWeight    use = 1 << iota // of a layer
	asOperand                   // of other arithmetic
	asAngle                     // of a sine or a cosine, perhaps after a product with positions
	asStatistic                 // of a BatchNorm
	asScale                     // what is subtracted or divided by, which is usually a mean or a deviation
	asLayer                     // a weight of an op that takes little else, as a convolution does
)

// Judge tells the weights among a model's initializers.
type Judge struct {
	uses     map[string]use
	makers   map[string]*node
	declared map[string]bool // whether it was a parameter, where the file says
	pytorch  bool
}

// Judge returns a judge of the model that p was compiled from.
func (p *Program) Judge(m *onnxfile.Model, sources map[string]pytorch.Source) *Judge {
	j := &Judge{uses: map[string]use{}, makers: map[string]*node{}, declared: map[string]bool{}}
	j.pytorch = m.Producer == pytorch.Producer
	for name, s := range sources {
		if s.Stated {
			j.declared[name] = s.Parameter
		}
	}
	if m.Producer == Producer {
		for _, t := range m.Graph.Initializers {
			j.declared[t.Name] = true
		}
	}
	j.visit(p.main)
	return j
}

// Producer names pdev in the files that it exports, whose initializers are its variables.
const Producer = "pdev"

// Hoist makes initializers of the float Constant nodes in a graph that has no initializer,
// since some exporters, such as Paddle's, store their weights that way.
func Hoist(m *onnxfile.Model) {
	const firstVersion = 4 // before which an initializer must also be an input
	g := m.Graph
	if len(g.Initializers) > 0 || m.IRVersion < firstVersion || m.Producer == Producer ||
		m.Producer == pytorch.Producer {
		return
	}
	taken := map[string]bool{"": true}
	for _, v := range slices.Concat(g.Inputs, g.Outputs) {
		taken[v.Name] = true
	}
	g.Nodes = slices.DeleteFunc(g.Nodes, func(n *onnxfile.Node) bool {
		if n.Op != "Constant" || !isStandard(n.Domain) || len(n.Inputs) > 0 || len(n.Outputs) != 1 ||
			len(n.Attributes) != 1 || taken[n.Outputs[0]] {
			return false
		}
		a := n.Attributes[0]
		if a.Name != "value" || a.Tensor == nil || !a.Tensor.Type.DType().IsFloat() || len(a.Tensor.Shape) == 0 {
			return false
		}
		a.Tensor.Name, g.Initializers = n.Outputs[0], append(g.Initializers, a.Tensor)
		return true
	})
}

var (
	constantName = regexp.MustCompile(`(?i)(^|[./:])_?(mean|std|running_mean|running_var|\w*inv_freq|freqs?\w*|` +
		`(cos|sin)(_cached?)?|(\w+_)?mask|\w*window)$`)
	weightName = regexp.MustCompile(`(?i)(^|[./_])(weight|bias)$`)
)

// visit finds the uses of a graph's values, from its outputs back.
func (j *Judge) visit(g *graph) {
	for _, n := range g.nodes {
		for _, name := range n.Outputs {
			j.makers[name] = n
		}
	}
	for _, name := range g.outputs {
		j.uses[name] |= asOperand
	}
	for _, n := range slices.Backward(g.nodes) {
		var after use
		for _, name := range n.Outputs {
			after |= j.uses[name]
		}
		for _, body := range n.bodies {
			j.visit(body)
		}
		for i, name := range n.Inputs {
			if name != "" && after != 0 {
				j.uses[name] |= j.useBy(n, i, after)
			}
		}
	}
}

// useBy returns how a node uses input i, given how its outputs are used.
func (j *Judge) useBy(n *node, i int, after use) use {
	madeBy := func(input int, ops ...string) bool {
		maker := j.makers[n.Inputs[input]]
		return maker != nil && slices.Contains(ops, maker.Op)
	}
	role := n.role(i)
	switch {
	case n.Op == "BatchNormalization" && i >= 3:
		return asStatistic
	case n.Op == "InstanceNormalization" && i > 0 && madeBy(0, "Reshape") && !weightName.MatchString(n.Inputs[i]):
		return 0 // the ones and zeros in PyTorch's spelling of GroupNorm
	case n.Op == "Sin" || n.Op == "Cos":
		return asAngle
	case role == roleMoved, role == roleList:
		return after
	case after == asAngle && slices.Contains([]string{"Mul", "Div", "MatMul", "Einsum"}, n.Op):
		return after
	case role == roleWeight && n.Op != "MatMul" && n.Op != "Einsum":
		return asWeight | asLayer
	case role == roleWeight, n.Op == "Add" && len(n.Inputs) == 2 && madeBy(1-i, "MatMul", "Conv"):
		return asWeight
	case (n.Op == "Sub" || n.Op == "Div") && i == 1, after == asScale && role == roleData:
		return asScale
	case role == roleData:
		return asOperand
	}
	return 0
}

// IsWeight reports whether an initializer of the main graph, with these elements, is something to learn.
func (j *Judge) IsWeight(t *onnxfile.Tensor, elements eager.Buffer) bool {
	if !t.Type.DType().IsFloat() || !j.mayBeWeight(t) {
		return false
	}
	isNamed := weightName.MatchString(t.Name) || j.pytorch && pytorch.IsLayers(t.Name)
	return j.declared[t.Name] || isNamed || !isMask(elements) && !isSinusoid(elements)
}

// mayBeWeight is the part of [Judge.IsWeight] that needs no elements.
func (j *Judge) mayBeWeight(t *onnxfile.Tensor) bool {
	uses, size := j.uses[t.Name], array.Size(t.Shape)
	if size == 0 || uses&asStatistic != 0 {
		return false
	}
	if is, stated := j.declared[t.Name]; stated {
		return is
	}
	switch {
	case j.pytorch && pytorch.IsLayers(t.Name) && uses != 0:
		return true
	case uses&(asWeight|asOperand) == 0 || constantName.MatchString(t.Name):
		return false
	}
	return weightName.MatchString(t.Name) || len(t.Shape) > 0 && (uses&asWeight != 0 || size > 1)
}

// IsGuess reports whether [Judge.IsWeight] could be wrong about an initializer in a way that changes training.
func (j *Judge) IsGuess(t *onnxfile.Tensor) bool {
	uses := j.uses[t.Name]
	_, stated := j.declared[t.Name]
	switch {
	case stated || !t.Type.DType().IsFloat() || uses == 0 || uses&asStatistic != 0:
		return false
	case weightName.MatchString(t.Name) || pytorch.IsLayers(t.Name):
		return false
	case j.pytorch && !pytorch.IsInvented(t.Name): // the module held it, as a parameter or as a buffer
		return true
	}
	return uses&asLayer == 0 && array.Size(t.Shape) > 1
}

// isMask reports a matrix of zeros and ones, or anything with a fill value.
func isMask(b eager.Buffer) bool {
	zeros, ones := 0, 0
	for i := range b.Size() {
		switch v := array.Float(b, i); {
		case v <= -1e4:
			return true
		case v == 0:
			zeros++
		case v == 1:
			ones++
		default:
			return false
		}
	}
	return len(b.Shape) > 1 && zeros > 0 && ones > 0
}

// isSinusoid reports a table of positions whose first column is the sine or the cosine of the row's number.
func isSinusoid(b eager.Buffer) bool {
	const rows, tolerance = 4, 1e-3
	if len(b.Shape) < 2 || b.Size()/b.Shape[len(b.Shape)-1] < rows {
		return false
	}
	return slices.ContainsFunc([]func(float64) float64{math.Sin, math.Cos}, func(f func(float64) float64) bool {
		return !slices.ContainsFunc(upTo(rows), func(row int) bool {
			return !(math.Abs(array.Float(b, row*b.Shape[len(b.Shape)-1])-f(float64(row))) < tolerance)
		})
	})
}
