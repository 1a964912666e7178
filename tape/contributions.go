package tape

import (
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/mesh"
	"github.com/pdev/pdev/internal/runtime/placement"
)

// contributions is a gradient in the making: one partial sum for each layout. They
// stay apart because adding a shared one to a parallel one would count it once per device.
type contributions struct {
	first  *eager.Tensor
	others []*eager.Tensor
	parts  *parts // those that are not yet in the sums
}

func (s *contributions) add(c *eager.Context, g *eager.Tensor) {
	where := placement.LayoutOf(g)
	if s.first == nil || placement.LayoutOf(s.first).Equal(where) {
		s.first = plus(c, s.first, g)
		return
	}
	for i, part := range s.others {
		if placement.LayoutOf(part).Equal(where) {
			s.others[i] = plus(c, part, g)
			return
		}
	}
	s.others = append(s.others, g)
}

func (s *contributions) merge(c *eager.Context, other contributions) {
	if other.parts != nil {
		for _, p := range other.parts.list {
			s.addPart(c, p)
		}
	}
	if other.first != nil {
		s.add(c, other.first)
	}
	for _, part := range other.others {
		s.add(c, part)
	}
}

// total returns the gradient for a tensor of the given layout, or nil if there is none.
func (s *contributions) total(c *eager.Context, where *layout.Layout) *eager.Tensor {
	s.addParts(c)
	if s.first == nil {
		return nil
	}
	sum := placement.Conform(c, s.first, where)
	for _, part := range s.others {
		sum = plus(c, sum, placement.Conform(c, part, where))
	}
	return sum
}

// reduceAll is the finisher that gives each gradient its layout, with one all-reduce.
func reduceAll(c *eager.Context, sums []contributions, layouts []*layout.Layout) []*eager.Tensor {
	// Each sum's first part is listed first, and then all the other parts in order.
	parts := make([]*eager.Tensor, len(sums))
	for i, s := range sums {
		parts[i] = s.first
		for _, part := range s.others {
			parts, layouts = append(parts, part), append(layouts, layouts[i])
		}
	}
	placement.ConformAll(c, parts, layouts)
	next := len(sums)
	for i, s := range sums {
		for range s.others {
			parts[i] = plus(c, parts[i], parts[next])
			next++
		}
	}
	return parts[:len(sums):len(sums)]
}

// reduceLater is the finisher for a pass within a pass. If a gradient has only one partial sum, it leaves
// the sum over devices to the outer pass.
func reduceLater(c *eager.Context, sums []contributions, layouts []*layout.Layout) []*eager.Tensor {
	grads := make([]*eager.Tensor, len(sums))
	for i, s := range sums {
		grads[i] = s.first
		if len(s.others) > 0 {
			grads[i] = s.total(c, layouts[i])
		}
	}
	return grads
}

// plus adds tensors of one layout, also of a nested device, which c's ops refuse.
// The first may be nil.
func plus(c *eager.Context, a, b *eager.Tensor) *eager.Tensor {
	if a == nil {
		return b
	}
	where := placement.LayoutOf(a)
	switch {
	case where == nil || where.Topology == mesh.RunnerOf(c).Topology() || b.Err() != nil:
		return c.Add(a, b)
	case where.Placed:
		return placement.Conform(c, c.Add(placement.Conform(c, a, nil), placement.Conform(c, b, nil)), where)
	}
	left, right := c.Apply(placement.Unpack{}, a), c.Apply(placement.Unpack{}, b)
	if len(left) != len(right) {
		return eager.Fail(checkResults(append(left, right...)))
	}
	for i := range left {
		left[i] = plus(c, left[i], right[i])
	}
	return c.Apply(placement.Pack{Topology: where.Topology}, left...)[0]
}
