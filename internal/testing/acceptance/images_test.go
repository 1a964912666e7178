package acceptance

import (
	"fmt"
	"strings"

	"pgregory.net/rapid"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/rehearse"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/tape"
	"github.com/pdev/pdev/train/nn"
)

// imageProgram is a random network on images, which is trained or, with its weights packed, only run.
type imageProgram struct {
	dtype  eager.DType
	input  []int
	trains bool
	layers []func(*nn.Initializer) imageLayer
	text   []string
}

type imageLayer interface {
	Forward(p *nn.Pass, x *tensor) *tensor
}

// stateless is a layer that is only a function.
type stateless func(p *nn.Pass, x *tensor) *tensor

func (f stateless) Forward(p *nn.Pass, x *tensor) *tensor { return f(p, x) }

// residual adds a layer's input to its result.
type residual struct{ Inner imageLayer }

func (r residual) Forward(p *nn.Pass, x *tensor) *tensor { return p.Add(x, r.Inner.Forward(p, x)) }

// imageGenerator knows the shape that the layers so far give.
type imageGenerator struct {
	*generator
	imageProgram
	sides    [2]int
	channels int
}

// These reach every method of a convolution: few channels are gathered or scattered, 8 or more can take
// Winograd's, and 128 make the filter large enough to be shared in blocks.
var imageChannels = []int{1, 2, 3, 8, 16, 24, 32, 32, 64, 128}

func drawImageProgram(t *rapid.T) *imageProgram {
	g := &imageGenerator{generator: &generator{t: t}}
	g.dtype, g.trains = oneOf(g.generator, eager.Float32, eager.Float32, eager.Float64), g.chance(2)
	g.channels = oneOf(g.generator, imageChannels...)
	for axis := range g.sides {
		g.sides[axis] = min(oneOf(g.generator, 1, 5, 7, 12, 14, 17, 28, 30), 1024/g.channels)
	}
	g.input = list(oneOf(g.generator, 1, 1, 2, 3, 5), g.sides[0], g.sides[1], g.channels)
	for range 1 + g.below(3) {
		oneOf(g.generator, g.conv, g.conv, g.conv, g.transposed, g.pool, g.upsample)()
		for range g.below(3) {
			oneOf(g.generator, g.activate, g.activate, g.norm)()
		}
	}
	return &g.imageProgram
}

func (p *imageProgram) String() string {
	return fmt.Sprintf("%v%v, trains %v\n  %s", p.dtype, p.input, p.trains, strings.Join(p.text, "\n  "))
}

func (g *imageGenerator) add(text string, layer func(*nn.Initializer) imageLayer) {
	g.text, g.layers = append(g.text, text), append(g.layers, layer)
}

func (g *imageGenerator) addFixed(layer imageLayer) {
	g.add(fmt.Sprintf("%T%+v", layer, layer), func(*nn.Initializer) imageLayer { return layer })
}

// filter draws a convolution's window, options and number of filters. Half are of the usual kinds.
func (g *imageGenerator) filter() (window [2]int, o eager.ConvOptions, filters int) {
	side, usual := oneOf(g.generator, 1, 3, 3), g.chance(2)
	for axis := range window {
		window[axis], o.Stride[axis], o.Dilation[axis] = side, 1, 1
		if !usual {
			window[axis] = oneOf(g.generator, 1, 2, 3, 3, 5)
			o.Stride[axis], o.Dilation[axis] = oneOf(g.generator, 1, 2, 2, 3), oneOf(g.generator, 1, 1, 2)
		}
		o.Padding[axis] = window[axis] / 2 * o.Dilation[axis]
	}
	filters, o.Groups = oneOf(g.generator, imageChannels...), 1
	switch {
	case g.chance(5):
		filters, o.Groups = g.channels, g.channels
	case g.chance(5) && g.channels%2 == 0 && filters%2 == 0:
		o.Groups = 2
	}
	return window, o, filters
}

func (g *imageGenerator) conv() {
	window, o, filters := g.filter()
	before, channels := g.sides, g.channels
	for axis, size := range g.sides {
		g.sides[axis] = (size+2*o.Padding[axis]-o.Dilation[axis]*(window[axis]-1)-1)/o.Stride[axis] + 1
	}
	g.channels = filters
	skips := before == g.sides && channels == filters
	g.add(fmt.Sprint("conv ", filters, window, o, skips), func(init *nn.Initializer) imageLayer {
		if skips {
			return residual{nn.NewConv2D(init, channels, filters, window, o)}
		}
		return nn.NewConv2D(init, channels, filters, window, o)
	})
}

func (g *imageGenerator) transposed() {
	window, o, filters := g.filter()
	if g.sides[0]*g.sides[1]*o.Stride[0]*o.Stride[1] > 2000 {
		return
	}
	channels := g.channels
	for axis, size := range g.sides {
		o.Padding[axis] = (window[axis] - 1) / 2 * o.Dilation[axis]
		g.sides[axis] = (size-1)*o.Stride[axis] - 2*o.Padding[axis] + o.Dilation[axis]*(window[axis]-1) + 1
	}
	g.channels = filters
	g.add(fmt.Sprint("transposed ", filters, window, o), func(init *nn.Initializer) imageLayer {
		return nn.NewConvTranspose2D(init, channels, filters, window, o)
	})
}

func (g *imageGenerator) pool() {
	var o eager.PoolOptions
	for axis, size := range g.sides {
		o.Window[axis], o.Stride[axis] = min(size, 2+g.below(2)), 1+g.below(2)
		o.Padding[axis] = g.below(o.Window[axis]/2 + 1)
		g.sides[axis] = (size+2*o.Padding[axis]-o.Window[axis])/o.Stride[axis] + 1
	}
	name, pool := named(g.generator, map[string]func(*eager.Context, *tensor, eager.PoolOptions) *tensor{
		"max pool": (*eager.Context).MaxPool2D, "mean pool": (*eager.Context).AvgPool2D,
	})
	g.add(fmt.Sprint(name, o), func(*nn.Initializer) imageLayer {
		return stateless(func(p *nn.Pass, x *tensor) *tensor { return pool(p.Context, x, o) })
	})
}

func (g *imageGenerator) upsample() {
	if g.sides[0]*g.sides[1] <= 400 {
		g.sides = [2]int{2 * g.sides[0], 2 * g.sides[1]}
		g.addFixed(nn.Upsample{Size: g.sides, Bilinear: g.chance(2)})
	}
}

func (g *imageGenerator) activate() {
	name, f := named(g.generator, map[string]stateless{
		"relu":  func(p *nn.Pass, x *tensor) *tensor { return p.Relu(x) },
		"relu6": func(p *nn.Pass, x *tensor) *tensor { return p.Clip(x, 0, 6) },
		"silu":  func(p *nn.Pass, x *tensor) *tensor { return p.Silu(x) },
		"gate": func(p *nn.Pass, x *tensor) *tensor {
			return p.Mul(x, p.Sigmoid(nn.AdaptiveAvgPool2D{Size: [2]int{1, 1}}.Forward(p, x)))
		},
	})
	g.add(name, func(*nn.Initializer) imageLayer { return f })
}

func (g *imageGenerator) norm() {
	channels, groups := g.channels, 1
	if channels%4 == 0 {
		groups = 4
	}
	if g.sides[0]*g.sides[1] == 1 { // a batch's variance needs two values
		return
	}
	g.add(named(g.generator, map[string]func(*nn.Initializer) imageLayer{
		"batch norm": func(init *nn.Initializer) imageLayer { return nn.NewBatchNorm(init, channels) },
		"group norm": func(init *nn.Initializer) imageLayer { return nn.NewGroupNorm(init, groups, channels) },
		"layer norm": func(init *nn.Initializer) imageLayer { return nn.NewLayerNorm(init, channels) },
	}))
}

// start is a rehearse.Program. A training step returns the gradients, with that of the images, and applies them.
func (p *imageProgram) start(dev *parallel.Device, options ...eager.Option) (rehearse.Step, error) {
	init := nn.NewInitializer(1)
	init.DType = p.dtype
	var layers []imageLayer
	for _, layer := range p.layers {
		layers = append(layers, layer(init))
	}
	weights, err := nn.Trainable(&struct{ Layers []imageLayer }{layers})
	if err != nil {
		return nil, err
	}
	forward := func(pass *nn.Pass, x *tensor) *tensor {
		for _, layer := range layers {
			x = layer.Forward(pass, x)
		}
		return x
	}
	return rehearse.Function(func(c *eager.Context, in []*tensor) ([]*tensor, error) {
		x := parallel.Split(c, in[0])
		if !p.trains {
			return list(forward(nn.Evaluation(c), x)), nil
		}
		var t tape.Tape
		var loss *tensor
		sources := append(tape.Sources(weights), x)
		t.Watch(sources...)
		t.Record(c, func() { loss = c.Mean(c.Sin(forward(nn.Training(c, nil), x))) })
		grads, err := t.Gradient(c, loss, sources...)
		for i := 0; i < len(weights) && err == nil; i++ {
			err = c.Assign(weights[i], c.Sub(c.Read(weights[i]), c.Scale(grads[i], 0.1)))
		}
		return append(grads, loss), err
	}, noise(1, p.dtype, 1, p.input...))(dev, options...)
}
