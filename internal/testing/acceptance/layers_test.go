package acceptance

import (
	"fmt"

	"github.com/pdev/pdev/eager"
)

// The instructions here use the hand-fused ops, which have their own ways into the compiler.

// project multiplies a matrix by a weight, to give it so many columns.
func (g *generator) project(columns int) (int, value) {
	a, x := g.must(isMatrix)
	w := g.weight(fanIn(x.shape[1]), x.shape[1], columns)
	y := g.emit("project", value{list(x.shape[0], columns), x.sharded, 1}, list(a, w),
		func(c *eager.Context, _ *machine, in []*tensor) *tensor {
			return c.Tanh(c.MatMul(in[0], in[1]))
		})
	return y, g.values[y]
}

// convolve takes each row as an image.
func (g *generator) convolve() {
	const side, channels, filters = 4, 2, 3
	a, x := g.project(side * side * channels)
	filter, bias := g.weight(0.3, filters, channels, 3, 3), g.weight(0.5, filters)
	relu, pool := g.kinked((*eager.Context).Relu), (*eager.Context).AvgPool2D
	if g.dtype == eager.Float64 && g.chance(2) {
		pool = (*eager.Context).MaxPool2D
	}
	result := value{list(x.shape[0], side*side/4*filters), x.sharded, 3}
	g.emit("convolve", result, list(a, filter, bias), func(c *eager.Context, _ *machine, in []*tensor) *tensor {
		y := c.Conv2D(c.Reshape(in[0], -1, side, side, channels), in[1], eager.ConvOptions{Padding: [2]int{1, 1}})
		return c.Flatten(pool(c, relu(c, c.Add(y, in[2])), eager.PoolOptions{Window: [2]int{2, 2}}), 1)
	})
}

// attend takes each row as a sequence.
func (g *generator) attend() {
	const time, width, heads = 3, 4, 2
	a, x := g.project(time * 3 * width)
	causal := g.chance(2)
	g.emitUnary(fmt.Sprint("attend causal ", causal), value{list(x.shape[0], time*width), x.sharded, 1},
		a, func(c *eager.Context, x *tensor) *tensor {
			return c.Flatten(c.SelfAttention(c.Reshape(x, -1, time, 3*width), heads, causal), 1)
		})
}

func (g *generator) normalize() {
	const eps = 0.5 // large, so that a nearly constant row does not magnify rounding
	a, x := g.must(isMatrix)
	gain, bias, rms := g.weight(1, x.shape[1]), g.weight(0.5, x.shape[1]), g.chance(2)
	x.bound = 4
	g.emit(fmt.Sprint("normalize rms ", rms), x, list(a, gain, bias),
		func(c *eager.Context, _ *machine, in []*tensor) *tensor {
			if rms {
				return c.RMSNorm(in[0], in[1], eps)
			}
			return c.LayerNorm(in[0], in[1], in[2], eps)
		})
}

// labels gives each row of the input one of so many classes.
func labels(c *eager.Context, x *tensor, classes int) *tensor {
	return c.Mod(c.Cast(c.ArgMax(x, 1), eager.Int32), eager.Scalar(int32(classes)))
}

func (g *generator) crossEntropy() {
	a, x := g.must(isSharded)
	g.emit("cross-entropy", value{list(batch, 1), true, 6}, list(a, 0),
		func(c *eager.Context, _ *machine, in []*tensor) *tensor {
			return c.ExpandDims(c.SparseSoftmaxCrossEntropy(in[0], labels(c, in[1], x.shape[1])), 1)
		})
}

func (g *generator) embed() {
	count, width := g.size(), g.size()
	table := g.weight(1, count, width)
	g.emit("embed", value{list(batch, width), true, g.values[table].bound}, list(table, 0),
		func(c *eager.Context, _ *machine, in []*tensor) *tensor {
			return c.Gather(in[0], labels(c, in[1], count), 0)
		})
}

func (g *generator) layer() { oneOf(g, g.convolve, g.attend, g.normalize, g.crossEntropy, g.embed)() }
