package loop

import (
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/op"
)

// Each test compares a loop, run in pieces, with the definition in coordinates.

// drawShape has small axes, and one that may reach the long runs and the blocks.
func drawShape(t *rapid.T, least int) []int {
	shape := rapid.SliceOfN(rapid.SampledFrom([]int{1, 2, 3, 1, 2, 3, 9, 0}), least, 4).Draw(t, "shape")
	if len(shape) > 0 && array.Size(shape) < 100 {
		axis := rapid.IntRange(0, len(shape)-1).Draw(t, "long axis")
		shape[axis] = rapid.SampledFrom([]int{4, 17, 130, 1030}).Draw(t, "long")
	}
	return shape
}

func drawDType(t *rapid.T) array.DType {
	dtypes := []array.DType{array.Float32, array.Float64, array.Int32, array.Int64, array.Uint8}
	return rapid.SampledFrom(dtypes).Draw(t, "dtype")
}

// patterned returns whole numbers below limit, so that sums are exact.
func patterned(dtype array.DType, shape []int, limit int) array.Array {
	a := array.New(array.Spec{DType: dtype, Shape: shape})
	for i := range a.Size() {
		Set(a, i, float64((i*i/3+i*7+len(shape))%limit))
	}
	return a
}

func coordinates(shape []int, i int) []int {
	at := make([]int, len(shape))
	for axis := len(shape) - 1; axis >= 0; axis-- {
		at[axis], i = i%shape[axis], i/shape[axis]
	}
	return at
}

// place is the inverse of coordinates, with broadcasting.
func place(shape, at []int) int {
	i := 0
	for axis, n := range shape {
		i = i*n + at[len(at)-len(shape)+axis]%n
	}
	return i
}

// expect runs f on three ranges, last first, into a dirty array.
func expect(t *rapid.T, spec array.Spec, units int, want []float64, f func(env *op.Env, dst array.Array)) {
	set, err := kernels.New(rapid.SampledFrom(kernels.Available()).Draw(t, "isa"), kernels.Caches{})
	if err != nil {
		t.Fatal(err)
	}
	env, dst := op.NewEnv(set), array.New(spec)
	for i := range array.Bytes(dst) {
		array.Bytes(dst)[i] = 0xff
	}
	cuts := append(rapid.SliceOfN(rapid.IntRange(0, units), 2, 2).Draw(t, "cuts"), 0, units)
	slices.Sort(cuts)
	for i := 3; i > 0; i-- {
		op.SetRange(env, cuts[i-1], cuts[i])
		f(env, dst)
	}
	for i, v := range want {
		if spec.DType == array.Uint8 {
			v = float64(int(v) % 256)
		}
		if got := array.Float(dst, i); got != v {
			t.Fatalf("element %v of %v is %v, want %v", coordinates(spec.Shape, i), spec, got, v)
		}
	}
}

func TestMapBroadcasts(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		out := array.Spec{DType: drawDType(t), Shape: drawShape(t, 0)}
		in := make([]array.Array, 3)
		for i, dtype := range []array.DType{array.Bool, out.DType, out.DType} {
			axes := Axes(rapid.IntRange(0, 15).Draw(t, "stretched"))
			lead := rapid.IntRange(0, len(out.Shape)).Draw(t, "lead")
			in[i] = patterned(dtype, axes.Remove(out.Shape, true)[lead:], []int{2, 101, 89}[i])
		}
		chosen, sums := make([]float64, out.Size()), make([]float64, out.Size())
		for i := range sums {
			var x [3]float64
			for k, a := range in {
				x[k] = array.Float(a, place(a.Shape, coordinates(out.Shape, i)))
			}
			chosen[i], sums[i] = x[2-int(x[0])], x[1]+x[2]
		}
		expect(t, out, out.Size(), chosen, func(env *op.Env, dst array.Array) {
			MapWhere(env, in, dst)
		})
		expect(t, out, out.Size(), sums, func(env *op.Env, dst array.Array) {
			MapBinary(env, kernels.Add, in[1:], []array.Array{dst})
		})
	})
}

func TestCopyPermutes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		shuffledPixels := []int{3, 11, 2, 13, 2, 5}
		x := patterned(drawDType(t), rapid.SampledFrom([][]int{drawShape(t, 0), shuffledPixels}).Draw(t, "shape"), 251)
		rank := len(x.Shape)
		perm := rapid.Permutation([]int{0, 1, 2, 3, 4, 5}[:rank]).Draw(t, "perm")
		out := array.Spec{DType: x.DType, Shape: make([]int, rank)}
		for i, axis := range perm {
			out.Shape[i] = x.Shape[axis]
		}
		want, from := make([]float64, x.Size()), make([]int, rank)
		for i := range want {
			for k, at := range coordinates(out.Shape, i) {
				from[perm[k]] = at
			}
			want[i] = array.Float(x, place(x.Shape, from))
		}
		expect(t, out, out.Size(), want, func(env *op.Env, dst array.Array) {
			var v View
			v.Permute(x.Shape, perm)
			first, _ := op.Range(env)
			v.Copy(env.Kernels, Part(env, dst), x, first)
		})
	})
}

func TestReduceFoldsAnyAxes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		x, axes := patterned(drawDType(t), drawShape(t, 0), 101), Axes(rapid.IntRange(0, 15).Draw(t, "axes"))
		out := array.Spec{DType: x.DType, Shape: axes.Remove(x.Shape, true)}
		groups := make([][]float64, out.Size())
		for i := range x.Size() {
			to := place(out.Shape, coordinates(x.Shape, i))
			groups[to] = append(groups[to], array.Float(x, i))
		}
		for f, fold := range map[kernels.BinaryOp]func(a, b float64) float64{
			kernels.Add:     func(a, b float64) float64 { return a + b },
			kernels.Maximum: func(a, b float64) float64 { return max(a, b) },
			kernels.Minimum: func(a, b float64) float64 { return min(a, b) },
		} {
			want := make([]float64, len(groups))
			for i, group := range groups {
				for k, v := range group {
					if k > 0 {
						v = fold(want[i], v)
					}
					want[i] = v
				}
			}
			expect(t, out, out.Size(), want, func(env *op.Env, dst array.Array) { Reduce(env, f, dst, x, axes) })
		}
	})
}

func bestEnv(t *testing.T) *op.Env {
	set, err := kernels.New(kernels.Available()[0], kernels.Caches{})
	if err != nil {
		t.Fatal(err)
	}
	return op.NewEnv(set)
}

// The shapes are too large for the random ones: each takes another way through Reduce.
func TestReduceOfLargeArraysIgnoresTheRange(t *testing.T) {
	env := bestEnv(t)
	for _, k := range []struct {
		shape []int
		axes  Axes
	}{
		{[]int{3, 300, 700, 2}, 0b1010}, {[]int{3, 2, 5, 7, 300, 3}, 0b010101}, {[]int{5, 2, 1100, 3}, 0b0101},
		{[]int{2003, 5}, 0b01}, {[]int{2003, 5}, 0b10},
	} {
		x := array.New(array.Spec{DType: array.Float32, Shape: k.shape})
		out := array.Spec{DType: array.Float32, Shape: k.axes.Remove(k.shape, true)}
		var spread View
		spread.Repeat(k.shape, k.axes)
		want, whole, pieces := make([]float64, out.Size()), array.New(out), array.New(out)
		for i := range x.Size() {
			elements[float32](x)[i] = float32(i*7919%1009) / 1009
			want[spread.offset(i)] += float64(elements[float32](x)[i])
		}
		op.SetRange(env, 0, out.Size())
		Reduce(env, kernels.Add, whole, x, k.axes)
		for lo := 0; lo < out.Size(); lo += 2 {
			op.SetRange(env, lo, min(lo+2, out.Size()))
			Reduce(env, kernels.Add, pieces, x, k.axes)
		}
		for i, sum := range want {
			if got := array.Float(whole, i); got != array.Float(pieces, i) || !(math.Abs(got-sum) <= 1e-6*sum) {
				t.Fatalf("%v: sum %d is %v, and %v in pieces; want %v", k, i, got, array.Float(pieces, i), sum)
			}
		}
	}
}

func TestArgMaxOfFloat32s(t *testing.T) {
	env := bestEnv(t)
	in := array.New(array.Spec{DType: array.Float32, Shape: []int{3, 70}})
	out := array.New(array.Spec{DType: array.Int64, Shape: []int{3}})
	x, places := elements[float32](in), elements[int64](out)
	x[70+9], x[70+68], x[140+3], x[140+66], x[140+69] = 1, 1, 1, float32(math.NaN()), float32(math.NaN())
	op.SetRange(env, 0, 3)
	ArgMax(env, out, in, 1)
	if !slices.Equal(places, []int64{0, 9, 66}) {
		t.Errorf("the greatest are at %v, want the first of equals and the first NaN", places)
	}
}

func TestCumSumRunsBothWays(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		x, reverse := patterned(drawDType(t), drawShape(t, 1), 101), rapid.Bool().Draw(t, "reverse")
		axis := rapid.IntRange(0, len(x.Shape)-1).Draw(t, "axis")
		outer, n, inner := array.Around(x.Shape, axis)
		want := make([]float64, x.Size())
		for k := range want {
			i, previous, first := k, k-inner, 0
			if reverse {
				i = len(want) - 1 - k
				previous, first = i+inner, n-1
			}
			want[i] = array.Float(x, i)
			if coordinates(x.Shape, i)[axis] != first {
				want[i] += want[previous]
			}
		}
		expect(t, x.Spec, outer*inner, want, func(env *op.Env, dst array.Array) { CumSum(env, dst, x, axis, reverse) })
	})
}

func TestGatherAndScatterAdd(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		x := patterned(drawDType(t), drawShape(t, 1), 101)
		axis := rapid.IntRange(0, len(x.Shape)-1).Draw(t, "axis")
		outer, n, _ := array.Around(x.Shape, axis)
		count := rapid.IntRange(0, 7*min(n, 1)).Draw(t, "count")
		indexType := rapid.SampledFrom([]array.DType{array.Int32, array.Int64, array.Uint8}).Draw(t, "index dtype")
		indices := patterned(indexType, []int{count}, n)
		updates := patterned(x.DType, array.WithDim(x.Shape, axis, count), 89)
		picked, sums := make([]float64, updates.Size()), make([]float64, x.Size())
		for i := range sums {
			sums[i] = array.Float(x, i)
		}
		for i := range picked {
			at := coordinates(updates.Shape, i)
			at[axis] = int(array.Float(indices, at[axis]))
			picked[i] = array.Float(x, place(x.Shape, at))
			sums[place(x.Shape, at)] += array.Float(updates, i)
		}
		expect(t, updates.Spec, outer*count, picked, func(env *op.Env, dst array.Array) {
			if err := Gather(env, dst, x, indices, axis); err != nil {
				t.Fatal(err)
			}
		})
		expect(t, x.Spec, outer*n, sums, func(env *op.Env, dst array.Array) {
			if err := ScatterAdd(env, dst, x, indices, updates, axis); err != nil {
				t.Fatal(err)
			}
		})
	})
}

func TestBoolsCombineWithOneBool(t *testing.T) {
	many := []uint8{0, 1, 1, 0, 1, 0, 0, 0, 1, 1, 0, 1, 0, 1, 1, 1, 0}
	bools := func(x ...uint8) array.Array { return array.Run(x, array.Bool, len(x)) }
	for one := range uint8(2) {
		for r, f := range map[Relation]func(v uint8) uint8{
			And: func(v uint8) uint8 { return v & one },
			Or:  func(v uint8) uint8 { return v | one },
			Xor: func(v uint8) uint8 { return v ^ one },
		} {
			left, right := make([]uint8, len(many)), make([]uint8, len(many))
			Compare(r, bools(left...), bools(one), bools(many...))
			Compare(r, bools(right...), bools(many...), bools(one))
			for i, v := range many {
				if left[i] != f(v) || right[i] != f(v) {
					t.Errorf("relation %d of %d and %d gives %d and %d", r, one, v, left[i], right[i])
				}
			}
		}
	}
}
