package eager_test

import (
	"bytes"
	"slices"
	"testing"

	"github.com/pdev/pdev/device"
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/mesh"
	"github.com/pdev/pdev/internal/runtime/op"
	"github.com/pdev/pdev/internal/testing/contract"
	"github.com/pdev/pdev/tape"
)

// These tests hold the dense ops to what compiled plans assume of them.

// denseSpy is a layer that shows each op to a function.
type denseSpy struct {
	eager.Layer
	see func(o eager.Op, in, out []*eager.Tensor)
}

func (denseSpy) Tracks(*eager.Tensor) bool { return false }

func (s denseSpy) Apply(c *eager.Context, o eager.Op, in []*eager.Tensor) []*eager.Tensor {
	out := c.Apply(o, in...)
	s.see(o, in, out)
	return out
}

func denseBuffers(tensors []*eager.Tensor) (buffers []eager.Buffer) {
	for _, x := range tensors {
		buffers = append(buffers, layout.ValueOf(x).Array)
	}
	return buffers
}

// expectInPieces evaluates an op in uneven ranges, backwards and over NaNs, and
// expects the bits of want and no allocation.
func expectInPieces(t *testing.T, o eager.Op, inputs, outputs []*eager.Tensor) {
	t.Helper()
	set, err := device.Kernels("")
	if err != nil {
		t.Fatal(err)
	}
	env, in, want := op.NewEnv(set), denseBuffers(inputs), denseBuffers(outputs)
	var got []eager.Buffer
	for _, b := range want {
		got = append(got, array.In(bytes.Repeat([]byte{0xff}, array.ByteSize(b.Spec)), b.Spec))
	}
	work := op.WorkOf(o, mesh.SpecsOf(in), mesh.SpecsOf(want))
	allocations := testing.AllocsPerRun(20, func() {
		for hi, size := work.Units, 1; hi > 0; hi, size = hi-size, 2*size+1 {
			if err := op.Eval(o, env, max(hi-size, 0), hi, in, got); err != nil {
				t.Fatal(err)
			}
		}
	})
	if allocations > 0 {
		t.Errorf("%s allocates %v times", o.Name(), allocations)
	}
	contract.CheckParts(t, env, o, in, want)
	for k := range want {
		if !bytes.Equal(array.Bytes(got[k]), array.Bytes(want[k])) {
			t.Errorf("%s%+v of %v: output %d differs in pieces", o.Name(), o, mesh.SpecsOf(in), k)
		}
	}
}

func TestDenseOpsSplitWithoutAllocating(t *testing.T) {
	unseen := []string{"MatMul", "Softmax", "LogSoftmax", "SoftmaxGrad", "SparseSoftmaxCrossEntropy",
		"SparseSoftmaxCrossEntropyGrad", "GroupNorm", "GroupNormGrad",
		"SigmoidCrossEntropy", "LayerNorm", "LayerNormGrad", "RMSNorm", "RMSNormGrad", "AdamStep", "SGDStep", "Assert",
		"RandomUniform", "RandomNormal", "RandomUniformLike", "RandomNormalLike"}
	names := slices.Clone(unseen)
	spy := denseSpy{see: func(o eager.Op, in, out []*eager.Tensor) {
		if slices.Contains(names, o.Name()) {
			unseen = slices.DeleteFunc(unseen, func(name string) bool { return name == o.Name() })
			expectInPieces(t, o, in, out)
			if _, err := o.Infer(nil); err == nil {
				t.Errorf("%s accepts no inputs", o.Name())
			}
		}
	}}
	c := eager.NewContext()
	for _, dtype := range []eager.DType{eager.Float32, eager.Float64} {
		c.With(spy, func() {
			for _, d := range denseCases(29, 70) {
				in := d.inputs(1)
				for i := range in {
					in[i] = c.Cast(in[i], dtype)
				}
				if err := d.slope(c, in, in).Err(); err != nil {
					t.Fatal(err)
				}
			}
			key, rate := eager.FromSlice([]int64{1, 2}), eager.Scalar(0.1)
			u, z := c.RandomUniform(key, dtype, 333), c.RandomNormal(key, dtype, 333)
			c.AdamStep(z, z, u, z, rate, eager.Scalar[int64](3), eager.AdamOptions{Beta1: 0.9, Beta2: 0.9, Eps: 1e-8})
			c.SGDStep(z, u, z, rate, eager.SGDOptions{Momentum: 0.9})
			c.SGDStep(z, nil, u, rate, eager.SGDOptions{})
			if err := c.Assert(c.IsFinite(z), "finite"); err != nil {
				t.Error(err)
			}
		})
	}
	if len(unseen) > 0 {
		t.Errorf("%v did not run", unseen)
	}
}

func TestMatMulEpiloguesEqualTheirSteps(t *testing.T) {
	c := eager.NewContext()
	// Whole numbers make the sums exact.
	whole := func(x *eager.Tensor) *eager.Tensor { return c.Cast(c.Floor(c.Scale(x, 3)), eager.Float32) }
	for _, d := range denseCases(5, 19) {
		var host op.Host
		var factors []*eager.Tensor
		var product *eager.Tensor
		c.With(denseSpy{see: func(o eager.Op, in, _ []*eager.Tensor) {
			if o.Name() == "MatMul" {
				host, factors = o.(op.Host), []*eager.Tensor{whole(in[0]), whole(in[1])}
				product = c.Apply(o, factors...)[0]
			}
		}}, func() { d.apply(c, d.inputs(1)) })
		for steps := 0; host != nil && steps < 16; steps++ {
			e := op.Epilogue{Bias: steps&1 != 0, Add: steps&2 != 0, Relu: steps&4 != 0, Mask: steps&8 != 0}
			in, want := slices.Clone(factors), product
			operand := func(shape ...int) *eager.Tensor {
				in = append(in,
					whole(c.RandomNormal(eager.FromSlice([]int64{0, int64(len(in))}), eager.Float32, shape...)))
				return in[len(in)-1]
			}
			if e.Bias {
				want = c.Add(want, operand(19))
			}
			if e.Add {
				want = c.Add(want, operand(want.Shape()...))
			}
			if e.Relu {
				want = c.Relu(want)
			}
			if zero := eager.Scalar[float32](0); e.Mask {
				want = c.Where(c.Greater(operand(want.Shape()...), zero), want, zero)
			}
			fused, _ := host.WithEpilogue(e)
			expectInPieces(t, fused, in, []*eager.Tensor{want})
		}
	}
}

func TestALayersGradientsAreTwoProductsOfWhichOneSumsRows(t *testing.T) {
	c := eager.NewContext()
	for _, transposed := range []bool{false, true} {
		x, w := c.Fill(eager.Float32, 1, 2, 3, 4), c.Fill(eager.Float32, 1, 4, 4)
		var recording tape.Tape
		var y *eager.Tensor
		recording.Watch(x, w)
		recording.Record(c, func() { y = c.MatMulT(x, w, false, transposed) })
		var computed []string
		c.With(denseSpy{see: func(o eager.Op, in, out []*eager.Tensor) {
			along, ok := op.AlongOf(o, mesh.SpecsOf(denseBuffers(in)), mesh.SpecsOf(denseBuffers(out)), 0, 0)
			if ok && along.Folds() {
				computed = append(computed, "rows")
			} else if _, view := o.(op.Viewer); !view || o.Name() == "SumLike" || o.Name() == "Transpose" {
				computed = append(computed, o.Name())
			}
		}}, func() {
			if _, err := recording.VJP(c, []*eager.Tensor{y}, []*eager.Tensor{x}, x, w); err != nil {
				t.Fatal(err)
			}
		})
		if !slices.Equal(computed, []string{"MatMul", "rows"}) {
			t.Errorf("transposed %v: the backward pass computes %v", transposed, computed)
		}
	}
}
