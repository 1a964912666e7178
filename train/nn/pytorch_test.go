package nn_test

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/format/safetensors"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/tape"
	"github.com/pdev/pdev/train/nn"
)

// reference holds the tensors that testdata/make_layers.py wrote.
type reference map[string]*eager.Tensor

func readReference() reference {
	content := expect.Must(os.ReadFile("testdata/layers.safetensors"))
	file, r := expect.Must(safetensors.Open(bytes.NewReader(content), int64(len(content)))), reference{}
	for _, info := range file.Tensors {
		var flat *eager.Tensor
		switch t := expect.Must(file.Read(info.Name)); t.DType {
		case safetensors.I64:
			flat = eager.FromSlice(expect.Must(safetensors.Values[int64](t)))
		case safetensors.Bool:
			flat = eager.FromSlice(expect.Must(safetensors.Values[bool](t)))
		default:
			flat = eager.FromSlice(expect.Must(safetensors.Values[float64](t)))
		}
		r[info.Name] = eager.NewContext().Reshape(flat, info.Shape...)
	}
	return r
}

func (r reference) under(prefix string) reference {
	found := reference{}
	for name, x := range r {
		if rest, ok := strings.CutPrefix(name, prefix); ok {
			found[rest] = x
		}
	}
	return found
}

// custom is a layer, if any, with a forward pass of the test's.
type custom struct {
	*nn.MultiheadAttention
	forward func(p *nn.Pass, x *eager.Tensor) *eager.Tensor
}

func (m custom) Forward(p *nn.Pass, x *eager.Tensor) *eager.Tensor { return m.forward(p, x) }

func (r reference) modules() map[string]nn.Module {
	init := nn.NewInitializer(1)
	init.DType = eager.Float64
	causal, cross := nn.NewMultiheadAttention(init, 6, 2), nn.NewMultiheadAttention(init, 6, 2)
	causal.Causal = true
	against := func(loss nn.Loss, target string) nn.Module {
		return custom{forward: func(p *nn.Pass, x *eager.Tensor) *eager.Tensor {
			return loss(p, x, parallel.Shard(p.Context, r[target]))
		}}
	}
	options := func(weights []float64, smoothing float64) nn.Loss {
		return nn.CrossEntropyWith(nn.CrossEntropyOptions{Weights: weights, Ignore: []int{-100}, Smoothing: smoothing})
	}
	return map[string]nn.Module{
		"linear":    nn.NewLinear(init, 4, 3),
		"embedding": nn.NewEmbedding(init, 6, 3),
		"conv":      nn.NewConv2D(init, 4, 6, [2]int{3, 2}, eager.ConvOptions{Stride: [2]int{2, 1}, Padding: [2]int{1, 0}, Dilation: [2]int{1, 2}, Groups: 2}),
		"pools":     nn.Sequential{nn.AvgPool2D{Window: [2]int{2, 2}, Stride: [2]int{1, 1}}, nn.MaxPool2D{Window: [2]int{2, 2}}},
		"batchnorm": nn.NewBatchNorm(init, 3),
		"layernorm": nn.NewLayerNorm(init, 6),
		"rmsnorm":   nn.NewRMSNorm(init, 6),
		"activations": nn.Sequential{
			nn.GELU{}, nn.SiLU{}, nn.Tanh{}, nn.GELU{Approximate: true}, nn.Sigmoid{}, nn.Func((*eager.Context).Softplus),
		},
		"causal": causal,
		"cross": custom{cross, func(p *nn.Pass, x *eager.Tensor) *eager.Tensor {
			return cross.Attend(p, x, parallel.Shard(p.Context, r["memory"]), parallel.Shard(p.Context, r["present"]))
		}},
		"cross-entropy": against(nn.CrossEntropy, "labels"),
		"ignored":       against(options(nil, 0), "padded"),
		"weighted":      against(options([]float64{0.5, 2, 1.25}, 0), "padded"),
		"smoothed":      against(options([]float64{0.5, 2, 1.25}, 0.2), "padded"),
		"binary":        against(nn.BinaryCrossEntropy, "targets"),
		"squared":       against(nn.MeanSquaredError, "targets"),
		"absolute":      against(nn.MeanAbsoluteError, "targets"),
		"huber":         against(nn.Huber(0.7), "targets"),
	}
}

func TestLayersAndLossesMatchPyTorch(t *testing.T) {
	all := readReference()
	expect.BothModes(t, func(t *testing.T, eagerly bool) {
		for _, devices := range []int{1, 2, 7} { // 5 rows leave two of 7 empty
			c := newContext(t, devices)
			for name, module := range all.modules() {
				t.Run(fmt.Sprintf("%s on %d", name, devices), func(t *testing.T) { compare(t, c, eagerly, module, all.under(name+"/")) })
			}
		}
	})
}

func compare(t *testing.T, c *eager.Context, eagerly bool, module nn.Module, want reference) {
	state := expect.Must(nn.StateDict(module))
	if len(state) != len(want.under("state/")) {
		t.Fatalf("the state has %d tensors, and PyTorch's %d", len(state), len(want.under("state/")))
	}
	for name, v := range state {
		expect.Must(0, c.Assign(v, want["state/"+name]))
	}
	state["x"] = eager.NewVariable("x", want["x"])
	names, vars := []string{"y"}, []*eager.Variable{}
	for name := range want.under("grad/") {
		names, vars = append(names, "grad/"+name), append(vars, state[name])
	}
	out, err := expect.Prepare(eagerly, func(c *eager.Context, _ []*eager.Tensor) ([]*eager.Tensor, error) {
		var y *eager.Tensor
		_, grads, err := tape.Gradient(c, vars, func(c *eager.Context) *eager.Tensor {
			y = module.Forward(nn.Training(c, nil), parallel.Shard(c, c.Read(state["x"])))
			return parallel.Sum(c, c.Sin(y))
		})
		return append([]*eager.Tensor{y}, grads...), err
	})(c)
	if err != nil {
		t.Fatal(err)
	}
	for name := range want.under("after/") {
		names, out = append(names, "after/"+name), append(out, c.Read(state[name]))
	}
	for i, name := range names {
		expect.Near(t, name, numbers(t, c, out[i]), numbers(t, c, want[name]), 1e-9)
	}
}
