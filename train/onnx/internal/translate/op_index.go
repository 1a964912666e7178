package translate

import (
	"slices"

	"github.com/pdev/pdev/eager"
)

var (
	_ = define("Gather", 1, "mk", "axis:int", embedding)
	_ = define("GatherElements", 11, "mk", "axis:int", gatherElements)
	_ = define("GatherND", 11, "mk", "batch_dims:int", gatherND)
	_ = define("ScatterElements", 11, "xkx", "axis:int reduction:none|add|mul|max|min", scatterElements)
	_ = define("ScatterND", 11, "xkx", "reduction:none|add|mul|max|min", scatterND)
	_ = defineMany("TopK", 1, "m?s", "axis:int k:int largest:int sorted:int", topK)
)

// fromStart counts negative indices from the start. One that is out of range stays as it is, for the error.
func (n *call) fromStart(at *eager.Tensor, size int) *eager.Tensor {
	if !check(at).DType().IsInteger() {
		panic(failure{n.Gather(at, at, 0).Err()})
	}
	at = n.cast(at, eager.Int64)
	wraps := n.And(n.Less(at, like(at, 0)), n.GreaterEqual(at, like(at, float64(-size))))
	return n.Where(wraps, n.AddScalar(at, float64(size)), at)
}

func gather(n *call) *value {
	x, at := n.in[0], n.in[1]
	axis := resolve(n.integer("axis", 0), x.rank())
	size := x.shape[axis]
	if at.known && at.size() == 1 && at.dtype().IsInteger() {
		place := only(n.ints(at))
		if place < -size || place >= size {
			failValue("index %d is outside axis %d of %v", place, axis, x.shape)
		}
		place = clamped(place, size, 0, size)
		return n.sliced(x, axis, place, place+1).unmerged(axis, at.shape...)
	}
	places := n.fromStart(n.plain(at), size)
	if x.perm == nil {
		return newValue(n.Gather(n.plain(x), places, axis))
	}
	return n.picked(x, axis, n.Reshape(places, at.size())).unmerged(axis, at.shape...)
}

// takeAlong picks an element along the axis for each index.
func (n *call) takeAlong(x *value, at *eager.Tensor, axis int) *eager.Tensor {
	return n.TakeAlong(n.plain(x), n.fromStart(at, x.shape[axis]), axis)
}

// rowIndices returns indices for the first axes of x, if those of GatherElements or ScatterElements were
// broadcast along the others. Whole rows can then be moved. Otherwise it returns nil.
func (n *call) rowIndices(x, at *value, axis int) []*eager.Tensor {
	lead, small := x.rank(), at.small
	if small == nil || at.rank() != lead || at.size() == 0 {
		return nil
	}
	for lead > axis+1 && small.shape[lead-1] == 1 && at.shape[lead-1] == x.shape[lead-1] {
		lead--
	}
	if lead == x.rank() {
		return nil
	}
	list := make([]*eager.Tensor, lead)
	for i := range list {
		list[i] = n.positions(at.shape[i], i, lead)
	}
	list[axis] = n.fromStart(n.plain(n.expanded(small.reshaped(small.shape[:lead]...), at.shape[:lead])), x.shape[axis])
	return list
}

func gatherElements(n *call) *value {
	x := n.in[0]
	axis := resolve(n.integer("axis", 0), x.rank())
	if rows := n.rowIndices(x, n.in[1], axis); rows != nil {
		return newValue(n.Index(n.plain(x), rows...))
	}
	return newValue(n.takeAlong(x, n.tensor(1), axis))
}

// coordinates returns indices for each of the batch axes of x, and for each that the last axis of at covers.
func (n *call) coordinates(x, at *value, batchAxes int) (list []*eager.Tensor) {
	last := resolve(-1, at.rank())
	end := batchAxes + at.shape[last]
	if batchAxes < 0 || batchAxes > last || end > x.rank() || end == batchAxes ||
		!slices.Equal(x.shape[:batchAxes], at.shape[:batchAxes]) {
		failShape("the indices %v do not fit %v with %d batch axes", at.shape, x.shape, batchAxes)
	}
	for axis, size := range x.shape[:end] {
		if axis < batchAxes {
			list = append(list, n.positions(size, axis, last))
		} else {
			column := n.sliced(at, last, axis-batchAxes, axis-batchAxes+1).unmerged(last)
			list = append(list, n.fromStart(n.plain(column), size))
		}
	}
	return list
}

func gatherND(n *call) *value {
	return newValue(n.Index(n.tensor(0), n.coordinates(n.in[0], n.in[1], n.integer("batch_dims", 0))...))
}

func (n *call) combination() eager.Combination {
	return map[string]eager.Combination{
		"none": eager.CombineSet, "add": eager.CombineAdd, "mul": eager.CombineMul,
		"max": eager.CombineMax, "min": eager.CombineMin,
	}[n.text("reduction", "none")]
}

// scatter combines the updates with the slices that the indices name.
func (n *call) scatter(list []*eager.Tensor) *value {
	x, updates, shape := n.in[0], n.in[2], []int{}
	for _, at := range list {
		shape = broadcast(shape, check(at).Shape())
	}
	shape = slices.Concat(shape, x.shape[len(list):])
	if !slices.Equal(updates.shape, shape) {
		failShape("the updates must have the shape %v, not %v", shape, updates.shape)
	}
	// PyTorch exports an assignment to a slice between two transposes, which this spares.
	if len(list) == 1 && list[0].Rank() == 1 && x.dtype() != eager.Bool && n.combination() == eager.CombineSet {
		t, perm := n.layout(x)
		return permuted(n.ScatterSet(t, list[0], n.arranged(updates, perm), perm[0]), perm)
	}
	return newValue(n.IndexPut(n.plain(x), n.plain(updates), n.combination(), list...))
}

func scatterElements(n *call) *value {
	x, dtype := n.in[0], n.in[0].dtype()
	axis := resolve(n.integer("axis", 0), x.rank())
	if rows := n.rowIndices(x, n.in[1], axis); rows != nil {
		return n.scatter(rows)
	}
	if dtype == eager.Bool {
		dtype = eager.Int32
	}
	return newValue(n.cast(n.PutAlong(n.cast(n.plain(x), dtype), n.fromStart(n.tensor(1), x.shape[axis]),
		n.cast(n.tensor(2), dtype), axis, n.combination()), x.dtype()))
}

func scatterND(n *call) *value { return n.scatter(n.coordinates(n.in[0], n.in[1], 0)) }

func topK(n *call) []*value {
	x, k := n.in[0], n.integer("k", -1)
	if n.input(1) != nil {
		k = only(n.ints(n.in[1]))
	}
	axis := resolve(n.integer("axis", -1), x.rank())
	values, at := n.TopK(n.plain(x), axis, k, n.integer("largest", 1) != 0)
	return []*value{newValue(values), newValue(at)}
}
