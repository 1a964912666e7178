package bench

import (
	"encoding/json"
	"fmt"
	"hash/crc32"
	"maps"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/pdev/pdev/bench/internal/everyday"
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/train"
	"github.com/pdev/pdev/train/nn"
)

// twin is what testdata/make_twins.py found for a model in PyTorch.
type twin struct {
	Batch   int
	Float64 bool
	Names   uint32
	Flops   float64
	Losses  []float64
}

// formula returns a function of the fractions of make_twins.py.
func formula[T eager.Element](name string, shape []int, f func(float32) T) *eager.Tensor {
	values, start := make([]T, eager.Spec{Shape: shape}.Size()), crc32.ChecksumIEEE([]byte(name))
	for i := range values {
		x := (uint32(i) + start) * 2654435761
		x = (x ^ x>>15) * 2246822519
		values[i] = f(float32((x^x>>13)>>8) / (1 << 24))
	}
	return eager.Borrow(expect.Must(eager.BufferOf(values, shape...)))
}

func twinWeight(name string, shape []int) *eager.Tensor {
	divisor, centre := float32(8), float32(0)
	if len(shape) > 1 {
		divisor = float32(math.Sqrt(float64(eager.Spec{Shape: shape[1:]}.Size())))
	} else if strings.HasSuffix(name, "weight") {
		centre = 1
	}
	return formula(name, shape, func(x float32) float32 { return (2*x-1)/divisor + centre })
}

func twinField(index int, like *eager.Tensor) *eager.Tensor {
	name := fmt.Sprint("field ", index)
	if like.DType().IsFloat() {
		return formula(name, like.Shape(), func(x float32) float32 { return x })
	}
	return formula(name, like.Shape(), func(x float32) int32 {
		if like.Rank() == 1 || x <= 0.1 {
			return int32(2 * x)
		}
		return int32(4096 * x)
	})
}

func TestEverydayModelsGiveTheirTwinsLosses(t *testing.T) {
	if testing.Short() {
		t.Skip("the models are of full size")
	}
	var twins map[string]twin
	expect.Must(0, json.Unmarshal(expect.Must(os.ReadFile("testdata/twins.json")), &twins))
	for _, w := range everyday.Workloads() {
		t.Run(w.Name, func(t *testing.T) { checkTwin(t, w, twins[w.Name]) })
	}
}

func checkTwin(t *testing.T, w everyday.Workload, want twin) {
	dev := expect.Must(parallel.New(parallel.Config{Devices: 2}))
	defer dev.Close()
	init := nn.NewInitializer(0)
	init.DType = eager.Float32
	if want.Float64 {
		init.DType = eager.Float64
	}
	c, model, fields := dev.Context(), w.New(init), w.Rows(newRandom(), 2)
	if bert, ok := model.(*everyday.Bert); ok {
		bert.Dropout = 0
	}
	state, trainable := expect.Must(nn.StateDict(model)), expect.Must(nn.Trainable(model))
	names := strings.Join(slices.Sorted(maps.Keys(state)), " ")
	if crc32.ChecksumIEEE([]byte(names)) != want.Names || w.Batch != want.Batch {
		t.Fatalf("the batch of %d or the names are not PyTorch's: %s", w.Batch, names)
	}
	// PyTorch does not count attention, which is under a twentieth of the work, or an LSTM.
	if flops := model.Cost().Forward(); w.Name != "lstm" && (flops < want.Flops || flops > 1.06*want.Flops) {
		t.Errorf("a row takes %v operations, and PyTorch counts %v", flops, want.Flops)
	}
	asWanted := func(x *eager.Tensor) *eager.Tensor {
		if want.Float64 && x.DType().IsFloat() {
			return c.Cast(x, eager.Float64)
		}
		return x
	}
	for name, v := range state {
		if slices.Contains(trainable, v) {
			expect.Must(0, c.Assign(v, asWanted(twinWeight(name, v.Shape()))))
		}
	}
	for i, like := range fields {
		fields[i] = asWanted(twinField(i, like))
	}
	if w.Name == "bert" { // whose rows have no padding
		fields[0] = c.AddScalar(fields[0], 1)
	}
	trainer, last := expect.Must(train.New(dev, model, w.Config(model))), len(fields)-1
	losses := []float64{expect.Must(trainer.Step(fields...)), expect.Must(trainer.Step(fields...))}
	evaluate := eager.NewFunction("evaluate", func(c *eager.Context, in []*eager.Tensor) ([]*eager.Tensor, error) {
		p := nn.Evaluation(c)
		return []*eager.Tensor{nn.CrossEntropy(p, model.Logits(p, in[:last]), in[last])}, nil
	})
	losses = append(losses, expect.Must(expect.Must(c.Call(evaluate, fields...))[0].Item()))
	expect.Near(t, "the first loss", losses[:1], want.Losses[:1], 2e-5)
	// The fall in the loss tests the gradient. A ReLU that rounds to the other side of 0 changes it a little.
	fall := want.Losses[0] - want.Losses[1]
	expect.Near(t, "the later losses", losses[1:], want.Losses[1:], 0.002*fall+2e-6)
}
