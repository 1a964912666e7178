package translate

import (
	"cmp"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/runtime/array"
)

// value is one of a graph's values: Reshape(Transpose(t, perm), shape), with neither
// op applied yet. The axes of t are the stored ones, and those of shape the logical ones.
// An op that does not mind their order works on the stored axes and passes perm on.
type value struct {
	t     *eager.Tensor
	perm  []int // nil for none
	shape []int
	known bool     // t has its elements, and is the value as it stands
	items []*value // not nil for a sequence, which has no tensor
	from  *call    // while tracing, the node that made it
	norm  *norm    // set if it is a spelled-out norm, or the start of one
	small *value   // set if it is this value of the same rank, broadcast

	// elements is set if they are at hand for a shape, though the value is not known.
	elements *eager.Tensor

	coding
}

func newValue(t *eager.Tensor) *value { return permuted(t, nil) }

func known(t *eager.Tensor) *value {
	v := newValue(t)
	v.known = true
	return v
}

// permuted returns the value whose axis i is axis perm[i] of t.
func permuted(t *eager.Tensor, perm []int) *value {
	shape := check(t).Shape()
	if slices.Contains(shape, array.Unknown) {
		failShape("a tensor is %v, and an ONNX graph needs every size: give it whole or split tensors, "+
			"and not per-device ones", shape)
	}
	if slices.IsSorted(perm) {
		return &value{t: t, shape: shape}
	}
	return &value{t: t, perm: perm, shape: pick(shape, perm)}
}

func (v *value) rank() int          { return len(v.shape) }
func (v *value) size() int          { return array.Size(v.shape) }
func (v *value) dtype() eager.DType { return v.t.DType() }

// needRank fails unless v has so many axes or, with a greater most, up to that.
func (v *value) needRank(what string, least, most int) {
	if v.rank() < least || v.rank() > most {
		failShape("%s cannot have the shape %v", what, v.shape)
	}
}

// with returns v with t in place of its tensor, as after an elementwise op.
func (v *value) with(t *eager.Tensor) *value {
	return &value{t: check(t), perm: v.perm, shape: v.shape}
}

// reshaped returns v in a shape of the same size.
func (v *value) reshaped(shape ...int) *value {
	if array.CheckKnown(eager.Spec{DType: v.dtype(), Shape: shape}) != nil || array.Size(shape) != v.size() {
		failShape("the elements of %v do not fill the shape %v", v.shape, shape)
	}
	return &value{t: v.t, perm: v.perm, shape: shape}
}

// padded returns v with leading axes of size 1, up to the rank.
func (v *value) padded(rank int) *value {
	return v.reshaped(append(slices.Repeat([]int{1}, max(rank-v.rank(), 0)), v.shape...)...)
}

// plain returns v as a tensor, with what was put off applied.
func (n *call) plain(v *value) *eager.Tensor {
	t := v.t
	if v.perm != nil {
		t = n.Transpose(t, v.perm...)
	}
	return n.reshape(t, v.shape...)
}

func (n *call) reshape(t *eager.Tensor, shape ...int) *eager.Tensor {
	if slices.Equal(check(t).Shape(), shape) {
		return t
	}
	return n.Reshape(t, shape...)
}

// transposed returns the value whose axis i is axis perm[i] of v.
func (n *call) transposed(v *value, perm ...int) *value {
	if slices.IsSorted(perm) {
		return v.with(v.t)
	}
	if v.direct() {
		return permuted(v.t, pick(v.perm, perm))
	}
	sizes, groups, ok := v.factors()
	if !ok {
		return permuted(n.plain(v), perm)
	}
	return permuted(n.reshape(v.t, sizes...), slices.Concat(pick(groups, perm)...)).reshaped(pick(v.shape, perm)...)
}

// moved returns v with one axis moved to another place.
func (n *call) moved(v *value, from, to int) *value {
	return n.transposed(v, slices.Insert(slices.Delete(upTo(v.rank()), from, from+1), to, from)...)
}

// layout returns a tensor whose axis perm[i] is axis i of v, moving no element if it can.
func (n *call) layout(v *value) (t *eager.Tensor, perm []int) {
	if v.direct() {
		return v.t, v.perm
	}
	_, groups, ok := v.factors()
	places, place := make([]int, v.rank()), -1
	for axis, group := range groups {
		for i, factor := range group {
			ok = ok && factor == group[0]+i
			place = group[0]
		}
		places[axis] = place // an axis of size 1 follows the one before it
	}
	if !ok {
		return n.plain(v), upTo(v.rank())
	}
	stored := upTo(v.rank())
	slices.SortStableFunc(stored, func(a, b int) int { return cmp.Compare(places[a], places[b]) })
	return n.reshape(v.t, pick(v.shape, stored)...), inverse(stored)
}

// arranged returns the tensor whose axis perm[i] is axis i of v.
func (n *call) arranged(v *value, perm []int) *eager.Tensor {
	return n.plain(n.transposed(v, inverse(perm)...))
}

// trailing is layout for an op that needs the last count axes to be last, and in order.
func (n *call) trailing(v *value, count int) (t *eager.Tensor, perm []int) {
	all := upTo(v.rank())
	t, perm = n.layout(v)
	if slices.Equal(perm[v.rank()-count:], all[v.rank()-count:]) {
		return t, perm
	}
	return n.plain(v), all
}

// along applies an op that works along one axis and keeps the rank.
func (n *call) along(v *value, axis int, apply func(t *eager.Tensor, axis int) *eager.Tensor) *value {
	t, perm := n.layout(v)
	return permuted(apply(t, perm[resolve(axis, v.rank())]), perm)
}

// direct reports whether v is transposed, and its logical axes are the stored ones.
func (v *value) direct() bool {
	return v.perm != nil && slices.Equal(pick(v.t.Shape(), v.perm), v.shape)
}

// factors cuts the stored axes of a transposed value into pieces, such that each
// logical axis is a list of pieces. It returns the pieces' sizes, and those lists.
func (v *value) factors() (sizes []int, groups [][]int, ok bool) {
	if v.perm == nil || v.size() <= 1 {
		return nil, nil, false
	}
	type piece struct{ axis, index int }
	stored := v.t.Shape()
	cuts, pieces := make([][]int, len(stored)), make([][]piece, v.rank())
	next, axis, left := 0, 0, 1
	for i, want := range v.shape {
		for want > 1 {
			for ; left == 1; next++ {
				axis = v.perm[next]
				left = stored[axis]
			}
			size := min(want, left)
			if want%size != 0 || left%size != 0 {
				return nil, nil, false
			}
			pieces[i], cuts[axis] = append(pieces[i], piece{axis, len(cuts[axis])}), append(cuts[axis], size)
			want, left = want/size, left/size
		}
	}
	first := make([]int, len(stored))
	for axis, cut := range cuts {
		first[axis], sizes = len(sizes), append(sizes, cut...)
	}
	groups = make([][]int, v.rank())
	for i, list := range pieces {
		for _, p := range list {
			groups[i] = append(groups[i], first[p.axis]+p.index)
		}
	}
	return sizes, groups, len(sizes) <= array.MaxRank
}

// elementwise applies an op that broadcasts, in the layout of its largest operand.
func (n *call) elementwise(apply func(t []*eager.Tensor) *eager.Tensor, operands ...*value) *value {
	leader := slices.MaxFunc(operands, func(a, b *value) int {
		return cmp.Or(cmp.Compare(a.rank(), b.rank()), cmp.Compare(a.size(), b.size()))
	})
	tensors := make([]*eager.Tensor, len(operands))
	if !slices.ContainsFunc(operands, func(v *value) bool { return v != leader && v.size() != 1 }) {
		for i, v := range operands {
			tensors[i] = v.t
			if v != leader {
				tensors[i] = n.reshape(v.t)
			}
		}
		return leader.with(apply(tensors))
	}
	t, perm := n.layout(leader)
	for i, v := range operands {
		switch {
		case v == leader:
			tensors[i] = t
		case slices.IsSorted(perm) || v.size() == 1:
			tensors[i] = n.plain(v)
		default:
			tensors[i] = n.arranged(v.padded(leader.rank()), perm)
		}
	}
	return permuted(apply(tensors), perm)
}

// binary is elementwise for two operands.
func (n *call) binary(apply func(a, b *eager.Tensor) *eager.Tensor, a, b *value) *value {
	return n.elementwise(func(t []*eager.Tensor) *eager.Tensor { return apply(t[0], t[1]) }, a, b)
}

func upTo(n int) []int {
	list := make([]int, n)
	for i := range list {
		list[i] = i
	}
	return list
}

func pick[T any](list []T, places []int) []T {
	picked := make([]T, len(places))
	for i, place := range places {
		picked[i] = list[place]
	}
	return picked
}

func inverse(perm []int) []int {
	back := make([]int, len(perm))
	for i, axis := range perm {
		back[axis] = i
	}
	return back
}
