package split

import (
	"fmt"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/op"
)

// Move is the op that changes how a tensor is held, and not its elements. Its output is
// split as To says, or whole if that is not set. With Parts, the output is instead parallel,
// with each device's part as its component. A parallel input is taken for such parts.
type Move struct {
	op.Structural
	To    layout.Split `json:"-"`
	Parts bool         `json:"-"`
}

// Name implements op.Op.
func (m Move) Name() string {
	switch {
	case m.Parts:
		return "Parts"
	case m.To.IsSet():
		return "Cut"
	}
	return "Whole"
}

// Back returns the move that undoes m, which was applied to from.
func (m Move) Back(from *layout.Value) Move {
	if from.Layout() != nil {
		return Move{To: m.To, Parts: true}
	}
	return Move{To: from.Split()}
}

func (m Move) recipe(v *layout.Value, devices *layout.Topology) (*Recipe, error) {
	if v.DType.IsStored() {
		return nil, fmt.Errorf("%w: %v weights cannot be split; use Cast", array.ErrDType, v.DType)
	}
	r := newRecipe([]*layout.Value{v}, devices)
	whole, at := v.Spec, 0
	if where := v.Layout(); where != nil {
		if !where.Equal(devices.Parallel()) {
			return nil, fmt.Errorf("%w: a tensor that is %v cannot be split", layout.ErrPlacement, where)
		}
		size := 0
		for leaf := range v.Leaves() {
			size += v.Leaf(leaf).Shape[m.To.Axis]
		}
		whole.Shape = array.WithDim(v.Shape, m.To.Axis, size)
		at = r.regroup("Unite", at, m.To, partsIn(devices.PerTask(), m.To, whole))
	} else {
		at = r.convert(0, Of(v, devices), m.To, whole, true)
	}
	typ := layout.SplitType(whole, m.To)
	if m.Parts {
		typ = m.To.Parts(whole, devices.Parallel())
		at = r.regroup("Parts", at, m.To, typ)
	}
	r.Results, r.Types = []int{at}, []layout.Value{typ}
	return r, nil
}
