package contract

import (
	"fmt"
	"slices"
	"testing"

	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/mesh"
	"github.com/pdev/pdev/internal/runtime/op"
	"github.com/pdev/pdev/internal/testing/expect"
)

// checkAlong requires an op's result from its parts, for each axis that its rule allows. One
// part is empty if the rule permits that.
func (u opUse) checkAlong(t *testing.T, env *eager.Env) {
	in, out := mesh.SpecsOf(u.in), mesh.SpecsOf(u.out)
	for input, s := range in {
		for axis := range s.Shape {
			along, ok := op.AlongOf(u.op, in, out, input, axis)
			if !ok {
				continue
			}
			what, rows := fmt.Sprintf("%s%v along axis %d of input %d", u.op.Name(), in, axis, input), 0
			if len(along.In) != len(in) || len(along.Out) != len(out) || along.In[input] != axis {
				t.Fatalf("%s: the rule is %+v", what, along)
			}
			for i, axis := range slices.Concat(along.In, along.Out) {
				if axis != op.Whole {
					rows = op.GCD(rows, slices.Concat(in, out)[i].Shape[axis])
				}
			}
			if rows == 0 {
				continue
			}
			cuts := []int{0, (rows + 1) / 2, rows}
			if along.Fold != collective.Sum {
				cuts = slices.Compact(cuts)
			} else {
				cuts = append(cuts, rows)
			}
			for k, got := range u.fromParts(t, env, along, cuts) {
				tolerance := 1e-10
				if u.out[k].DType == eager.Float32 {
					tolerance = 1e-4
				}
				expect.Tensor(t, what, got, eager.Borrow(u.out[k]), tolerance)
			}
		}
	}
}

// fromParts evaluates an op between each two cuts, and puts the results together.
func (u opUse) fromParts(t *testing.T, env *eager.Env, along op.Along, cuts []int) []*eager.Tensor {
	c, rows := eager.NewContext(), cuts[len(cuts)-1]
	results := make([]*eager.Tensor, len(u.out))
	defer func() { env.Offset = 0 }()
	for i, lo := range cuts[:len(cuts)-1] {
		part := func(b eager.Buffer, axis int) eager.Buffer {
			if axis == op.Whole {
				return array.Clone(b)
			}
			scale := b.Shape[axis] / rows
			return array.Clone(layout.ValueOf(c.Slice(eager.Borrow(b), axis, lo*scale, cuts[i+1]*scale)).Array)
		}
		var in, out []eager.Buffer
		for i, b := range u.in {
			in = append(in, part(b, along.In[i]))
		}
		for k, b := range u.out {
			out = append(out, part(b, along.Out[k]))
			array.Poison(array.Bytes(out[k]))
		}
		if err := op.EvalAll(along.On(u.op), env, in, out); err != nil {
			t.Fatalf("%s: %v", u.op.Name(), err)
		}
		env.Offset += out[0].Size()
		for k, b := range out {
			switch y := eager.Borrow(b); {
			case results[k] == nil:
				results[k] = y
			case along.Out[k] != op.Whole:
				results[k] = c.Concat(along.Out[k], results[k], y)
			default:
				folds := map[collective.Op]func(a, b *eager.Tensor) *eager.Tensor{
					collective.Sum: c.Add, collective.Max: c.Maximum, collective.Min: c.Minimum,
				}
				results[k] = folds[along.Fold](results[k], y)
			}
		}
	}
	for k := range results {
		if along.Then != nil && along.Out[k] == op.Whole {
			results[k] = c.Apply(along.Then, results[k])[0]
		}
	}
	return results
}

// CheckParts holds one use of an op to what it says of its parts and of their order.
func CheckParts(t *testing.T, env *eager.Env, o eager.Op, in, out []eager.Buffer) {
	t.Helper()
	opUse{o, in, out}.checkAlong(t, env)
	if err := (opUse{o, in, out}).checkClaims(env); err != nil {
		t.Error(err)
	}
}
