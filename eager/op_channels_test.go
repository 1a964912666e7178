package eager_test

import (
	"fmt"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/testing/contract"
	"github.com/pdev/pdev/internal/testing/expect"
)

// checkPair checks a function's derivatives to the second order in both modes, and the
// contracts of the ops that they use.
func checkPair(t *testing.T, f pairFunc, xShape, yShape []int) {
	t.Helper()
	p := pairProblem{
		f,
		[]*eager.Tensor{positiveTensor(1, xShape...), positiveTensor(2, yShape...)},
		[]*eager.Tensor{positiveTensor(3, xShape...), positiveTensor(4, yShape...)},
	}
	c, seen := eager.NewContext(), new(contract.Witness)
	p.check(t, c)
	c.With(seen, func() { p.compareModes(t, c) })
	seen.Check(t, kernels.Available()[0])
}

func TestChannelDerivatives(t *testing.T) {
	for from, channels := range [][]int{{3}, {2, 3}} {
		checkPair(t, func(c *eager.Context, x, y *eager.Tensor) *eager.Tensor {
			mean, variance, _ := c.Moments(x, from, 3)
			return c.Normalize(c.Square(x), c.Mul(mean, y), c.Mul(y, c.Rsqrt(variance)), c.Sin(y), from, 3)
		}, []int{2, 2, 2, 3}, channels)
	}
}

func TestMomentsAreThoseOfPlainOps(t *testing.T) {
	c := eager.NewContext()
	for _, k := range []struct {
		shape    []int
		from, to int
	}{
		{[]int{3, 50, 40, 5}, 0, 3}, // several blocks in an image
		{[]int{600, 300}, 0, 1},     // several rows in a block, and several strips
		{[]int{131, 70, 64}, 0, 2},  // a prime batch
		{[]int{2, 900, 11}, 1, 2},
		{[]int{4, 9000}, 1, 2},
	} {
		x, axes := c.Cast(c.AddScalar(positiveTensor(1, k.shape...), 1e4), eager.Float32), []int{0, 1, 2}[k.from:k.to]
		exact, seen := c.Cast(x, eager.Float64), new(contract.Witness)
		centred := c.Sub(exact, c.Reduce(exact, eager.ReduceMean, true, axes...))
		var mean, variance, count *eager.Tensor
		c.With(seen, func() { mean, variance, count = c.Moments(x, k.from, k.to) })
		expect.Tensor(t, fmt.Sprint("the mean of ", k), c.Cast(mean, eager.Float64), c.Mean(exact, axes...), 1e-3)
		expect.Tensor(t, fmt.Sprint("the variance of ", k), c.Cast(variance, eager.Float64),
			c.Mean(c.Square(centred), axes...), 1e-7)
		expect.Tensor(t, fmt.Sprint("the count of ", k), count, c.Sum(c.OnesLike(x), axes...), 0)
		seen.Check(t, kernels.Available()[0])
	}
	mean, variance, count := c.Moments(c.Fill(eager.Float32, 1, 0, 2), 0, 1)
	expect.Tensor(t, "of nothing", c.Stack(0, mean, variance, count), c.Fill(eager.Float32, 0, 3, 2), 0)
}

func TestChannelOpsRefuseWhatDoesNotFit(t *testing.T) {
	c, x, v := eager.NewContext(), positiveTensor(1, 2, 3), positiveTensor(1, 3)
	for _, axes := range [][2]int{{-1, 1}, {1, 1}, {0, 3}} {
		mean, _, _ := c.Moments(x, axes[0], axes[1])
		expect.Error(t, mean.Err(), "the axes from")
	}
	expect.Error(t, c.Normalize(x, v, v, v, 1, 2).Err(), "must have the shape [2]")
}
