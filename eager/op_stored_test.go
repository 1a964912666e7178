package eager_test

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/testing/contract"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/internal/testing/rehearse"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/tape"
)

var storedDTypes = []eager.DType{eager.Float16, eager.Bfloat16, eager.Qint8, eager.Qint4}

func eachStored(t *testing.T, test func(*testing.T, eager.DType)) {
	t.Helper()
	for _, dtype := range storedDTypes {
		t.Run(dtype.String(), func(t *testing.T) { test(t, dtype) })
	}
}

func evenlyDrawn(seed uint64, shape ...int) *eager.Tensor {
	random, data := rand.New(rand.NewPCG(seed, 2)), make([]float32, eager.Spec{Shape: shape}.Size())
	for i := range data {
		data[i] = 2*random.Float32() - 1
	}
	return eager.FromSlice(data, shape...)
}

func expectWithin(t *testing.T, what string, got, want *eager.Tensor, limit float64) {
	t.Helper()
	c := eager.NewContext()
	if err := got.Err(); err != nil || !slices.Equal(got.Shape(), want.Shape()) {
		t.Fatalf("%s: got %v and %v, want %v", what, got.Shape(), err, want.Shape())
	}
	if worst := expect.Must(c.Max(c.Abs(c.Sub(got, want))).Item()); !(worst <= limit) {
		t.Errorf("%s: off by %g, over %g", what, worst, limit)
	}
}

func TestCastToHalvesRoundsToEven(t *testing.T) {
	c, inf := eager.NewContext(), math.Inf(1)
	for dtype, pairs := range map[eager.DType][][2]float64{
		eager.Bfloat16: {
			{1 + 0x1p-8, 1}, {1 + 3*0x1p-8, 1 + 0x1p-6}, {1 + 0x1p-8 + 0x1p-40, 1 + 0x1p-7},
			{1 + 3*0x1p-8 - 0x1p-40, 1 + 0x1p-7}, {math.MaxFloat32, inf}, {-1e300, -inf}, {0x1p-133, 0x1p-133},
		},
		eager.Float16: {
			{1 + 0x1p-11, 1}, {1 + 3*0x1p-11, 1 + 0x1p-9}, {-1 - 0x1p-11 - 0x1p-40, -1 - 0x1p-10},
			{65519, 65504}, {65520, inf}, {0x1p-25, 0}, {3 * 0x1p-25, 0x1p-23},
		},
	} {
		for _, pair := range pairs {
			if got := expect.Must(c.Cast(c.Cast(eager.Scalar(pair[0]), dtype), eager.Float64).Item()); got != pair[1] {
				t.Errorf("%x as %v: got %x, want %x", pair[0], dtype, got, pair[1])
			}
		}
		if got := expect.Must(c.Cast(eager.Scalar(math.Float32frombits(0x7f800001)), dtype).Item()); !math.IsNaN(got) {
			t.Errorf("NaN as %v: got %v", dtype, got)
		}
	}
}

func TestStoredWeightsActAsTheirValues(t *testing.T) {
	eachStored(t, func(t *testing.T, dtype eager.DType) {
		c, seen := eager.NewContext(), new(contract.Witness)
		exact := evenlyDrawn(1, 70, 40)
		c.With(seen, func() {
			w := c.Cast(exact, dtype)
			values := c.Cast(w, eager.Float32)
			step := map[eager.DType]float64{
				eager.Float16: 0x1p-12, eager.Bfloat16: 0x1p-9, eager.Qint8: 0.501 / 127, eager.Qint4: 1.0 / 5,
			}[dtype]
			expectWithin(t, "Cast", values, exact, step)

			at := eager.FromSlice([]int32{69, 0, 17, 17}, 2, 2)
			expectWithin(t, "Gather", c.Gather(w, at, 0), c.Gather(values, at, 0), 0)

			// Integer products round each of 40 elements of x by at most half a step.
			limit, x, g := 0.0, evenlyDrawn(2, 2, 3, 40), evenlyDrawn(3, 2, 3, 70)
			if dtype.IsQuantized() {
				limit = 40 * 0.5 / 127
			}
			product := func(c *eager.Context, x *eager.Tensor) *eager.Tensor { return c.MatMulT(x, w, false, true) }
			expectWithin(t, "x·wᵀ", product(c, x), c.MatMulT(x, values, false, true), limit)
			expectWithin(t, "xᵀᵀ·wᵀ", c.MatMulT(c.Transpose(x, 0, 2, 1), w, true, true), product(c, x), 0)
			expectWithin(t, "g·w", c.MatMul(g, w), c.MatMul(g, values), 0)

			v := eager.NewVariable("x", x)
			_, grads, err := tape.Gradient(c, []*eager.Variable{v}, func(c *eager.Context) *eager.Tensor {
				return c.Sum(c.Mul(product(c, c.Read(v)), g))
			})
			if err != nil {
				t.Fatal(err)
			}
			expectWithin(t, "gradient", grads[0], c.MatMul(g, values), 0)
			_, slopes, err := tape.JVP(c, []tape.Source{g}, []*eager.Tensor{g}, func(c *eager.Context) []*eager.Tensor {
				return []*eager.Tensor{c.MatMul(g, w)}
			})
			if err != nil {
				t.Fatal(err)
			}
			expectWithin(t, "tangent", slopes[0], c.MatMul(g, values), 0)
		})
		seen.Check(t, kernels.Available()[0])
	})
}

func TestStoredWeightsInPlans(t *testing.T) {
	eachStored(t, func(t *testing.T, dtype eager.DType) {
		exact, bias := evenlyDrawn(1, 100, 64), evenlyDrawn(2, 100)
		w := eager.NewVariable("w", eager.NewContext().Cast(exact, dtype))
		body := func(c *eager.Context, in []*eager.Tensor) ([]*eager.Tensor, error) {
			y := c.Relu(c.Add(c.MatMulT(c.Gather(c.Read(w), in[0], 0), c.Read(w), false, true), bias))
			return []*eager.Tensor{c.MatMul(y, c.Read(w)), c.Cast(c.Cast(y, dtype), eager.Float32)}, nil
		}
		for _, rows := range []int{1, 20} {
			c := eager.NewContext()
			at := c.Range(eager.Int32, 0, float64(3*rows), 3)
			options := rehearse.Options{Fine: true, Workers: []int{2, 7}}
			if err := rehearse.Check(rehearse.Function(body, at), options); err != nil {
				t.Error(err)
			}
			want := expect.Must(body(c, []*eager.Tensor{at}))
			expectWithin(t, "compiled", expect.Must(c.Call(eager.NewFunction("f", body), at))[0], want[0], 0)
		}
	})
}

func TestPlansMoveStoredWeightsWhole(t *testing.T) {
	eachStored(t, func(t *testing.T, dtype eager.DType) {
		c := eager.NewContext()
		old, next := c.Cast(evenlyDrawn(1, 50, 70), dtype), c.Cast(evenlyDrawn(2, 50, 70), dtype)
		w := eager.NewVariable("w", old)
		swap := eager.NewFunction("swap", func(c *eager.Context, in []*eager.Tensor) ([]*eager.Tensor, error) {
			before := c.Read(w)
			return []*eager.Tensor{before}, c.Assign(w, in[0])
		})
		out := expect.Must(c.Call(swap, next))
		expectWithin(t, "returned", c.Cast(out[0], eager.Float32), c.Cast(evenlyStored(1, dtype), eager.Float32), 0)
		expectWithin(t, "assigned", c.Cast(c.Read(w), eager.Float32), c.Cast(next, eager.Float32), 0)
		expectWithin(t, "first value", c.Cast(old, eager.Float32), c.Cast(out[0], eager.Float32), 0)
	})
}

func TestFunctionsWithStoredWeightsAreSaved(t *testing.T) {
	eachStored(t, func(t *testing.T, dtype eager.DType) {
		c, w, x := eager.NewContext(), eager.NewVariable("w", evenlyStored(1, dtype)), evenlyDrawn(2, 3, 70)
		f := eager.NewFunction("f", func(c *eager.Context, in []*eager.Tensor) ([]*eager.Tensor, error) {
			return []*eager.Tensor{c.MatMulT(in[0], c.Read(w), false, true)}, nil
		})
		var file bytes.Buffer
		if err := f.Save(&file, x); err != nil {
			t.Fatal(err)
		}
		loaded, _, err := eager.LoadFunction(&file)
		if err != nil {
			t.Fatal(err)
		}
		expectWithin(t, "loaded", expect.Must(c.Call(loaded, x))[0], c.MatMulT(x, c.Read(w), false, true), 0)
	})
}

func evenlyStored(seed uint64, dtype eager.DType) *eager.Tensor {
	return eager.NewContext().Cast(evenlyDrawn(seed, 50, 70), dtype)
}

func TestStoredWeightsOnSeveralDevices(t *testing.T) {
	dev := expect.Must(parallel.New(parallel.Config{Devices: 3}))
	defer dev.Close()
	eachStored(t, func(t *testing.T, dtype eager.DType) {
		c, w, x := dev.Context(), evenlyStored(1, dtype), evenlyDrawn(2, 7, 70)
		want := eager.NewContext().MatMulT(x, w, false, true)
		expectWithin(t, "split rows", c.MatMulT(parallel.Split(c, x), w, false, true), want, 0)
		expect.ErrorIs(t, parallel.Split(c, w).Err(), eager.ErrDType, dtype.String())
	})
}

func TestOtherUsesOfStoredWeightsAreRefused(t *testing.T) {
	eachStored(t, func(t *testing.T, dtype eager.DType) {
		c, w := eager.NewContext(), evenlyStored(1, dtype)
		for name, y := range map[string]*eager.Tensor{
			"Add": c.Add(w, w), "Sum": c.Sum(w), "Transpose": c.Transpose(w), "Reshape": c.Reshape(w, -1, 1),
			"Slice": c.Slice(w, 0, 0, 1), "Concat": c.Concat(0, w, w), "Fill": c.Fill(dtype, 1, 2, 2),
			"ZerosLike": c.ZerosLike(w), "Constant": eager.Constant(dtype, 1),
			"left factor": c.MatMul(w, evenlyDrawn(1, 70, 2)),
			"float64":     c.MatMul(c.Fill(eager.Float64, 1, 2, 50), w),
			"Gather":      c.Gather(w, eager.Scalar[int32](0), 1),
		} {
			if err := y.Err(); err == nil || !strings.Contains(err.Error(), dtype.String()) ||
				strings.Contains(err.Error(), "panic") {
				t.Errorf("%s: got %v", name, err)
			}
		}
		expect.ErrorIs(t, c.Gather(w, eager.Scalar[int32](50), 0).Err(), eager.ErrValue, "50")
		expect.ErrorIs(t, c.MatMul(evenlyDrawn(1, 2, 70), w).Err(), eager.ErrShape, "70 columns")
		zeros := c.Cast(eager.FromSlice([]float32{0, 0}, 1, 2), dtype)
		if text := fmt.Sprint(zeros); text != dtype.String()+"[1 2] [[0 0]]" {
			t.Errorf("printed as %q", text)
		}
		empty := c.Cast(c.Fill(eager.Float32, 0, 3, 0), dtype)
		expectWithin(t, "no depth", c.MatMulT(c.Fill(eager.Float32, 0, 2, 0), empty, false, true),
			c.Fill(eager.Float32, 0, 2, 3), 0)
		if dtype.IsQuantized() {
			expect.ErrorIs(t, c.Cast(evenlyDrawn(1, 4), dtype).Err(), eager.ErrShape, "matrix")
			expect.ErrorIs(t, c.Cast(c.Fill(eager.Float32, math.NaN(), 2, 2), dtype).Err(), eager.ErrValue, "NaN")
		}
	})
}
