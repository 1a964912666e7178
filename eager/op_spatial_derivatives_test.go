package eager_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/testing/contract"
	"github.com/pdev/pdev/tape"
)

func spatialInput(r *rand.Rand, shape ...int) *eager.Tensor {
	data := make([]float64, array.Size(shape))
	for i := range data {
		data[i] = r.NormFloat64()
	}
	return eager.FromSlice(data, shape...)
}

func spatialMask(r *rand.Rand, shape ...int) *eager.Tensor {
	c := eager.NewContext()
	return c.Greater(c.Reshape(spatialInput(r, array.Size(shape)), shape...), eager.Scalar(-0.3))
}

func expectSpatial(t *testing.T, what string, got, want *eager.Tensor) {
	t.Helper()
	a, errA := eager.ToSlice[float64](got)
	b, errB := eager.ToSlice[float64](want)
	if errA != nil || errB != nil || !slices.Equal(got.Shape(), want.Shape()) ||
		!slices.EqualFunc(a, b, func(a, b float64) bool { return math.Abs(a-b) < 1e-9*max(1, math.Abs(b)) }) {
		t.Errorf("%s is %v (%v), want %v (%v)", what, a, errA, b, errB)
	}
}

func TestSpatialDerivatives(t *testing.T) {
	type tensors = []*eager.Tensor
	r := rand.New(rand.NewPCG(1, 2))
	conv := eager.ConvOptions{Stride: [2]int{2, 1}, Padding: [2]int{1, 2}, Dilation: [2]int{1, 2}, Groups: 2}
	pool := eager.PoolOptions{Window: [2]int{3, 2}, Stride: [2]int{2, 1}, Padding: [2]int{1, 0}}
	images, heads := []int{2, 4, 3, 4}, [][]int{{2, 2, 4, 3}, {2, 2, 5, 3}, {2, 2, 5, 2}}
	blind := eager.FromSlice([]bool{true, false, true, true}, 4, 1)
	attention := func(mask *eager.Tensor, causal bool) func(*eager.Context, tensors) *eager.Tensor {
		return func(c *eager.Context, in tensors) *eager.Tensor {
			return c.Attention(in[0], in[1], in[2], mask, causal)
		}
	}
	for name, test := range map[string]struct {
		shapes [][]int
		f      func(c *eager.Context, in tensors) *eager.Tensor
	}{
		"Conv2D": {[][]int{images, {4, 2, 3, 2}}, func(c *eager.Context, in tensors) *eager.Tensor {
			return c.Conv2D(in[0], in[1], conv)
		}},
		"ConvND": {[][]int{{2, 3, 2, 2, 2}, {2, 2, 2, 1, 1}}, func(c *eager.Context, in tensors) *eager.Tensor {
			o := eager.ConvNDOptions{Padding: []int{1, 0, 0}, Stride: []int{2, 1, 1}}
			return c.ConvTransposeND(c.ConvND(in[0], in[1], o), in[1], o, 1, 0, 0)
		}},
		"MaxPool2D": {[][]int{images}, func(c *eager.Context, in tensors) *eager.Tensor {
			return c.MaxPool2D(in[0], pool)
		}},
		"AvgPool2D": {[][]int{images}, func(c *eager.Context, in tensors) *eager.Tensor {
			return c.AvgPool2D(in[0], pool)
		}},
		"Attention":        {heads, attention(nil, false)},
		"causal Attention": {heads, attention(spatialMask(r, 2, 1, 4, 5), true)},
		"blind Attention":  {heads, attention(blind, false)},
		"Attention with an added mask": {append(heads[:3:3], []int{2, 1, 4, 5}),
			func(c *eager.Context, in tensors) *eager.Tensor {
				return c.Attention(in[0], in[1], in[2], c.Where(blind, in[3], eager.Scalar(math.Inf(-1))), true)
			}},
		"SelfAttention": {[][]int{{2, 4, 12}}, func(c *eager.Context, in tensors) *eager.Tensor {
			return c.SelfAttention(in[0], 2, true)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			c := eager.NewContext()
			var variables []*eager.Variable
			var direction tensors
			for i, shape := range test.shapes {
				variables = append(variables, eager.NewVariable(fmt.Sprint("input", i), spatialInput(r, shape...)))
				direction = append(direction, spatialInput(r, shape...))
			}
			loss := func(c *eager.Context) *eager.Tensor {
				var in tensors
				for _, v := range variables {
					in = append(in, c.Read(v))
				}
				return c.Sum(c.Sin(test.f(c, in)))
			}
			seen := new(contract.Witness)
			c.With(seen, func() { _, _, _ = tape.Gradient(c, variables, loss) })
			seen.Check(t, kernels.Available()[0])
			// Each round checks a loss, and replaces it with its slope in the direction.
			for order := 1; order <= 3; order++ {
				options := tape.CheckOptions{Elements: 120 / order / order}
				if err := tape.Check(c, tape.Sources(variables), loss, options); err != nil {
					t.Fatalf("derivative %d: %v", order, err)
				}
				inner := loss
				loss = func(c *eager.Context) *eager.Tensor {
					_, grads, err := tape.Gradient(c, variables, inner)
					if err != nil {
						return eager.Fail(err)
					}
					slope := eager.Scalar(0.0)
					for i, g := range grads {
						slope = c.Add(slope, c.Sum(c.Mul(g, direction[i])))
					}
					return slope
				}
				_, forward, err := tape.JVP(c, tape.Sources(variables), direction, func(c *eager.Context) tensors {
					return tensors{inner(c)}
				})
				if err != nil {
					t.Fatal(err)
				}
				expectSpatial(t, fmt.Sprint("forward derivative ", order), forward[0], loss(c))
			}
		})
	}
}

func TestAttentionBroadcastsItsMask(t *testing.T) {
	c, r := eager.NewContext(), rand.New(rand.NewPCG(1, 2))
	q, k, v := spatialInput(r, 2, 3, 4, 9), spatialInput(r, 2, 3, 5, 9), spatialInput(r, 2, 3, 5, 2)
	for _, shape := range [][]int{
		{}, {5}, {4, 1}, {4, 5}, {3, 1, 5}, {2, 1, 1, 5}, {1, 3, 4, 1}, {2, 1, 4, 5}, {2, 3, 4, 5},
	} {
		mask := spatialMask(r, shape...)
		weights := c.Mul(c.Exp(c.Scale(c.MatMulT(q, k, false, true), 1.0/3)), c.Cast(mask, eager.Float64))
		want := c.Div(c.MatMul(weights, v), c.AddScalar(c.Reduce(weights, eager.ReduceSum, true, -1), 1e-300))
		expectSpatial(t, fmt.Sprint("attention with the mask ", shape), c.Attention(q, k, v, mask, false), want)
	}
}

func TestSelfAttentionEqualsAttentionOnItsHeads(t *testing.T) {
	c := eager.NewContext()
	qkv := spatialInput(rand.New(rand.NewPCG(1, 2)), 2, 19, 3*12)
	part := func(i int) *eager.Tensor {
		return c.Transpose(c.Reshape(c.Slice(qkv, 2, 12*i, 12*i+12), 2, 19, 4, 3), 0, 2, 1, 3)
	}
	for _, causal := range []bool{false, true} {
		want := c.Reshape(c.Transpose(c.Attention(part(0), part(1), part(2), nil, causal), 0, 2, 1, 3), 2, 19, 12)
		expectSpatial(t, fmt.Sprint("causal ", causal), c.SelfAttention(qkv, 4, causal), want)
	}
}

func ExampleContext_Conv2D() {
	c := eager.NewContext()
	image := eager.FromSlice([]float32{1, 2, 4, 8, 16, 32}, 1, 2, 3, 1) // 2 × 3 pixels of one channel
	filter := eager.FromSlice([]float32{-1, 1}, 1, 1, 1, 2)             // each pixel less its left neighbour
	edges := c.Conv2D(image, filter, eager.ConvOptions{})
	fmt.Println(eager.ToSlice[float32](edges))
	fmt.Println(eager.ToSlice[float32](c.MaxPool2D(edges, eager.PoolOptions{Window: [2]int{1, 2}})))
	// Output:
	// [1 2 8 16] <nil>
	// [2 16] <nil>
}

func ExampleContext_Attention() {
	c := eager.NewContext()
	same := eager.FromSlice([]float64{1, 1, 1}, 3, 1) // equal scores, so each query takes a mean
	values := eager.FromSlice([]float64{3, 9, 24}, 3, 1)
	fmt.Println(eager.ToSlice[float64](c.Attention(same, same, values, nil, true)))
	// Output: [3 6 12] <nil>
}
