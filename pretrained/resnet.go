package pretrained

import (
	"strconv"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/train/nn"
)

// resnet is the residual network of He et al. (2016).
func resnet() Architecture {
	return Architecture{Class: "ResNet", Prefix: "resnet", Images: true, Build: buildResNet}
}

func buildResNet(c *Config, s Source) Network {
	c.Require("num_channels", "3")
	c.Require("layer_type", `"basic"`, `"bottleneck"`)
	widths, depths := c.Counts("hidden_sizes", 256, 512, 1024, 2048), c.Counts("depths", 3, 4, 6, 3)
	if len(depths) != len(widths) {
		c.Fail("depths has %d stages, and hidden_sizes %d; correct it, or get the file again", len(depths), len(widths))
		return Network{}
	}
	activation, width := c.Activation("hidden_act", "relu"), c.Count("embedding_size", 64)

	stem := nn.Sequential{
		convolution(s.Body().In("embedder.embedder"), 3, width, 7, 2), activation,
		nn.MaxPool2D{Window: [2]int{3, 3}, Stride: [2]int{2, 2}, Padding: [2]int{1, 1}},
	}
	var stages []Block
	for stage, out := range widths {
		name := "encoder.stages." + strconv.Itoa(stage) + ".layers"
		stages = append(stages, s.Body().Blocks(name, depths[stage], func(i int, s Source) Block {
			in, stride := width, 1
			if i == 0 && (stage > 0 || c.Bool("downsample_in_first_stage", false)) {
				stride = 2
			}
			width = out
			return residual(c, s, in, out, stride, activation)
		}))
	}
	n := Network{Width: widths[len(widths)-1]}
	n.States = func(p *nn.Pass, b Batch) *eager.Tensor { return inOrder(stages)(p, b, stem.Forward(p, b.Images)) }
	n.Pool = func(p *nn.Pass, _ Batch, x *eager.Tensor) *eager.Tensor { return p.Mean(x, 1, 2) }
	if s.Task().HasLabels() {
		n.Head = s.Outputs("classifier.1", width, true)
	}
	return n
}

// residual adds two convolutions, or a bottleneck of three, to its input. As in transformers, only the sum has the
// activation of the settings, and the convolutions have ReLU between them.
func residual(c *Config, s Source, in, out, stride int, activation nn.Func) Block {
	var shortcut, branch nn.Sequential
	if in != out || stride != 1 {
		shortcut = convolution(s.In("shortcut"), in, out, 1, stride)
	}
	if c.Text("layer_type", "bottleneck") == "basic" {
		branch = nn.Sequential{
			convolution(s.In("layer.0"), in, out, 3, stride), nn.ReLU{}, convolution(s.In("layer.1"), out, out, 3, 1),
		}
	} else {
		first, second := 1, stride
		if c.Bool("downsample_in_bottleneck", false) {
			first, second = stride, 1
		}
		branch = nn.Sequential{
			convolution(s.In("layer.0"), in, out/4, 1, first), nn.ReLU{},
			convolution(s.In("layer.1"), out/4, out/4, 3, second), nn.ReLU{},
			convolution(s.In("layer.2"), out/4, out, 1, 1),
		}
	}
	return func(p *nn.Pass, _ Batch, x *eager.Tensor) *eager.Tensor {
		return activation.Forward(p, p.Add(branch.Forward(p, x), shortcut.Forward(p, x)))
	}
}

// convolution is one with batch normalization after it.
func convolution(s Source, in, out, window, stride int) nn.Sequential {
	o := eager.ConvOptions{Stride: [2]int{stride, stride}, Padding: [2]int{window / 2, window / 2}}
	return nn.Sequential{
		s.Conv2D("convolution", in, out, [2]int{window, window}, o, false), s.BatchNorm("normalization", out),
	}
}
