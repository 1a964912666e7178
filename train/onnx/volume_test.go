package onnx_test

import (
	"math"
	"testing"

	"pgregory.net/rapid"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/tape"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/onnx"
)

// volumes is a window's geometry along depth, height and width.
type volumes struct{ size, taps, stride, before, after, out [3]int }

func drawVolumes(r *rapid.T) (v volumes) {
	for i := range 3 {
		v.taps[i], v.stride[i] = rapid.IntRange(1, 3).Draw(r, "taps"), rapid.IntRange(1, 2).Draw(r, "stride")
		v.size[i] = v.taps[i] + rapid.IntRange(0, 2).Draw(r, "slack")
		v.before[i], v.after[i] = rapid.IntRange(0, v.taps[i]-1).Draw(r, "before"),
			rapid.IntRange(0, v.taps[i]-1).Draw(r, "after")
		v.out[i] = (v.before[i]+v.size[i]+v.after[i]-v.taps[i])/v.stride[i] + 1
	}
	return v
}

func volumeOf(sides [3]int) int { return sides[0] * sides[1] * sides[2] }

func coordinates(i int, sides [3]int) [3]int {
	return [3]int{i / sides[2] / sides[1] % sides[0], i / sides[2] % sides[1], i % sides[2]}
}

// window returns the places, in order, that an element of the result covers.
func (v volumes) window(element int) (places []int) {
	for tap := range volumeOf(v.taps) {
		place, inside := element/volumeOf(v.out), true
		for i, offset := range coordinates(tap, v.taps) {
			at := coordinates(element, v.out)[i]*v.stride[i] + offset - v.before[i]
			place, inside = place*v.size[i]+at, inside && at >= 0 && at < v.size[i]
		}
		if inside {
			places = append(places, place)
		}
	}
	return places
}

// The few values make ties, whose gradient goes to the first element, as in PyTorch.
func TestPoolsOfVolumesFollowTheirDefinition(t *testing.T) {
	const batch, channels = 2, 3
	c := eager.NewContext()
	rapid.Check(t, func(r *rapid.T) {
		v, op := drawVolumes(r), rapid.SampledFrom([]string{"MaxPool", "AveragePool"}).Draw(r, "op")
		x := make([]float64, batch*channels*volumeOf(v.size))
		for i := range x {
			x[i] = math.Round(2 * math.Sin(float64(i*i)))
		}
		want, wantGrad := make([]float64, batch*channels*volumeOf(v.out)), make([]float64, len(x))
		for i := range want {
			places := v.window(i)
			for op == "MaxPool" && len(places) > 1 {
				if x[places[0]] >= x[places[1]] {
					places[1] = places[0]
				}
				places = places[1:]
			}
			for _, place := range places {
				want[i] += x[place] / float64(len(places))
				wantGrad[place] += 1 / float64(len(places))
			}
		}
		m := newGraph().stored("x", eager.FromSlice(x, batch, channels, v.size[0], v.size[1], v.size[2])).
			node("y = "+op+" x",
				attrs{"kernel_shape": v.taps[:], "strides": v.stride[:], "pads": append(v.before[:], v.after[:]...)}).
			output("y").load(t, onnx.WithParameters(func(string, bool) bool { return true }))
		wantClose(t, op, m.First(nn.Evaluation(c), nil),
			eager.FromSlice(want, batch, channels, v.out[0], v.out[1], v.out[2]), 1e-12, 1e-12)
		_, grads, err := tape.Gradient(c, []*eager.Variable{m.Parameters["x"].Variable},
			func(c *eager.Context) *tensor {
				return c.Sum(m.First(nn.Evaluation(c), nil))
			})
		wantClose(t, op+"'s gradient", c.Reshape(expect.Must(grads, err)[0], -1), eager.FromSlice(wantGrad), 1e-12,
			1e-12)
	})
}

func TestTransposedConvolutionsOfVolumesFollowTheirDefinition(t *testing.T) {
	const batch, groups, inputs, outputs = 2, 2, 2, 3 // the channels are for each group
	c := eager.NewContext()
	rapid.Check(t, func(r *rapid.T) {
		v := drawVolumes(r)
		var dilation, extra [3]int
		for i := range 3 {
			dilation[i], extra[i] = rapid.IntRange(1, 2).Draw(r, "dilation"),
				rapid.IntRange(0, v.stride[i]-1).Draw(r, "extra")
			v.out[i] = (v.size[i]-1)*v.stride[i] + (v.taps[i]-1)*dilation[i] + 1 - v.before[i] - v.after[i] + extra[i]
		}
		x, w := random(1, batch, groups*inputs, v.size[0], v.size[1], v.size[2]),
			random(2, groups*inputs, outputs, v.taps[0], v.taps[1], v.taps[2])
		want, weights := make([]float32, batch*groups*outputs*volumeOf(v.out)), expect.Must(eager.ToSlice[float32](w))
		for i, element := range expect.Must(eager.ToSlice[float32](x)) {
			channel, each := i/volumeOf(v.size), outputs*volumeOf(v.taps)
			for k, weight := range weights[channel%(groups*inputs)*each:][:each] {
				place, inside := channel/inputs*outputs+k/volumeOf(v.taps), true
				for axis, tap := range coordinates(k, v.taps) {
					at := coordinates(i, v.size)[axis]*v.stride[axis] + tap*dilation[axis] - v.before[axis]
					place, inside = place*v.out[axis]+at, inside && at >= 0 && at < v.out[axis]
				}
				if inside {
					want[place] += element * weight
				}
			}
		}
		m := newGraph().input("x", eager.Float32, x.Shape()...).stored("w", w).node("y = ConvTranspose x w", attrs{
			"group": groups, "strides": v.stride[:], "dilations": dilation[:], "output_padding": extra[:],
			"pads": append(v.before[:], v.after[:]...),
		}).output("y").load(t)
		wantClose(t, "y", run(t, m, c, tensors{"x": x})["y"],
			eager.FromSlice(want, batch, groups*outputs, v.out[0], v.out[1], v.out[2]), 1e-5, 1e-5)
	})
}
