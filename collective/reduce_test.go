package collective_test

import (
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/device"
	"github.com/pdev/pdev/kernels"
)

var ops = []collective.Op{collective.Sum, collective.Prod, collective.Min, collective.Max, collective.Mean}

func everySet(t testing.TB) []*kernels.Set {
	sets := []*kernels.Set{nil}
	for _, isa := range kernels.Available() {
		set, err := device.Kernels(isa)
		if err != nil {
			t.Fatal(err)
		}
		sets = append(sets, set)
	}
	return sets
}

// leftFold is the definition, an element at a time.
func leftFold(op collective.Op, srcs [][]float32) []float32 {
	want := slices.Clone(srcs[0])
	for i := range want {
		for _, src := range srcs[1:] {
			a, b := want[i], src[i]
			want[i] = [...]float32{a + b, a * b, min(a, b), max(a, b), a + b}[op]
		}
		if op == collective.Mean {
			want[i] /= float32(len(srcs))
		}
	}
	return want
}

func equal(a, b []float32) bool {
	return slices.EqualFunc(a, b, func(x, y float32) bool {
		return x == y || math.IsNaN(float64(x)) && math.IsNaN(float64(y))
	})
}

// randomSources has magnitudes far apart, so that another order rounds differently, and a few NaNs.
func randomSources(seed uint64, count, length int) [][]float32 {
	random := rand.New(rand.NewPCG(seed, 0))
	srcs := make([][]float32, count)
	for i := range srcs {
		for range length {
			v := math.Ldexp(random.NormFloat64(), random.IntN(20)-10)
			if random.IntN(50) == 0 {
				v = math.NaN()
			}
			srcs[i] = append(srcs[i], float32(v))
		}
	}
	return srcs
}

func TestReduceFoldsInOrderHoweverItIsSliced(t *testing.T) {
	sets := everySet(t)
	rapid.Check(t, func(t *rapid.T) {
		op, n := rapid.SampledFrom(ops).Draw(t, "op"), rapid.IntRange(0, 5000).Draw(t, "length")
		seed, count := rapid.Uint64().Draw(t, "seed"), rapid.IntRange(1, 5).Draw(t, "sources")
		cut, target := rapid.IntRange(0, n).Draw(t, "cut"), rapid.IntRange(-1, min(1, count-1)).Draw(t, "in place")
		for _, set := range sets {
			srcs := randomSources(seed, count, n)
			want, dst := leftFold(op, srcs), slices.Repeat([]float32{float32(math.NaN())}, n)
			if target >= 0 {
				dst = srcs[target]
			}
			var tails [][]float32
			for _, src := range srcs {
				tails = append(tails, src[cut:])
			}
			collective.Reduce(set, op, dst[:cut], srcs)
			collective.Reduce(set, op, dst[cut:], tails)
			if !equal(dst, want) {
				t.Fatalf("got %v, want %v", dst, want)
			}
		}
	})
}

func reduced[T collective.Number](op collective.Op, values ...T) T {
	var dst [1]T
	collective.Reduce(nil, op, dst[:], slices.Collect(slices.Chunk(values, 1)))
	return dst[0]
}

func TestIntegerMeanIsExact(t *testing.T) {
	if got := reduced(collective.Mean, slices.Repeat([]uint8{200}, 256)...); got != 200 {
		t.Errorf("the mean of 256 times 200 is %d", got)
	}
	rapid.Check(t, func(t *rapid.T) {
		values := rapid.SliceOfN(rapid.Int64(), 1, 6).Draw(t, "values")
		want := new(big.Int)
		for _, v := range values {
			want.Add(want, big.NewInt(v))
		}
		if got := reduced(collective.Mean, values...); got != want.Quo(want, big.NewInt(int64(len(values)))).Int64() {
			t.Fatalf("got %d, want %v", got, want)
		}
	})
}

func TestReduceInEveryType(t *testing.T) {
	for op, want := range []float64{18, 126, 2, 9, 6} {
		op := collective.Op(op)
		got := []float64{reduced[float64](op, 7, 9, 2), float64(reduced[int32](op, 7, 9, 2)),
			float64(reduced[int64](op, 7, 9, 2)), float64(reduced[uint8](op, 7, 9, 2))}
		if slices.Min(got) != want || slices.Max(got) != want {
			t.Errorf("%v of 7, 9 and 2: got %v, want %v", op, got, want)
		}
	}
}

func TestReduceAllocatesNothing(t *testing.T) {
	dst, srcs := make([]float32, 5000), randomSources(1, 3, 5000)
	for _, set := range everySet(t) {
		for _, op := range ops {
			if n := testing.AllocsPerRun(20, func() { collective.Reduce(set, op, dst, srcs) }); n != 0 {
				t.Errorf("%v allocates %v times", op, n)
			}
		}
	}
}
