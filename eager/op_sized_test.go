package eager_test

import (
	"errors"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/tape"
)

// Package oracle compares these ops with PyTorch's, on tensors that are whole.
func TestOpsThatAreSizedByValuesTakeSplitTensors(t *testing.T) {
	dev := expect.Must(parallel.New(parallel.Config{Devices: 3}))
	defer dev.Close()
	c, f64, i64 := dev.Context(), vectorOf[float64], vectorOf[int64]
	x := parallel.Split(c, eager.FromSlice([]float64{0, 2, 3, 0, 0, 2, 0, 5}, 4, 2))
	large := c.Greater(x, eager.Scalar(2.5))
	expect.Tensor(t, "NonZero", c.NonZero(x), eager.FromSlice([]int64{0, 1, 1, 0, 2, 1, 3, 1}, 4, 2), 0)
	expect.Tensor(t, "Compress", c.Compress(x, c.Select(large, 1, 0), 0), eager.FromSlice([]float64{3, 0}, 1, 2), 0)
	values, inverse, counts := c.Unique(x, 0)
	expect.Tensor(t, "values", values, eager.FromSlice([]float64{0, 2, 0, 5, 3, 0}, 3, 2), 0)
	expect.Tensor(t, "inverse", inverse, i64(0, 2, 0, 1), 0)
	expect.Tensor(t, "counts", counts, i64(2, 1, 1), 0)
	expect.Tensor(t, "NMS", c.NMS(c.Concat(1, x, c.AddScalar(x, 1)), c.Sum(x, 1), 0.5, 0), i64(3, 1, 0), 0)

	var recorder tape.Tape
	var picked, loss *eager.Tensor
	recorder.Watch(x)
	recorder.Record(c, func() {
		picked = c.MaskedSelect(x, large)
		loss = c.Sum(c.Square(picked))
	})
	expect.Tensor(t, "MaskedSelect", picked, f64(3, 5), 0)
	expect.Tensor(t, "its gradient", expect.Must(recorder.Gradient(c, loss, x))[0],
		eager.FromSlice([]float64{0, 0, 6, 0, 0, 0, 0, 10}, 4, 2), 0)
	expect.Error(t, c.NonZero(parallel.Shard(c, x)).Err(), "parallel.Unpack")
}

func TestOpsThatAreSizedByValuesAtTheirEdges(t *testing.T) {
	c, f64, i64, none := eager.NewContext(), vectorOf[float64], vectorOf[int64], eager.FromSlice([]float64{}, 0, 4)
	expect.Tensor(t, "a scalar", c.NonZero(eager.Scalar(2.0)), eager.FromSlice([]int64{}, 1, 0), 0)
	expect.Tensor(t, "nothing", c.NonZero(none), eager.FromSlice([]int64{}, 0, 2), 0)
	expect.Tensor(t, "NaN", c.NonZero(f64(math.Copysign(0, -1), math.NaN())), eager.FromSlice([]int64{1}, 1, 1), 0)
	expect.Tensor(t, "no boxes", c.NMS(none, f64(), 0.5, 0), i64(), 0)
	expect.Tensor(t, "none selected", c.MaskedSelect(f64(1, 2), eager.Scalar(false)), f64(), 0)
	for name, k := range map[string]struct{ x, counts *eager.Tensor }{
		"NaN and zeros":  {f64(math.NaN(), 0, math.Copysign(0, -1), math.NaN(), 0), i64(3, 2)},
		"large integers": {i64(1<<60+1, 1<<60, math.MinInt64, 1<<60+1), i64(1, 1, 2)},
		"bools":          {eager.FromSlice([]bool{true, false, true}), i64(1, 2)},
		"no rows":        {none, i64()},
		"empty rows":     {c.Transpose(none), i64(4)},
	} {
		_, _, counts := c.Unique(k.x, 0)
		expect.Tensor(t, name, counts, k.counts, 0)
	}
}

func TestUniqueOfNumbersNearAndFarApart(t *testing.T) {
	c, r, i64 := eager.NewContext(), rand.New(rand.NewPCG(1, 2)), vectorOf[int64]
	for _, n := range []int{1, 70, 9000} {
		for _, spread := range []int64{1, 65, 64 * int64(n), 100 * int64(n), 1 << 62} {
			x, seen := make([]int64, n), map[int64]int64{}
			for i := range x {
				x[i] = r.Int64N(spread) - spread/2
				if i%5 == 4 {
					x[i] = x[r.IntN(i)]
				}
				seen[x[i]]++
			}
			sorted, places, sizes := slices.Sorted(maps.Keys(seen)), make([]int64, n), make([]int64, len(seen))
			for i, v := range x {
				place, _ := slices.BinarySearch(sorted, v)
				places[i], sizes[place] = int64(place), seen[v]
			}
			values, inverse, counts := c.Unique(i64(x...), 0)
			got := expect.Must(eager.ToSlice[int64](c.Concat(0, values, inverse, counts)))
			if !slices.Equal(got, slices.Concat(sorted, places, sizes)) {
				t.Errorf("Unique is wrong for %d numbers within %d", n, spread)
			}
		}
	}
}

func TestATracedTensorCannotDecideASize(t *testing.T) {
	c, x := eager.NewContext(), eager.FromSlice([]float64{1, 2, 3, 4}, 1, 4)
	call := func(f func(c *eager.Context, x *eager.Tensor) *eager.Tensor) ([]*eager.Tensor, error) {
		return c.Call(eager.NewFunction("f", func(c *eager.Context, in []*eager.Tensor) ([]*eager.Tensor, error) {
			return []*eager.Tensor{f(c, in[0])}, nil
		}), x)
	}
	for _, f := range []func(c *eager.Context, x *eager.Tensor) *eager.Tensor{
		(*eager.Context).NonZero,
		func(c *eager.Context, x *eager.Tensor) *eager.Tensor { return c.MaskedSelect(x, c.IsFinite(x)) },
		func(c *eager.Context, x *eager.Tensor) *eager.Tensor { return c.Compress(x, c.IsNaN(c.Sum(x, 0)), 1) },
		func(c *eager.Context, x *eager.Tensor) *eager.Tensor { y, _, _ := c.Unique(x, 1); return y },
		func(c *eager.Context, x *eager.Tensor) *eager.Tensor { return c.NMS(x, c.Sum(x, 1), 0.5, 0) },
	} {
		_, err := call(f)
		if expect.Error(t, err, "call it outside the function"); !errors.Is(err, eager.ErrTraced) {
			t.Errorf("got %v, want ErrTraced", err)
		}
	}
	constant := eager.FromSlice([]bool{false, true, true, false})
	out := expect.Must(call(func(c *eager.Context, x *eager.Tensor) *eager.Tensor {
		return c.MaskedSelect(x, constant)
	}))
	expect.Tensor(t, "with a constant mask", out[0], vectorOf[float64](2, 3), 0)
}

func TestSignalAndDetectionOpsRefuseWhatDoesNotFit(t *testing.T) {
	c, x, images := eager.NewContext(), positiveTensor(1, 2, 4), positiveTensor(1, 1, 2, 2, 1)
	cell, owners, mask := eager.RoiOptions{Size: [2]int{1, 1}}, vectorOf[int32](0, 1), eager.FromSlice([]bool{true})
	straddling := eager.PoolNDOptions{Window: []int{2, 1}, Padding: []int{1, 0}, Dilation: []int{3, 1}}
	unique, _, _ := c.Unique(x, 2)
	for want, y := range map[string]*eager.Tensor{
		"for real ones use RFFT":        c.FFT(x),
		"the last axes must be [3 2]":   c.IRFFT(x, 5),
		"cannot have 0 samples":         c.IRFFT(x, 0),
		"takes floats":                  c.RFFT(owners),
		"the window must be a vector":   c.STFT(x, x, 1, false),
		"longer than the last axis":     c.STFT(x, positiveTensor(1, 5), 1, false),
		"the step 0 must be positive":   c.Unfold(x, 2, 0),
		"the size is 0":                 c.LocalResponseNorm(x, 0, 1, 1, 1),
		"box 1 is in image 1 of 1":      c.RoiAlign(images, x, owners, cell),
		"size [0 0] must be positive":   c.RoiAlign(images, x, owners, eager.RoiOptions{}),
		"boxes [count, 4] and their":    c.RoiAlign(images, c.Transpose(x), owners, cell),
		"has only padding":              c.MaxPoolIndices(images, straddling),
		"a size for each axis":          c.MaxUnpool(images, c.Cast(images, eager.Int64), 4),
		"the mask must be bools":        c.MaskedSelect(x, x),
		"a vector as long as axis 0":    c.Compress(x, mask, 0),
		"Unique(":                       unique,
		"iou is NaN":                    c.NMS(x, c.Sum(x, 1), math.NaN(), 0),
		"boxes [count, 4] and scores [": c.NMS(x, x, 0.5, 0),
	} {
		expect.Error(t, y.Err(), want)
	}
}
