package models

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/format"
	"github.com/pdev/pdev/internal/format/picture"
	"github.com/pdev/pdev/train/nn"
)

// The values of [Description.Flatten].
const (
	FlattenNCHW = "nchw" // PyTorch's order, and the default
	FlattenNHWC = "nhwc" // the order of the pixels in memory
)

func completeCNN(d *Description) {
	d.Flatten = cmp.Or(d.Flatten, FlattenNCHW)
	d.Hidden = orDefault(d.Hidden, 128)
	if len(d.Channels) == 0 {
		d.Channels = []int{32, 64}
	}
}

func designCNN(d Description) (design, error) {
	image, ok := picture.LayoutOf(d.Input)
	if !ok {
		return design{}, fmt.Errorf("a cnn needs images, [height, width] or [height, width, channels], "+
			"and a row is %v; try the mlp", d.Input)
	}
	s, height, width, channels := imageStack(image), image.Height, image.Width, image.Channels
	least := 1 << min(len(d.Channels), 30) // each pooling halves the image
	if min(height, width) < least {
		return design{}, fmt.Errorf("a cnn needs images of at least %dx%d, and a row is %v", least, least, d.Input)
	}
	depths := append([]int{channels}, d.Channels...)
	features, err := format.Elements([]int{height / least, width / least, depths[len(depths)-1]})
	if err != nil {
		return design{}, fmt.Errorf("the last convolution's output does not fit in memory: %w", err)
	}
	sizes := slices.Concat([]int{features}, d.Hidden, []int{d.Outputs})
	return design{chainWeights(3*3, depths) + chainWeights(1, sizes), func(init *nn.Initializer) nn.Module {
		var layers nn.Sequential
		for i, depth := range d.Channels {
			conv := nn.NewConv2D(init, depths[i], depth, [2]int{3, 3}, eager.ConvOptions{Padding: [2]int{1, 1}})
			layers = append(layers, conv, nn.ReLU{}, nn.MaxPool2D{Window: [2]int{2, 2}})
		}
		var flatten nn.Module = nn.Flatten{}
		if d.Flatten == FlattenNCHW {
			flatten = nn.FlattenNCHW{}
		}
		s.Sequential = append(append(layers, flatten), dense(init, sizes)...)
		return s
	}}, nil
}

// imageStack returns a stack with no layers, which turns rows of this layout into NHWC images.
func imageStack(l picture.Layout) stack {
	if l.ChannelsFirst {
		return stack{row: []int{l.Channels, l.Height, l.Width}, channelsFirst: true}
	}
	return stack{row: []int{l.Height, l.Width, l.Channels}}
}
