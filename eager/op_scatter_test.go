package eager_test

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/testing/contract"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/tape"
)

func TestScattersCombineRepeatedIndices(t *testing.T) {
	c := eager.NewContext()
	x := matrixOf[int32](2, 1, 2, 3, 4, 5, 6)
	at, updates := vectorOf[uint8](2, 0, 2), matrixOf[int32](2, 7, -1, 2, 0, 9, 8)
	expect.Tensor(t, "ScatterSet", c.ScatterSet(x, at, updates, 1), matrixOf[int32](2, -1, 2, 2, 9, 5, 8), 0)
	expect.Tensor(t, "ScatterMul", c.ScatterMul(x, at, updates, 1), matrixOf[int32](2, -1, 2, 42, 36, 5, 0), 0)
	expect.Tensor(t, "ScatterMax", c.ScatterMax(x, at, updates, 1), matrixOf[int32](2, 1, 2, 7, 9, 5, 8), 0)
	expect.Tensor(t, "ScatterMin", c.ScatterMin(x, at, updates, 1), matrixOf[int32](2, -1, 2, 2, 4, 5, 0), 0)
	expect.ErrorIs(t, c.ScatterSet(x, vectorOf[int64](0, 3, 1), updates, 1).Err(), eager.ErrValue, "index 3")
}

func TestScatterMulHasAGradientAtZeros(t *testing.T) {
	updates := eager.NewVariable("updates", vectorOf[float64](0, 3, 0, 0))
	_, grads, err := tape.Gradient(eager.NewContext(), []*eager.Variable{updates},
		func(c *eager.Context) *eager.Tensor {
			return c.Sum(c.ScatterMul(vectorOf[float64](2, 5), vectorOf[int64](0, 0, 1, 1), c.Read(updates), 0))
		})
	if err != nil {
		t.Fatal(err)
	}
	expect.Tensor(t, "the gradient", grads[0], vectorOf[float64](6, 0, 0, 0), 0)
}

func TestArgSortIsStableWithNaNLast(t *testing.T) {
	c, x := eager.NewContext(), vectorOf(2, math.NaN(), -1, 2, math.Inf(1))
	expect.Tensor(t, "ascending", c.ArgSort(x, 0, false), vectorOf[int64](2, 0, 3, 4, 1), 0)
	expect.Tensor(t, "descending", c.ArgSort(x, 0, true), vectorOf[int64](1, 4, 0, 3, 2), 0)
	expect.Tensor(t, "columns", c.ArgSort(matrixOf[uint8](3, 5, 0, 4, 2, 6, 1), 0, false),
		matrixOf[int64](3, 1, 0, 0, 2, 2, 1), 0)
}

func TestRoundTakesHalvesToEven(t *testing.T) {
	expect.Tensor(t, "Round", eager.NewContext().Round(vectorOf[float32](0.5, 1.5, 2.5, -2.5, 2.6)),
		vectorOf[float32](0, 2, 2, -2, 3), 0)
}

func TestArgSortOfLongLines(t *testing.T) {
	c, r := eager.NewContext(), rand.New(rand.NewPCG(1, 2))
	special := []float64{math.NaN(), math.Inf(1), math.Inf(-1), 0, math.Copysign(0, -1)}
	values := make([]float64, 300)
	for i := range values {
		values[i] = float64(r.IntN(100) - 50)
		if i%7 == 0 {
			values[i] = special[r.IntN(len(special))]
		}
	}
	for _, dtype := range []eager.DType{eager.Float32, eager.Float64, eager.Int32, eager.Int64, eager.Uint8} {
		x := c.Cast(eager.FromSlice(values), dtype)
		keys := expect.Must(eager.ToSlice[float64](c.Cast(x, eager.Float64)))
		for _, descending := range []bool{false, true} {
			want := make([]int64, len(keys))
			for i := range want {
				want[i] = int64(i)
			}
			slices.SortStableFunc(want, func(i, j int64) int {
				if descending {
					i, j = j, i
				}
				return cmp.Compare(-keys[j], -keys[i]) // which has NaN last
			})
			expect.Tensor(t, fmt.Sprint(dtype, descending), c.ArgSort(x, 0, descending), eager.FromSlice(want), 0)
			for _, k := range []int{0, 1, 32, 33} { // a plan finds only the first k
				first := eager.NewFunction("first",
					func(c *eager.Context, in []*eager.Tensor) ([]*eager.Tensor, error) {
						return []*eager.Tensor{c.Slice(c.ArgSort(in[0], -2, descending), 1, 0, k)}, nil
					})
				lines := func(t *eager.Tensor) *eager.Tensor {
					return c.BroadcastTo(c.ExpandDims(t, 1), 2, t.Shape()[0], 3)
				}
				expect.Tensor(t, fmt.Sprint(dtype, descending, k), expect.Must(c.Call(first, lines(x)))[0],
					lines(eager.FromSlice(want[:k])), 0)
			}
		}
	}
}

func TestSoftmaxOfWideColumnsEqualsThatOfRows(t *testing.T) {
	c, r := eager.NewContext(), rand.New(rand.NewPCG(1, 2))
	x, g := eager.NewVariable("x", c.AddScalar(spatialInput(r, 2, 5, 900), 1000)), spatialInput(r, 2, 5, 900)
	for _, f := range []func(x *eager.Tensor, axis int) *eager.Tensor{c.Softmax, c.LogSoftmax} {
		var results [2][]*eager.Tensor
		for k, along := range []func(*eager.Tensor) *eager.Tensor{
			func(x *eager.Tensor) *eager.Tensor { return f(x, 1) },
			func(x *eager.Tensor) *eager.Tensor { return c.Transpose(f(c.Transpose(x, 0, 2, 1), 2), 0, 2, 1) },
		} {
			_, grads, err := tape.Gradient(c, []*eager.Variable{x}, func(c *eager.Context) *eager.Tensor {
				return c.Sum(c.Mul(along(c.Read(x)), g))
			})
			results[k] = append(expect.Must(grads, err), along(c.Read(x)))
		}
		expect.Tensor(t, "the gradient", results[0][0], results[1][0], 1e-12)
		expect.Tensor(t, "the result", results[0][1], results[1][1], 1e-12)
	}
}

func TestPadOfLongRowsInDirtyMemory(t *testing.T) {
	c, seen := eager.NewContext(), new(contract.Witness)
	x := c.Fill(eager.Float32, 1, 3, 1500)
	c.With(seen, func() {
		expect.Tensor(t, "Pad", c.Pad(x, 1, 2, 5),
			c.Concat(1, c.Fill(eager.Float32, 0, 3, 2), x, c.Fill(eager.Float32, 0, 3, 5)), 0)
	})
	seen.Check(t, kernels.Available()[0])
}
