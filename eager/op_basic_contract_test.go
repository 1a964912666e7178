package eager_test

import (
	"bytes"
	"slices"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/mesh"
	"github.com/pdev/pdev/internal/runtime/op"
	"github.com/pdev/pdev/kernels"
)

// opWitness is a layer that notes each op that ran, so that what the compiler
// relies on can be checked for all of them, those inside derivatives included.
type opWitness struct{ uses []opUse }

type opUse struct {
	op      eager.Op
	in, out []eager.Buffer
}

func (w *opWitness) Apply(c *eager.Context, o eager.Op, in []*eager.Tensor) []*eager.Tensor {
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

func (*opWitness) Read(c *eager.Context, v *eager.Variable) *eager.Tensor { return c.Read(v) }
func (*opWitness) Tracks(*eager.Tensor) bool                              { return false }

func (*opWitness) Assign(c *eager.Context, v *eager.Variable, value *eager.Tensor) error {
	return c.Assign(v, value)
}

func (w *opWitness) checkContracts(t *testing.T, isa kernels.ISA) {
	t.Helper()
	set, err := kernels.New(isa, kernels.Caches{})
	if err != nil || len(w.uses) == 0 {
		t.Fatalf("%d ops were seen: %v", len(w.uses), err)
	}
	env := op.NewEnv(set)
	for _, use := range w.uses {
		use.checkEval(t, env)
		use.checkInfer(t)
		use.checkAlong(t, env)
		use.checkInOrder(t, env)
	}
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
		copy(array.Bytes(out[k]), bytes.Repeat([]byte{0xff}, array.ByteSize(b.Spec)))
	}
	units := op.WorkOf(u.op, mesh.SpecsOf(u.in), mesh.SpecsOf(u.out)).Units
	allocations := testing.AllocsPerRun(20, func() {
		for unit := units - 1; unit >= 0; unit-- {
			if err := op.Eval(u.op, env, unit, unit+1, in, out); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
	})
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

func TestBasicOpsKeepWhatIsKnownOfAShape(t *testing.T) {
	type (
		context = eager.Context
		tensor  = eager.Tensor
	)
	row, at := vectorOf[float32](1, 2, 3), vectorOf[int32](0, 1, 0, 1)
	for name, k := range map[string]struct {
		f    func(c *context, x *tensor) *tensor // x is [-1 2 3]
		want []int
	}{
		"Add":          {func(c *context, x *tensor) *tensor { return c.Add(row, x) }, []int{-1, 2, 3}},
		"Add, settled": {func(c *context, x *tensor) *tensor { return c.Add(x, c.Fill(eager.Float32, 0, 5, 1, 1)) }, []int{5, 2, 3}},
		"Sum":          {func(c *context, x *tensor) *tensor { return c.Sum(x, 0) }, []int{2, 3}},
		"LogSumExp":    {func(c *context, x *tensor) *tensor { return c.LogSumExp(x, 1) }, []int{-1, 3}},
		"ArgMax":       {func(c *context, x *tensor) *tensor { return c.ArgMax(x, -1) }, []int{-1, 2}},
		"Reshape":      {func(c *context, x *tensor) *tensor { return c.Reshape(x, -1, 3) }, []int{-1, 3}},
		"Flatten":      {func(c *context, x *tensor) *tensor { return c.Flatten(x, 1) }, []int{-1, 6}},
		"Transpose":    {func(c *context, x *tensor) *tensor { return c.Transpose(x) }, []int{3, 2, -1}},
		"BroadcastTo":  {func(c *context, x *tensor) *tensor { return c.BroadcastTo(x, 4, -1, 2, 3) }, []int{4, -1, 2, 3}},
		"Concat":       {func(c *context, x *tensor) *tensor { return c.Concat(1, x, x) }, []int{-1, 4, 3}},
		"Concat, rows": {func(c *context, x *tensor) *tensor { return c.Concat(0, x, x) }, []int{-1, 2, 3}},
		"Stack":        {func(c *context, x *tensor) *tensor { return c.Stack(0, x, x) }, []int{2, -1, 2, 3}},
		"Split":        {func(c *context, x *tensor) *tensor { return c.Split(x, 0, -1, 1)[1] }, []int{1, 2, 3}},
		"Slice":        {func(c *context, x *tensor) *tensor { return c.Slice(x, 0, 1, 5) }, []int{4, 2, 3}},
		"Pad":          {func(c *context, x *tensor) *tensor { return c.Pad(c.Pad(x, 0, 1, 1), 2, 1, 1) }, []int{-1, 2, 5}},
		"Gather":       {func(c *context, x *tensor) *tensor { return c.Gather(x, at, 0) }, []int{4, 2, 3}},
		"OneHot":       {func(c *context, x *tensor) *tensor { return c.OneHot(c.ArgMax(x, 1), 7, eager.Bool) }, []int{-1, 3, 7}},
	} {
		f := eager.NewFunction(name, func(c *context, in []*tensor) ([]*tensor, error) { return []*tensor{k.f(c, in[0])}, nil })
		out, err := f.Infer(eager.Spec{DType: eager.Float32, Shape: []int{-1, 2, 3}})
		if err != nil || !slices.Equal(out[0].Shape, k.want) {
			t.Errorf("%s: got %v, %v; want %v", name, out, err, k.want)
		}
	}
}

func BenchmarkBasicOps(b *testing.B) {
	c := eager.NewContext()
	fill := func(shape ...int) *eager.Tensor { return c.Fill(eager.Float32, 1, shape...) }
	small, x, row, column, narrow, bias := fill(64), fill(256, 512), fill(512), fill(256, 1), fill(4096, 32), fill(32)
	at := c.Cast(c.Mod(c.Range(eager.Float32, 0, 256*7, 7), eager.Scalar[float32](256)), eager.Int32)
	mask := c.Less(x, row)
	for _, k := range []struct {
		name string
		run  func() *eager.Tensor
	}{
		{"Add/64", func() *eager.Tensor { return c.Add(small, small) }},
		{"Add/same", func() *eager.Tensor { return c.Add(x, x) }},
		{"Add/row", func() *eager.Tensor { return c.Add(x, row) }},
		{"Add/column", func() *eager.Tensor { return c.Add(x, column) }},
		{"Add/narrow", func() *eager.Tensor { return c.Add(narrow, bias) }},
		{"Sum/rows", func() *eager.Tensor { return c.Sum(x, 0) }},
		{"Sum/columns", func() *eager.Tensor { return c.Sum(x, 1) }},
		{"Transpose", func() *eager.Tensor { return c.Transpose(x) }},
		{"Gather", func() *eager.Tensor { return c.Gather(x, at, 0) }},
		{"ScatterAdd", func() *eager.Tensor { return c.ScatterAdd(x, at, x, 0) }},
		{"Where", func() *eager.Tensor { return c.Where(mask, x, x) }},
	} {
		b.Run(k.name, func(b *testing.B) {
			for b.Loop() {
				if err := c.Scope(func() error { return k.run().Err() }); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
