package eager_test

import (
	"slices"
	"testing"

	"github.com/pdev/pdev/eager"
)

func TestBasicOpsKeepWhatIsKnownOfAShape(t *testing.T) {
	type (
		context = eager.Context
		tensor  = eager.Tensor
	)
	row, at := vectorOf[float32](1, 2, 3), vectorOf[int32](0, 1, 0, 1)
	for name, k := range map[string]struct {
		f    func(c *context, x *tensor) *tensor // x is [-1 2 3]
		want []int
	}{
		"Add": {func(c *context, x *tensor) *tensor { return c.Add(row, x) }, []int{-1, 2, 3}},
		"Add, settled": {func(c *context, x *tensor) *tensor {
			return c.Add(x, c.Fill(eager.Float32, 0, 5, 1, 1))
		}, []int{5, 2, 3}},
		"Sum":       {func(c *context, x *tensor) *tensor { return c.Sum(x, 0) }, []int{2, 3}},
		"LogSumExp": {func(c *context, x *tensor) *tensor { return c.LogSumExp(x, 1) }, []int{-1, 3}},
		"ArgMax":    {func(c *context, x *tensor) *tensor { return c.ArgMax(x, -1) }, []int{-1, 2}},
		"Reshape":   {func(c *context, x *tensor) *tensor { return c.Reshape(x, -1, 3) }, []int{-1, 3}},
		"Flatten":   {func(c *context, x *tensor) *tensor { return c.Flatten(x, 1) }, []int{-1, 6}},
		"Transpose": {func(c *context, x *tensor) *tensor { return c.Transpose(x) }, []int{3, 2, -1}},
		"BroadcastTo": {func(c *context, x *tensor) *tensor {
			return c.BroadcastTo(x, 4, -1, 2, 3)
		}, []int{4, -1, 2, 3}},
		"Concat":       {func(c *context, x *tensor) *tensor { return c.Concat(1, x, x) }, []int{-1, 4, 3}},
		"Concat, rows": {func(c *context, x *tensor) *tensor { return c.Concat(0, x, x) }, []int{-1, 2, 3}},
		"Stack":        {func(c *context, x *tensor) *tensor { return c.Stack(0, x, x) }, []int{2, -1, 2, 3}},
		"Split":        {func(c *context, x *tensor) *tensor { return c.Split(x, 0, -1, 1)[1] }, []int{1, 2, 3}},
		"Slice":        {func(c *context, x *tensor) *tensor { return c.Slice(x, 0, 1, 5) }, []int{4, 2, 3}},
		"Pad": {func(c *context, x *tensor) *tensor {
			return c.Pad(c.Pad(x, 0, 1, 1), 2, 1, 1)
		}, []int{-1, 2, 5}},
		"Gather": {func(c *context, x *tensor) *tensor { return c.Gather(x, at, 0) }, []int{4, 2, 3}},
		"OneHot": {func(c *context, x *tensor) *tensor {
			return c.OneHot(c.ArgMax(x, 1), 7, eager.Bool)
		}, []int{-1, 3, 7}},
	} {
		f := eager.NewFunction(name, func(c *context, in []*tensor) ([]*tensor, error) {
			return []*tensor{k.f(c, in[0])}, nil
		})
		out, err := f.Infer(eager.Spec{DType: eager.Float32, Shape: []int{-1, 2, 3}})
		if err != nil || !slices.Equal(out[0].Shape, k.want) {
			t.Errorf("%s: got %v, %v; want %v", name, out, err, k.want)
		}
	}
}

func BenchmarkBasicOps(b *testing.B) {
	c := eager.NewContext()
	fill := func(shape ...int) *eager.Tensor { return c.Fill(eager.Float32, 1, shape...) }
	small, x, row, column, narrow, bias := fill(64), fill(256, 512), fill(512), fill(256, 1), fill(4096, 32), fill(32)
	at := c.Cast(c.Mod(c.Range(eager.Float32, 0, 256*7, 7), eager.Scalar[float32](256)), eager.Int32)
	mask := c.Less(x, row)
	for _, k := range []struct {
		name string
		run  func() *eager.Tensor
	}{
		{"Add/64", func() *eager.Tensor { return c.Add(small, small) }},
		{"Add/same", func() *eager.Tensor { return c.Add(x, x) }},
		{"Add/row", func() *eager.Tensor { return c.Add(x, row) }},
		{"Add/column", func() *eager.Tensor { return c.Add(x, column) }},
		{"Add/narrow", func() *eager.Tensor { return c.Add(narrow, bias) }},
		{"Sum/rows", func() *eager.Tensor { return c.Sum(x, 0) }},
		{"Sum/columns", func() *eager.Tensor { return c.Sum(x, 1) }},
		{"Transpose", func() *eager.Tensor { return c.Transpose(x) }},
		{"Gather", func() *eager.Tensor { return c.Gather(x, at, 0) }},
		{"ScatterAdd", func() *eager.Tensor { return c.ScatterAdd(x, at, x, 0) }},
		{"Where", func() *eager.Tensor { return c.Where(mask, x, x) }},
	} {
		b.Run(k.name, func(b *testing.B) {
			for b.Loop() {
				if err := c.Scope(func() error { return k.run().Err() }); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
