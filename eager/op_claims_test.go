package eager_test

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/testing/contract"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/tape"
)

// TestMain fails a whole run in which some op has had no test of its claim.
func TestMain(m *testing.M) {
	code := m.Run()
	whole := !testing.Short() && !slices.ContainsFunc([]string{"run", "skip", "list", "fuzz"}, func(name string) bool {
		return flag.Lookup("test."+name).Value.String() != ""
	})
	if unchecked := slices.DeleteFunc(eager.Divisible(), contract.Checked); whole && len(unchecked) > 0 {
		fmt.Println("FAIL: these ops need a test row, to check their claims:", slices.Sorted(slices.Values(unchecked)))
		code = 1
	}
	os.Exit(code)
}

// The ops here have no row of their own: they have no derivative, or their layers are tested in package nn.
func TestTheRemainingOpsKeepToTheirClaims(t *testing.T) {
	c, seen := eager.NewContext(), new(contract.Witness)
	x, offsets := positiveTensor(1, 4, 6, 2, 4), eager.FromSlice([]int32{0, 2, 5, 0, 6, 6, 0, 1, 2, 0, 3, 6}, 4, 3)
	places, key := c.Reshape(c.Range(eager.Int32, 0, 24, 1), 4, 6), eager.FromSlice([]int64{1, 2})
	c.With(seen, func() {
		expect.Must(0, c.AssertFinite(x, "x"))
		expect.Must(0, c.Fill(eager.Float32, 1, 5, 3).Err())
		rate := eager.Scalar(0.1)
		c.AdagradStep(x, x, x, rate, 1e-3)
		c.LazyAdamStep(x, x, x, x, rate, eager.Scalar[int64](1), eager.AdamOptions{Beta1: 0.9, Beta2: 0.99, Eps: 1e-3})
		_, _, err := tape.JVP(c, []tape.Source{x}, []*eager.Tensor{x}, func(c *eager.Context) []*eager.Tensor {
			return []*eager.Tensor{c.MaxPool2D(x, eager.PoolOptions{Window: [2]int{2, 2}})}
		})
		expect.Must(0, err)
		v := eager.NewVariable("x", x)
		_, _, err = tape.Gradient(c, []*eager.Variable{v}, func(c *eager.Context) *eager.Tensor {
			q := c.Rotate(c.Read(v), positiveTensor(2, 4, 6, 2), positiveTensor(3, 4, 6, 2))
			y := c.Flatten(c.PackedAttention(q, q, q, offsets, eager.AttentionOptions{}), 2)
			return c.Sum(c.ReduceSequences(c.DropoutAt(y, key, places, 0.5), offsets, eager.PoolMax))
		})
		expect.Must(0, err)
	})
	seen.CheckClaims(t, kernels.Available()[0])
}
