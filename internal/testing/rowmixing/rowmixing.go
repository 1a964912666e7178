// Package rowmixing checks four losses that mix the rows of a batch, against plain Go, on any
// context: in one process, and under MPI.
package rowmixing

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/tape"
)

const rows, width = 9, 4

// loss is one function of z = w·x, a matrix of rows, written with ops and with loops.
type loss struct {
	ops   func(c *eager.Context, z *eager.Tensor) *eager.Tensor
	loops func(z func(row, column int) float64) float64
}

func sum(n int, term func(i int) float64) (total float64) {
	for i := range n {
		total += term(i)
	}
	return total
}

func losses() (map[string]loss, error) {
	key := eager.FromSlice([]int64{5, 0})
	draws, err := eager.ToSlice[float64](eager.NewContext().RandomUniform(key, eager.Float64, width, rows))
	return map[string]loss{
		"a sum divided by the batch size": {
			func(c *eager.Context, z *eager.Tensor) *eager.Tensor {
				return c.Scale(c.Sum(c.Square(z)), 1/float64(z.Shape()[0]))
			},
			func(z func(int, int) float64) float64 {
				return sum(rows*width, func(i int) float64 { return z(i/width, i%width) * z(i/width, i%width) }) / rows
			},
		},
		"a contrast of each row with the others": {
			func(c *eager.Context, z *eager.Tensor) *eager.Tensor {
				labels := c.Range(eager.Int64, 0, float64(z.Shape()[0]), 1)
				return c.Mean(c.SparseSoftmaxCrossEntropy(c.MatMulT(z, z, false, true), labels))
			},
			func(z func(int, int) float64) float64 {
				dot := func(a, b int) float64 { return sum(width, func(k int) float64 { return z(a, k) * z(b, k) }) }
				return sum(rows, func(a int) float64 {
					return math.Log(sum(rows, func(b int) float64 { return math.Exp(dot(a, b)) })) - dot(a, a)
				}) / rows
			},
		},
		"a softmax over the batch": {
			func(c *eager.Context, z *eager.Tensor) *eager.Tensor { return c.Mean(c.Mul(c.Softmax(z, 0), z)) },
			func(z func(int, int) float64) float64 {
				return sum(width, func(k int) float64 {
					weighted := sum(rows, func(a int) float64 { return math.Exp(z(a, k)) * z(a, k) })
					return weighted / sum(rows, func(a int) float64 { return math.Exp(z(a, k)) })
				}) / (rows * width)
			},
		},
		"dropout on a time-first tensor": {
			func(c *eager.Context, z *eager.Tensor) *eager.Tensor {
				z = c.Transpose(z)
				kept := c.Less(c.RandomUniformLike(key, z), eager.Scalar(0.5))
				return c.Mean(c.Where(kept, c.Square(z), eager.Scalar(0.0)))
			},
			func(z func(int, int) float64) float64 {
				return sum(width*rows, func(i int) float64 {
					return math.Floor(1.5-draws[i]) * z(i%rows, i/rows) * z(i%rows, i/rows)
				}) / (rows * width)
			},
		},
	}, err
}

// Check compares each loss and its gradient, eager and traced, on a split batch.
func Check(c *eager.Context) error {
	x := make([]float64, rows*width)
	for i := range x {
		x[i] = math.Sin(float64(i * i))
	}
	all, err := losses()
	if err != nil {
		return err
	}
	const at, step = 0.8, 1e-6
	w := eager.NewVariable("w", eager.Scalar(at))
	// Every task must take them in the same order, which a map would not give.
	for _, name := range slices.Sorted(maps.Keys(all)) {
		l := all[name]
		plain := func(w float64) float64 {
			return l.loops(func(row, column int) float64 { return w * x[row*width+column] })
		}
		want := []float64{plain(at), (plain(at+step) - plain(at-step)) / (2 * step)}
		body := func(c *eager.Context, in []*eager.Tensor) ([]*eager.Tensor, error) {
			value, grads, err := tape.Gradient(c, []*eager.Variable{w}, func(c *eager.Context) *eager.Tensor {
				return l.ops(c, c.Mul(c.Read(w), in[0]))
			})
			return append([]*eager.Tensor{value}, grads...), err
		}
		for _, eagerly := range []bool{true, false} {
			out, err := expect.Prepare(eagerly, body)(c, parallel.Split(c, eager.FromSlice(x, rows, width)))
			for i := 0; err == nil && i < len(want); i++ {
				var got float64
				got, err = out[i].Item()
				if err == nil && !(math.Abs(got-want[i]) <= 1e-8) {
					err = fmt.Errorf("result %d is %v, want %v", i, got, want[i])
				}
			}
			if err != nil {
				return fmt.Errorf("%s, eagerly %v: %w", name, eagerly, err)
			}
		}
	}
	return nil
}
