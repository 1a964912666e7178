package eager_test

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/testing/contract"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/tape"
)

// withGradient returns f(x), and the gradient of a loss that weighs each of its elements differently.
func withGradient(c *eager.Context, x *eager.Tensor, f func(*eager.Tensor) *eager.Tensor) (y, dx *eager.Tensor) {
	var recording tape.Tape
	recording.Watch(x)
	recording.Record(c, func() { y = f(x) })
	return y, expect.Must(recording.VJP(c, []*eager.Tensor{y}, []*eager.Tensor{positiveTensor(9, y.Shape()...)}, x))[0]
}

// The loops choose among several ways by the sizes, so each meets many, and is cut in every way.
func TestMovesAlongAnAxisGiveWhatGatherGives(t *testing.T) {
	random, c, seen := rand.New(rand.NewPCG(1, 2)), eager.NewContext(), new(contract.Witness)
	among := func(list ...int) int { return list[random.IntN(len(list))] }
	for round := range 60 {
		outer, n, inner := among(1, 2, 9), among(1, 2, 5, 26), among(1, 1, 3, 4, 50)
		x, before, after := positiveTensor(uint64(round), outer, n, inner), among(0, 1, 2*n+1), among(0, 2, 3*n)
		same := func(name string, f, want func(*eager.Tensor) *eager.Tensor) {
			var y, dx *eager.Tensor
			c.With(seen, func() { y, dx = withGradient(c, x, f) })
			wantY, wantDx := withGradient(c, x, want)
			name = fmt.Sprint(name, " of ", x.Shape())
			expect.Tensor(t, name, y, wantY, 1e-12)
			expect.Tensor(t, "the gradient of "+name, dx, wantDx, 1e-12)
		}
		gathered := func(count int, place func(i int) int) func(*eager.Tensor) *eager.Tensor {
			places := make([]int64, count)
			for i := range places {
				places[i] = int64(place(i))
			}
			return func(x *eager.Tensor) *eager.Tensor { return c.Gather(x, eager.FromSlice(places), 1) }
		}
		mode, step := eager.PadMode(round%3), among(1, 2, 3)
		same(fmt.Sprint("mode ", mode),
			func(x *eager.Tensor) *eager.Tensor { return c.PadWith(x, 1, before, after, mode) },
			gathered(before+n+after, func(i int) int {
				for i -= before; i < 0 || i >= n; {
					switch {
					case mode == eager.PadReplicate || n == 1:
						i = min(max(i, 0), n-1)
					case mode == eager.PadCircular:
						i = (i + n) % n
					default:
						i = min(max(i, -i), 2*(n-1)-i)
					}
				}
				return i
			}))
		same("forwards", func(x *eager.Tensor) *eager.Tensor { return c.StridedSlice(x, 1, 0, math.MaxInt, step) },
			gathered((n+step-1)/step, func(i int) int { return i * step }))
		same("backwards", func(x *eager.Tensor) *eager.Tensor { return c.StridedSlice(x, -2, n, -n-1, -step) },
			gathered((n+step-1)/step, func(i int) int { return n - 1 - i*step }))

		taps := among(1, 2, 4)
		places := c.Cast(c.Scale(c.AddScalar(positiveTensor(3, 7, taps), -0.5), float64(n)), eager.Int32)
		weights := positiveTensor(4, 7, taps)
		same("sums", func(x *eager.Tensor) *eager.Tensor { return c.WeightedGather(x, places, weights, 1) },
			func(x *eager.Tensor) *eager.Tensor {
				return c.Sum(c.Mul(c.Gather(x, places, 1), c.ExpandDims(weights, 2)), 2)
			})
		column := c.Select(places, 1, 0)
		each := c.BroadcastTo(c.ExpandDims(column, 1), outer, 7, inner)
		same("TakeAlong", func(x *eager.Tensor) *eager.Tensor { return c.TakeAlong(x, each, 1) },
			func(x *eager.Tensor) *eager.Tensor { return c.Gather(x, column, 1) })
	}
	seen.CheckClaims(t, kernels.Available()[0])
}

func TestTopKKeepsTheOrderOfTies(t *testing.T) {
	random, c := rand.New(rand.NewPCG(1, 2)), eager.NewContext()
	x, order := make([]int32, 1000), make([]int64, 1000)
	for i := range x {
		x[i], order[i] = random.Int32N(30), int64(i)
	}
	slices.SortStableFunc(order, func(i, j int64) int { return cmp.Compare(x[j], x[i]) })
	for _, k := range []int{0, 1, 32, 33, 62, 63, 1000} { // around where the method changes
		_, places := c.TopK(eager.FromSlice(x), 0, k, true)
		if got := expect.Must(eager.ToSlice[int64](places)); !slices.Equal(got, order[:k]) {
			t.Errorf("the top %d are at %v, want %v", k, got, order[:k])
		}
	}
}

func TestMovingOpsOnOtherDTypesAndLongInputs(t *testing.T) {
	c, ints, bools := eager.NewContext(), vectorOf[int32], vectorOf[bool]
	const many = 1 << 20
	factors := slices.Repeat([]float64{2, 0.25, 2}, 1667)
	for name, k := range map[string][2]*eager.Tensor{
		"Flip":     {c.Flip(bools(true, false, false)), bools(false, false, true)},
		"PadValue": {c.PadValue(bools(false), 0, 1, 2, 1), bools(true, false, true, true)},
		"Prod":     {c.Prod(ints(2, -3, 4)), eager.Scalar[int32](-24)},
		"long":     {c.Prod(eager.FromSlice(append(factors, 3, 7))), eager.Scalar(21.0)},
		"ArgMin":   {c.ArgMin(ints(0, math.MinInt32, math.MaxInt32), 0), eager.Scalar[int64](1)},
		"DivTrunc": {c.DivTrunc(ints(-7, 7), ints(2, -2)), ints(-3, -3)},
		"Fmod":     {c.Fmod(ints(-7, 7), ints(2, -2)), ints(-1, 1)},
		"Einsum":   {c.Einsum("i,i", ints(1, 2), ints(3, 4)), eager.Scalar[int32](11)},
		"IndexPut": {c.IndexPut(bools(false, false), eager.Scalar(true), eager.CombineSet, ints(1)),
			bools(false, true)},
		"the last update stays": {c.PutAlong(ints(0, 0), ints(1, 1), ints(5, 6), 0, eager.CombineSet), ints(0, 6)},
		"a long sum": {
			c.PutAlong(vectorOf[float32](0), c.Fill(eager.Int32, 0, many), c.Fill(eager.Float32, 0.1, many), 0,
				eager.CombineAdd),
			vectorOf[float32](0.1 * many),
		},
	} {
		expect.Tensor(t, name, k[0], k[1], 1e-7)
	}
	x := positiveTensor(1, 1, 2, 3)
	for want, got := range map[string]*eager.Tensor{
		"step cannot be 0":   c.StridedSlice(x, 0, 0, 1, 0),
		"not a PadMode":      c.PadWith(x, 0, 1, 1, 9),
		"empty axis":         c.PadWith(c.Slice(x, 1, 0, 0), 1, 1, 0, eager.PadCircular),
		"not a Combination":  c.PutAlong(x, x, x, 0, 9),
		"must be integers":   c.TakeAlong(x, x, 0),
		"are negative":       c.Tile(x, -1),
		"indices for 4 axes": c.Index(x, ints(0), ints(0), ints(0), ints(0)),
		"2 axes between":     c.Resize(x, eager.ResizeOptions{}, 4, 4),
		"need ResizeLinear":  c.Resize(x, eager.ResizeOptions{Antialias: true}, 4),
		"alpha cannot be 0":  c.Celu(x, 0),
		"takes floats":       c.LeakyRelu(ints(1), 0.1),
		"does not broadcast": c.PRelu(x, positiveTensor(1, 2, 1, 1)),
		"given twice":        c.Flip(x, 0, -3),
	} {
		expect.Error(t, got.Err(), want, "op_moving_test.go")
	}
}

func TestProductsOfOneRowOnEachDeviceAreAllSummed(t *testing.T) {
	dev := expect.Must(parallel.New(parallel.Config{Devices: 3}))
	defer dev.Close()
	c, a, b := dev.Context(), positiveTensor(1, 3, 20, 1), positiveTensor(2, 3, 1, 20)
	sum := eager.NewFunction("sum", func(c *eager.Context, in []*eager.Tensor) ([]*eager.Tensor, error) {
		return []*eager.Tensor{parallel.AllReduce(c, c.MatMul(in[0], in[1]), collective.Sum)}, nil
	})
	got := expect.Must(c.Call(sum, parallel.Shard(c, a), parallel.Shard(c, b)))[0]
	expect.Tensor(t, "the sum", got, c.Reduce(c.MatMul(a, b), eager.ReduceSum, true, 0), 1e-12)
}
