package eager_test

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/testing/contract"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/parallel"
)

// Package internal/testing/oracle covers the float values of the ops that PyTorch shares.

func vectorOf[T eager.Element](v ...T) *eager.Tensor { return eager.FromSlice(v, len(v)) }

func matrixOf[T eager.Element](rows int, v ...T) *eager.Tensor {
	return eager.FromSlice(v, rows, len(v)/rows)
}

func TestBasicOpValues(t *testing.T) {
	for _, isa := range kernels.Available() {
		c := eager.NewContext(eager.WithISA(isa))
		seen := new(contract.Witness)
		c.With(seen, func() { basicOpValues(t, c) })
		seen.Check(t, isa)
	}
}

func basicOpValues(t *testing.T, c *eager.Context) {
	nan, inf := math.NaN(), math.Inf(1)
	f32, f64, truths := vectorOf[float32], vectorOf[float64], vectorOf[bool]
	i32, i64, u8 := vectorOf[int32], vectorOf[int64], vectorOf[uint8]
	const T, F = true, false
	grid := matrixOf[int32](2, 1, 2, 3, 4, 5, 6)
	a, b := f64(1, 2, 3, nan), f64(2, 2, 2, nan)
	p, q := truths(F, F, T, T), truths(F, T, F, T)
	parts := c.Split(grid, -1, 1, 0, -1)
	for _, row := range []struct {
		name      string
		got, want *eager.Tensor
	}{
		{"GeluExact", c.GeluExact(f32(-1, 0, 2)), f32(-0.15865525, 0, 1.95449974)},
		{"Sign", c.Sign(f64(-inf, -0.1, 0, 3, nan)), f64(-1, -1, 0, 1, nan)},
		{"Floor", c.Floor(f32(-1.5, -1, 0.9, 1e20)), f32(-2, -1, 0, 1e20)},
		{"Mod", c.Mod(f64(7.5, -7.5, 7.5, -7.5, 1), f64(2, 2, -2, -2, 0)), f64(1.5, 0.5, -0.5, -1.5, nan)},
		{"Scale", c.Scale(f32(1, -2), 0.25), f32(0.25, -0.5)},
		{"AddScalar", c.AddScalar(i64(1, 1<<60), -1), i64(0, 1<<60-1)},
		{"Clip", c.Clip(f64(-inf, 0.5, 2, nan), 0, 1), f64(0, 0.5, 1, nan)},
		{"Clip on one side", c.Clip(f64(-inf, inf), 0, inf), f64(0, inf)},
		{"Clip of integers", c.Clip(i64(-5, 0, math.MaxInt64), -1.5, inf), i64(-1, 0, math.MaxInt64)},
		{"Clip beyond the dtype", c.Clip(u8(0, 255), -3, 300), u8(0, 255)},

		{"integer Neg", c.Neg(i32(1, -2)), i32(-1, 2)},
		{"integer Abs", c.Abs(i64(1, -2)), i64(1, 2)},
		{"integer Square", c.Square(u8(3, 17)), u8(9, 33)},
		{"integer Relu", c.Relu(i32(1, -2)), i32(1, 0)},
		{"integer Sign", c.Sign(i32(7, 0, -2)), i32(1, 0, -1)},
		{"integer Floor", c.Floor(i32(7, -2)), i32(7, -2)},
		{"integer Add", c.Add(grid, matrixOf[int32](2, 10, 20)), matrixOf[int32](2, 11, 12, 13, 24, 25, 26)},
		{"integer Sub", c.Sub(u8(1), u8(2, 1)), u8(255, 0)},
		{"integer Mul", c.Mul(i64(1<<31+1), i64(1<<31-1)), i64(1<<62 - 1)},
		{"integer Div", c.Div(i32(7, -7, 7, -7, -6, math.MinInt32), i32(2, 2, -2, -2, 2, -1)),
			i32(3, -4, -4, 3, -3, math.MinInt32)},
		{"integer Mod", c.Mod(i64(7, -7, 7, -7, -6), i64(2, 2, -2, -2, 2)), i64(1, 1, -1, -1, 0)},
		{"integer Pow", c.Pow(i64(3, -2, 0), i64(39, 3, 0)), i64(4052555153018976267, -8, 1)},
		{"integer Maximum", c.Maximum(i32(1, -5), eager.Scalar[int32](0)), i32(1, 0)},
		{"integer Minimum", c.Minimum(u8(1, 200), u8(100)), u8(1, 100)},
		{"integer Sum", c.Sum(grid, 0), i32(5, 7, 9)},
		{"integer Max", c.Max(grid, 1), i32(3, 6)},
		{"integer Min", c.Reduce(grid, eager.ReduceMin, true), matrixOf[int32](1, 1)},
		{"integer CumSum", c.CumSum(grid, 1), matrixOf[int32](2, 1, 3, 6, 4, 9, 15)},
		{"integer Transpose", c.Transpose(grid), matrixOf[int32](3, 1, 4, 2, 5, 3, 6)},

		{"NotEqual", c.NotEqual(a, b), truths(T, F, T, T)},
		{"LessEqual", c.LessEqual(a, b), truths(T, T, F, F)},
		{"GreaterEqual", c.GreaterEqual(a, b), truths(F, T, T, F)},
		{"Less of large integers", c.Less(i64(1<<60), i64(1<<60, 1<<60+1)), truths(F, T)},
		{"Equal of bools", c.Equal(p, q), truths(T, F, F, T)},
		{"And", c.And(p, q), truths(F, F, F, T)},
		{"Or", c.Or(p, q), truths(F, T, T, T)},
		{"Xor", c.Xor(p, q), truths(F, T, T, F)},
		{"Not", c.Not(p), truths(T, T, F, F)},
		{"IsFinite", c.IsFinite(f64(math.MaxFloat64, -inf, nan)), truths(T, F, F)},
		{"IsFinite of integers", c.IsFinite(grid), matrixOf(2, T, T, T, T, T, T)},
		{"Max of bools is any", c.Max(matrixOf(2, F, F, F, T), 1), truths(F, T)},
		{"Where keeps NaN out", c.Where(q, eager.Scalar(0.0), a), f64(1, 0, 3, 0)},

		{"Cast saturates", c.Cast(f64(-1.9, 1.9, 1e10, -inf, nan), eager.Int32),
			i32(-1, 1, math.MaxInt32, math.MinInt32, 0)},
		{"Cast to int64", c.Cast(f32(1e19, -1e19), eager.Int64), i64(math.MaxInt64, math.MinInt64)},
		{"Cast to uint8", c.Cast(f32(-1, 254.9, 256), eager.Uint8), u8(0, 254, 255)},
		{"Cast wraps integers", c.Cast(i64(257, -1), eager.Uint8), u8(1, 255)},
		{"Cast to bool", c.Cast(f64(0, 0.5, nan), eager.Bool), truths(F, T, T)},
		{"Cast from bool", c.Cast(p, eager.Float32), f32(0, 0, 1, 1)},
		{"Cast of pixels", c.Cast(u8(0, 255), eager.Float32), f32(0, 255)},

		{"Constant", eager.Constant(eager.Bool, 1), eager.Scalar(true)},
		{"ZerosLike", c.ZerosLike(a), f64(0, 0, 0, 0)},
		{"OnesLike", c.OnesLike(p), truths(T, T, T, T)},
		{"Fill", c.Fill(eager.Float64, -inf, 2, 1), matrixOf(2, -inf, -inf)},
		{"Range", c.Range(eager.Float32, 1, 2, 0.25), f32(1, 1.25, 1.5, 1.75)},
		{"Range downwards", c.Range(eager.Uint8, 5, -1, -2), u8(5, 3, 1)},
		{"Range of nothing", c.Range(eager.Int64, 3, 1, 1), i64()},
		{"Range across blocks", c.Slice(c.Range(eager.Int64, 1<<53, 1<<53+600, 1), 0, 511, 513),
			i64(1<<53+511, 1<<53+512)},
		{"StopGradient", c.StopGradient(a), a},
		{"IdentityN", c.IdentityN(a, grid)[1], grid},

		{"Flatten", c.Flatten(grid, 0), i32(1, 2, 3, 4, 5, 6)},
		{"Flatten of no rows", c.Flatten(eager.FromSlice([]int32{}, 0, 2, 3), 1), eager.FromSlice([]int32{}, 0, 6)},
		{"Flatten of no axes", c.Flatten(i32(1, 2), 1), matrixOf[int32](2, 1, 2)},
		{"Squeeze", c.Squeeze(eager.FromSlice([]int32{1, 2}, 1, 2, 1)), i32(1, 2)},
		{"Squeeze one axis", c.Squeeze(matrixOf[int32](1, 1), -1), i32(1)},
		{"ExpandDims", c.ExpandDims(i32(1, 2), -1), matrixOf[int32](2, 1, 2)},
		{"ReshapeLike", c.ReshapeLike(a, matrixOf(2, T, T, T, T)), matrixOf(2, 1, 2, 3, nan)},
		{"BroadcastTo keeps -1", c.BroadcastTo(i32(1, 2), 2, -1), matrixOf[int32](2, 1, 2, 1, 2)},
		{"BroadcastLike", c.BroadcastLike(matrixOf[float32](2, 1, 2), grid), matrixOf[float32](2, 1, 1, 1, 2, 2, 2)},
		{"SumLike", c.SumLike(grid, matrixOf(2, T, T)), matrixOf[int32](2, 6, 15)},
		{"SumLike of no rows", c.SumLike(eager.FromSlice([]float64{}, 0, 4), a), f64(0, 0, 0, 0)},
		{"Stack", c.Stack(1, i32(1, 2), i32(3, 4)), matrixOf[int32](2, 1, 3, 2, 4)},
		{"Split, first", parts[0], matrixOf[int32](2, 1, 4)},
		{"Split, empty", parts[1], eager.FromSlice([]int32{}, 2, 0)},
		{"Split, rest", parts[2], matrixOf[int32](2, 2, 3, 5, 6)},
		{"Split of rows", c.Split(grid, 0, 1, 1)[1], matrixOf[int32](1, 4, 5, 6)},
		{"Pad of bools", c.Pad(truths(T), 0, 1, 2), truths(F, T, F, F)},

		{"Gather by a scalar", c.Gather(grid, eager.Scalar[uint8](2), 1), i32(3, 6)},
		{"ScatterAdd", c.ScatterAdd(f32(1, 1, 1), i32(2, 0, 2), f32(10, 20, 30), 0), f32(21, 1, 41)},
		{"OneHot", c.OneHot(u8(2, 0), 3, eager.Float32), matrixOf[float32](2, 0, 0, 1, 1, 0, 0)},
		{"ArgMax takes the first NaN", c.ArgMax(f64(inf, nan, nan), 0), eager.Scalar[int64](1)},
		{"ArgMax of integers", c.ArgMax(matrixOf[int32](2, 1, 9, 5, 9), 0), i64(1, 0)},
		{"Mean of nothing", c.Mean(f64()), eager.Scalar(nan)},
		{"LogSumExp of nothing", c.LogSumExp(f64()), eager.Scalar(-inf)},
		{"Sum of a scalar", c.Sum(eager.Scalar(2.0)), eager.Scalar(2.0)},
	} {
		expect.Tensor(t, row.name, row.got, row.want, 1e-6)
	}
}

func TestLongSumsDoNotStallAtTwoToThe24(t *testing.T) {
	const n = 20_000_000
	c := eager.NewContext()
	ones := c.Fill(eager.Float32, 1, n, 2)
	expect.Tensor(t, "axis 0", c.Sum(ones, 0), vectorOf[float32](n, n), 0)
	expect.Tensor(t, "last axis", c.Sum(c.Reshape(ones, 2, n), 1), vectorOf[float32](n, n), 0)
	expect.Tensor(t, "the mean", c.Mean(ones), eager.Scalar[float32](1), 0)
	expect.Tensor(t, "axes apart", c.Sum(c.Reshape(ones, -1, 2, 125), 0, 2), vectorOf[float32](n, n), 0)
}

func TestReshapesAndLeadingSlicesCopyNothing(t *testing.T) {
	c := eager.NewContext()
	x := c.Fill(eager.Float32, 1, 4, 1, 3)
	for i, view := range []*eager.Tensor{
		c.Reshape(x, -1), c.Flatten(x, 1), c.Squeeze(x), c.ExpandDims(x, 0), c.Transpose(x, 1, 0, 2),
		c.Slice(x, 0, 1, 3),
		c.Split(x, 0, 1, 3)[1], c.Cast(x, eager.Float32), c.SumLike(x, x), c.BroadcastLike(x, x), c.StopGradient(x),
	} {
		if !array.Within(array.Address(layout.ValueOf(view).Array), array.Bytes(layout.ValueOf(x).Array)) {
			t.Errorf("result %d, %v, has memory of its own", i, view)
		}
	}
}

func TestBasicOpsNameTheirFaults(t *testing.T) {
	dev, err := parallel.New(parallel.Config{Devices: 2})
	if err != nil {
		t.Fatal(err)
	}
	defer dev.Close()
	c := dev.Context()
	x, v, ints, truth := c.Fill(eager.Float32, 1, 2, 3), vectorOf[float32](1, 2), vectorOf[int32](1, 0), vectorOf(true)
	shape, dtype, value, large := eager.ErrShape, eager.ErrDType, eager.ErrValue, eager.ErrTooLarge
	for _, row := range []struct {
		got  *eager.Tensor
		kind error
		text string
	}{
		{c.Add(v, ints), dtype, "float32 and int32 differ"},
		{c.Add(truth, truth), dtype, "takes numbers, not bool"},
		{c.Exp(ints), dtype, "takes floats, not int32"},
		{c.And(v, v), dtype, "takes bools"},
		{c.Not(ints), dtype, "takes bools"},
		{c.Less(x, v), shape, "[2 3] and [2] do not broadcast"},
		{c.BiasAdd(x, vectorOf[float32](1)), shape, "as long as the last axis"},
		{c.Div(ints, ints), value, "division by zero, at position 1"},
		{c.Mod(ints, parallel.PerDevice(c, []int32{1, 0})), value, "CPU:1"},
		{c.Pow(ints, vectorOf[int32](-2)), value, "exponent -2"},
		{c.Scale(ints, 0.5), value, "int32 cannot hold 0.5"},
		{c.Clip(v, 2, 1), value, "between 2 and 1"},
		{c.Clip(v, math.NaN(), 1), value, "between NaN and 1"},
		{c.Clip(ints, 0.2, 0.8), value, "no int32 lies"},
		{c.Clip(vectorOf[uint8](1), 300, 400), value, "no uint8 lies"},
		{c.Where(v, v, v), dtype, "must be bool"},
		{c.Where(vectorOf(true, true), x, x), shape, "do not broadcast"},
		{c.Cast(v, 0), dtype, "not a dtype"},
		{eager.Constant(eager.Int64, 1<<63), value, "cannot hold"},
		{c.Fill(99, 1), dtype, "not a dtype"},
		{c.Fill(eager.Float32, 1, -1), shape, "negative"},
		{c.Fill(eager.Float32, 1, 1<<40, 1<<40), large, "overflows"},
		{c.Fill(eager.Float32, 1, 1<<50), large, "needs 4503600 GB of memory"},
		{c.Range(eager.Float32, 0, 1, 0), value, "step other than 0"},
		{c.Range(eager.Float32, 0, math.Inf(1), 1), value, "finite"},
		{c.Range(eager.Float32, 0, 1e300, 1e-300), large, "elements"},
		{c.Range(eager.Int32, 0, 1, 0.5), value, "cannot hold"},
		{c.Range(eager.Uint8, 0, 257, 1), value, "cannot hold"},
		{c.Mean(ints), dtype, "takes floats"},
		{c.Sum(x, 1, -1), shape, "axis 1 is given twice"},
		{c.Min(vectorOf[float32]()), shape, "empty axis"},
		{c.Reduce(x, 9, false), value, "not a Reduction"},
		{c.ArgMax(vectorOf[float32](), 0), shape, "empty axis"},
		{c.CumSum(x, math.MinInt), shape, "out of range"},
		{c.Reshape(x, -1, -1), shape, "more than one -1"},
		{c.Reshape(x, -2, -3), shape, "negative"},
		{c.Reshape(vectorOf[float32](), -1, 0), shape, "could be any size"},
		{c.Reshape(vectorOf[float32](), 1<<32, 1<<32), large, "overflows"},
		{c.ReshapeLike(x, v), shape, "numbers of elements differ"},
		{c.Flatten(x, 3), shape, "axis 3"},
		{c.Squeeze(x, 0), shape, "size 2, not 1"},
		{c.ExpandDims(x, 3), shape, "axis 3"},
		{c.ExpandDims(c.Reshape(truth, slices.Repeat([]int{1}, array.MaxRank)...), 0), shape, "over the limit"},
		{c.Transpose(x, 0), shape, "all 2 axes"},
		{c.BroadcastTo(x, 3), shape, "does not broadcast"},
		{c.BroadcastLike(x, vectorOf[float32](1)), shape, "does not broadcast"},
		{c.SumLike(x, v), shape, "[2] does not broadcast to [2 3]"},
		{c.Concat(0), shape, "nothing to join"},
		{c.Concat(0, x, v), shape, "input 1"},
		{c.Concat(0, v, ints), dtype, "differ"},
		{c.Stack(0, x, v), shape, "input 1 differs"},
		{c.Split(x, 1, 1, 1)[1], shape, "do not divide up axis 1"},
		{c.Split(x, 1, -1, -1)[1], shape, "do not divide up axis 1"},
		{c.Split(x, 1, 5, -2)[1], shape, "negative"},
		{c.Split(x, 1, math.MaxInt, math.MaxInt, 5)[2], large, "overflows"},
		{c.Slice(x, 1, 2, 4), shape, "[2:4]"},
		{c.Slice(x, 1, -1, 2), shape, "[-1:2]"},
		{c.Pad(x, 0, -1, 0), shape, "negative"},
		{c.Pad(x, 0, math.MaxInt, math.MaxInt), large, "overflows"},
		{c.Gather(x, v, 0), dtype, "indices must be integers"},
		{c.Gather(x, vectorOf[int64](0, 1<<40), 0), value, "index 1099511627776 at position 1 is outside [0, 2)"},
		{c.Gather(c.Slice(x, 1, 0, 0), vectorOf[uint8](2), 0), value, "index 2 at position 0"},
		{c.ScatterAdd(v, vectorOf[int32](0, -1), v, 0), value, "index -1 at position 1"},
		{c.ScatterAdd(x, ints, v, 0), shape, "must have the shape [2 3]"},
		{c.ScatterAdd(v, ints, ints, 0), dtype, "must be float32"},
		{c.OneHot(ints, 1, eager.Float32), value, "index 1 at position 0"},
		{c.OneHot(ints, -1, eager.Float32), shape, "negative"},
	} {
		err := row.got.Err()
		if !errors.Is(err, row.kind) || !strings.Contains(err.Error(), row.text) ||
			!strings.Contains(err.Error(), "op_basic_values_test.go:") {
			t.Errorf("got %v, want %v with %q and this file's line", err, row.kind, row.text)
		}
	}
}

func TestBasicOpsPassOnAFailedInput(t *testing.T) {
	c, cause := eager.NewContext(), errors.New("the cause")
	for _, bad := range []*eager.Tensor{nil, {}, eager.Fail(cause)} {
		v := vectorOf(1.0)
		for i, got := range []*eager.Tensor{
			c.Div(bad, v), c.Mod(v, bad), c.Scale(bad, 2), c.Clip(bad, 0, 1), c.ZerosLike(bad),
			c.LogSumExp(bad), c.Transpose(bad),
			c.Stack(0, v, bad), c.Split(bad, 0, 1, 1)[1], c.IdentityN(v, bad)[1], c.SumLike(v, bad),
			c.Reduce(bad, 9, false),
		} {
			if !errors.Is(got.Err(), bad.Err()) {
				t.Errorf("result %d: got %v, want %v", i, got.Err(), bad.Err())
			}
		}
	}
}
