// Package contract checks what built-in ops promise the compiler, on the ops that a test runs.
package contract

import (
	"bytes"
	"slices"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/mesh"
	"github.com/pdev/pdev/internal/runtime/op"
)

// Witness is a layer that notes each op that ran, those inside derivatives included.
type Witness struct{ uses []opUse }

type opUse struct {
	op      eager.Op
	in, out []eager.Buffer
}

// Apply passes the call on, and notes it.
func (w *Witness) Apply(c *eager.Context, o eager.Op, in []*eager.Tensor) []*eager.Tensor {
	out := c.Apply(o, in...)
	if _, passes := o.(op.Passer); !passes && out[0].Err() == nil {
		use := opUse{op: o}
		for _, t := range in {
			use.in = append(use.in, layout.ValueOf(t).Array)
		}
		for _, t := range out {
			use.out = append(use.out, layout.ValueOf(t).Array)
		}
		w.uses = append(w.uses, use)
	}
	return out
}

// Read passes the call on.
func (*Witness) Read(c *eager.Context, v *eager.Variable) *eager.Tensor { return c.Read(v) }

// Tracks reports false.
func (*Witness) Tracks(*eager.Tensor) bool { return false }

// Assign passes the call on.
func (*Witness) Assign(c *eager.Context, v *eager.Variable, value *eager.Tensor) error {
	return c.Assign(v, value)
}

// Check holds each op that ran to all of its promises.
func (w *Witness) Check(t *testing.T, isa kernels.ISA) {
	t.Helper()
	env := w.newEnv(t, isa)
	for _, use := range w.uses {
		use.checkEval(t, env)
		use.checkInfer(t)
		CheckParts(t, env, use.op, use.in, use.out)
	}
}

// CheckClaims is the part of Check on which plans leave out barriers. It is quick on large tensors.
func (w *Witness) CheckClaims(t *testing.T, isa kernels.ISA) {
	t.Helper()
	env := w.newEnv(t, isa)
	for _, use := range w.uses {
		if err := use.checkClaims(env); err != nil {
			t.Error(err)
		}
	}
}

func (w *Witness) newEnv(t *testing.T, isa kernels.ISA) *eager.Env {
	t.Helper()
	set, err := kernels.New(isa, kernels.Caches{})
	if err != nil || len(w.uses) == 0 {
		t.Fatalf("%d ops were seen: %v", len(w.uses), err)
	}
	return op.NewEnv(set)
}

// checkEval requires the same bits from a unit at a time into dirty memory, without
// the data of shape-only inputs, and with no allocation.
func (u opUse) checkEval(t *testing.T, env *eager.Env) {
	name := u.op.Name()
	traits, builtin := op.TraitsOf(u.op)
	if !builtin {
		t.Errorf("%s has no traits", name)
	}
	in, out := slices.Clone(u.in), make([]eager.Buffer, len(u.out))
	for i := range in {
		if !traits.ReadsData(i) {
			in[i] = eager.Buffer{Spec: in[i].Spec}
		}
	}
	for k, b := range u.out {
		out[k] = array.New(b.Spec)
		array.Poison(array.Bytes(out[k]))
	}
	units := op.WorkOf(u.op, mesh.SpecsOf(u.in), mesh.SpecsOf(u.out)).Units
	inPieces := func() {
		for unit := units - 1; unit >= 0; unit-- {
			if err := op.Eval(u.op, env, unit, unit+1, in, out); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
	}
	allocations := testing.AllocsPerRun(1, inPieces)
	if allocations > 0 { // it may have been another goroutine
		allocations = testing.AllocsPerRun(20, inPieces)
	}
	if allocations > 0 {
		t.Errorf("%s%v allocates %v times", name, mesh.SpecsOf(in), allocations)
	}
	for k := range out {
		if !bytes.Equal(array.Bytes(out[k]), array.Bytes(u.out[k])) {
			t.Errorf("%s: in pieces it gives %v, and whole %v", name, eager.Borrow(out[k]), eager.Borrow(u.out[k]))
		}
	}
}

// checkInfer hides each size in turn, and then gives inputs as a damaged file might.
func (u opUse) checkInfer(t *testing.T) {
	name, known := u.op.Name(), mesh.SpecsOf(u.in)
	for i, s := range known {
		for axis := range s.Shape {
			in := slices.Clone(known)
			in[i].Shape = array.WithDim(s.Shape, axis, -1)
			out, err := u.op.Infer(in)
			if err != nil && name != "Squeeze" { // it cannot guess which sizes are 1
				t.Errorf("%s%v: %v", name, in, err)
			}
			for k := range out {
				if want := u.out[k].Spec; out[k].DType != want.DType || !array.Compatible(out[k].Shape, want.Shape) {
					t.Errorf("%s%v is inferred as %v, but can be %v", name, in, out[k], want)
				}
			}
		}
	}
	if _, err := u.op.Infer(nil); err == nil && len(known) > 0 {
		t.Errorf("%s accepts no inputs", name)
	}
	if _, err := u.op.Infer(append(known, eager.Spec{})); err == nil {
		t.Errorf("%s accepts a stray input", name)
	}
}
