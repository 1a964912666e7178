package models

import (
	"fmt"
	"math"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/format"
	"github.com/pdev/pdev/train/nn"
)

// FlattenNCHW is the [Description.Flatten] of a CNN that exchanges its weights with PyTorch.
const FlattenNCHW = "nchw"

func completeCNN(d *Description) {
	d.Hidden = orDefault(d.Hidden, 128)
	if len(d.Channels) == 0 {
		d.Channels = []int{32, 64}
	}
}

func designCNN(d Description) (design, error) {
	s := stack{row: imageShape(d.Input)}
	if s.row == nil {
		return design{}, fmt.Errorf("a cnn needs images, [height, width] or [height, width, channels], and a row is %v; try the mlp", d.Input)
	}
	height, width, channels := s.row[0], s.row[1], s.row[2]
	least := 1 << min(len(d.Channels), 30) // each pooling halves the image
	if s.channelsFirst = height < min(least, 4) && channels >= least; s.channelsFirst {
		channels, height, width = height, width, channels
	}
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

// imageShape returns a row's shape with three axes, or nil if it is no image. A
// vector is a grey image if its length is a square.
func imageShape(row []int) []int {
	switch len(row) {
	case 1:
		if side := int(math.Sqrt(float64(row[0]))); side*side == row[0] {
			return []int{side, side, 1}
		}
	case 2:
		return []int{row[0], row[1], 1}
	case 3:
		return slices.Clone(row)
	}
	return nil
}
