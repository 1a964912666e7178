package nn_test

import (
	"bytes"
	"fmt"
	"maps"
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
	nn.Module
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
		"conv": nn.NewConv2D(init, 4, 6, [2]int{3, 2},
			eager.ConvOptions{Stride: [2]int{2, 1}, Padding: [2]int{1, 0}, Dilation: [2]int{1, 2}, Groups: 2}),
		"pools": nn.Sequential{nn.AvgPool2D{Window: [2]int{2, 2}, Stride: [2]int{1, 1}},
			nn.MaxPool2D{Window: [2]int{2, 2}}},
		"batchnorm": nn.NewBatchNorm(init, 3),
		"layernorm": nn.NewLayerNorm(init, 6),
		"rmsnorm":   nn.NewRMSNorm(init, 6),
		"activations": nn.Sequential{
			nn.GELU{}, nn.SiLU{}, nn.Tanh{}, nn.GELU{Approximate: true}, nn.Sigmoid{},
			nn.Func((*eager.Context).Softplus),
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

func (r reference) moreModules() map[string]nn.Module {
	init := nn.NewInitializer(1)
	init.DType = eager.Float64
	transposed := nn.NewConvTranspose2D(init, 4, 6, [2]int{3, 2}, eager.ConvOptions{
		Stride: [2]int{2, 1}, Padding: [2]int{1, 0}, Dilation: [2]int{1, 2}, Groups: 2,
	})
	transposed.OutputPadding = [2]int{1, 1}
	grouped := nn.NewGroupedQueryAttention(init, 8, 4, 2)
	grouped.Causal, grouped.Rotary = true, &nn.Rotary{}
	both, stacked := nn.RecurrentOptions{Bidirectional: true}, nn.RecurrentOptions{Layers: 2, Bidirectional: true}
	lstm, gru, weighted := nn.NewLSTM(init, 2, 3, both), nn.NewGRU(init, 2, 3,
		both), nn.NewEmbeddingBag(init, 6, 3, eager.ReduceSum)
	for _, weights := range []nn.RecurrentWeights{lstm.RecurrentWeights, gru.RecurrentWeights} {
		maps.DeleteFunc(weights, func(name string, _ *nn.Parameter) bool { return strings.HasPrefix(name, "bias") })
	}
	rectified := nn.NewRNN(init, 2, 3, nn.RecurrentOptions{})
	rectified.ReLU = true
	modules := map[string]nn.Module{
		"transposed":       transposed,
		"groupnorm":        nn.NewGroupNorm(init, 2, 4),
		"groupnorm-rows":   nn.NewGroupNorm(init, 2, 6),
		"batchnorm-rows":   nn.NewBatchNorm(init, 3),
		"nearest":          nn.Upsample{Scale: 2},
		"nearest-to-size":  nn.Upsample{Size: [2]int{7, 3}},
		"bilinear":         nn.Upsample{Size: [2]int{7, 3}, Bilinear: true},
		"aligned":          nn.Upsample{Size: [2]int{1, 7}, Bilinear: true, AlignCorners: true},
		"adaptive-mean":    nn.AdaptiveAvgPool2D{Size: [2]int{3, 2}},
		"adaptive-mean-up": nn.AdaptiveAvgPool2D{Size: [2]int{2, 6}},
		"global-mean":      nn.AdaptiveAvgPool2D{Size: [2]int{1, 1}},
		"adaptive-max":     nn.AdaptiveMaxPool2D{Size: [2]int{3, 3}},
		"conv1d": nn.NewConv1D(init, 4, 6, 3,
			nn.Conv1DOptions{Stride: 2, Padding: 1, Dilation: 2, Groups: 2}),
		"lstm":            lstm,
		"gru":             gru,
		"lstm-stacked":    r.withState(nn.NewLSTM(init, 2, 2, stacked)),
		"gru-stacked":     r.withState(nn.NewGRU(init, 2, 2, stacked)),
		"rnn-stacked":     r.withState(nn.NewRNN(init, 2, 2, stacked)),
		"rnn-relu":        rectified,
		"rotary":          nn.Rotary{},
		"interleaved":     nn.Rotary{Base: 50, Interleaved: true},
		"grouped-queries": grouped,
		"weighted-bag": custom{weighted, func(p *nn.Pass, ids *eager.Tensor) *eager.Tensor {
			return weighted.Weighted(p, ids, parallel.Shard(p.Context, r["bag-weights"]))
		}},
	}
	for name, mode := range map[string]eager.Reduction{
		"sum": eager.ReduceSum, "mean": eager.ReduceMean, "max": eager.ReduceMax,
	} {
		padded := nn.NewEmbeddingBag(init, 6, 3, mode)
		padded.Padding = []int{0}
		modules["bag-"+name], modules["padded-bag-"+name] = nn.NewEmbeddingBag(init, 6, 3, mode), padded
	}
	return modules
}

type recurrentLayer interface {
	nn.Module
	Run(p *nn.Pass, x, lengths *eager.Tensor, first nn.State) (*eager.Tensor, nn.State)
}

// withState is with_state of make_layers.py.
func (r reference) withState(layer recurrentLayer) nn.Module {
	return custom{layer, func(p *nn.Pass, x *eager.Tensor) *eager.Tensor {
		h := p.Squeeze(p.Slice(x, 1, 0, 1), 1)
		h = p.Stack(0, h, p.Neg(h), p.Scale(h, 0.5), p.Scale(h, 2))
		outputs, last := layer.Run(p, x, parallel.Shard(p.Context, r["lengths"]), nn.State{H: h, Cell: p.Cos(h)})
		parts := []*eager.Tensor{p.Flatten(outputs, 1), p.Flatten(p.Transpose(last.H, 1, 0, 2), 1)}
		if last.Cell != nil {
			parts = append(parts, p.Flatten(p.Transpose(last.Cell, 1, 0, 2), 1))
		}
		return p.Concat(1, parts...)
	}}
}

func TestLayersAndLossesMatchPyTorch(t *testing.T) {
	all := readReference()
	expect.BothModes(t, func(t *testing.T, eagerly bool) {
		for _, devices := range []int{1, 2, 7} { // 5 rows leave two of 7 empty
			c := newContext(t, devices)
			modules := all.modules()
			maps.Copy(modules, all.moreModules())
			for name, module := range modules {
				t.Run(fmt.Sprintf("%s on %d", name, devices), func(t *testing.T) {
					compare(t, c, eagerly, module, all.under(name+"/"))
				})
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
