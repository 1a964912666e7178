package eager_test

import (
	"errors"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/testing/contract"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/internal/testing/testenv"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/tape"
)

// pairFunc is a function of x, which is [rows 3], and y, which is [3]. Both are positive.
type pairFunc = func(c *eager.Context, x, y *eager.Tensor) *eager.Tensor

func differentiableOps() map[string]pairFunc {
	type (
		context = eager.Context
		tensor  = eager.Tensor
	)
	positive := func(f func(*context, *tensor) *tensor) pairFunc {
		return func(c *context, x, y *tensor) *tensor { return f(c, c.Mul(x, y)) }
	}
	signed := func(f func(*context, *tensor) *tensor) pairFunc {
		return func(c *context, x, y *tensor) *tensor { return f(c, c.Scale(c.Sub(x, y), 3)) }
	}
	reduced := func(kind eager.Reduction, keep bool, axes ...int) pairFunc {
		return signed(func(c *context, x *tensor) *tensor { return c.Reduce(x, kind, keep, axes...) })
	}
	at := vectorOf[int32](2, 0, 2)
	small := func(f func(*context, *tensor) *tensor) pairFunc {
		return func(c *context, x, y *tensor) *tensor { return f(c, c.Scale(c.Sub(x, y), 0.8)) }
	}
	scattered := func(f func(c *context, x, indices, updates *tensor, axis int) *tensor) pairFunc {
		return func(c *context, x, y *tensor) *tensor { return f(c, x, at, c.Mul(x, y), 1) }
	}
	put := func(how eager.Combination) pairFunc {
		return func(c *context, x, y *tensor) *tensor {
			return c.PutAlong(x, c.BroadcastLike(at, x), c.Mul(x, y), 1, how)
		}
	}
	resized := func(mode eager.ResizeMode) pairFunc {
		return signed(func(c *context, x *tensor) *tensor {
			return c.Resize(c.Stack(2, x, c.Sin(x)), eager.ResizeOptions{Mode: mode}, 5)
		})
	}
	square := func(c *context, y *tensor) *tensor { return c.Einsum("i,j", y, c.Cos(y)) }
	return map[string]pairFunc{
		"Neg": signed((*context).Neg), "Abs": signed((*context).Abs), "Square": signed((*context).Square),
		"Exp": signed((*context).Exp), "Sin": signed((*context).Sin), "Cos": signed((*context).Cos),
		"Tanh": signed((*context).Tanh), "Erf": signed((*context).Erf), "Sigmoid": signed((*context).Sigmoid),
		"Relu": signed((*context).Relu), "Silu": signed((*context).Silu), "Softplus": signed((*context).Softplus),
		"Gelu": signed((*context).Gelu), "GeluExact": signed((*context).GeluExact),
		"Log": positive((*context).Log), "Log1p": positive((*context).Log1p),
		"Sqrt": positive((*context).Sqrt), "Rsqrt": positive((*context).Rsqrt),
		"Tan": small((*context).Tan), "Asin": small((*context).Asin), "Acos": small((*context).Acos),
		"Atan": signed((*context).Atan),
		"Sinh": small((*context).Sinh), "Cosh": small((*context).Cosh), "Asinh": signed((*context).Asinh),
		"Atanh":      small((*context).Atanh),
		"Acosh":      positive(func(c *context, x *tensor) *tensor { return c.Acosh(c.AddScalar(x, 1)) }),
		"Expm1":      small((*context).Expm1),
		"ScatterSet": scattered((*context).ScatterSet), "ScatterMul": scattered((*context).ScatterMul),
		"ScatterMax": scattered((*context).ScatterMax), "ScatterMin": scattered((*context).ScatterMin),
		"Round": signed(func(c *context, x *tensor) *tensor { return c.Mul(x, c.Round(x)) }),
		"ArgSort": signed(func(c *context, x *tensor) *tensor {
			return c.Mul(x, c.Cast(c.ArgSort(x, 1, true), x.DType()))
		}),
		"Add": (*context).Add, "Sub": (*context).Sub, "Mul": (*context).Mul, "Div": (*context).Div,
		"Mod": (*context).Mod,
		"Pow": (*context).Pow, "Maximum": (*context).Maximum, "Minimum": (*context).Minimum,
		"BiasAdd": (*context).BiasAdd, "Fmod": (*context).Fmod,

		"Selu": signed((*context).Selu), "Mish": signed((*context).Mish), "Softsign": signed((*context).Softsign),
		"HardSigmoid": signed(func(c *context, x *tensor) *tensor { return c.HardSigmoid(c.Scale(x, 3)) }),
		"HardSwish":   signed(func(c *context, x *tensor) *tensor { return c.HardSwish(c.Scale(x, 3)) }),
		"Celu":        signed(func(c *context, x *tensor) *tensor { return c.Celu(x, 2) }),
		"LeakyRelu":   signed(func(c *context, x *tensor) *tensor { return c.LeakyRelu(x, 0.2) }),
		"PRelu":       func(c *context, x, y *tensor) *tensor { return c.PRelu(c.Sub(x, y), y) },
		"Ceil":        signed(func(c *context, x *tensor) *tensor { return c.Mul(x, c.Ceil(x)) }),
		"DivTrunc": signed(func(c *context, x *tensor) *tensor {
			whole, by := c.Cast(c.Scale(x, 3), eager.Int32), eager.Scalar[int32](2)
			return c.Mul(x, c.Cast(c.Add(c.DivTrunc(whole, by), c.Fmod(whole, by)), x.DType()))
		}),
		"Prod": reduced(eager.ReduceProd, false, 1), "Prod of rows": reduced(eager.ReduceProd, true, 0),
		"Norm": reduced(eager.ReduceNorm, true, -1),
		"Flip": signed(func(c *context, x *tensor) *tensor { return c.Mul(x, c.Flip(x)) }),
		"StridedSlice": signed(func(c *context, x *tensor) *tensor {
			return c.StridedSlice(c.StridedSlice(x, 0, -1, math.MinInt, -2), 1, 0, 9, 2)
		}),
		"PadWith":  signed(func(c *context, x *tensor) *tensor { return c.PadWith(x, 1, 2, 4, eager.PadReflect) }),
		"PadValue": signed(func(c *context, x *tensor) *tensor { return c.PadValue(x, 1, 1, 2, 0.5) }),
		"Triu":     signed(func(c *context, x *tensor) *tensor { return c.Triu(c.Stack(1, x, c.Sin(x)), 1) }),
		"Tril":     signed(func(c *context, x *tensor) *tensor { return c.Tril(x, -1) }),
		"Tile":     signed(func(c *context, x *tensor) *tensor { return c.RepeatInterleave(c.Tile(x, 2, 2), 1, 2) }),
		"TopK":     signed(func(c *context, x *tensor) *tensor { top, _ := c.TopK(x, 1, 2, true); return top }),
		"PutAlong": put(eager.CombineSet), "PutAlongAdd": put(eager.CombineAdd), "PutAlongMul": put(eager.CombineMul),
		"PutAlongMax": put(eager.CombineMax), "PutAlongMin": put(eager.CombineMin),
		"Einsum": func(c *context, x, y *tensor) *tensor {
			return c.Einsum("bi,j,bj,ck->bk", x, y, x, square(c, y))
		},
		"ResizeNearest": resized(eager.ResizeNearest), "Resize": resized(eager.ResizeCubic),
		"WeightedGather": func(c *context, x, y *tensor) *tensor {
			return c.WeightedGather(x, eager.FromSlice([]int32{2, 0, 2, 1, 1, 0, 0, 1, 2}, 3, 3), square(c, y), 1)
		},
		"PoolND": signed(func(c *context, x *tensor) *tensor {
			o := eager.PoolNDOptions{Window: []int{2}, Stride: []int{1}, Padding: []int{1}, Dilation: []int{2}}
			return c.Add(c.MaxPoolND(c.ExpandDims(x, 2), o), c.AvgPoolND(c.ExpandDims(x, 2), o))
		}),
		"GridSample": func(c *context, x, y *tensor) *tensor {
			images := c.Reshape(c.Concat(0, square(c, y), c.Sin(square(c, y))), 2, 3, 3, 1)
			grid := c.Reshape(c.Sin(c.Scale(c.Einsum("i,j", c.Sum(x, 0), c.Slice(y, 0, 0, 2)), 3)), 1, 3, 2)
			return c.GridSample(images, c.Concat(0, grid, c.Neg(grid)), eager.GridOptions{Mode: eager.ResizeLinear})
		},
		"FFT": signed(func(c *context, x *tensor) *tensor {
			return c.IFFT(c.Sin(c.FFT(c.Stack(2, x, c.Cos(x)))))
		}),
		"RFFT": signed(func(c *context, x *tensor) *tensor { return c.IRFFT(c.Sin(c.RFFT(c.Tile(x, 2))), 7) }),
		"STFT": func(c *context, x, y *tensor) *tensor { return c.STFT(c.Concat(1, x, c.Sin(x)), y, 2, true) },
		"LocalResponseNorm": signed(func(c *context, x *tensor) *tensor {
			return c.LocalResponseNorm(x, 2, 0.5, 0.75, 2)
		}),
		"AffineGrid": signed(func(c *context, x *tensor) *tensor {
			return c.AffineGrid(c.Stack(1, x, c.Sin(x)), false, 2, 3)
		}),
		"MaxUnpool": signed(func(c *context, x *tensor) *tensor {
			x, o := c.Stack(2, x, c.Cos(x)), eager.PoolNDOptions{Window: []int{2}, Padding: []int{1}}
			return c.MaxUnpool(c.MaxPoolND(x, o), c.MaxPoolIndices(x, o), 3)
		}),
		"RoiAlign": func(c *context, x, y *tensor) *tensor {
			images := c.Reshape(c.Einsum("i,j,k", c.Sum(x, 0), c.Sin(y), c.Concat(0, y, c.Cos(y))), 3, 3, 3, 2)
			boxes := eager.FromSlice([]float64{0, 1, 2, 3, -1, 0.5, 1, 2, 0, 0, 1, 1}, 3, 4)
			return c.RoiAlign(images, boxes, at, eager.RoiOptions{Size: [2]int{2, 1}, Aligned: true})
		},
		"GroupNorm": func(c *context, x, y *tensor) *tensor {
			wide := c.Concat(0, y, c.Sin(y))
			return c.GroupNorm(c.Stack(1, c.Concat(1, x, c.Sin(x)), c.Concat(1, c.Cos(x), x)), wide, wide, 2, 0.1)
		},
		"GroupNorm of many pixels": func(c *context, x, y *tensor) *tensor {
			wide := c.Concat(0, y, c.Sin(y))
			images := c.Stack(1, c.Concat(1, x, c.Sin(x)), c.Concat(1, c.Cos(x), x))
			return c.Slice(c.GroupNorm(c.Pad(images, 1, 0, 31), wide, wide, 2, 0.1), 1, 0, 2)
		},

		"Sum":       reduced(eager.ReduceSum, false, 0),
		"Mean":      reduced(eager.ReduceMean, true, -1),
		"Max":       reduced(eager.ReduceMax, false, 1),
		"Min":       reduced(eager.ReduceMin, true, 1),
		"LogSumExp": reduced(eager.ReduceLogSumExp, false, 1),

		"Floor":   signed(func(c *context, x *tensor) *tensor { return c.Mul(x, c.Floor(x)) }),
		"Clip":    signed(func(c *context, x *tensor) *tensor { return c.Clip(x, -0.5, 0.7) }),
		"Cast":    signed(func(c *context, x *tensor) *tensor { return c.Cast(x, eager.Float64) }),
		"CumSum":  signed(func(c *context, x *tensor) *tensor { return c.CumSum(x, 0) }),
		"Reshape": signed(func(c *context, x *tensor) *tensor { return c.Reshape(x, 3, -1) }),
		"Flatten": signed(func(c *context, x *tensor) *tensor { return c.Flatten(x, 0) }),
		"Squeeze": signed(func(c *context, x *tensor) *tensor { return c.Squeeze(c.ExpandDims(x, 1), 1) }),
		"Transpose": signed(func(c *context, x *tensor) *tensor {
			return c.Transpose(c.BroadcastTo(x, 2, -1, 3), 1, -1, 0)
		}),
		"Slice": signed(func(c *context, x *tensor) *tensor { return c.Slice(x, 1, 1, 3) }),
		"Pad":   signed(func(c *context, x *tensor) *tensor { return c.Pad(c.Pad(x, 0, 1, 2), 1, 2, 0) }),
		"Split": signed(func(c *context, x *tensor) *tensor {
			p := c.Split(x, 1, 1, 1, 1)
			return c.Mul(p[0], p[2])
		}),
		"Stack":         signed(func(c *context, x *tensor) *tensor { return c.Stack(1, x, c.Sin(x), c.OnesLike(x)) }),
		"Gather":        signed(func(c *context, x *tensor) *tensor { return c.Gather(x, at, 1) }),
		"ScatterAdd":    signed(func(c *context, x *tensor) *tensor { return c.ScatterAdd(c.Sin(x), at, x, 1) }),
		"Concat":        func(c *context, x, y *tensor) *tensor { return c.Concat(0, x, c.ExpandDims(y, 0), x) },
		"Where":         func(c *context, x, y *tensor) *tensor { return c.Where(c.Less(x, y), c.Square(x), y) },
		"SumLike":       func(c *context, x, y *tensor) *tensor { return c.SumLike(c.Mul(x, y), y) },
		"BroadcastLike": func(c *context, x, y *tensor) *tensor { return c.Mul(c.BroadcastLike(y, x), x) },
		"IdentityN":     func(c *context, x, y *tensor) *tensor { p := c.IdentityN(x, y); return c.Mul(p[0], p[1]) },
	}
}

func positiveTensor(seed uint64, shape ...int) *eager.Tensor {
	random, size := rand.New(rand.NewPCG(seed, 1)), 1
	for _, n := range shape {
		size *= n
	}
	data := make([]float64, size)
	for i := range data {
		data[i] = 0.5 + random.Float64()
	}
	return eager.FromSlice(data, shape...)
}

// pairProblem is a curved loss of an op's result, and a direction to move in.
type pairProblem struct {
	f         pairFunc
	at, along []*eager.Tensor
}

func (p pairProblem) loss(c *eager.Context) *eager.Tensor {
	return parallel.Sum(c, c.Sin(p.f(c, p.at[0], p.at[1])))
}

// reverse and forward each turn a loss into its derivative along the direction.
func (p pairProblem) reverse(loss func(*eager.Context) *eager.Tensor) func(*eager.Context) *eager.Tensor {
	return func(c *eager.Context) *eager.Tensor {
		var t tape.Tape
		var value *eager.Tensor
		t.Watch(tape.Sources(p.at)...)
		t.Record(c, func() { value = loss(c) })
		grads, err := t.Gradient(c, value, tape.Sources(p.at)...)
		if err != nil {
			return eager.Fail(err)
		}
		return c.Add(parallel.Sum(c, c.Mul(grads[0], p.along[0])), parallel.Sum(c, c.Mul(grads[1], p.along[1])))
	}
}

func (p pairProblem) forward(loss func(*eager.Context) *eager.Tensor) func(*eager.Context) *eager.Tensor {
	return func(c *eager.Context) *eager.Tensor {
		_, slopes, err := tape.JVP(c, tape.Sources(p.at), p.along, func(c *eager.Context) []*eager.Tensor {
			return []*eager.Tensor{loss(c)}
		})
		if err != nil {
			return eager.Fail(err)
		}
		return slopes[0]
	}
}

func (p pairProblem) check(t *testing.T, c *eager.Context) {
	t.Helper()
	first := p.reverse(p.loss)
	for order, loss := range []func(*eager.Context) *eager.Tensor{p.loss, first} {
		if err := tape.Check(c, tape.Sources(p.at), loss, tape.CheckOptions{}); err != nil {
			t.Errorf("derivative %d: %v", order+1, err)
		}
	}
	p.compareModes(t, c)
}

func (p pairProblem) compareModes(t *testing.T, c *eager.Context) {
	t.Helper()
	first := p.reverse(p.loss)
	second := p.reverse(first)(c)
	expect.Tensor(t, "forward", p.forward(p.loss)(c), first(c), 1e-9)
	expect.Tensor(t, "forward over reverse", p.forward(first)(c), second, 1e-9)
	expect.Tensor(t, "reverse over forward", p.reverse(p.forward(p.loss))(c), second, 1e-9)
}

func TestBasicDerivativesMatchFiniteDifferences(t *testing.T) {
	testenv.Long(t)
	dev, err := parallel.New(parallel.Config{Devices: 3})
	if err != nil {
		t.Fatal(err)
	}
	defer dev.Close()
	for name, f := range differentiableOps() {
		t.Run(name, func(t *testing.T) {
			y, dy := positiveTensor(1, 3), positiveTensor(2, 3)
			p := pairProblem{
				f, []*eager.Tensor{positiveTensor(3, 4, 3), y}, []*eager.Tensor{positiveTensor(4, 4, 3), dy},
			}
			c, seen := eager.NewContext(), new(contract.Witness)
			p.check(t, c)
			c.With(seen, func() { p.compareModes(t, c) })
			seen.Check(t, kernels.Available()[0])

			c = dev.Context()
			ragged := func(seed uint64) *eager.Tensor {
				return parallel.Pack(c, positiveTensor(seed, 2, 3), positiveTensor(seed+1, 1, 3),
					positiveTensor(0, 0, 3))
			}
			p.at[0], p.along[0] = ragged(5), ragged(7)
			p.check(t, c)
		})
	}
}

// Finite differences cannot see these: kinks, jumps and changes of precision.
func TestBasicGradientConventions(t *testing.T) {
	type (
		context = eager.Context
		tensor  = eager.Tensor
	)
	f64 := vectorOf[float64]
	for name, k := range map[string]struct {
		f       func(c *context, x *tensor) *tensor
		x, want *tensor
	}{
		"Clip passes on its limits": {func(c *context, x *tensor) *tensor { return c.Clip(x, 0, 1) },
			f64(-1, 0, 1, 2), f64(0, 1, 1, 0)},
		"Maximum halves a tie": {func(c *context, x *tensor) *tensor {
			return c.Maximum(x, f64(1))
		}, f64(0, 1, 2), f64(0, 0.5, 1)},
		"Min shares among ties": {func(c *context, x *tensor) *tensor { return c.Min(x) },
			f64(1, 2, 1), f64(0.5, 0, 0.5)},
		"a power of 0": {func(c *context, x *tensor) *tensor {
			return c.Pow(x, f64(0, 1, 2))
		}, f64(0, 0, 0), f64(0, 1, 0)},
		"a scalar power of 0": {func(c *context, x *tensor) *tensor {
			return c.Pow(x, eager.Scalar(0.0))
		}, f64(0, 2), f64(0, 0)},
		"a scalar power of 1": {func(c *context, x *tensor) *tensor {
			return c.Pow(x, eager.Scalar(1.0))
		}, f64(0, 2), f64(1, 1)},
		"0 to a power": {func(c *context, x *tensor) *tensor {
			return c.Pow(f64(0), x)
		}, f64(0, 2), f64(0, 0)},
		"a negative base": {func(c *context, x *tensor) *tensor {
			return c.Pow(x, f64(3))
		}, f64(-2), f64(12)},
		"Mod just below a multiple": {func(c *context, x *tensor) *tensor {
			return c.Mod(f64(1), x)
		}, f64(0.1), f64(-9)},
		"a masked LogSumExp": {func(c *context, x *tensor) *tensor { return c.LogSumExp(x) },
			f64(math.Inf(-1), 1e9, 1e9), f64(0, 0.5, 0.5)},
		"StopGradient": {func(c *context, x *tensor) *tensor {
			return c.Mul(x, c.StopGradient(x))
		}, f64(3), f64(3)},
		"Cast between floats": {func(c *context, x *tensor) *tensor {
			return c.Square(c.Cast(x, eager.Float32))
		}, f64(3), f64(6)},
		"Cast through integers": {func(c *context, x *tensor) *tensor {
			return c.Mul(x, c.Cast(c.Cast(x, eager.Int32), eager.Float64))
		}, f64(2.5), f64(2)},
	} {
		v := eager.NewVariable("x", k.x)
		_, grads, err := tape.Gradient(eager.NewContext(), []*eager.Variable{v}, func(c *context) *tensor {
			return c.Sum(k.f(c, c.Read(v)))
		})
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		expect.Tensor(t, name, grads[0], k.want, 1e-12)
	}
	v := eager.NewVariable("x", f64(1))
	_, _, err := tape.Gradient(eager.NewContext(), []*eager.Variable{v}, func(c *context) *tensor {
		return c.Sum(c.OnesLike(c.Read(v)))
	})
	if !errors.Is(err, tape.ErrNoPath) {
		t.Errorf("a loss of a shape alone: got %v, want ErrNoPath", err)
	}
}
