package onnx_test

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/testing/expect"
)

// Transposes and reshapes are put off, and other ops work on whatever layout that leaves.
// Any chain of them must give what the same ops give when each is applied at once.
func TestPutOffLayoutsGiveThePlainResult(t *testing.T) {
	c := eager.NewContext()
	rapid.Check(t, func(r *rapid.T) {
		x := random(1, rapid.SliceOfN(rapid.SampledFrom([]int{1, 2, 3, 4, 6}), 1, 4).Draw(r, "shape")...)
		g, want := newGraph().input("v0", eager.Float32, x.Shape()...), x
		steps := rapid.IntRange(1, 10).Draw(r, "steps")
		for i := range steps {
			node := func(op, others string, a ...attrs) {
				g.node(fmt.Sprintf("v%d = %s v%d %s", i+1, op, i, others), a...)
			}
			constant := func(t *tensor) string {
				g.stored(fmt.Sprint("c", len(g.Initializers)), t)
				return g.Initializers[len(g.Initializers)-1].Name
			}
			shape := want.Shape()
			axis := rapid.IntRange(0, len(shape)-1).Draw(r, "axis")
			switch op := rapid.SampledFrom([]string{"Transpose", "Transpose", "Reshape", "Reshape", "Add", "Softmax",
				"ReduceSum", "Gather", "Concat", "MatMul", "ScatterND"}).Draw(r, "op"); op {
			case "Transpose":
				perm := rapid.Permutation([]int{0, 1, 2, 3, 4}[:len(shape)]).Draw(r, "perm")
				node(op, "", attrs{"perm": perm})
				want = c.Transpose(want, perm...)
			case "Reshape":
				to, left := []int{}, array.Size(shape)
				for _, size := range rapid.SliceOfN(rapid.IntRange(1, 6), 0, 4).Draw(r, "sizes") {
					if left%size == 0 {
						to, left = append(to, size), left/size
					}
				}
				node(op, constant(ints(append(to, -1)...)))
				want = c.Reshape(want, append(to, left)...)
			case "Add":
				other := random(2, array.WithDim(shape, axis, 1)[rapid.IntRange(0, axis).Draw(r, "from"):]...)
				node(op, constant(other))
				want = c.Add(want, other)
			case "Softmax":
				node(op, "", attrs{"axis": axis})
				want = c.Softmax(want, axis)
			case "ReduceSum":
				node(op, constant(ints(axis)))
				want = c.Reduce(want, eager.ReduceSum, true, axis)
			case "Gather":
				node(op, constant(ints(-1, 0)), attrs{"axis": axis})
				want = c.Gather(want, ints(shape[axis]-1, 0), axis)
			case "Concat":
				other := random(3, slices.Clone(shape)...)
				node(op, constant(other), attrs{"axis": axis})
				want = c.Concat(axis, want, other)
			case "ScatterND":
				other := random(5, array.WithDim(shape, 0, 2)...)
				node(op, constant(shaped(ints(-1, 0), 2, 1))+" "+constant(other), attrs{"reduction": "add"})
				want = c.ScatterAdd(want, ints(shape[0]-1, 0), other, 0)
			case "MatMul":
				other := random(4, shape[len(shape)-1], 3)
				node(op, constant(other))
				want = c.Squeeze(c.MatMul(c.ExpandDims(want, -2), other), -2)
			}
		}
		m := expect.Must(loadBytes(g.output(fmt.Sprint("v", steps)).bytes()))
		got := expect.Must(m.Run(c, tensors{"v0": x}))[m.Outputs()[0].Name]
		difference, err := c.Max(c.Abs(c.Sub(got, want))).Item()
		if size := expect.Must(c.Max(c.Abs(want)).Item()); err != nil || !slices.Equal(got.Shape(), want.Shape()) ||
			!(difference <= 1e-4*(1+size)) {
			r.Fatalf("got %v, want %v", got, want)
		}
	})
}
