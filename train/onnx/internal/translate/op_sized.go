package translate

import (
	"cmp"
	"math"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/runtime/array"
)

// The size of these ops' results depends on their inputs' elements, so they run between plans.
var (
	_ = define("NonZero", 9, "e", "", nonZero)
	_ = define("Compress", 9, "me", "axis:int", compress)
	_ = defineMany("Unique", 11, "e", "axis:int sorted:int", unique)
	_ = define("NonMaxSuppression", 10, "ee?eee", "center_point_box:int", nonMaxSuppression)
)

// integerBuffer returns zeros within the memory's budget, and their elements.
func integerBuffer(shape ...int) (eager.Buffer, []int64) {
	b, err := eager.NewBuffer(eager.Spec{DType: eager.Int64, Shape: shape})
	if err != nil {
		panic(failure{err})
	}
	return b, eager.Data[int64](b)
}

// truths returns the places of the elements that are not zero, counted through all of v.
func (n *call) truths(v *value) []int64 {
	if v.dtype() != eager.Bool {
		v = v.with(n.NotEqual(v.t, like(v.t, 0)))
	}
	flags, count := eager.Data[bool](n.contents(v)), 0
	for _, flag := range flags {
		if flag {
			count++
		}
	}
	_, places := integerBuffer(count)
	places = places[:0]
	for i, flag := range flags {
		if flag {
			places = append(places, int64(i))
		}
	}
	return places
}

func nonZero(n *call) *value {
	places, shape := n.truths(n.in[0]), n.in[0].shape
	if len(shape) == 0 { // as in ONNX Runtime and NumPy
		shape = []int{1}
	}
	_, coordinates := integerBuffer(len(shape), len(places))
	for axis, size := range slices.Backward(shape) {
		for i, place := range places {
			coordinates[axis*len(places)+i], places[i] = place%int64(size), place/int64(size)
		}
	}
	return newValue(eager.FromSlice(coordinates, len(shape), len(places)))
}

// alongOrFlat returns the first input and the node's axis or, if it has none, that input as a vector.
func (n *call) alongOrFlat() (x *value, axis int) {
	x = n.in[0]
	if !n.has("axis") {
		return x.reshaped(x.size()), 0
	}
	return x, resolve(n.integer("axis", 0), x.rank())
}

func compress(n *call) *value {
	x, axis := n.alongOrFlat()
	n.in[1].needRank("the condition", 1, 1)
	places := n.truths(n.in[1])
	within, _ := slices.BinarySearch(places, int64(x.shape[axis]))
	return n.picked(x, axis, eager.FromSlice(places[:within]))
}

func unique(n *call) []*value {
	x, axis := n.alongOrFlat()
	count := x.shape[axis]
	compare := rowOrder(n.contents(n.moved(x, axis, 0)))
	_, order := integerBuffer(count)
	for i := range order {
		order[i] = int64(i)
	}
	slices.SortFunc(order, func(a, b int64) int { return cmp.Or(compare(a, b), cmp.Compare(a, b)) })
	var groups [][]int64 // of the places of equal slices
	for start, end := 0, 1; start < count; end++ {
		if end == count || compare(order[start], order[end]) != 0 {
			groups, start = append(groups, order[start:end]), end
		}
	}
	if n.integer("sorted", 1) == 0 {
		slices.SortFunc(groups, func(a, b []int64) int { return cmp.Compare(a[0], b[0]) })
	}
	firsts, counts, back := make([]int64, len(groups)), make([]int64, len(groups)), make([]int64, count)
	for i, group := range groups {
		firsts[i], counts[i] = group[0], int64(len(group))
		for _, place := range group {
			back[place] = int64(i)
		}
	}
	out := values([]*eager.Tensor{eager.FromSlice(firsts), eager.FromSlice(back), eager.FromSlice(counts)})
	return append([]*value{n.picked(x, axis, out[0].t)}, out...)
}

// rowOrder returns the lexical order of a buffer's slices along its first axis.
func rowOrder(b eager.Buffer) func(i, j int64) int {
	width, wide := array.Size(b.Shape[1:]), eager.Data[int64](b)
	return func(i, j int64) int {
		if wide != nil { // which a float64 cannot all tell apart
			return slices.Compare(wide[int(i)*width:][:width], wide[int(j)*width:][:width])
		}
		for k := range width {
			if order := cmp.Compare(array.Float(b, int(i)*width+k), array.Float(b, int(j)*width+k)); order != 0 {
				return order
			}
		}
		return 0
	}
}

// box has its least and its greatest coordinate along each of two axes.
type box struct{ lo, hi [2]float32 }

func newBox(numbers []float32, centred bool) (b box) {
	for axis := range 2 {
		first, second := numbers[axis], numbers[2+axis]
		if centred {
			b.lo[axis], b.hi[axis] = first-second/2, first+second/2
		} else {
			b.lo[axis], b.hi[axis] = min(first, second), max(first, second)
		}
	}
	return b
}

// area rounds its product, so that no processor fuses it into a sum.
func (b box) area() float32 { return float32((b.hi[0] - b.lo[0]) * (b.hi[1] - b.lo[1])) }

// overlaps reports whether the intersection over the union exceeds a limit.
func (b box) overlaps(other box, limit float32) bool {
	var both box
	for axis := range 2 {
		both.lo[axis], both.hi[axis] = max(b.lo[axis], other.lo[axis]), min(b.hi[axis], other.hi[axis])
		if both.hi[axis] <= both.lo[axis] {
			return false
		}
	}
	return both.area()/(b.area()+other.area()-both.area()) > limit
}

// suppression holds the settings of NonMaxSuppression.
type suppression struct {
	most     int
	overlap  float32
	least    float32 // a score must exceed it
	anyScore bool    // there is no such score
	centred  bool
}

func nonMaxSuppression(n *call) *value {
	boxes, scores := n.in[0], n.in[1]
	if scores.rank() != 3 || !slices.Equal(boxes.shape, []int{scores.shape[0], scores.shape[2], 4}) {
		failShape("the boxes and scores must be [images, boxes, 4] and [images, classes, boxes], not %v and %v",
			boxes.shape, scores.shape)
	}
	setting := func(i int) float64 {
		if n.input(i) == nil {
			return 0
		}
		return only(n.floats(n.in[i]))
	}
	s := suppression{most: int(min(setting(2), math.MaxInt32)), overlap: float32(setting(3)),
		least: float32(setting(4)), anyScore: n.input(4) == nil, centred: n.flag("center_point_box")}
	if !(s.overlap >= 0 && s.overlap <= 1) {
		failValue("iou_threshold is %v, and must be from 0 to 1", s.overlap)
	}
	floats := func(v *value) []float32 { return eager.Data[float32](n.contents(n.converted(v, eager.Float32))) }
	corners, all := floats(boxes), floats(scores)
	classes, count := scores.shape[1], scores.shape[2]
	var chosen []int
	for row := 0; row*count < len(all); row++ {
		if err := n.Err(); err != nil {
			panic(failure{err})
		}
		for _, i := range s.choose(corners[row/classes*count*4:], all[row*count:][:count]) {
			chosen = append(chosen, row/classes, row%classes, i)
		}
	}
	return newValue(indices(chosen, len(chosen)/3, 3))
}

// choose returns the boxes that no better one overlaps, the best first. Of equal scores the earlier is better.
func (s suppression) choose(corners, scores []float32) (chosen []int) {
	var candidates []int
	for i, score := range scores {
		if score > s.least || s.anyScore {
			candidates = append(candidates, i)
		}
	}
	slices.SortFunc(candidates, func(a, b int) int { return cmp.Or(cmp.Compare(scores[b], scores[a]), a-b) })
	var kept []box
	for _, i := range candidates {
		if len(kept) >= s.most {
			break
		}
		b := newBox(corners[4*i:], s.centred)
		if !slices.ContainsFunc(kept, func(better box) bool { return better.overlaps(b, s.overlap) }) {
			chosen, kept = append(chosen, i), append(kept, b)
		}
	}
	return chosen
}
