package translate

import (
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/runtime/array"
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

// checked is fromStart for indices that will be mixed with those of other axes, after
// which one that is out of range would name some other element.
func (n *call) checked(at *eager.Tensor, size int) *eager.Tensor {
	return n.Gather(n.positions(size, 0, 1), n.fromStart(at, size), 0)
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

// elementPlaces returns, for indices along one axis, the places in the flattened array.
func (n *call) elementPlaces(shape []int, at *eager.Tensor, axis int) *eager.Tensor {
	own := check(at).Shape()
	if len(own) != len(shape) {
		failShape("the indices %v do not have the rank of %v", own, shape)
	}
	places := n.scale(n.checked(at, shape[axis]), float64(array.Size(shape[axis+1:])))
	for i, size := range own {
		if i != axis && size > shape[i] {
			failShape("the indices %v are larger than %v", own, shape)
		} else if i != axis {
			places = n.Add(places, n.scale(n.positions(size, i, len(own)), float64(array.Size(shape[i+1:]))))
		}
	}
	return places
}

// takeAlong picks an element along the axis for each index.
func (n *call) takeAlong(x *value, at *eager.Tensor, axis int) *eager.Tensor {
	return n.Gather(n.plain(x.reshaped(x.size())), n.elementPlaces(x.shape, at, axis), 0)
}

// indexedRows returns x as rows, and the places of those that the indices of GatherElements or
// ScatterElements name. A row is one element, unless the indices were broadcast along the last axes.
func (n *call) indexedRows(x, at *value) (rows *value, places *eager.Tensor) {
	axis, lead := resolve(n.integer("axis", 0), x.rank()), x.rank()
	if small := at.small; small != nil && at.rank() == lead && at.size() > 0 {
		for lead > axis+1 && small.shape[lead-1] == 1 && at.shape[lead-1] == x.shape[lead-1] {
			lead--
		}
		at = n.expanded(small.reshaped(small.shape[:lead]...), at.shape[:lead])
	}
	return x.merged(0, lead), n.elementPlaces(x.shape[:lead], n.plain(at), axis)
}

func gatherElements(n *call) *value {
	rows, places := n.indexedRows(n.in[0], n.in[1])
	return newValue(n.Gather(n.plain(rows), places, 0))
}

// slicePlaces returns x with the axes that the indices' last axis covers as one, and the places in that axis.
func (n *call) slicePlaces(x, at *value, batchAxes int) (rows *value, places *eager.Tensor) {
	last := resolve(-1, at.rank())
	end := batchAxes + at.shape[last]
	if batchAxes < 0 || batchAxes > last || end > x.rank() || !slices.Equal(x.shape[:batchAxes], at.shape[:batchAxes]) {
		failShape("the indices %v do not fit %v with %d batch axes", at.shape, x.shape, batchAxes)
	}
	places = n.Fill(eager.Int64, 0, at.shape[:last]...)
	for axis, size := range x.shape[:end] {
		var coordinate *eager.Tensor
		if axis < batchAxes {
			coordinate = n.positions(size, axis, last)
		} else {
			coordinate = n.checked(n.plain(n.sliced(at, last, axis-batchAxes, axis-batchAxes+1).unmerged(last)), size)
		}
		places = n.Add(n.Scale(places, float64(size)), coordinate)
	}
	return x.merged(0, end), places
}

func gatherND(n *call) *value {
	rows, places := n.slicePlaces(n.in[0], n.in[1], n.integer("batch_dims", 0))
	return newValue(n.Gather(n.plain(rows), places, 0))
}

// scatter combines the updates with the rows that the places name.
func (n *call) scatter(rows *value, places *eager.Tensor) *value {
	combine := map[string]func(x, indices, updates *eager.Tensor, axis int) *eager.Tensor{
		"none": n.ScatterSet, "add": n.ScatterAdd, "mul": n.ScatterMul, "max": n.ScatterMax, "min": n.ScatterMin,
	}[n.text("reduction", "none")]
	dtype := rows.dtype()
	if dtype == eager.Bool {
		dtype = eager.Int32
	}
	updates := n.converted(n.in[2], dtype)
	apply := func(t, updates *eager.Tensor, axis int) *eager.Tensor {
		return n.cast(combine(n.cast(t, dtype), places, updates, axis), rows.dtype())
	}
	// PyTorch exports an assignment to a slice between two transposes, which this spares.
	if places.Rank() == 1 && updates.rank() == rows.rank() {
		t, perm := n.layout(rows)
		return permuted(apply(t, n.arranged(updates, perm), perm[0]), perm).reshaped(n.in[0].shape...)
	}
	return newValue(apply(n.plain(rows), n.plain(updates), 0)).reshaped(n.in[0].shape...)
}

func scatterElements(n *call) *value { return n.scatter(n.indexedRows(n.in[0], n.in[1])) }

func scatterND(n *call) *value { return n.scatter(n.slicePlaces(n.in[0], n.in[1], 0)) }

func topK(n *call) []*value {
	x, k := n.in[0], n.integer("k", -1)
	if n.input(1) != nil {
		k = only(n.ints(n.in[1]))
	}
	axis := resolve(n.integer("axis", -1), x.rank())
	if k < 0 || k > x.shape[axis] {
		failValue("k is %d, and axis %d has %d elements", k, axis, x.shape[axis])
	}
	at := n.Slice(n.ArgSort(n.plain(x), axis, n.integer("largest", 1) != 0), axis, 0, k)
	return []*value{newValue(n.takeAlong(x, at, axis)), newValue(at)}
}
