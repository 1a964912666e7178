package mesh

import (
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/op"
)

// Backend does the work that [Expand] finds. A leaf is an L: an array for the runner, which
// computes at once, and a place in memory for a plan, which writes instructions.
type Backend[L any] interface {
	Spec(leaf L) array.Spec
	// Absent returns a leaf with no elements: it is on another task, or is not read.
	Absent(spec array.Spec) L
	// View returns the leaf of this spec that starts at an element of another.
	View(leaf L, offset int, spec array.Spec) L
	// Eval returns new leaves with the outputs of a call.
	Eval(call Call, in []L, out []array.Spec) []L
	// Join returns leaves laid end to end, as one.
	Join(leaves []L, spec array.Spec) L
	// Broadcast returns, on every task, a leaf that the sender holds.
	Broadcast(leaf L, sender int) L
}

// Call is an op on one leaf.
type Call struct {
	Op      op.Op
	Device  int         // -1: the task's cores share the work
	Offset  int         // as in op.Env
	Origins []op.Origin // of the inputs, if the op can fail
}

// Operand is a value whose leaves are Ls.
type Operand[L any] struct {
	Type   *layout.Value
	Leaves []L
}

// Expand turns an op on values that are not split into work on this task's leaves, and
// returns the leaves of each output. Those of a Reducer are this task's share, which the
// caller still has to combine with the other tasks'.
func Expand[L any](b Backend[L], o op.Op, in []Operand[L], out []*layout.Value) ([][]L, error) {
	results := make([][]L, len(out))
	switch special := o.(type) {
	case layout.Router:
		types := make([]*layout.Value, len(in))
		for i := range in {
			types[i] = in[i].Type
		}
		routes, err := special.Route(types)
		for k, route := range routes {
			results[k] = follow(b, route, in)
		}
		return results, err
	case layout.Reducer:
		for k, v := range in {
			var local []L
			for leaf := range v.Leaves {
				if v.Type.Layout().Here(leaf) {
					local = append(local, v.Leaves[leaf])
				}
			}
			results[k] = evalLeaf(b, Call{Op: fold{special.Reduction()}, Device: -1}, local, []array.Spec{out[k].Spec})
		}
	case layout.Regroup:
		results[0] = regroup(b, special, in[0], out[0])
	default:
		fanOut(b, o, in, out, results)
	}
	return results, nil
}

// follow returns the leaves of a route. One that crosses tasks is broadcast, once.
func follow[L any](b Backend[L], route layout.Route, in []Operand[L]) []L {
	leaves := make([]L, len(route.Leaves))
	received := map[[2]int]L{}
	for k, source := range route.Leaves {
		leaves[k] = b.Absent(source.Spec)
		if source.Input < 0 {
			continue
		}
		from := in[source.Input]
		leaf := from.Leaves[source.Leaf]
		if sender := layout.Sender(from.Type.Layout(), source.Leaf, route.Layout, k); sender >= 0 {
			key := [2]int{source.Input, source.Leaf}
			if _, ok := received[key]; !ok {
				received[key] = b.Broadcast(leaf, sender)
			}
			leaf = received[key]
		}
		if route.Layout.Here(k) {
			leaves[k] = b.View(leaf, source.Offset, source.Spec)
		}
	}
	return leaves
}

// fanOut expands an ordinary op, which computes each leaf of its outputs from the same leaf
// of its inputs.
func fanOut[L any](b Backend[L], o op.Op, in []Operand[L], out []*layout.Value, results [][]L) {
	var where *layout.Layout
	for _, v := range in {
		where, _ = layout.Meet(where, v.Type.Layout()) // inference has checked
	}
	traits, _ := op.TraitsOf(o)
	aligned := make([][]L, len(in))
	for i := range in {
		aligned[i] = align(b, in, i, where, traits.ReadsData(i))
	}
	for k := range results {
		results[k] = make([]L, where.Leaves())
	}
	call, specs := Call{Op: o}, make([]array.Spec, len(out))
	earlier := make([]int, len(in))
	for leaf := range where.Leaves() {
		for k, v := range out {
			specs[k] = v.Leaf(leaf).Spec
			results[k][leaf] = b.Absent(specs[k])
		}
		if where.Here(leaf) {
			operands := make([]L, len(in))
			for i, leaves := range aligned {
				operands[i] = leaves[min(leaf, len(leaves)-1)]
			}
			call.Device = where.Device(leaf)
			if traits.Fallible && where.Parallel() {
				call.Origins = origins(in, where, leaf, earlier)
			}
			for k, result := range evalLeaf(b, call, operands, specs) {
				results[k][leaf] = result
			}
		}
		for i, leaves := range aligned {
			earlier[i] += b.Spec(leaves[min(leaf, len(leaves)-1)]).Size()
		}
		if len(out) > 0 {
			call.Offset += specs[0].Size()
		}
	}
}

// align returns the leaves of an input in the layout of its op, or its one leaf if it is shared.
func align[L any](b Backend[L], in []Operand[L], i int, where *layout.Layout, read bool) []L {
	v := in[i]
	if from := v.Type.Layout(); from == nil || from.Equal(where) {
		if read {
			return v.Leaves
		}
		where = from
	}
	route, _ := layout.SpreadRoute(v.Type, i, where) // inference has checked
	for k := 0; !read && k < len(route.Leaves); k++ {
		route.Leaves[k].Input = -1
	}
	return follow(b, route, in)
}

// origins says where one leaf of each input lies in the whole, given how many elements its earlier leaves hold.
func origins[L any](in []Operand[L], where *layout.Layout, leaf int, earlier []int) []op.Origin {
	list := make([]op.Origin, len(in))
	for i, v := range in {
		if passes := v.Type.Passes(); v.Type.Layout().Equal(where) {
			list[i] = op.Origin{First: earlier[i] / passes, Run: v.Type.Leaf(leaf).Size() / passes}
			if passes > 1 {
				list[i].Stride = v.Type.Size() / passes
			}
		}
	}
	return list
}

// evalLeaf returns an op's outputs on one leaf. They are views if the op allows that. An op that folds
// many rows, and that the cores share, is evaluated by groups of rows.
func evalLeaf[L any](b Backend[L], call Call, in []L, out []array.Spec) []L {
	specs := make([]array.Spec, len(in))
	for i, leaf := range in {
		specs[i] = b.Spec(leaf)
	}
	if isView(call.Op, specs, out) {
		views := make([]L, len(out))
		for k, spec := range out {
			input, offset, _ := call.Op.(op.Viewer).View(specs, out, k)
			views[k] = b.View(in[input], offset, spec)
		}
		return views
	}
	if call.Device >= 0 {
		return b.Eval(call, in, out)
	}
	grouped, partials := op.Group(call.Op, specs, out, op.WorkOf(call.Op, specs, out).Cost)
	if grouped == nil {
		return b.Eval(call, in, out)
	}
	call.Op = grouped
	results := b.Eval(call, in, partials)
	for k, axis := range grouped.Along.Out {
		if axis == op.Whole {
			call.Op = foldGroups{grouped.Along.Fold, grouped.Along.Then}
			results[k] = b.Eval(call, []L{results[k]}, out[k:k+1])[0]
		}
	}
	return results
}

// isView reports whether an op's outputs are runs of its inputs, and so need no memory.
func isView(o op.Op, in, out []array.Spec) bool {
	viewer, ok := o.(op.Viewer)
	if ok && len(out) > 0 {
		_, _, ok = viewer.View(in, out, 0)
	}
	return ok
}
