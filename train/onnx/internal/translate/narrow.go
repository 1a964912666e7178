package translate

import (
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/format/onnxfile"
	"github.com/pdev/pdev/internal/quantized"
)

// ONNX has types that are narrower than any dtype. A half is a float32 here, which only a cast rounds. A narrow
// integer is an int32 or, where its type is known and fits, a byte with the type's offset added, so that int8
// takes no more room than uint8 and needs no ops of its own. Only the quantized ops and those that move elements
// see such bytes. Any other gets int32, and its result wraps around.

// integerOps has the ops that take narrow integers as they are held. It gives the input that is the zero point
// of their result, and so has its type, or noZero.
var integerOps = map[string]int{}

const noZero = -1

// defineInteger is define for one of those ops.
func defineInteger(op string, since int, inputs, attributes string, zero int, apply func(*call) *value) struct{} {
	integerOps[op] = zero
	return define(op, since, inputs, attributes, apply)
}

// defineManyInteger is defineMany for one that gives floats.
func defineManyInteger(op string, since int, inputs, attributes string, apply func(*call) []*value) struct{} {
	integerOps[op] = noZero
	return defineMany(op, since, inputs, attributes, apply)
}

// rearranging ops give elements of their first input, whatever those are. moving ops do so of several, or look
// only at the shape.
var (
	rearranging = []string{"Reshape", "Transpose", "Flatten", "Squeeze", "Unsqueeze", "Gather", "MaxPool"}
	moving      = slices.Concat(rearranging, []string{
		"Identity", "Concat", "Split", "Slice", "Expand", "Tile", "DepthToSpace", "SpaceToDepth", "GatherND",
		"GatherElements", "Shape", "Size",
	})
)

// retyping ops give their result a type that is not that of their operands.
var retyping = []string{"QuantizeLinear", "DynamicQuantizeLinear", "QGemm", "SequenceLength"}

// inferTypes gives each node the narrow types of its inputs and of its result.
func (g *graph) inferTypes(outer func(name string) onnxfile.Type) {
	types := map[string]onnxfile.Type{}
	find := func(name string) onnxfile.Type {
		t, ok := types[name]
		switch {
		case !ok && outer != nil:
			return outer(name)
		case t.IsNarrow():
			return t
		}
		return 0
	}
	for _, v := range g.declared {
		types[v.Name] = v.Type
	}
	for _, t := range g.stored {
		types[t.Name] = t.Type
	}
	for _, n := range g.nodes {
		for _, name := range n.Inputs {
			n.types = append(n.types, find(name))
		}
		for _, body := range n.bodies {
			body.inferTypes(find)
		}
		if t := n.resultType(); t.IsNarrow() {
			n.result = t
		}
		for i, name := range n.Outputs {
			types[name] = 0
			if name != "" && (i == 0 || n.Op == "Split") {
				types[name] = n.result
			}
			if name != "" && n.bodies != nil {
				types[name] = n.bodyType(i)
			}
		}
	}
	for _, name := range g.outputs {
		g.results = append(g.results, find(name))
	}
}

// bodyType returns the narrow type that a node's graphs give its output i, or 0.
func (n *node) bodyType(i int) (t onnxfile.Type) {
	if n.Op == "Loop" { // whose body first says whether to go on
		i++
	}
	for _, body := range n.bodies {
		if i < len(body.results) {
			t = max(t, body.results[i])
		}
	}
	return t
}

// NarrowResult returns the type of output i if that is narrow, and else 0.
func (p *Program) NarrowResult(i int) onnxfile.Type { return p.main.results[i] }

func (n *node) resultType() onnxfile.Type {
	zero, isInteger := integerOps[qualified(n.Node)]
	switch {
	case n.bodies != nil || n.def == nil:
		return 0
	case n.Op == "CastLike":
		return n.typeOf(1)
	case isInteger && zero != noZero && zero < len(n.Inputs) && n.Inputs[zero] != "":
		return n.typeOf(zero)
	}
	for _, a := range n.Attributes {
		if a.Tensor != nil {
			return a.Tensor.Type
		} else if (n.def.attributes[a.Name].dtype || a.Name == "output_dtype") && a.Int != 0 {
			return onnxfile.Type(a.Int)
		}
	}
	for i, t := range n.types {
		passes := slices.Contains([]role{roleData, roleMoved, roleWeight, roleList}, n.role(i)) ||
			n.Op == "Unique" || n.Op == "OneHot" && i == 2
		switch {
		case t == 0, slices.Contains(retyping, n.Op):
		case isInteger && t.IsHalf() == (zero == noZero), !isInteger && passes:
			return t
		}
	}
	return 0
}

// typeOf returns the type of input i if that is narrow, and else 0.
func (n *node) typeOf(i int) onnxfile.Type {
	if 0 <= i && i < len(n.types) {
		return n.types[i]
	}
	return 0
}

// applied applies the node's op, to its inputs in the form that it takes.
func (n *call) applied() []*value {
	_, isInteger := integerOps[qualified(n.node.Node)]
	moves := slices.Contains(moving, n.node.Op)
	n.markShared()
	for i, v := range n.in {
		switch t := n.node.typeOf(i); {
		case v == nil || v.isSequence() || isInteger:
		case v.dtype().IsStored() && n.takesStored(i):
		case moves && !v.dtype().IsStored():
			n.in[i] = n.held(n.unpacked(v), t)
		default:
			n.in[i] = n.widened(v, t)
		}
	}
	if y := n.shortcut(); y != nil {
		y.opaque = true
		return []*value{y}
	}
	out := n.node.def.apply(n)
	if t := n.node.result; t != 0 && !isInteger && !moves && n.node.Op != "Constant" && out[0] != nil {
		out[0] = n.narrowed(out[0], t)
	}
	return out
}

// shortcut returns the result of a standard op if its operands, or their making, allow a better way to it.
func (n *call) shortcut() *value {
	if !isStandard(n.node.Domain) {
		return nil
	}
	switch op := n.node.Op; {
	case op == "MatMul" && n.isSpecial(n.in[1]): // which no fused attention may take over
		return matMulOp(n)
	case op == "MatMul" || op == "Gemm":
		return n.quantizedProduct()
	case op == "Cast" && n.in[0].dtype().IsStored(): // to floats, which its product will make of it
		return n.in[0]
	case op == "Conv":
		return n.quantizedConv()
	case op == "Mul":
		return n.scaledSums()
	case op == "Gather" && n.in[0].dtype().IsStored():
		return newValue(n.Gather(n.in[0].t, n.fromStart(n.tensor(1), n.in[0].shape[0]), 0))
	case op == "MaxPool" && n.in[0].dtype() == eager.Uint8:
		return n.maxPoolOfBytes()
	case slices.Contains(rearranging, op):
		return n.rearrangedCodes()
	}
	return nil
}

// taking returns the call with other inputs.
func (n *call) taking(in ...*value) *call {
	other := *n
	other.in = in
	return &other
}

// recoded applies an elementwise change to v, which stays known if it is small.
func (n *call) recoded(v *value, change func(c *eager.Context, t *eager.Tensor) *eager.Tensor) *value {
	if v.known && (v.size() <= smallKnown || n.Context == n.host) {
		return known(change(n.host, v.t))
	}
	return v.with(change(n.Context, v.t))
}

// widened returns a value of the type in the dtype that stands for that.
func (n *call) widened(v *value, t onnxfile.Type) *value {
	switch {
	case v.isSequence():
	case v.dtype().IsStored():
		return v.with(n.Cast(v.t, eager.Float32))
	case v.dtype() == eager.Uint8 && t.IsNarrow() && !t.IsHalf():
		return n.recoded(n.unpacked(v), func(c *eager.Context, x *eager.Tensor) *eager.Tensor {
			return c.AddScalar(c.Cast(x, eager.Int32), -float64(t.Offset()))
		})
	}
	return n.unpacked(v)
}

// held returns a value of the type as bytes, if it fits in those.
func (n *call) held(v *value, t onnxfile.Type) *value {
	if v == nil || v.dtype() != eager.Int32 || t.Held() != eager.Uint8 {
		return v
	}
	return n.recoded(v, func(c *eager.Context, x *eager.Tensor) *eager.Tensor {
		return c.Cast(c.AddScalar(x, float64(t.Offset())), eager.Uint8)
	})
}

// narrowed makes the result of an op a value of its type. Training rounds to no half, as if the graph had none.
func (n *call) narrowed(v *value, t onnxfile.Type) *value {
	isCast := n.node.Op == "Cast" || n.node.Op == "CastLike"
	switch {
	case v.isSequence():
	case t.IsHalf() && isCast && n.node.typeOf(0) != t && !n.pass.Training:
		return v.with(n.Apply(quantized.RoundToHalf{Bfloat16: t == onnxfile.Bfloat16}, v.t)[0])
	case !t.IsHalf() && v.dtype() == eager.Int32:
		offset := float64(t.Offset())
		return v.with(n.AddScalar(n.Mod(n.AddScalar(v.t, offset), eager.Scalar(int32(1)<<t.Bits())), -offset))
	}
	return v
}
