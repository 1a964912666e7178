package eager_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/internal/testing/rehearse"
	"github.com/pdev/pdev/parallel"
)

// The sizes pass a strip of queries, and the keys of a mask that are turned at once.
func TestAttentionWithAnAddedMaskReadsItsHeadsInPlace(t *testing.T) {
	const heads, queries, keys, depth = 2, 37, 70, 4
	r, c := rand.New(rand.NewPCG(3, 4)), eager.NewContext()
	swap := func(c *eager.Context, x *eager.Tensor) *eager.Tensor { return c.Transpose(x, 0, 2, 1, 3) }
	for i, shape := range [][]int{{2, 1, 1, keys}, {heads, queries, keys}, {queries, 1}, {queries, keys}, {}} {
		batch, causal := 2-min(i, 1)*(i%2), i >= 2
		in := []*eager.Tensor{spatialInput(r, batch, queries, heads, depth), spatialInput(r, batch, keys, heads, depth),
			spatialInput(r, batch, heads, keys, 3), spatialInput(r, shape...)}
		scores := c.Add(c.Scale(c.MatMulT(swap(c, in[0]), swap(c, in[1]), false, true), 0.5), in[3])
		if causal {
			later := c.Greater(c.Range(eager.Int64, 0, keys, 1), c.Reshape(c.Range(eager.Int64, 0, queries, 1), -1, 1))
			scores = c.MaskedFill(scores, later, math.Inf(-1))
		}
		f := eager.NewFunction("heads", func(c *eager.Context, in []*eager.Tensor) ([]*eager.Tensor, error) {
			return []*eager.Tensor{swap(c, c.Attention(swap(c, in[0]), swap(c, in[1]), in[2], in[3], causal))}, nil
		})
		var profile eager.Profile
		var ops strings.Builder
		got := expect.Must(eager.NewContext(eager.WithProfile(&profile)).Call(f, in...))[0]
		expectSpatial(t, fmt.Sprint("the mask ", shape), got, swap(c, c.MatMul(c.Softmax(scores, -1), in[2])))
		expect.Must(0, profile.WriteTable(&ops))
		if strings.Count(ops.String(), "Transpose") != 1 || !strings.Contains(ops.String(), "Attention+Transpose") {
			t.Errorf("the plan ran\n%s", &ops)
		}
		if i > 1 {
			continue
		}
		expect.Must(0, rehearse.Check(func(dev *parallel.Device, options ...eager.Option) (rehearse.Step, error) {
			return func() ([]*eager.Tensor, error) { return dev.Context(options...).Call(f, in...) }, nil
		}, rehearse.Options{TileBytes: 16, Fine: true}))
	}
}
