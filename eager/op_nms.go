package eager

import (
	"cmp"
	"fmt"
	"runtime"
	"slices"

	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/array"
)

// NMS is non-maximum suppression. It takes boxes [count, 4], each as two opposite corners x₁, y₁, x₂, y₂, and their
// scores [count]. From the best score down, it keeps a box unless its intersection over union with a kept one
// exceeds iou. It returns their places as int64, and stops after most of them unless that is 0. Ties and NaN
// are as in [Context.ArgSort]. Like [Context.NonZero], it cannot be traced.
func (c *Context) NMS(boxes, scores *Tensor, iou float64, most int) *Tensor {
	kept, err := c.suppress(boxes, scores, iou, most)
	if err != nil {
		return c.refuse("NMS", err, boxes, scores)
	}
	return FromSlice(kept)
}

func (c *Context) suppress(boxes, scores *Tensor, iou float64, most int) ([]int64, error) {
	defer runtime.KeepAlive([2]*Tensor{boxes, scores}) // and so their mappings
	corners, err := c.readNow(boxes)
	if err != nil {
		return nil, err
	}
	merits, err := c.readNow(scores)
	if err == nil {
		err = floatTypes.checkAll([]Spec{corners.Spec, merits.Spec}, 2)
	}
	switch {
	case err != nil:
		return nil, err
	case len(merits.Shape) != 1 || !slices.Equal(corners.Shape, []int{merits.Shape[0], 4}):
		return nil, fmt.Errorf("%w: it takes boxes [count, 4] and scores [count]", ErrShape)
	case !(iou >= 0 && iou <= 1) || most < 0:
		return nil, fmt.Errorf("%w: iou is %v, and must be from 0 to 1; most is %d, and cannot be negative",
			ErrValue, iou, most)
	case merits.Size() == 0:
		return nil, nil
	}
	return array.ByFloat(corners.DType, keepBest[float32], keepBest[float64])(c, corners, merits, iou, most)
}

func keepBest[T kernels.Float](c *Context, corners, scores Buffer, iou float64, most int) ([]int64, error) {
	n := scores.Size()
	memory, err := integers(3 * n)
	if err != nil {
		return nil, err
	}
	for i, score := range Data[T](scores) {
		memory[i] = ^sortKey(score, scores.DType)
	}
	var places []int64
	var kept []box[T]
	for i, place := range stableOrder(memory[:n], memory[n:], n) {
		if i%1024 == 0 && c.Err() != nil { // the time may grow with the square of the count
			return nil, c.Err()
		}
		if b := newBox(Data[T](corners)[4*place:]); !b.overlapsAny(kept, iou) {
			places, kept = append(places, place), append(kept, b)
		}
		if len(places) == cmp.Or(most, n) {
			break
		}
	}
	return places, nil
}

type box[T kernels.Float] struct{ left, top, right, bottom, area T }

func newBox[T kernels.Float](v []T) box[T] {
	b := box[T]{left: min(v[0], v[2]), top: min(v[1], v[3]), right: max(v[0], v[2]), bottom: max(v[1], v[3])}
	b.area = T((b.right - b.left) * (b.bottom - b.top)) //nolint:unconvert // so that no processor fuses the product
	return b
}

// overlapsAny reports whether the intersection over the union with one of the others exceeds a limit.
func (b box[T]) overlapsAny(others []box[T], limit float64) bool {
	for i := range others {
		o := &others[i]
		// Most boxes lie apart, so one branch is predictable where four would not be.
		if bit(o.right > b.left)&bit(b.right > o.left)&bit(o.bottom > b.top)&bit(b.bottom > o.top) == 0 {
			continue
		}
		width, height := min(b.right, o.right)-max(b.left, o.left), min(b.bottom, o.bottom)-max(b.top, o.top)
		if both := T(width * height); float64(both/(b.area+o.area-both)) > limit { //nolint:unconvert
			return true
		}
	}
	return false
}
