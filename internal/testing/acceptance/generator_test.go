package acceptance

import (
	"fmt"
	"math"
	"slices"

	"pgregory.net/rapid"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/tape"
)

// generator draws a program. The instructions are in instructions_test.go and layers_test.go.
type generator struct {
	program
	t      *rapid.T
	sizes  []int // few, so that shapes meet again
	values []value
}

var (
	tinySizes = []int{1, 2, 3, 4, 7}
	// Large ones are enough for an op to be fused, or split over cores.
	largeSizes = []int{1, 17, 64, 130, 200}
)

func drawProgram(t *rapid.T, dtype eager.DType, sizes []int) *program {
	g := &generator{t: t}
	g.sizes = list(oneOf(g, sizes...), oneOf(g, sizes...))
	g.dtype, g.columns = dtype, g.size()
	rows := list(oneOf(g, sizes...), oneOf(g, sizes...))
	for range 3 {
		g.calls = append(g.calls, call{oneOf(g, rows...), g.chance(3)})
	}
	g.values = list(value{shape: list(batch, g.columns), sharded: true, bound: 1})
	g.dense()
	kinds := list(g.dense, g.dense, g.unary, g.unary, g.binary, g.binary, g.binary, g.reshape,
		g.reduce, g.gram, g.move, g.dropout, g.assign, g.layer, g.layer)
	for range g.below(14) {
		oneOf(g, kinds...)()
	}
	for range 1 + g.below(3) {
		g.lossTerms = append(g.lossTerms, g.any())
	}
	for w := range g.variables {
		g.optimize(w)
	}
	for range g.below(4) {
		g.shuffle()
	}
	if g.chance(2) {
		g.accumulate()
	}
	for range g.below(4) {
		g.outputs = append(g.outputs, g.any())
	}
	g.returnsGrads, g.scoped = g.chance(2), g.chance(2)
	return &g.program
}

// below is uniform, where rapid's own integers favour small ones.
func (g *generator) below(n int) int {
	return int(rapid.Uint64().Draw(g.t, "choice") * 0x9e3779b97f4a7c15 >> 33 % uint64(n))
}

func (g *generator) chance(oneIn int) bool    { return g.below(oneIn) == 1 }
func (g *generator) size() int                { return oneOf(g, g.sizes...) }
func oneOf[T any](g *generator, items ...T) T { return items[g.below(len(items))] }

// find returns a value that fits, most often the newest.
func (g *generator) find(fits func(value) bool) (index int, ok bool) {
	var candidates []int
	for i, v := range g.values {
		if fits(v) {
			candidates = append(candidates, i)
		}
	}
	switch {
	case len(candidates) == 0:
		return 0, false
	case g.chance(3):
		return oneOf(g, candidates...), true
	}
	return candidates[len(candidates)-1], true
}

func (g *generator) must(fits func(value) bool) (int, value) {
	i, _ := g.find(fits) // else the input, which fits every caller
	return i, g.values[i]
}

func (g *generator) any() int {
	i, _ := g.must(func(value) bool { return true })
	return i
}

// weight returns a shared value of this shape: an old one, or a read of a variable.
func (g *generator) weight(bound float64, shape ...int) int {
	if i, ok := g.find(func(v value) bool { return slices.Equal(v.shape, shape) }); ok && g.chance(3) {
		return i
	}
	w, ok := g.variableOf(shape)
	if !ok || !g.chance(3) {
		w, g.variables = len(g.variables), append(g.variables, value{shape: shape, bound: bound})
	}
	return g.emit(fmt.Sprint("read w", w), g.variables[w], nil,
		func(c *eager.Context, m *machine, _ []*tensor) *tensor {
			return c.Read(m.weights[w])
		})
}

func (g *generator) variableOf(shape []int) (w int, ok bool) {
	var candidates []int
	for w, v := range g.variables {
		if slices.Equal(v.shape, shape) {
			candidates = append(candidates, w)
		}
	}
	if len(candidates) == 0 {
		return 0, false
	}
	return oneOf(g, candidates...), true
}

// emit adds an instruction, sometimes inside a function or a recomputed block. It tames
// a large result, which would magnify rounding.
func (g *generator) emit(text string, result value, args []int, run compute) int {
	at, plain := len(g.instructions), run
	switch g.below(12) {
	case 1:
		text, run = "recompute "+text, func(c *eager.Context, m *machine, in []*tensor) *tensor {
			return first(tape.Recompute(c, func(c *eager.Context) []*tensor { return list(plain(c, m, in)) }))
		}
	case 2:
		text, run = "call "+text, func(c *eager.Context, m *machine, in []*tensor) *tensor {
			if m.functions[at] == nil {
				m.functions[at] = eager.NewFunction("inner", func(c *eager.Context, in []*tensor) ([]*tensor, error) {
					return list(plain(c, m, in)), nil
				})
			}
			return first(c.Call(m.functions[at], in...))
		}
	}
	g.instructions = append(g.instructions, instruction{fmt.Sprint(text, " ", result.shape), args, run})
	g.values = append(g.values, result)
	if result.bound > 6 {
		tamed := value{result.shape, result.sharded, 1}
		g.instructions[at].run = func(c *eager.Context, m *machine, in []*tensor) *tensor {
			return c.Tanh(c.Scale(run(c, m, in), 2/result.bound))
		}
		g.values[at+1] = tamed
	}
	return at + 1
}

// optimize adds an update of one variable from its gradient.
func (g *generator) optimize(w int) {
	kind, returned := oneOf(g, "none", "descent", "momentum", "adam"), g.chance(6)
	g.updates = append(g.updates, update{fmt.Sprint(kind, " w", w, " returned ", returned),
		func(c *eager.Context, m *machine, _, grads []*tensor) ([]*tensor, error) {
			if grads[w] == nil || kind == "none" {
				return nil, nil
			}
			old, rate := c.Read(m.weights[w]), eager.Constant(m.dtype, 0.05)
			var next, moment, square *tensor
			switch kind {
			case "descent":
				next = c.Sub(old, c.Mul(rate, grads[w]))
			case "momentum":
				next, moment = c.SGDStep(old, c.Read(m.moments[w]), grads[w], rate,
					eager.SGDOptions{Momentum: 0.9, WeightDecay: 0.01})
				_ = c.Assign(m.moments[w], moment) // a failure fails the step
			case "adam":
				// A large epsilon keeps a gradient that is all rounding from mattering.
				options := eager.AdamOptions{Beta1: 0.9, Beta2: 0.99, Eps: 0.05}
				next, moment, square = c.AdamStep(old, c.Read(m.moments[w]), c.Read(m.squares[w]),
					grads[w], rate, c.Read(m.steps), options)
				_, _ = c.Assign(m.moments[w], moment), c.Assign(m.squares[w], square)
			}
			if err := c.Assign(m.weights[w], next); err != nil || !returned {
				return nil, err
			}
			return list(old, c.Read(m.weights[w])), nil
		}})
}

// shuffle adds an update that moves values between variables, at some point among the others.
func (g *generator) shuffle() {
	a := g.below(len(g.variables))
	shape := g.variables[a].shape
	b, _ := g.variableOf(shape)
	for _, w := range list(&a, &b) {
		if g.chance(2) { // a new variable, which no optimizer replaces first
			*w, g.variables = len(g.variables), append(g.variables, g.variables[*w])
		}
	}
	from, _ := g.find(func(v value) bool { return slices.Equal(v.shape, shape) })
	kind := oneOf(g, "swap", "swap", "copy", "average", "value", "rotate", "gradient",
		"transpose", "less a row", "less an element", "cross")
	g.updates = slices.Insert(g.updates, g.below(len(g.updates)+1),
		update{fmt.Sprint(kind, " w", a, " w", b, " value ", from),
			func(c *eager.Context, m *machine, values, grads []*tensor) ([]*tensor, error) {
				x, y := c.Read(m.weights[a]), c.Read(m.weights[b])
				switch {
				case kind == "swap":
					_ = c.Assign(m.weights[b], x)
				case kind == "average":
					y = c.Scale(c.Add(x, y), 0.5)
				case kind == "value":
					y = parallel.Share(c, values[from])
				case kind == "rotate" && len(shape) > 0:
					y = c.Concat(0, c.Slice(y, 0, 1, shape[0]), c.Slice(y, 0, 0, 1))
				case kind == "transpose" && len(shape) == 2:
					y = c.Reshape(c.Transpose(y, 1, 0), shape...)
				case kind == "less a row" && len(shape) > 0:
					y = c.Sub(x, c.Slice(y, 0, 0, 1))
				case kind == "less an element":
					y = c.Sub(x, c.Sum(c.Slice(c.Reshape(y, -1), 0, 0, 1)))
				case kind == "cross":
					_ = c.Assign(m.weights[b], c.Neg(x))
					y = c.Tanh(y)
				case kind == "gradient" && grads[b] != nil:
					return nil, c.Assign(m.moments[a], grads[b])
				}
				return nil, c.Assign(m.weights[a], y)
			}})
}

// accumulate adds an update of a per-device variable, and returns its old sum over devices.
func (g *generator) accumulate() {
	from, _ := g.must(func(v value) bool { return v.sharded && v.shape[1] == g.columns })
	g.updates = append(g.updates, update{fmt.Sprint("accumulate ", from),
		func(c *eager.Context, m *machine, values, _ []*tensor) ([]*tensor, error) {
			old := c.Read(m.total)
			return list(allSum(c, list(old))), c.Assign(m.total, c.Add(old, c.Sum(values[from], 0)))
		}})
}

func fanIn(n int) float64 { return 1 / math.Sqrt(float64(n)) }
