package models

import (
	"cmp"
	"fmt"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/format/picture"
	"github.com/pdev/pdev/train/nn"
)

const (
	smallStem, largeStem = 3, 7
	maxStages            = 4
	// largestSmallImage is the longest side that is worth convolving at full resolution on a CPU.
	largestSmallImage = 48
)

func completeResNet(d *Description) {
	if image, _ := picture.LayoutOf(d.Input); d.Stem == 0 {
		d.Stem = smallStem
		if min(image.Height, image.Width) > largestSmallImage {
			d.Stem = largeStem
		}
	}
	if len(d.Channels) == 0 {
		// The first stage is narrow, because at its resolution a channel costs the most.
		d.Channels = []int{16, 64, 128}
		if d.Stem == largeStem {
			d.Channels = []int{32, 64, 128, 256}
		}
	}
	d.Blocks = cmp.Or(d.Blocks, 1)
}

func designResNet(d Description) (design, error) {
	image, ok := picture.LayoutOf(d.Input)
	switch {
	case !ok:
		return design{}, fmt.Errorf("a resnet needs images, [height, width] or [height, width, channels], "+
			"and a row is %v; try the mlp", d.Input)
	case d.Stem != smallStem && d.Stem != largeStem || d.Blocks < 1 || len(d.Hidden) > 0:
		return design{}, fmt.Errorf("a resnet has a stem of 3 or 7, at least 1 block a stage and no hidden layers, "+
			"not %d, %d and %v", d.Stem, d.Blocks, d.Hidden)
	case len(d.Channels) > maxStages:
		return design{}, fmt.Errorf("a resnet has at most %d stages, and the channels are %v", maxStages, d.Channels)
	}
	convNorm := func(in, out, window int) float64 { return (float64(in)*float64(window*window) + 2) * float64(out) }
	weights, last := convNorm(image.Channels, d.Channels[0], d.Stem), d.Channels[len(d.Channels)-1]
	d.eachBlock(func(_, in, out, stride int) {
		weights += convNorm(in, out, 3) + convNorm(out, out, 3)
		if stride > 1 {
			weights += convNorm(in, out, 1)
		}
	})
	return design{weights + chainWeights(1, []int{last, d.Outputs}), func(init *nn.Initializer) nn.Module {
		m := &resNet{image: image, large: d.Stem == largeStem}
		m.Conv1 = newConv(init, image.Channels, d.Channels[0], d.Stem, 1)
		if m.large {
			m.Conv1.Options.Stride = [2]int{2, 2}
		}
		m.BN1 = nn.NewBatchNorm(init, d.Channels[0])
		d.eachBlock(func(stage, in, out, stride int) {
			blocks := m.stages()[stage]
			*blocks = append(*blocks, newBasicBlock(init, in, out, stride))
		})
		m.FC = nn.NewLinear(init, last, d.Outputs)
		return m
	}}, nil
}

// eachBlock visits the residual blocks in order. Each stage after the first begins by halving the sides.
func (d Description) eachBlock(visit func(stage, in, out, stride int)) {
	for stage, out := range d.Channels {
		for block := range d.Blocks {
			if stage > 0 && block == 0 {
				visit(stage, d.Channels[stage-1], out, 2)
			} else {
				visit(stage, out, out, 1)
			}
		}
	}
}

// resNet is the network of He et al. (2016) with basic blocks, under torchvision's names.
type resNet struct {
	Conv1                          *nn.Conv2D
	BN1                            *nn.BatchNorm
	Layer1, Layer2, Layer3, Layer4 nn.Sequential // the later ones may be empty
	FC                             *nn.Linear

	image picture.Layout
	large bool
}

func (m *resNet) stages() [maxStages]*nn.Sequential {
	return [...]*nn.Sequential{&m.Layer1, &m.Layer2, &m.Layer3, &m.Layer4}
}

func (m *resNet) Forward(p *nn.Pass, x *eager.Tensor) *eager.Tensor {
	x = p.Relu(m.BN1.Forward(p, m.Conv1.Forward(p, imageStack(m.image).Forward(p, x))))
	if m.large {
		x = p.MaxPool2D(x, eager.PoolOptions{Window: [2]int{3, 3}, Stride: [2]int{2, 2}, Padding: [2]int{1, 1}})
	}
	for _, stage := range m.stages() {
		x = stage.Forward(p, x)
	}
	return m.FC.Forward(p, p.Mean(x, 1, 2))
}

type basicBlock struct {
	Conv1      *nn.Conv2D
	BN1        *nn.BatchNorm
	Conv2      *nn.Conv2D
	BN2        *nn.BatchNorm
	Downsample nn.Sequential // empty where the block keeps its input's shape
}

func newBasicBlock(init *nn.Initializer, in, out, stride int) *basicBlock {
	b := &basicBlock{
		Conv1: newConv(init, in, out, 3, stride), BN1: nn.NewBatchNorm(init, out),
		Conv2: newConv(init, out, out, 3, 1), BN2: nn.NewBatchNorm(init, out),
	}
	if stride > 1 {
		b.Downsample = nn.Sequential{newConv(init, in, out, 1, stride), nn.NewBatchNorm(init, out)}
	}
	return b
}

func (b *basicBlock) Forward(p *nn.Pass, x *eager.Tensor) *eager.Tensor {
	y := p.Relu(b.BN1.Forward(p, b.Conv1.Forward(p, x)))
	return p.Relu(p.Add(b.BN2.Forward(p, b.Conv2.Forward(p, y)), b.Downsample.Forward(p, x)))
}

// newConv leaves out the bias, which the BatchNorm that follows would cancel.
func newConv(init *nn.Initializer, in, out, window, stride int) *nn.Conv2D {
	conv := nn.NewConv2D(init, in, out, [2]int{window, window},
		eager.ConvOptions{Stride: [2]int{stride, stride}, Padding: [2]int{window / 2, window / 2}})
	conv.Bias = nil
	return conv
}
