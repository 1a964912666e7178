package mesh

import (
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/loop"
	"github.com/pdev/pdev/internal/runtime/op"
)

// regroup returns the leaves of out, each of which is a window of one leaf of in, or several
// of them joined. It sees every leaf as [passes, places, elements of a place].
func regroup[L any](b Backend[L], o layout.Regroup, in Operand[L], out *layout.Value) []L {
	from, to := in.Type.Layout(), out.Layout()
	var devices *layout.Topology
	if from != nil {
		devices = from.Topology
	} else if to != nil {
		devices = to.Topology
	}
	passes, _, inner := array.Around(out.Leaf(0).Shape, o.Axis)
	passes *= o.Repeat
	folded := func(s array.Spec) array.Spec {
		return array.Spec{DType: s.DType, Shape: []int{passes, s.Shape[o.Axis] / o.Repeat, inner}}
	}
	leaves := make([]L, to.Leaves())
	source, start := 0, 0 // the next leaf of in, and how many of its places are used
	for k := range leaves {
		spec := out.Leaf(k).Spec
		_, end := to.Span(k, devices)
		var parts []L
		first := start
		for source < len(in.Leaves) {
			lo, hi := from.Span(source, devices)
			if lo >= end {
				break
			}
			leaf := in.Leaves[source]
			if o.Gathers {
				leaf = b.Broadcast(leaf, devices.Name(lo).Task)
			}
			parts = append(parts, leaf)
			if hi > end {
				start += folded(spec).Shape[1]
				break
			}
			source, start = source+1, 0
		}
		leaves[k] = b.Absent(spec)
		if !to.Here(k) {
			continue
		}
		for i, part := range parts {
			parts[i] = b.View(part, 0, folded(b.Spec(part)))
		}
		leaves[k] = b.View(assemble(b, parts, first, folded(spec), to.Device(k)), 0, spec)
	}
	return leaves
}

// assemble returns a leaf of this spec: the parts joined, or the one part's window from start.
func assemble[L any](b Backend[L], parts []L, start int, spec array.Spec, device int) L {
	contiguous := spec.Shape[0] == 1
	switch {
	case len(parts) == 1 && (contiguous || spec.Size() == b.Spec(parts[0]).Size()):
		return b.View(parts[0], min(start*spec.Shape[2], b.Spec(parts[0]).Size()), spec)
	case len(parts) == 1:
		return b.Eval(Call{Op: window{start: start}, Device: device}, parts, []array.Spec{spec})[0]
	case contiguous:
		return b.Join(parts, spec)
	}
	return b.Eval(Call{Op: concat{}, Device: device}, parts, []array.Spec{spec})[0]
}

// copying is embedded by an op that copies along the middle one of three axes.
type copying struct{ op.Structural }

func (copying) Work(_, out []array.Spec) op.Work {
	return op.Work{Units: out[0].Shape[0], Cost: out[0].Size()}
}

type window struct {
	copying
	start int
}

func (window) Name() string { return "Cut" }

func (w window) Eval(env *op.Env, in, out []array.Array) error {
	loop.Extract(env, out[0], in[0], 1, w.start)
	return nil
}

type concat struct{ copying }

func (concat) Name() string { return "Concat" }

func (concat) Eval(env *op.Env, in, out []array.Array) error {
	start := 0
	for _, part := range in {
		loop.Insert(env, out[0], part, 1, start)
		start += part.Shape[1]
	}
	return nil
}
