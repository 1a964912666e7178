package op

import (
	"github.com/pdev/pdev/internal/runtime/array"
)

const (
	// LeastGrouped is the cost below which an op is never grouped.
	LeastGrouped = 2 * WorthACore
	// mostGroups lets a sum over rows keep a few hundred cores busy.
	mostGroups = 256
	// costPerPartial is how much work an op must do for each element of its partial results. It keeps writing
	// and folding those to about 2% of the op, so that a single core loses next to nothing by them.
	costPerPartial = 128
)

// Grouped is an op that folds rows, evaluated on groups of consecutive rows so that cores can
// share it. Each folded output gains a first axis, with the partial result of each group.
// The groups follow from the shapes alone, so the bits do not depend on cores or devices.
type Grouped struct {
	Along        Along
	op           Op
	rows, groups int
	work         Work // of one group
	// The specs of a group's inputs and outputs. Some groups may have one row more.
	specs [2][]array.Spec
}

// Group returns the grouped form of an op and the specs of its outputs, or nil if grouping does not pay.
func Group(o Op, in, out []array.Spec, cost int) (*Grouped, []array.Spec) {
	if _, ruled := o.(AxisRule); !ruled || cost < LeastGrouped {
		return nil, nil
	}
	traits, _ := TraitsOf(o)
	for input := range in {
		if a, rows, ok := RowsOf(o, in, out, input); ok && a.Folds() && !traits.Fallible {
			if groups := countGroups(a, in, out, rows, cost); groups > 1 {
				return newGrouped(a.On(o), a, in, out, rows, groups)
			}
		}
	}
	return nil, nil
}

// countGroups returns a power of two, which the usual numbers of cores divide.
func countGroups(a Along, in, out []array.Spec, rows, cost int) int {
	read, partial := 0, 0
	for i, axis := range a.In {
		if axis != Whole {
			read += in[i].Size()
		}
	}
	for k, axis := range a.Out {
		if axis == Whole {
			partial += out[k].Size()
		}
	}
	groups, partial := 1, max(partial, 1)
	for 2*groups <= min(rows, mostGroups, cost/WorthACore, cost/costPerPartial/partial, read/2/partial) {
		groups *= 2
	}
	return groups
}

func newGrouped(o Op, a Along, in, out []array.Spec, rows, groups int) (*Grouped, []array.Spec) {
	g := &Grouped{Along: a, op: o, rows: rows, groups: groups}
	for more := range g.specs {
		cut := func(axes []int, specs []array.Spec) {
			for i, s := range specs {
				if axis := axes[i]; axis != Whole {
					s.Shape = array.WithDim(s.Shape, axis, s.Shape[axis]/rows*(rows/groups+more))
				}
				g.specs[more] = append(g.specs[more], s)
			}
		}
		cut(a.In, in)
		cut(a.Out, out)
	}
	g.work = WorkOf(o, g.specs[0][:len(in)], g.specs[0][len(in):])
	if rows%groups != 0 && WorkOf(o, g.specs[1][:len(in)], g.specs[1][len(in):]).Units != g.work.Units {
		g.work.Units, g.work.Grain = 1, 1
	}
	partials := make([]array.Spec, len(out))
	for k, s := range out {
		partials[k] = s
		if a.Out[k] == Whole {
			partials[k].Shape = []int{groups, s.Size()}
		}
	}
	return g, partials
}

// Name implements Op.
func (g *Grouped) Name() string { return g.op.Name() }

// Infer is not called: Group has given the outputs.
func (g *Grouped) Infer([]array.Spec) ([]array.Spec, error) { return nil, nil }

// Traits implements Builtin.
func (g *Grouped) Traits() Traits {
	traits, _ := TraitsOf(g.op)
	return Traits{ShapeOnly: traits.ShapeOnly}
}

// grains returns into how many pieces a group's own work is cut.
func (g *Grouped) grains() int {
	grain := max(g.work.Grain, 1)
	return max(1, (g.work.Units+grain-1)/grain)
}

// Work implements Divisible. With fewer groups than cores, cores share a group's outputs.
func (g *Grouped) Work(_, _ []array.Spec) Work {
	return Work{Units: g.groups * g.grains(), Cost: g.groups * g.work.Cost}
}

// isPartial reports whether a tensor, counted through the inputs and the outputs, has a partial
// result for each group.
func (g *Grouped) isPartial(tensor int) bool {
	return tensor >= len(g.Along.In) && g.Along.Out[tensor-len(g.Along.In)] == Whole
}

// firstRow returns where a group begins.
func (g *Grouped) firstRow(group int) int { return group * g.rows / g.groups }

// Eval implements Op.
func (g *Grouped) Eval(env *Env, in, out []array.Array) error {
	lo, hi := Range(env)
	inner, parts := Inner(env, len(in)+len(out))
	defer clear(parts)
	for grains := g.grains(); lo < hi; lo += grains - lo%grains {
		group := lo / grains
		first := g.firstRow(group)
		specs := g.specs[g.firstRow(group+1)-first-g.rows/g.groups]
		for i, a := range in {
			parts[i] = g.part(a, g.Along.In[i], first, 0, specs[i])
		}
		for k, a := range out {
			spec := specs[len(in)+k]
			parts[len(in)+k] = g.part(a, g.Along.Out[k], first, group*spec.Size(), spec)
		}
		var err error
		if grain := max(g.work.Grain, 1); grains == 1 { // perhaps because the groups differ in their units
			err = EvalAll(g.op, inner, parts[:len(in):len(in)], parts[len(in):])
		} else {
			SetRange(inner, lo%grains*grain, min(g.work.Units, (hi-group*grains)*grain))
			err = g.op.Eval(inner, parts[:len(in):len(in)], parts[len(in):])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// part returns a group's rows of an array or, if that is not cut, its elements from offset on.
func (g *Grouped) part(a array.Array, axis, firstRow, offset int, spec array.Spec) array.Array {
	switch {
	case array.Len(a) == 0: // only its shape is read
		return array.Array{Spec: spec}
	case axis != Whole:
		offset = a.Size() / g.rows * firstRow
	}
	return array.View(a, offset, spec)
}
