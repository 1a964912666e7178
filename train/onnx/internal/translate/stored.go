package translate

import (
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/elements"
	"github.com/pdev/pdev/internal/format/onnxfile"
	"github.com/pdev/pdev/internal/quantized"
	"github.com/pdev/pdev/train/nn"
)

// Stored is a tensor of the file, once it is loaded: a constant or a parameter.
type Stored struct {
	Constant  *eager.Tensor
	Parameter *nn.Parameter

	// Packed is set if the Constant is integers of the Shape, in that layout.
	Packed quantized.Layout
	Shape  []int
	// ByColumns says that the file has a matrix of weights as [inputs, outputs]. A Constant of a stored dtype, and
	// an Adapter, have the outputs first.
	ByColumns bool
	Adapter   *nn.LoRA
}

// IsWeight reports a parameter, or a matrix that would be one if it had not been given a stored dtype.
func (s Stored) IsWeight() bool { return s.Parameter != nil || s.Constant.DType().IsStored() }

// Snapshot reads the tensor's variables. It returns a function that gives the tensor as the file would have had it
// then, with the adapter added in.
func (s Stored) Snapshot(c *eager.Context) func() *eager.Tensor {
	x := s.Constant
	if s.Parameter != nil {
		x = c.Read(s.Parameter.Variable)
	}
	var a, b *eager.Tensor
	if s.Adapter != nil {
		a, b = c.Read(s.Adapter.A.Variable), c.Read(s.Adapter.B.Variable)
	}
	return func() *eager.Tensor {
		c, y := eager.NewContext(), x
		turned := func(matrix *eager.Tensor) *eager.Tensor {
			if s.ByColumns {
				return c.Transpose(matrix, 1, 0)
			}
			return matrix
		}
		if s.Packed != nil {
			y = quantized.Unpack(c, s.Packed, x, s.Shape...)
		} else if x.DType().IsStored() {
			y = turned(c.Cast(x, eager.Float32))
		}
		if a != nil {
			y = c.Add(y, turned(c.Scale(c.MatMul(b, a), s.Adapter.Scale)))
		}
		return y
	}
}

// Elements returns a copy of the elements as they are now.
func (s Stored) Elements() (eager.Buffer, error) {
	return elements.Of(s.Snapshot(eager.NewContext())())
}

// initializer returns a tensor of the file as a value.
func (r *run) initializer(c *eager.Context, s Stored) (v *value) {
	switch {
	case s.Parameter != nil:
		v = newValue(c.Read(s.Parameter.Variable))
	case s.Packed != nil:
		return &value{t: s.Constant, shape: s.Shape, coding: coding{packed: s.Packed}}
	case !s.Constant.DType().IsStored():
		return known(s.Constant)
	case s.ByColumns:
		v = permuted(s.Constant, []int{1, 0})
	default:
		v = newValue(s.Constant)
	}
	if s.Adapter != nil {
		if r.adapters == nil {
			r.adapters = map[*eager.Tensor]*nn.LoRA{}
		}
		r.adapters[v.t] = s.Adapter
	}
	return v
}

// Use is a set of the ways in which a graph uses a matrix.
type Use uint8

// The uses.
const (
	ByRows    Use = 1 << iota // as a product's weights, with a row for each output
	ByColumns                 // or with a column for each
	AsTable                   // whose rows are gathered
	Otherwise
)

// Uses returns how the main graph uses each value, if that is a matrix.
func (p *Program) Uses() map[string]Use {
	uses := map[string]Use{}
	for _, name := range p.main.outputs {
		uses[name] = Otherwise
	}
	for _, n := range slices.Backward(p.main.nodes) {
		var after Use
		for _, name := range n.Outputs {
			after |= uses[name]
		}
		for i, name := range n.Inputs {
			uses[name] |= n.useOf(i, after)
		}
		for _, body := range n.bodies {
			for _, name := range body.captures {
				uses[name] |= Otherwise
			}
		}
	}
	return uses
}

// useOf returns how a node uses a matrix as input i, given how its result is used.
func (n *node) useOf(i int, after Use) Use {
	keepsFloats := n.Op == "Cast" && onnxfile.Type(n.Int("to", 0)).DType() == eager.Float32 &&
		(n.result == 0 || n.result == n.typeOf(0))
	isGemm := (n.Op == "Gemm" || n.Op == "FusedGemm") && i == 1 && n.Int("transA", 0) == 0
	switch perm := (&call{node: n}).integers("perm"); {
	case isGemm && n.Int("transB", 0) != 0:
		return ByRows
	case isGemm, i == 1 && (n.Op == "MatMul" || qualified(n.Node) == microsoft+"Attention"):
		return ByColumns
	case n.Op == "EmbedLayerNormalization" && 2 <= i && i <= 4:
		return AsTable
	case n.Op == "Shape":
		return 0
	case n.Op == "Identity", keepsFloats && i == 0:
		return after
	case n.Op == "Transpose" && (perm == nil || slices.Equal(perm, []int{1, 0})) && after&^(ByRows|ByColumns) == 0:
		return after&ByRows<<1 | after&ByColumns>>1
	case n.Op == "Gather" && i == 0 && n.Int("axis", 0) == 0:
		return AsTable
	}
	return Otherwise
}

// takesStored reports whether input i may keep its stored dtype.
func (n *call) takesStored(i int) bool {
	use := n.node.useOf(i, 0)
	return use != Otherwise && n.in[i].rank() == 2 && (use != AsTable || n.in[i].perm == nil)
}

// isSpecial reports weights that have a stored dtype or an adapter, which only [call.matMul] can take.
func (n *call) isSpecial(weights *value) bool {
	return weights.dtype().IsStored() || n.adapters[weights.t] != nil
}

// adapted adds to y, the product of x with some weights, the share of their adapter if they have one.
func (n *call) adapted(y, x, weights *value) *value {
	adapter := n.adapters[weights.t]
	if adapter == nil {
		return y
	}
	times := func(x *value, p *nn.Parameter) *value { return n.matMul(x, permuted(n.Read(p.Variable), []int{1, 0})) }
	low := times(x, adapter.A)
	return n.binary(n.Add, y, times(low.with(n.Scale(low.t, adapter.Scale)), adapter.B))
}
