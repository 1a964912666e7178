package op

import (
	"slices"

	"github.com/pdev/pdev/internal/runtime/array"
)

// Claim says which bytes of its tensors a range of an op's units reads and writes. It is all that
// lets a plan leave out a barrier, and package contract tests it for every op. The zero value claims
// nothing: any range may touch any byte.
type Claim struct {
	// Blocks is the number of equal blocks that the units divide into. Each block touches only its own part of
	// the tensors that are cut.
	Blocks int
	// Rows divides Blocks. It counts the rows of those tensors, and is 0 if they have none.
	Rows int

	units   int    // how many units a block has
	cut     []bool // which of the inputs, and then of the outputs, are cut
	grouped *Grouped
}

// ClaimOf returns the claim that follows from what an op states. Nothing is guessed: without
// Work.InOrder, and a rule or a trait that says which tensors follow that order, there is none.
func ClaimOf(o Op, in, out []array.Spec, work Work) Claim {
	var c Claim
	traits, _ := TraitsOf(o)
	grouped, isGrouped := o.(*Grouped)
	switch {
	case work.Units <= 1:
	case isGrouped:
		c = Claim{Blocks: grouped.groups, Rows: grouped.groups, cut: cutBy(grouped.Along), grouped: grouped}
		for k := range out {
			c.cut[len(in)+k] = true // a folded output has a part for each group
		}
	case !work.InOrder:
	case traits.Elementwise && isFlat(in, out, work.Units):
		c = Claim{Blocks: work.Units, Rows: out[0].Shape[LeadingAxis(out[0])]}
		for _, s := range slices.Concat(in, out) {
			c.cut = append(c.cut, s.Size() == work.Units)
		}
	case traits.Checks:
		c = Claim{Blocks: work.Units, cut: []bool{true, false}}
	default:
		for input := range in {
			if a, rows, ok := RowsOf(o, in, out, input); ok && !a.Folds() && work.Units%rows == 0 {
				c = Claim{Blocks: rows, Rows: rows, cut: cutBy(a)}
				break
			}
		}
	}
	if c.Blocks == 0 && work.WritesInOrder && work.Units > 1 && len(out) == 1 && out[0].Size() > 1 {
		if rows := out[0].Shape[LeadingAxis(out[0])]; work.Units%rows == 0 {
			c = Claim{Blocks: rows, Rows: rows, cut: append(make([]bool, len(in)), true)}
		}
	}
	if c.Blocks > 0 {
		c.units = work.Units / c.Blocks
	}
	return c
}

func isFlat(in, out []array.Spec, units int) bool {
	broadcast := func(s array.Spec) bool { return s.Size() != 1 && s.Size() != units }
	return len(out) == 1 && out[0].Size() == units && !slices.ContainsFunc(in, broadcast)
}

func cutBy(a Along) []bool {
	cut := make([]bool, 0, len(a.In)+len(a.Out))
	for _, axis := range slices.Concat(a.In, a.Out) {
		cut = append(cut, axis != Whole)
	}
	return cut
}

// Cuts reports whether a block touches only its own part of a tensor. Tensors are numbered through
// the inputs and then the outputs.
func (c *Claim) Cuts(tensor int) bool { return c.Blocks > 0 && c.cut[tensor] }

// Touches returns which of a tensor's bytes, of which there are so many, the units lo to hi-1 may touch.
func (c *Claim) Touches(tensor, bytes, lo, hi int) (from, to int) {
	if !c.Cuts(tensor) {
		return 0, bytes
	}
	first, end, parts := lo/c.units, (hi+c.units-1)/c.units, c.Blocks
	if g := c.grouped; g != nil && !g.isPartial(tensor) { // groups may differ by a row
		first, end, parts = g.firstRow(first), g.firstRow(end), g.rows
	}
	return bytes / parts * first, bytes / parts * end
}
