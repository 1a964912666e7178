package everyday

import (
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/train/nn"
)

// The sides of the square images.
const (
	smallImage = 32
	largeImage = 128
)

type classifier struct {
	nn.Sequential
	cost Cost
}

func (m *classifier) Logits(p *nn.Pass, in []*eager.Tensor) *eager.Tensor { return m.Forward(p, in[0]) }

func (m *classifier) Cost() Cost { return m.cost }

type residual struct {
	Body, Skip nn.Module // a nil Skip is the identity
	relu       bool
}

func (r *residual) Forward(p *nn.Pass, x *eager.Tensor) *eager.Tensor {
	y := r.Body.Forward(p, x)
	if r.Skip != nil {
		x = r.Skip.Forward(p, x)
	}
	y = p.Add(y, x)
	if r.relu {
		return p.Relu(y)
	}
	return y
}

// builder makes the layers of a classifier in order, and counts their cost.
type builder struct {
	init *nn.Initializer
	side int // of the image at this depth
	cost Cost
}

func (b *builder) convNorm(in, out, window, stride, groups int) nn.Module {
	pad := window / 2
	conv := nn.NewConv2D(b.init, in, out, [2]int{window, window},
		eager.ConvOptions{Stride: [2]int{stride, stride}, Padding: [2]int{pad, pad}, Groups: groups})
	conv.Bias = nil
	b.side /= stride
	if work := b.side * b.side * window * window * in / groups * out; b.cost.OnData == 0 {
		b.cost.OnData = work
	} else {
		b.cost.Rest += work
	}
	return nn.Sequential{conv, nn.NewBatchNorm(b.init, out)}
}

func (b *builder) finish(layers nn.Sequential, width int) Model {
	pool := nn.Func(func(c *eager.Context, x *eager.Tensor) *eager.Tensor { return c.Mean(x, 1, 2) })
	b.cost.Rest += width * classes
	return &classifier{append(layers, pool, nn.Flatten{}, nn.NewLinear(b.init, width, classes)), b.cost}
}

func (b *builder) resNet(layers nn.Sequential, depth int, widths ...int) Model {
	in := widths[0]
	for _, out := range widths {
		for range depth {
			stride := out / in
			body := nn.Sequential{b.convNorm(in, out, 3, stride, 1), nn.ReLU{}, b.convNorm(out, out, 3, 1, 1)}
			block := &residual{Body: body, relu: true}
			if stride > 1 {
				b.side *= stride // the skip starts from the block's input
				block.Skip = b.convNorm(in, out, 1, stride, 1)
			}
			layers, in = append(layers, block), out
		}
	}
	return b.finish(layers, in)
}

func newResNet20(init *nn.Initializer) Model {
	b := &builder{init: init, side: smallImage}
	return b.resNet(nn.Sequential{b.convNorm(3, 16, 3, 1, 1), nn.ReLU{}}, 3, 16, 32, 64)
}

func newResNet18(init *nn.Initializer) Model {
	b := &builder{init: init, side: largeImage}
	pool := nn.MaxPool2D{Window: [2]int{3, 3}, Stride: [2]int{2, 2}, Padding: [2]int{1, 1}}
	stem := nn.Sequential{b.convNorm(3, 64, 7, 2, 1), nn.ReLU{}, pool}
	b.side /= 2
	return b.resNet(stem, 2, 64, 128, 256, 512)
}

func newMobileNet(init *nn.Initializer) Model {
	relu6 := nn.Func(func(c *eager.Context, x *eager.Tensor) *eager.Tensor { return c.Clip(x, 0, 6) })
	b := &builder{init: init, side: largeImage}
	layers, in := nn.Sequential{b.convNorm(3, 32, 3, 2, 1), relu6}, 32
	for _, stage := range []struct{ expand, out, blocks, stride int }{
		{1, 16, 1, 1}, {6, 24, 2, 2}, {6, 32, 3, 2}, {6, 64, 4, 2}, {6, 96, 3, 1}, {6, 160, 3, 2}, {6, 320, 1, 1},
	} {
		for range stage.blocks {
			wide := in * stage.expand
			var body nn.Sequential
			if stage.expand > 1 {
				body = nn.Sequential{b.convNorm(in, wide, 1, 1, 1), relu6}
			}
			body = append(body, b.convNorm(wide, wide, 3, stage.stride, wide), relu6)
			body = append(body, b.convNorm(wide, stage.out, 1, 1, 1))
			if stage.stride == 1 && in == stage.out {
				layers = append(layers, &residual{Body: body})
			} else {
				layers = append(layers, body)
			}
			in, stage.stride = stage.out, 1
		}
	}
	return b.finish(append(layers, b.convNorm(in, 1280, 1, 1, 1), relu6), 1280)
}
