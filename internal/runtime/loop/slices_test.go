package loop

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/op"
)

// drawLines returns rows of slices, enough of them to fill vectors.
func drawLines(t *rapid.T) (x array.Array, outer, n, inner int) {
	outer, n = rapid.IntRange(1, 20).Draw(t, "outer"), rapid.IntRange(1, 40).Draw(t, "n")
	inner = rapid.SampledFrom([]int{1, 2, 3, 4, 8, 19}).Draw(t, "inner")
	return patterned(array.Float32, []int{outer, n, inner}, 101), outer, n, inner
}

func TestPathsAndWindowsOfShortSlices(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		x, outer, n, inner := drawLines(t)
		p := Path{First: rapid.IntRange(0, min(n-1, 2)).Draw(t, "first"), Step: rapid.IntRange(1, 4).Draw(t, "step")}
		m := (n - p.First + p.Step - 1) / p.Step
		if rapid.Bool().Draw(t, "backwards") {
			p.First, p.Step = n-1-p.First, -p.Step
		}
		spec := array.Spec{DType: array.Float32, Shape: []int{outer, m, inner}}
		want, last := make([]float64, spec.Size()), make([]float64, spec.Size())
		for i := range want {
			row, place := i/inner/m*n, i/inner%m
			want[i] = array.Float(x, (row+p.First+place*p.Step)*inner+i%inner)
			last[i] = array.Float(x, (row+n-m+place)*inner+i%inner)
		}
		expect(t, spec, outer*m, want, func(env *op.Env, dst array.Array) { p.Follow(env, dst, x, 1) })
		expect(t, spec, outer, last, func(env *op.Env, dst array.Array) { Extract(env, dst, x, 1, n-m) })
	})
}

func TestBlendsAndScattersOfAnyWidth(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		x, outer, n, inner := drawLines(t)
		m, taps := rapid.IntRange(1, 70).Draw(t, "m"), rapid.IntRange(1, 3).Draw(t, "taps")
		places, weights := patterned(array.Int64, []int{m, taps}, n), patterned(array.Float32, []int{m, taps}, 5)
		g := patterned(array.Float32, []int{outer, m, inner}, 7)
		sums, shares, added := make([]float64, g.Size()), make([]float64, x.Size()), make([]float64, x.Size())
		for i := range sums {
			row, slice := i/inner/m*n, i/inner%m
			at := func(tap int) int { return (row+int(array.Float(places, tap)))*inner + i%inner }
			for tap := slice * taps; tap < (slice+1)*taps; tap++ {
				sums[i] += array.Float(weights, tap) * array.Float(x, at(tap))
				shares[at(tap)] += array.Float(weights, tap) * array.Float(g, i)
			}
			added[at(slice)] += array.Float(g, i)
		}
		must := func(err error) {
			if err != nil {
				t.Fatal(err)
			}
		}
		expect(t, g.Spec, outer*m, sums, func(env *op.Env, dst array.Array) {
			must(Blend(env, dst, x, places, weights, 1, false))
		})
		expect(t, x.Spec, outer*n, shares, func(env *op.Env, dst array.Array) {
			must(Blend(env, dst, g, places, weights, 1, true))
		})
		expect(t, x.Spec, outer*n, added, func(env *op.Env, dst array.Array) {
			must(ScatterAdd(env, dst, array.Array{}, array.Flat(places, 0, m), g, 1))
		})
	})
}
