package translate

import (
	"cmp"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/runtime/array"
)

var (
	_ = define("Shape", 1, "l", "start:int end:int", shapeOf)
	_ = define("Size", 1, "l", "", func(n *call) *value { return known(eager.Scalar(int64(n.in[0].size()))) })
	_ = define("Reshape", 5, "ms", "allowzero:int", reshapeOp)
	_ = define("Flatten", 1, "m", "axis:int", flatten)
	_ = define("Squeeze", 1, "m?s", "axes:ints", squeeze)
	_ = define("Unsqueeze", 1, "m?s", "axes:ints", unsqueeze)
	_ = define("Transpose", 1, "m", "perm:ints", transpose)
	_ = define("Expand", 8, "ms", "", expand)
	_ = define("Tile", 6, "ms", "", tile)
	_ = define("DepthToSpace", 1, "m", "blocksize:int! mode:DCR|CRD", depthToSpace)
	_ = define("SpaceToDepth", 1, "m", "blocksize:int!", spaceToDepth)
)

// merged returns v with the axes from to to-1 as one.
func (v *value) merged(from, to int) *value {
	return v.reshaped(slices.Concat(v.shape[:from], []int{array.Size(v.shape[from:to])}, v.shape[to:])...)
}

// unmerged returns v with these axes, of which there may be none, in place of one.
func (v *value) unmerged(axis int, sizes ...int) *value {
	return v.reshaped(slices.Concat(v.shape[:axis], sizes, v.shape[axis+1:])...)
}

// clamped counts a place from the start, and limits it to [lo, hi].
func clamped(place, size, lo, hi int) int {
	if place < 0 {
		place += size
	}
	return min(max(place, lo), hi)
}

func shapeOf(n *call) *value {
	shape := n.in[0].shape
	start, end := clamped(n.integer("start", 0), len(shape), 0, len(shape)),
		clamped(n.integer("end", len(shape)), len(shape), 0, len(shape))
	return known(indices(shape[start:max(start, end)]))
}

func reshapeOp(n *call) *value {
	x, shape := n.in[0], n.ints(n.in[1])
	for i, size := range shape {
		if size == 0 && !n.flag("allowzero") {
			shape[i] = x.shape[resolve(i, x.rank())]
		}
	}
	if free := slices.Index(shape, -1); free >= 0 {
		if others := array.Size(array.WithDim(shape, free, 1)); others > 0 && x.size()%others == 0 {
			shape[free] = x.size() / others
		}
	}
	return x.reshaped(shape...)
}

func flatten(n *call) *value {
	x, axis := n.in[0], n.integer("axis", 1)
	if axis != x.rank() {
		axis = resolve(axis, x.rank())
	}
	return x.reshaped(array.Size(x.shape[:axis]), array.Size(x.shape[axis:]))
}

// without returns v without some axes, which have size 1.
func (v *value) without(axes []int) *value {
	shape := []int{}
	for axis, size := range v.shape {
		if !slices.Contains(axes, axis) {
			shape = append(shape, size)
		} else if size != 1 {
			failShape("axis %d of %v does not have size 1", axis, v.shape)
		}
	}
	return v.reshaped(shape...)
}

func squeeze(n *call) *value {
	x, axes := n.in[0], n.list(1, "axes")
	if len(axes) == 0 {
		axes = slices.DeleteFunc(upTo(x.rank()), func(axis int) bool { return x.shape[axis] != 1 })
	}
	return x.without(resolveAll(axes, x.rank()))
}

func unsqueeze(n *call) *value {
	x, axes := n.in[0], n.list(1, "axes")
	if axes == nil || len(axes) > array.MaxRank {
		failValue("it has %d axes", len(axes))
	}
	shape := slices.Clone(x.shape)
	for _, axis := range slices.Sorted(slices.Values(resolveAll(axes, x.rank()+len(axes)))) {
		shape = slices.Insert(shape, axis, 1)
	}
	return x.reshaped(shape...)
}

func transpose(n *call) *value {
	x, perm := n.in[0], n.integers("perm")
	if perm == nil {
		perm = upTo(x.rank())
		slices.Reverse(perm)
	}
	if len(perm) != x.rank() {
		failShape("%v does not list the axes of %v", perm, x.shape)
	}
	return n.transposed(x, resolveAll(perm, x.rank())...)
}

// broadcast returns the shape that two shapes broadcast to.
func broadcast(a, b []int) []int {
	shape, err := array.Broadcast(a, b)
	if err != nil {
		panic(failure{err})
	}
	return shape
}

// sizes returns a value's elements as a shape, or as counts.
func (n *call) sizes(v *value) []int {
	shape := n.ints(v)
	if slices.ContainsFunc(shape, func(size int) bool { return size < 0 }) {
		failShape("%v has a negative size", shape)
	}
	return shape
}

func expand(n *call) *value { return n.expanded(n.in[0], broadcast(n.in[0].shape, n.sizes(n.in[1]))) }

// expanded returns v, repeated to fill a shape.
func (n *call) expanded(v *value, shape []int) *value {
	v = cmp.Or(v.small, v).padded(len(shape))
	if slices.Equal(v.shape, shape) {
		return v
	}
	t, perm := n.layout(v)
	large := permuted(n.BroadcastTo(t, pick(shape, inverse(perm))...), perm)
	large.small = v
	return large
}

// repeated repeats v along an axis: as a whole, or else each element in turn.
func (n *call) repeated(v *value, axis, times int, whole bool) *value {
	if v.shape[axis] == 1 || times == 1 {
		return n.expanded(v, array.WithDim(v.shape, axis, v.shape[axis]*times))
	}
	return n.along(v, axis, func(t *eager.Tensor, axis int) *eager.Tensor {
		if whole {
			return n.Tile(t, alongAxis(times, axis, t.Rank())...)
		}
		return n.RepeatInterleave(t, axis, times)
	})
}

func tile(n *call) *value {
	x, repeats := n.in[0], n.sizes(n.in[1])
	if len(repeats) != x.rank() {
		failShape("%v does not have a count for each axis of %v", repeats, x.shape)
	}
	for axis, times := range repeats {
		x = n.repeated(x, axis, times, true)
	}
	return x
}

// blocks returns the sizes of the images, and of a block's side.
func (n *call) blocks() (images, channels, height, width, side int) {
	x, side := n.in[0], n.integer("blocksize", 0)
	x.needRank("the images", 4, 4)
	if side < 1 || side > longestAxis {
		failValue("blocksize is %d", side)
	}
	return x.shape[0], x.shape[1], x.shape[2], x.shape[3], side
}

func depthToSpace(n *call) *value {
	images, channels, height, width, side := n.blocks()
	channels /= side * side
	parts, perm := []int{side, side, channels}, []int{0, 3, 4, 1, 5, 2}
	if n.text("mode", "DCR") == "CRD" {
		parts, perm = []int{channels, side, side}, []int{0, 1, 4, 2, 5, 3}
	}
	return n.transposed(n.in[0].unmerged(1, parts...), perm...).reshaped(images, channels, height*side, width*side)
}

func spaceToDepth(n *call) *value {
	images, channels, height, width, side := n.blocks()
	blocks := n.in[0].reshaped(images, channels, height/side, side, width/side, side)
	return n.transposed(blocks, 0, 3, 5, 1, 2, 4).merged(1, 4)
}
