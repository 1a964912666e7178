package translate

import (
	"cmp"
	"math"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/elements"
)

// The size of these ops' results depends on their inputs' elements, so they run between plans.
var (
	_ = define("NonZero", 9, "e", "", nonZero)
	_ = define("Compress", 9, "me", "axis:int", compress)
	_ = defineMany("Unique", 11, "e", "axis:int sorted:int", unique)
	_ = define("NonMaxSuppression", 10, "ee?eee", "center_point_box:int", nonMaxSuppression)
)

// atHand returns a value whose elements are needed now, for the host to read.
func (n *call) atHand(v *value) *eager.Tensor { return eager.Borrow(n.contents(v)) }

func nonZero(n *call) *value {
	x := n.in[0].padded(1) // as in ONNX Runtime and NumPy
	return newValue(n.host.Transpose(n.host.NonZero(n.atHand(x))))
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
	size := min(x.shape[axis], n.in[1].size()) // what either has beyond the other is left out
	mask := elements.Tensor(n.contents(n.converted(n.sliced(n.in[1], 0, 0, size), eager.Bool)))
	return n.along(n.sliced(x, axis, 0, size), axis, func(t *eager.Tensor, axis int) *eager.Tensor {
		return n.Compress(t, mask, axis)
	})
}

func unique(n *call) []*value {
	x, axis := n.alongOrFlat()
	c := n.host
	_, back, counts := c.Unique(n.atHand(x), axis)
	count := float64(x.shape[axis])
	firsts := c.PutAlong(c.Fill(eager.Int64, count, check(counts).Shape()...), back, c.Range(eager.Int64, 0, count, 1),
		0, eager.CombineMin)
	if n.integer("sorted", 1) == 0 {
		order := c.ArgSort(firsts, 0, false)
		firsts, counts = c.Gather(firsts, order, 0), c.Gather(counts, order, 0)
		back = c.Gather(c.ArgSort(order, 0, false), back, 0)
	}
	return append([]*value{n.picked(x, axis, firsts)}, values([]*eager.Tensor{firsts, back, counts})...)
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
	most, overlap, least := int(min(setting(2), math.MaxInt32)), float32(setting(3)), float32(setting(4))
	if !(overlap >= 0 && overlap <= 1) {
		failValue("iou_threshold is %v, and must be from 0 to 1", overlap)
	}
	c, corners := n.host, n.atHand(n.converted(boxes, eager.Float32))
	if n.flag("center_point_box") {
		centres, halves := c.Slice(corners, 2, 0, 2), c.Scale(c.Slice(corners, 2, 2, 4), 0.5)
		corners = c.Concat(2, c.Sub(centres, halves), c.Add(centres, halves))
	}
	all := eager.Data[float32](n.contents(n.converted(scores, eager.Float32)))
	classes, count, anyScore := scores.shape[1], scores.shape[2], n.input(4) == nil
	var chosen []int
	for row := 0; row*count < len(all) && most > 0; row++ {
		var places []int64
		var merits []float32
		for i, score := range all[row*count:][:count] {
			if score > least || anyScore {
				places, merits = append(places, int64(i)), append(merits, score)
			}
		}
		candidates := c.Gather(c.Select(corners, 0, row/classes), eager.FromSlice(places), 0)
		kept, err := eager.ToSlice[int64](c.NMS(candidates, eager.FromSlice(merits), float64(overlap), most))
		if err = cmp.Or(err, n.Err()); err != nil {
			panic(failure{err})
		}
		for _, i := range kept {
			chosen = append(chosen, row/classes, row%classes, int(places[i]))
		}
	}
	return newValue(indices(chosen, len(chosen)/3, 3))
}
