package contract

import (
	"bytes"
	"fmt"
	"slices"
	"sync"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/mesh"
	"github.com/pdev/pdev/internal/runtime/op"
)

// CheckClaim holds an op to its op.Claim, on which plans leave out barriers. It runs one range of the
// units at a time, with poison in the outputs and in the input that the range claims not to read.
// The range must write what it claims and nothing else, with the bits that the whole op gives.
func CheckClaim(env *eager.Env, o eager.Op, in []eager.Buffer, out []eager.Spec) error {
	work := op.WorkOf(o, mesh.SpecsOf(in), out)
	claim := op.ClaimOf(o, mesh.SpecsOf(in), out, work)
	c := claimCheck{op: o, env: env, claim: claim, units: work.Units, inputs: len(in)}
	checked.Store(o.Name(), true)
	if c.claim.Blocks == 0 {
		return nil
	}
	c.whole = slices.Clone(in)
	for _, spec := range out {
		c.whole = append(c.whole, array.New(spec))
	}
	if err := op.Eval(o, env, 0, work.Units, in, c.whole[len(in):]); err != nil {
		return fmt.Errorf("%s%v: %w", o.Name(), mesh.SpecsOf(in), err)
	}
	for _, a := range c.whole {
		c.trial = append(c.trial, array.Clone(a))
	}
	for i, cut := range cuts(work, c.claim) {
		// A NaN is lost in a comparison or a maximum, so every other range has a number instead.
		if err := c.checkRange(cut[0], cut[1], []byte{0xff, 0x45}[i%2]); err != nil {
			return fmt.Errorf("%s%v, units %d to %d of %d: %w",
				o.Name(), mesh.SpecsOf(in), cut[0], cut[1], work.Units, err)
		}
	}
	return nil
}

var checked sync.Map // the names of ops

// Checked reports whether CheckClaim has been given an op of this name.
func Checked(name string) bool {
	_, found := checked.Load(name)
	return found
}

// cuts returns ranges of the units: all of them if there are few, and otherwise the ends and the middle of
// each way in which plans and workers divide work, which is evenly, by rows, by blocks and by units.
func cuts(work op.Work, claim op.Claim) (ranges [][2]int) {
	const few = 12
	for lo := 0; lo < work.Units && work.Units <= few; lo++ {
		for hi := lo + 1; hi <= work.Units; hi++ {
			ranges = append(ranges, [2]int{lo, hi}, [2]int{lo, hi})
		}
	}
	add := func(lo, hi int) {
		if lo < hi && !slices.Contains(ranges, [2]int{lo, hi}) {
			ranges = append(ranges, [2]int{lo, hi})
		}
	}
	for _, parts := range []int{2, 3, 7, 64, claim.Rows, claim.Blocks, work.Units} {
		for _, part := range []int{0, parts / 2, parts - 1} {
			if parts == 0 {
				break
			}
			add(work.Share(part, parts))
			add(part*work.Units/parts, (part+1)*work.Units/parts)
			if rows := claim.Rows; rows > 0 {
				add(part*rows/parts*(work.Units/rows), (part+1)*rows/parts*(work.Units/rows))
			}
		}
	}
	return ranges
}

type claimCheck struct {
	op            eager.Op
	env           *eager.Env
	claim         op.Claim
	units, inputs int
	whole, trial  []eager.Buffer // the inputs, and then the outputs
}

func (c *claimCheck) checkRange(lo, hi int, poison byte) error {
	for i, a := range c.trial {
		memory, whole := array.Bytes(a), array.Bytes(c.whole[i])
		if i < c.inputs && !c.claim.Cuts(i) {
			continue
		}
		fill(memory, poison)
		if from, to := c.claim.Touches(i, len(memory), lo, hi); i < c.inputs {
			copy(memory[from:to], whole[from:to])
		}
	}
	if err := op.Eval(c.op, c.env, lo, hi, c.trial[:c.inputs:c.inputs], c.trial[c.inputs:]); err != nil {
		return fmt.Errorf("it fails on input that it claims not to read: %w", err)
	}
	block := c.units / c.claim.Blocks
	for i := c.inputs; i < len(c.trial); i++ {
		got, want, size := array.Bytes(c.trial[i]), array.Bytes(c.whole[i]), c.trial[i].DType.Size()
		from, to := c.claim.Touches(i, len(got), lo, hi)
		untouched := func(memory []byte) bool { return bytes.Count(memory, []byte{poison}) == len(memory) }
		if !untouched(got[:from]) || !untouched(got[to:]) {
			return fmt.Errorf("it writes output %d outside the bytes %d to %d", i-c.inputs, from, to)
		}
		// Other ranges write the rest of a block that this one has a part of, and of an output that is not cut.
		partly := lo%block != 0 || hi%block != 0 || !c.claim.Cuts(i)
		if bytes.Equal(got[from:to], want[from:to]) {
			continue
		}
		for at := from; at < to; at += size {
			element := got[at : at+size]
			if !bytes.Equal(element, want[at:at+size]) && (!partly || !untouched(element)) {
				return fmt.Errorf("element %d of output %d is unwritten, or depends on input that is not claimed",
					at/size, i-c.inputs)
			}
		}
	}
	return nil
}

func fill(memory []byte, value byte) {
	for done := copy(memory, []byte{value}); done < len(memory); done *= 2 {
		copy(memory[done:], memory[:done])
	}
}

// checkClaims checks the claim of a use, and of others that follow from it: by groups of rows, and on its
// first few rows alone, since with one row the claim is about the next axis.
func (u opUse) checkClaims(env *eager.Env) error {
	in, out := mesh.SpecsOf(u.in), mesh.SpecsOf(u.out)
	if err := checkEvaluated(env, u.op, u.in, out); err != nil {
		return err
	}
	const anyCost = 1 << 40
	if grouped, partials := op.Group(u.op, in, out, anyCost); grouped != nil {
		if err := CheckClaim(env, grouped, u.in, partials); err != nil {
			return err
		}
	}
	for input := range in {
		along, rows, ok := op.RowsOf(u.op, in, out, input)
		for kept := 1; ok && along.Part == nil && kept < min(rows, 4); kept++ {
			first := func(axes []int, tensors []eager.Buffer) (parts []eager.Buffer) {
				for i, a := range tensors {
					if axis := axes[i]; axis != op.Whole {
						shape := array.WithDim(a.Shape, axis, a.Shape[axis]/rows*kept)
						a = array.View(a, 0, eager.Spec{DType: a.DType, Shape: shape})
					}
					parts = append(parts, a)
				}
				return parts
			}
			inParts, outParts := first(along.In, u.in), first(along.Out, u.out)
			if err := checkEvaluated(env, u.op, inParts, mesh.SpecsOf(outParts)); err != nil {
				return err
			}
		}
		if ok {
			break
		}
	}
	// An op may end a reduction with another, which is elementwise.
	for input, spec := range in {
		for axis := range spec.Shape {
			if along, ok := op.AlongOf(u.op, in, out, input, axis); ok && along.Then != nil {
				return CheckClaim(env, along.Then, u.in[input:input+1], in[input:input+1])
			}
		}
	}
	return nil
}

// checkEvaluated is CheckClaim, unless the op is a view, which no plan evaluates.
func checkEvaluated(env *eager.Env, o eager.Op, in []eager.Buffer, out []eager.Spec) error {
	if viewer, ok := o.(op.Viewer); ok && len(out) > 0 {
		if _, _, free := viewer.View(mesh.SpecsOf(in), out, 0); free {
			return nil
		}
	}
	return CheckClaim(env, o, in, out)
}
