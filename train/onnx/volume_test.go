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

// volumes is a pool's geometry along depth, height and width.
type volumes struct{ size, taps, stride, before, after, out [3]int }

func drawVolumes(r *rapid.T) (v volumes) {
	for i := range 3 {
		v.taps[i], v.stride[i] = rapid.IntRange(1, 3).Draw(r, "taps"), rapid.IntRange(1, 2).Draw(r, "stride")
		v.size[i] = v.taps[i] + rapid.IntRange(0, 2).Draw(r, "slack")
		v.before[i], v.after[i] = rapid.IntRange(0, v.taps[i]-1).Draw(r, "before"), rapid.IntRange(0, v.taps[i]-1).Draw(r, "after")
		v.out[i] = (v.before[i]+v.size[i]+v.after[i]-v.taps[i])/v.stride[i] + 1
	}
	return v
}

func volumeOf(sides [3]int) int { return sides[0] * sides[1] * sides[2] }

// window returns the places, in order, that an element of the result covers.
func (v volumes) window(element int) (places []int) {
	coordinates := func(i int, sides [3]int) [3]int {
		return [3]int{i / sides[2] / sides[1] % sides[0], i / sides[2] % sides[1], i % sides[2]}
	}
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
			node("y = "+op+" x", attrs{"kernel_shape": v.taps[:], "strides": v.stride[:], "pads": append(v.before[:], v.after[:]...)}).
			output("y").load(t, onnx.WithParameters(func(string, bool) bool { return true }))
		wantClose(t, op, m.First(nn.Evaluation(c), nil), eager.FromSlice(want, batch, channels, v.out[0], v.out[1], v.out[2]), 1e-12, 1e-12)
		_, grads, err := tape.Gradient(c, []*eager.Variable{m.Parameters["x"].Variable}, func(c *eager.Context) *tensor { return c.Sum(m.First(nn.Evaluation(c), nil)) })
		wantClose(t, op+"'s gradient", c.Reshape(expect.Must(grads, err)[0], -1), eager.FromSlice(wantGrad), 1e-12, 1e-12)
	})
}
