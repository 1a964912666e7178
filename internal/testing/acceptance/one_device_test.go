package acceptance

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/tape"
)

// author writes a program for one device as it runs. Each choice follows from a seed and from
// the shapes that it sees, so a wrong Shape makes another program.
type author struct {
	*eager.Context
	random  *rand.Rand
	weights *tensor // all parameters, of which each use takes a run
	batch   int
	values  []*tensor
	draws   int64
	// careless makes some arguments wrong.
	careless bool
	steps    []string
}

const (
	weightCount = 6000
	largestSize = 40_000 // of a value that the program goes on with
)

func (a *author) below(n int) int { return a.random.IntN(max(n, 1)) }

// slip returns n or, if the author is careless, now and then a number near it.
func (a *author) slip(n int) int {
	if a.careless && a.below(12) == 0 {
		return n + list(-9, -2, -1, 1, 2, 9)[a.below(6)]
	}
	return n
}

func (a *author) axis(x *tensor) int { return a.slip(a.below(x.Rank()) - a.below(2)*x.Rank()) }

func sizeOf(shape ...int) int { return eager.Spec{Shape: shape}.Size() }

func (a *author) weight(shape ...int) *tensor {
	size := sizeOf(shape...)
	if size > weightCount || size < 0 {
		return a.Fill(a.weights.DType(), 0.01, shape...)
	}
	start := a.below(weightCount - size)
	return a.Reshape(a.Slice(a.weights, 0, start, start+a.slip(size)), shape...)
}

// like returns an earlier value of x's shape, or a weight that broadcasts to it.
func (a *author) like(x *tensor) *tensor {
	shape := x.Shape()
	for _, i := range a.random.Perm(len(a.values)) {
		if a.below(3) > 0 && slices.Equal(a.values[i].Shape(), shape) {
			return a.values[i]
		}
	}
	shape = shape[a.below(len(shape)+1):]
	for i := range shape {
		if a.below(3) == 0 {
			shape[i] = a.slip(1)
		}
	}
	return a.weight(shape...)
}

// last returns the size of x's last axis, and x with at least two axes.
func (a *author) last(x *tensor) (int, *tensor) {
	for x.Err() == nil && x.Rank() < 2 {
		x = a.ExpandDims(x, -1)
	}
	return x.Shape()[x.Rank()-1], x
}

// project gives x a last axis of this size.
func (a *author) project(x *tensor, width int) *tensor {
	n, x := a.last(x)
	return a.Tanh(a.Scale(a.MatMulT(x, a.weight(width, n), false, true), fanIn(n)))
}

// samples turns x into a batch of samples of this shape, along whatever its first axis is.
func (a *author) samples(x *tensor, shape ...int) *tensor {
	_, x = a.last(x)
	return a.Reshape(a.project(a.Flatten(x, 1), sizeOf(shape...)), append(list(-1), shape...)...)
}

// classes gives each place along the other axes an index below n.
func (a *author) classes(x *tensor, n int) *tensor {
	_, x = a.last(x)
	return a.Mod(a.ArgMax(x, -1), eager.Scalar(int64(a.slip(n))))
}

// key returns another random key at each call.
func (a *author) key() *tensor {
	a.draws++
	return eager.FromSlice([]int64{7, a.draws})
}

type move func(a *author, x *tensor) *tensor

func unary(fs ...unaryFunc) move {
	return func(a *author, x *tensor) *tensor { return fs[a.below(len(fs))](a.Context, x) }
}

// moves are what an author does to a value. They are smooth, or jump only where rounding in
// float64 does not reach.
var moves = map[string]move{
	"unary": unary((*eager.Context).Tanh, (*eager.Context).Sigmoid, (*eager.Context).Gelu,
		(*eager.Context).GeluExact, (*eager.Context).Silu,
		(*eager.Context).Softplus, (*eager.Context).Sin, (*eager.Context).Cos, (*eager.Context).Erf,
		(*eager.Context).Neg, (*eager.Context).Atan),
	"positive": func(a *author, x *tensor) *tensor {
		return unary((*eager.Context).Log, (*eager.Context).Sqrt, (*eager.Context).Rsqrt,
			(*eager.Context).Log1p)(a, a.AddScalar(a.Square(x), 1))
	},
	"kinks": func(a *author, x *tensor) *tensor {
		return a.Add(a.Square(a.Relu(x)), a.Mul(a.Abs(x), a.Clip(x, -0.4567, 0.5678)))
	},
	"arithmetic": func(a *author, x *tensor) *tensor {
		return a.Sub(a.Mul(a.Add(x, a.like(x)), a.like(x)), a.Div(a.like(x), a.AddScalar(a.Square(x), 1)))
	},
	"pow": func(a *author, x *tensor) *tensor { return a.Pow(a.AddScalar(a.Square(x), 1), a.Tanh(a.like(x))) },
	"where": func(a *author, x *tensor) *tensor {
		y := a.AddScalar(a.like(x), 0.0123)
		return a.Where(a.Or(a.Less(x, y), a.Not(a.IsFinite(x))), a.Maximum(x, y), a.Minimum(a.Sin(x), y))
	},
	"transpose": func(a *author, x *tensor) *tensor {
		perm := a.random.Perm(x.Rank())
		if len(perm) > 0 {
			perm[0] = a.slip(perm[0])
		}
		return a.Transpose(x, perm...)
	},
	"merge": func(a *author, x *tensor) *tensor {
		_, x = a.last(x)
		shape, at := x.Shape(), a.below(x.Rank()-1)
		return a.Reshape(x, slices.Replace(shape, at, at+2, a.slip(shape[at]*shape[at+1]))...)
	},
	"factor": func(a *author, x *tensor) *tensor {
		_, x = a.last(x)
		shape, at := x.Shape(), a.below(x.Rank())
		for _, n := range list(a.batch, 2, 3, 1) {
			if shape[at]%n == 0 {
				return a.Reshape(x, slices.Replace(shape, at, at+1, list(list(n, -1), list(-1, n))[a.below(2)]...)...)
			}
		}
		return x
	},
	"reshape": func(a *author, x *tensor) *tensor {
		shape := x.Shape()
		a.random.Shuffle(len(shape), func(i, j int) { shape[i], shape[j] = shape[j], shape[i] })
		return a.Reshape(x, shape...)
	},
	"expand": func(a *author, x *tensor) *tensor {
		at := a.slip(a.below(x.Rank() + 1))
		y := a.ExpandDims(x, at)
		shape := y.Shape()
		shape[(at+len(shape))%len(shape)] = list(1, 2, min(a.batch, 9))[a.below(3)]
		return list(a.BroadcastTo(y, shape...), a.Squeeze(y, at))[a.below(4)/3]
	},
	"slice": func(a *author, x *tensor) *tensor {
		_, x = a.last(x)
		axis := a.below(x.Rank())
		n := x.Shape()[axis]
		start := a.below(n)
		return a.Slice(x, axis, start, a.slip(start+1+a.below(n-start)))
	},
	"rotate": func(a *author, x *tensor) *tensor {
		_, x = a.last(x)
		axis := a.below(x.Rank())
		parts := a.Split(x, axis, a.slip(a.below(x.Shape()[axis]+1)), -1)
		return a.Concat(axis, parts[1], a.Sin(parts[0]))
	},
	"concat": func(a *author, x *tensor) *tensor {
		_, x = a.last(x)
		return a.Concat(a.axis(x), x, a.BroadcastLike(a.like(x), x))
	},
	"stack": func(a *author, x *tensor) *tensor { return a.Stack(a.slip(a.below(x.Rank()+1)), x, a.Cos(x)) },
	"pad": func(a *author, x *tensor) *tensor {
		_, x = a.last(x)
		return a.Pad(x, a.axis(x), a.slip(a.below(2)), 1)
	},
	"reduce": func(a *author, x *tensor) *tensor {
		axes := a.random.Perm(x.Rank())[:a.below(x.Rank()+1)]
		// The noise settles ties, which rounding would otherwise settle.
		x = a.Add(x, a.Scale(a.RandomUniformLike(a.key(), x), 0.01))
		y := a.Reduce(x, eager.Reduction(a.slip(a.below(5))), a.below(2) == 0, axes...)
		return a.Scale(y, fanIn(sizeOf(x.Shape()...)/max(1, sizeOf(y.Shape()...))))
	},
	"centre": func(a *author, x *tensor) *tensor {
		_, x = a.last(x)
		return a.Sub(x, a.Reduce(x, eager.ReduceMean, true, a.axis(x)))
	},
	"per row": func(a *author, x *tensor) *tensor {
		_, x = a.last(x)
		return a.Scale(a.Sum(x, 0), 1/float64(x.Shape()[0]))
	},
	"sum like": func(a *author, x *tensor) *tensor { return a.Tanh(a.Scale(a.SumLike(x, a.like(x)), 0.05)) },
	"lines": func(a *author, x *tensor) *tensor {
		_, x = a.last(x)
		return a.Sin(a.Scale(list(a.Softmax, a.LogSoftmax, a.CumSum)[a.below(3)](x, a.axis(x)), 0.3))
	},
	"dense": func(a *author, x *tensor) *tensor {
		width := list(1, 3, 8, 40)[a.below(4)]
		return a.BiasAdd(a.project(x, width), a.weight(width))
	},
	"products": func(a *author, x *tensor) *tensor {
		n, x := a.last(x)
		inner := a.below(2) == 0
		if !inner {
			n = x.Shape()[x.Rank()-2]
		}
		if size := sizeOf(x.Shape()...); size*size/n > 50*largestSize*n {
			return x
		}
		return a.Scale(a.MatMulT(x, a.Cos(x), !inner, inner), 1/float64(n))
	},
	"dropout": func(a *author, x *tensor) *tensor {
		kept := a.Less(a.RandomUniformLike(a.key(), x), eager.Constant(x.DType(), 0.7))
		return a.Add(a.Mul(x, a.Cast(kept, x.DType())), a.Scale(a.RandomNormalLike(a.key(), x), 0.1))
	},
	"norm": func(a *author, x *tensor) *tensor {
		n, x := a.last(x)
		return a.RMSNorm(a.LayerNorm(x, a.weight(n), a.weight(n), 0.5), a.weight(n), 0.5)
	},
	"batch norm": func(a *author, x *tensor) *tensor {
		_, x = a.last(x)
		mean, variance, _ := a.Moments(x, 0, x.Rank()-1)
		return a.Mul(a.Sub(x, mean), a.Rsqrt(a.AddScalar(variance, 0.5)))
	},
	"convolve": func(a *author, x *tensor) *tensor {
		y := a.Conv2D(a.samples(x, 4, 4, 2), a.weight(3, 2, 3, 3), eager.ConvOptions{Padding: [2]int{1, a.slip(1)}})
		y = a.Add(y, a.Scale(a.RandomUniformLike(a.key(), y), 0.01))
		return list(a.MaxPool2D, a.AvgPool2D)[a.below(2)](y, eager.PoolOptions{Window: [2]int{2, a.slip(2)}})
	},
	"attend": func(a *author, x *tensor) *tensor {
		if a.below(2) == 0 {
			return a.SelfAttention(a.samples(x, 3, 12), a.slip(2), a.below(2) == 0)
		}
		_, x = a.last(x)
		if x.Shape()[x.Rank()-2] > 200 { // the batch may be the keys
			return x
		}
		like := a.Transpose(a.Reduce(x, eager.ReduceSum, true, -1), swapLast(x.Rank())...)
		mask := a.Greater(a.RandomUniformLike(a.key(), like), eager.Constant(x.DType(), 0.2))
		return a.Attention(x, a.Sin(x), a.Cos(x), list(nil, mask)[a.below(2)], a.below(2) == 0)
	},
	"recur": func(a *author, x *tensor) *tensor {
		x = a.samples(x, 3, 8)
		state := a.Fill(x.DType(), 0.1, x.Shape()[0], 2)
		y, _, _ := a.LSTM(x, a.weight(8, 2), state, state, eager.RecurrentOptions{})
		return y
	},
	"embed": func(a *author, x *tensor) *tensor {
		x = a.Add(x, a.RandomUniformLike(a.key(), x))
		return a.Gather(a.weight(list(3, 1500)[a.below(2)], 3), a.classes(x, 3), 0)
	},
	"pick": func(a *author, x *tensor) *tensor {
		_, x = a.last(x)
		axis := a.below(x.Rank())
		at := eager.FromSlice([]int32{int32(a.slip(x.Shape()[axis] - 1)), 0, 0})
		updates := a.Sin(a.Gather(x, at, axis))
		return a.Add(a.ScatterAdd(x, at, updates, axis), a.ScatterSet(x, at, updates, axis))
	},
	"classify": func(a *author, x *tensor) *tensor {
		n, x := a.last(x)
		labels := a.classes(a.RandomUniformLike(a.key(), x), n)
		return a.Add(a.ExpandDims(a.SparseSoftmaxCrossEntropy(x, labels), -1),
			a.SigmoidCrossEntropy(x, a.OneHot(labels, n, x.DType())))
	},
	"user": func(a *author, x *tensor) *tensor {
		return a.Apply(statedVisit{}, a.IdentityN(a.StopGradient(x), x)[1])[0]
	},
	"recompute": func(a *author, x *tensor) *tensor {
		return first(tape.Recompute(a.Context, func(*eager.Context) []*tensor { return list(a.project(x, 3)) }))
	},
	"scan": func(a *author, x *tensor) *tensor {
		x = a.project(x, 3)
		if x.Shape()[0] > 12 {
			return x
		}
		w := a.weight(3, 3)
		_, ys, err := a.Scan(list(a.Fill(x.DType(), 0.1, x.Shape()[1:]...)), list(x),
			eager.ScanOptions{Reverse: a.below(2) == 0},
			func(c *eager.Context, carry, x []*tensor) (next, y []*tensor) {
				h := c.ReshapeLike(c.MatMul(c.Reshape(carry[0], -1, 3), w), x[0])
				h = c.Tanh(c.Add(c.Sub(h, c.Mean(h)), x[0]))
				return list(h), list(h)
			})
		return first(ys, err)
	},
}

func swapLast(rank int) []int {
	perm := make([]int, rank)
	for i := range perm {
		perm[i] = i
	}
	perm[rank-2], perm[rank-1] = perm[rank-1], perm[rank-2]
	return perm
}

// write makes some moves from a batch, and returns a loss and the last value.
func (a *author) write(x *tensor) (loss, result *tensor) {
	a.batch, a.values = x.Shape()[0], list(x)
	names := slices.Sorted(maps.Keys(moves))
	loss = a.Mean(a.Square(a.weights))
	for range 2 + a.below(8) {
		name, from := names[a.below(len(names))], len(a.values)-1
		if a.below(4) == 0 {
			from = a.below(len(a.values))
		}
		a.steps = append(a.steps, fmt.Sprintf("%s(%d %v)", name, from, a.values[from].Shape()))
		y := moves[name](a, a.values[from])
		loss = a.Add(loss, a.Mean(a.Sin(y)))
		if size := sizeOf(y.Shape()...); y.Err() == nil && size > 0 && size <= largestSize && y.Rank() <= 5 {
			a.values = append(a.values, a.Atan(y))
		}
	}
	return loss, a.values[len(a.values)-1]
}
