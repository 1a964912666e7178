package eager_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/testing/contract"
	"github.com/pdev/pdev/internal/testing/expect"
)

func TestThinProductsEqualTheirSums(t *testing.T) {
	c, r := eager.NewContext(), rand.New(rand.NewPCG(1, 2))
	var witness contract.Witness
	for _, shapes := range [][2][]int{
		{{70, 3}, {3, 1}}, {{70, 2}, {2, 2}}, {{70, 1}, {1, 3}}, {{5, 20, 3}, {3, 3}}, {{3, 300}, {300, 3}},
		{{37, 7}, {7, 1}}, {{20, 3}, {3, 70}}, {{2, 2}, {2, 20000}}, {{2, 9, 2}, {2, 64}}, {{5, 3, 1}, {5, 1, 2}},
		{{3, 1}, {1, 70}}, {{30, 3, 3}, {30, 3, 3}}, {{30, 2, 2}, {30, 2, 1}}, {{3, 3}, {30, 3, 3}},
		{{4, 1, 3, 3}, {4, 9, 3, 1}}, {{2, 1, 5, 1, 1, 2}, {3, 5, 1, 2, 1}}, {{7, 20, 3}, {7, 3, 3}},
	} {
		for options := range 8 {
			transposed := [2]bool{options&1 != 0, options&2 != 0}
			dtype := []eager.DType{eager.Float32, eager.Float64}[options/4]
			var plain, given [2]*eager.Tensor
			for i, shape := range shapes {
				plain[i] = c.Round(c.Scale(denseRandom(r, shape...), 4)) // whose sums are exact
				order := make([]int, len(shape))
				for axis := range order {
					order[axis] = axis
				}
				if transposed[i] {
					slices.Reverse(order[len(order)-2:])
				}
				given[i] = c.Cast(c.Transpose(plain[i], order...), dtype)
			}
			var got *eager.Tensor
			c.With(&witness, func() { got = c.MatMulT(given[0], given[1], transposed[0], transposed[1]) })
			want := c.Sum(c.Mul(c.ExpandDims(plain[0], -1), c.ExpandDims(plain[1], -3)), -2)
			expect.Near(t, fmt.Sprint(shapes, transposed, dtype),
				expect.Must(eager.ToSlice[float64](c.Cast(got, eager.Float64))),
				expect.Must(eager.ToSlice[float64](want)), 0)
		}
	}
	witness.CheckClaims(t, kernels.Available()[0])
}
