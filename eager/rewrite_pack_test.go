package eager_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/expect"
)

func normalTensor(r *rand.Rand, shape ...int) *eager.Tensor {
	size := 1
	for _, n := range shape {
		size *= n
	}
	values := make([]float32, size)
	for i := range values {
		values[i] = float32(r.NormFloat64())
	}
	return eager.FromSlice(values, shape...)
}

// expectPackedPlan compares a function of variables with its eager run, before and after each
// of them changes, and checks which ops its plan has.
func expectPackedPlan(
	t *testing.T, x []int, shapes [][]int,
	body func(c *eager.Context, x *eager.Tensor, w []*eager.Tensor) *eager.Tensor, has, lacks string,
) {
	t.Helper()
	r, profile := rand.New(rand.NewPCG(1, 2)), new(eager.Profile)
	c, input := eager.NewContext(), normalTensor(r, x...)
	var variables []*eager.Variable
	for i, shape := range shapes {
		variables = append(variables, eager.NewVariable(fmt.Sprint("w", i), normalTensor(r, shape...)))
	}
	run := func(c *eager.Context, in []*eager.Tensor) ([]*eager.Tensor, error) {
		var w []*eager.Tensor
		for _, v := range variables {
			w = append(w, c.Read(v))
		}
		return []*eager.Tensor{body(c, in[0], w)}, nil
	}
	f, profiled := eager.NewFunction("f", run), eager.NewContext(eager.WithProfile(profile))
	for changed := -1; changed < len(variables); changed++ {
		if changed >= 0 {
			if err := c.Assign(variables[changed], normalTensor(r, shapes[changed]...)); err != nil {
				t.Fatal(err)
			}
		}
		got := expect.Must(eager.ToSlice[float32](expect.Must(profiled.Call(f, input))[0]))
		for i, want := range expect.Must(eager.ToSlice[float32](expect.Must(run(c, []*eager.Tensor{input}))[0])) {
			if !(math.Abs(float64(got[i]-want)) <= 1e-3) {
				t.Fatalf("after variable %d has changed, element %d is %v, want %v", changed, i, got[i], want)
			}
		}
	}
	var table strings.Builder
	if err := profile.WriteTable(&table); err != nil || !strings.Contains(table.String(), has) ||
		strings.Contains(table.String(), lacks) {
		t.Errorf("the plan should have %q and lack %q (%v):\n%s", has, lacks, err, &table)
	}
}

func TestWeightsThatAFunctionOnlyReadsArePacked(t *testing.T) {
	for _, transposed := range []bool{false, true} {
		for _, x := range [][]int{{1, 300}, {2, 19, 300}} {
			weights := map[bool][]int{false: {300, 250}, true: {250, 300}}[transposed]
			expectPackedPlan(t, x, [][]int{weights, {250}},
				func(c *eager.Context, x *eager.Tensor, w []*eager.Tensor) *eager.Tensor {
					return c.Relu(c.Add(c.MatMulT(x, w[0], false, transposed), w[1]))
				}, "PackedMatMul+Bias+Relu", "\nMatMul")
		}
	}
	// Weights that depend on the input would be packed at each call.
	expectPackedPlan(t, []int{32, 32}, [][]int{{32, 32}},
		func(c *eager.Context, x *eager.Tensor, w []*eager.Tensor) *eager.Tensor {
			return c.MatMul(x, c.Add(x, w[0]))
		}, "MatMul", "Pack")
}

func TestANormIsFoldedIntoAPackedFilter(t *testing.T) {
	const channels, filters = 32, 32
	for _, o := range []struct {
		eager.ConvOptions
		side, window int
	}{
		{eager.ConvOptions{Padding: [2]int{1, 1}}, 24, 3}, {eager.ConvOptions{Padding: [2]int{1, 1}}, 3, 3},
		{eager.ConvOptions{}, 5, 1},
		{eager.ConvOptions{Stride: [2]int{2, 2}}, 9, 3}, {eager.ConvOptions{Groups: channels}, 6, 3},
		{eager.ConvOptions{Groups: 2}, 6, 3},
	} {
		x, filter := []int{1, o.side, o.side, channels}, []int{filters, channels / max(o.Groups, 1), o.window, o.window}
		shapes := [][]int{filter, {filters}, {filters}, {filters}, {filters}}
		expectPackedPlan(t, x, shapes, func(c *eager.Context, x *eager.Tensor, w []*eager.Tensor) *eager.Tensor {
			return c.Clip(c.Normalize(c.Add(c.Conv2D(x, w[0], o.ConvOptions), w[1]), w[2],
				c.Exp(w[3]), w[4], 0, 3), 0, 6)
		}, "PackedConv2D+Clip", "Normalize")
		// The convolution has another reader here.
		expectPackedPlan(t, x, shapes[:4], func(c *eager.Context, x *eager.Tensor, w []*eager.Tensor) *eager.Tensor {
			y := c.Conv2D(x, w[0], o.ConvOptions)
			return c.Add(y, c.Normalize(y, w[1], w[2], w[3], 0, 3))
		}, "Normalize", "FoldNorm")
	}
}
