package tape

import (
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/runtime/layout"
)

// selector is an op that takes a part of its first input, as Slice and Gather do. Its gradient
// has the size of that input, so T such ops on one tensor would cost T times its size. The tape
// therefore keeps their upstream gradients, and has them put in place together.
type selector interface {
	eager.Op
	// Selects reports whether PlaceAll can serve this application.
	Selects(a eager.Application) bool
	// PlacesWith reports whether PlaceAll can serve both ops at once.
	PlacesWith(other eager.Op) bool
	// PlaceAll returns the sum of the first input's gradients for several applications.
	PlaceAll(c *eager.Context, ops []eager.Op, in [][]*eager.Tensor, upstream []*eager.Tensor) *eager.Tensor
}

// part is one application of a selector.
type part struct {
	op       selector
	in       []*eager.Tensor
	upstream *eager.Tensor
}

// parts is a list of applications whose gradients can all be placed together.
type parts struct {
	list []part
	size int // of their gradients
}

func (s *contributions) addPart(c *eager.Context, p part) {
	gradient := layout.ValueOf(p.upstream)
	if s.parts != nil {
		first := s.parts.list[0]
		if !first.op.PlacesWith(p.op) || !layout.ValueOf(first.upstream).Layout().Equal(gradient.Layout()) {
			s.addParts(c)
		}
	}
	if s.parts == nil {
		s.parts = new(parts)
	}
	s.parts.list, s.parts.size = append(s.parts.list, p), s.parts.size+gradient.Size()
	// From here on a full-sized sum costs no more than the parts, and takes less memory.
	if s.parts.size >= layout.ValueOf(p.in[0]).Size() {
		s.addParts(c)
	}
}

// addParts moves the parts into the sums.
func (s *contributions) addParts(c *eager.Context) {
	if s.parts == nil {
		return
	}
	list := s.parts.list
	ops := make([]eager.Op, len(list))
	in, upstream := make([][]*eager.Tensor, len(list)), make([]*eager.Tensor, len(list))
	for i, p := range list {
		ops[i], in[i], upstream[i] = p.op, p.in, p.upstream
	}
	s.parts = nil
	s.add(c, list[0].op.PlaceAll(c, ops, in, upstream))
}
