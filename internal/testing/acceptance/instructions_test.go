package acceptance

import (
	"fmt"
	"maps"
	"slices"

	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/runtime/mesh"
	"github.com/pdev/pdev/parallel"
)

type unaryFunc = func(c *eager.Context, x *tensor) *tensor

func isMatrix(v value) bool  { return len(v.shape) == 2 }
func isSharded(v value) bool { return v.sharded }
func isFixed(v value) bool   { return !slices.Contains(v.shape, batch) }

func named[F any](g *generator, choices map[string]F) (string, F) {
	name := oneOf(g, slices.Sorted(maps.Keys(choices))...)
	return name, choices[name]
}

func (g *generator) emitUnary(text string, result value, arg int, f unaryFunc) int {
	return g.emit(text, result, list(arg),
		func(c *eager.Context, _ *machine, in []*tensor) *tensor { return f(c, in[0]) })
}

func (g *generator) emitAdd(a, b int) int {
	sum := g.values[a]
	sum.bound += g.values[b].bound
	return g.emit("add", sum, list(a, b), func(c *eager.Context, _ *machine, in []*tensor) *tensor {
		return c.Add(in[0], in[1])
	})
}

// dense is a product, with any of the steps that can fuse into it.
func (g *generator) dense() {
	a, x := g.must(isMatrix)
	inner, columns, transposed := x.shape[1], g.size(), g.chance(4)
	shape := list(inner, columns)
	if transposed {
		slices.Reverse(shape)
	}
	w := g.weight(fanIn(inner), shape...)
	product := value{list(x.shape[0], columns), x.sharded, x.bound * g.values[w].bound / fanIn(inner)}
	y := g.emit(fmt.Sprint("matmul transposed ", transposed), product, list(a, w),
		func(c *eager.Context, _ *machine, in []*tensor) *tensor {
			return c.MatMulT(in[0], in[1], false, transposed)
		})
	if !g.chance(3) {
		y = g.emitAdd(y, g.weight(0.5, columns))
	}
	if slices.Equal(x.shape, product.shape) && g.chance(2) {
		y = g.emitAdd(y, a)
	}
	if g.chance(2) {
		g.emitUnary("relu", g.values[y], y, g.kinked((*eager.Context).Relu))
	}
}

// kinked guards f's kink in float32, where rounding could put an element on either side of it.
func (g *generator) kinked(f unaryFunc) unaryFunc {
	if g.dtype == eager.Float64 {
		return f
	}
	return func(c *eager.Context, x *tensor) *tensor {
		y := f(c, x)
		return c.Mul(y, c.Tanh(y))
	}
}

func (g *generator) unary() {
	a := g.any()
	name, f := named(g, map[string]unaryFunc{
		"tanh": (*eager.Context).Tanh, "sigmoid": (*eager.Context).Sigmoid, "neg": (*eager.Context).Neg,
		"gelu": (*eager.Context).Gelu, "sin": (*eager.Context).Sin, "relu": g.kinked((*eager.Context).Relu),
		"scale":    func(c *eager.Context, x *tensor) *tensor { return c.AddScalar(c.Scale(x, 0.7), 0.1) },
		"bell":     func(c *eager.Context, x *tensor) *tensor { return c.Exp(c.Neg(c.Square(x))) },
		"user":     func(c *eager.Context, x *tensor) *tensor { return c.Apply(visit{}, x)[0] },
		"identity": func(c *eager.Context, x *tensor) *tensor { return c.IdentityN(x, x)[1] },
		"cast":     func(c *eager.Context, x *tensor) *tensor { return c.Cast(c.Cast(x, eager.Float64), x.DType()) },
		"twice":    func(c *eager.Context, x *tensor) *tensor { return c.Mul(c.Tanh(x), c.Tanh(x)) },
		"softmax": func(c *eager.Context, x *tensor) *tensor {
			if x.Rank() == 0 {
				return x
			}
			return c.Softmax(x, -1)
		},
	})
	result := g.values[a]
	result.bound = max(result.bound, 1)
	g.emitUnary(name, result, a, f)
}

// broadcasts reports whether b can be combined with a, into a's shape and placement.
func broadcasts(b, a value) bool {
	if len(b.shape) > len(a.shape) || !isFixed(b) && b.sharded != a.sharded {
		return false
	}
	for i, n := range b.shape {
		if n != 1 && n != a.shape[len(a.shape)-len(b.shape)+i] {
			return false
		}
	}
	return true
}

func (g *generator) binary() {
	a := g.any()
	x := g.values[a]
	b := oneOf(g, g.broadcasters(x)...)
	if g.chance(4) {
		shape := x.shape[g.below(len(x.shape)+1):]
		b = g.weight(1, slices.DeleteFunc(slices.Clone(shape), func(n int) bool { return n == batch })...)
	}
	choices := map[string]func(*eager.Context, *tensor, *tensor) *tensor{
		"add": (*eager.Context).Add, "sub": (*eager.Context).Sub, "mul": (*eager.Context).Mul,
		"div": func(c *eager.Context, a, b *tensor) *tensor { return c.Div(a, c.AddScalar(c.Square(b), 1)) },
	}
	if g.dtype == eager.Float64 {
		choices["maximum"] = func(c *eager.Context, a, b *tensor) *tensor { return c.Maximum(a, c.AddScalar(b, 0.01)) }
	}
	name, f := named(g, choices)
	x.bound = max(x.bound+g.values[b].bound, x.bound*g.values[b].bound)
	g.emit(name, x, oneOf(g, list(a, b), list(b, a)), func(c *eager.Context, _ *machine, in []*tensor) *tensor {
		return f(c, in[0], in[1])
	})
}

func (g *generator) broadcasters(x value) (found []int) {
	for i, v := range g.values {
		if broadcasts(v, x) {
			found = append(found, i)
		}
	}
	return found
}

// reshape covers the ops that are views of their input, and some that are not.
func (g *generator) reshape() {
	a, x := g.must(isMatrix)
	rows, columns := x.shape[0], x.shape[1]
	shaped := func(shape ...int) value { return value{shape, x.sharded, x.bound} }
	switch kind := g.below(7); {
	case kind == 0:
		g.emitUnary("expand and flatten", x, a, func(c *eager.Context, x *tensor) *tensor {
			return c.Flatten(c.ExpandDims(x, 1), 1)
		})
	case kind == 1:
		g.emitUnary("row mean", shaped(rows, 1), a, func(c *eager.Context, x *tensor) *tensor {
			return c.ExpandDims(c.Mean(x, 1), 1)
		})
	case kind == 2 || rows == batch:
		cut := g.below(columns + 1)
		g.emitUnary(fmt.Sprint("rotate columns by ", cut), x, a, func(c *eager.Context, x *tensor) *tensor {
			parts := c.Split(x, 1, cut, columns-cut)
			return c.Concat(1, parts[len(parts)-1], parts[0])
		})
	case kind == 3:
		g.emitUnary("transpose", shaped(columns, rows), a, func(c *eager.Context, x *tensor) *tensor {
			return c.Transpose(x, 1, 0)
		})
	case kind == 4:
		g.emitUnary("reshape", shaped(columns, rows), a, func(c *eager.Context, x *tensor) *tensor {
			return c.Reshape(x, columns, rows)
		})
	default:
		row := g.below(rows)
		g.emitUnary(fmt.Sprint("row ", row), shaped(columns), a, func(c *eager.Context, x *tensor) *tensor {
			return c.Reshape(c.Slice(x, 0, row, row+1), columns)
		})
	}
}

// perRow divides a sum over the batch by the rows of the matrix x.
func perRow(c *eager.Context, sum, x *tensor) *tensor {
	return c.Div(parallel.AllReduce(c, sum, collective.Sum), parallel.Count(c, c.Slice(x, 1, 0, 1)))
}

func (g *generator) reduce() {
	a, x := g.must(isSharded)
	if g.chance(2) {
		g.emitUnary("column mean", value{shape: x.shape[1:], bound: x.bound}, a,
			func(c *eager.Context, x *tensor) *tensor {
				return perRow(c, c.Sum(x, 0), x)
			})
		return
	}
	choices := map[string]unaryFunc{"batch mean": parallel.Mean}
	if g.dtype == eager.Float64 {
		choices["batch max"], choices["batch min"] = parallel.Max, parallel.Min
	}
	name, f := named(g, choices)
	g.emitUnary(name, value{bound: x.bound}, a, f)
}

// gram is a sum over the rows of a product, as a weight's gradient is.
func (g *generator) gram() {
	a, x := g.must(isSharded)
	b, y := g.must(isSharded)
	g.emit("gram", value{shape: list(x.shape[1], y.shape[1]), bound: x.bound * y.bound},
		list(a, b), func(c *eager.Context, _ *machine, in []*tensor) *tensor {
			return perRow(c, c.MatMulT(in[0], in[1], true, false), in[0])
		})
}

// move changes where a value lives, and not what it is.
func (g *generator) move() {
	a := g.any()
	x, device := g.values[a], g.below(15)
	if !isFixed(x) {
		f := parallel.Shard
		x.sharded = !x.sharded
		if !x.sharded {
			f = parallel.AllGather
		}
		g.emitUnary(fmt.Sprint("sharded ", x.sharded), x, a, f)
		return
	}
	name, f := named(g, map[string]unaryFunc{
		"mean of replicas": func(c *eager.Context, x *tensor) *tensor {
			return parallel.AllReduce(c, c.Neg(parallel.Replicate(c, x)), collective.Mean)
		},
		"max of replicas": func(c *eager.Context, x *tensor) *tensor {
			return parallel.AllReduce(c, parallel.Replicate(c, x), collective.Max)
		},
		"broadcast": func(c *eager.Context, x *tensor) *tensor {
			return parallel.Broadcast(c, c.Tanh(parallel.Replicate(c, x)), device%parallel.Len(c))
		},
		"copy": func(c *eager.Context, x *tensor) *tensor { return parallel.CopyTo(c, x, deviceName(c, device)) },
		"scatter": func(c *eager.Context, x *tensor) *tensor {
			if x.Rank() == 0 {
				return x
			}
			return parallel.AllGather(c, parallel.ReduceScatter(c, parallel.Replicate(c, x), collective.Mean))
		},
	})
	g.emitUnary(fmt.Sprint(name, " ", device), x, a, f)
}

// deviceName names some device of the context.
func deviceName(c *eager.Context, choice int) string {
	if m := mesh.RunnerOf(c).Mesh; m != nil {
		return m.Name(choice % m.Len()).String()
	}
	return "CPU:0"
}

func (g *generator) dropout() {
	a := g.any()
	g.emit("dropout", g.values[a], list(a), func(c *eager.Context, m *machine, in []*tensor) *tensor {
		key := c.Read(m.key)
		_ = c.Assign(m.key, c.Add(key, eager.FromSlice([]int64{0, 1}))) // a failure fails the step
		return c.Mul(in[0], c.Cast(c.Less(c.RandomUniformLike(key, in[0]), eager.Constant(m.dtype, 0.7)), m.dtype))
	})
}

// assign changes a watched variable under the tape, and reads it back.
func (g *generator) assign() {
	w := g.below(len(g.variables))
	a, _ := g.find(func(v value) bool { return slices.Equal(v.shape, g.variables[w].shape) })
	g.variables[w].bound = max(g.variables[w].bound, min(1, g.values[a].bound))
	g.emit(fmt.Sprint("assign w", w), g.values[a], list(a), func(c *eager.Context, m *machine, in []*tensor) *tensor {
		_ = c.Assign(m.weights[w], parallel.Share(c, in[0]))
		return c.Read(m.weights[w])
	})
}
