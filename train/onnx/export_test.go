package onnx_test

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/elements"
	"github.com/pdev/pdev/internal/format/npy"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/train/models"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/onnx"
)

// wantExport compares a file with what it was exported from. If PDEV_ONNX_EXPORTS names a
// folder, it leaves the file and the call there, for testdata/check_exports.py.
func wantExport(t *testing.T, file []byte, x, want *tensor) *onnx.Model {
	t.Helper()
	m, err := loadBytes(file)
	if err != nil {
		t.Fatal(err)
	}
	wantClose(t, "the output", run(t, m, eager.NewContext(), tensors{"input": x})["output"], want, 1e-4, 1e-5)
	if folder := os.Getenv("PDEV_ONNX_EXPORTS"); folder != "" {
		var call bytes.Buffer
		expect.Must(0, npy.WriteArchive(&call,
			map[string]eager.Buffer{"input": expect.Must(elements.Of(x)), "output": expect.Must(elements.Of(want))}))
		name := filepath.Join(folder, filepath.Base(t.Name()))
		expect.Must(0, errors.Join(os.WriteFile(name+".onnx", file, 0o600),
			os.WriteFile(name+".npz", call.Bytes(), 0o600)))
	}
	return m
}

type formula = func(c *eager.Context, x *tensor) *tensor

func function(f formula) *eager.Function {
	return eager.NewFunction("f", func(c *eager.Context, in []*tensor) ([]*tensor, error) {
		return []*tensor{f(c, in[0])}, nil
	})
}

var freeRowsAndLength = onnx.ExportOptions{Axes: map[string]map[int]string{"input": {0: "rows", 1: "length"}}}

// exportedOps take [rows, length, 6].
func exportedOps() map[string]formula {
	type context = eager.Context
	whole := func(c *context, x *tensor) *tensor { return c.Cast(c.Scale(x, 9), eager.Int32) }
	each := func(fs ...formula) formula {
		return func(c *context, x *tensor) *tensor {
			var results []*tensor
			for _, f := range fs {
				results = append(results, f(c, x))
			}
			return c.Stack(0, results...)
		}
	}
	at := eager.FromSlice([]int32{4, 0, 2, 1}, 2, 2)
	return map[string]formula{
		"unary": each((*context).Neg, (*context).Abs, (*context).Sign, (*context).Floor, (*context).Round,
			(*context).Square, (*context).Exp,
			(*context).Expm1, (*context).Log1p, (*context).Erf, (*context).Sin, (*context).Cos, (*context).Tan,
			(*context).Asin, (*context).Acos,
			(*context).Atan, (*context).Sinh, (*context).Cosh, (*context).Tanh, (*context).Asinh, (*context).Atanh,
			(*context).StopGradient),
		"activations": each((*context).Relu, (*context).Sigmoid, (*context).Silu, (*context).Softplus, (*context).Gelu,
			(*context).GeluExact),
		"roots": func(c *context, x *tensor) *tensor {
			return each((*context).Sqrt, (*context).Rsqrt, (*context).Log, (*context).Acosh)(c, c.AddScalar(x, 2.5))
		},
		"binary": func(c *context, x *tensor) *tensor {
			y := c.AddScalar(random(1, 6), 2)
			return c.Stack(1, c.Sub(x, y), c.Div(x, y), c.Mod(x, y), c.Pow(y, x), c.Maximum(x, c.Neg(x)),
				c.Minimum(x, c.Neg(x)), c.BiasAdd(x, y),
				c.Clip(x, -0.2, 0.5), c.SigmoidCrossEntropy(x, c.Abs(x)))
		},
		"integers": func(c *context, x *tensor) *tensor {
			by := eager.FromSlice([]int32{1, -2, 3, -4, 5, 2})
			return c.Stack(0, c.Div(whole(c, x), by), c.Mod(whole(c, x), by), c.Pow(whole(c, x), c.Abs(by)))
		},
		"logic": func(c *context, x *tensor) *tensor {
			a, b := c.Less(x, number(0.3)), c.GreaterEqual(x, number(-0.2))
			return c.Stack(0, c.And(a, b), c.Or(c.Not(a), b), c.Xor(a, b), c.Where(a, b, c.Not(b)),
				c.NotEqual(c.Floor(x), number(0)),
				c.IsFinite(c.Log(x)), c.Greater(x, number(0)), c.LessEqual(x, number(0)))
		},
		"reductions": func(c *context, x *tensor) *tensor {
			return c.Add(c.Stack(0, c.Sum(x, 1), c.Mean(x, -2), c.Max(x, 1), c.Min(x, 1), c.LogSumExp(x, 1)),
				c.Add(c.Mean(x), c.SumLike(x, random(1, 6))))
		},
		"lines": func(c *context, x *tensor) *tensor {
			return c.Stack(0, c.CumSum(x, 1), c.Softmax(x, 0), c.LogSoftmax(x, -1))
		},
		"orders": func(c *context, x *tensor) *tensor {
			return c.Add(c.ArgSort(x, 1, true), c.ExpandDims(c.ArgMax(x, 1), 1))
		},
		"shapes": func(c *context, x *tensor) *tensor {
			parts := c.Split(c.Pad(c.Transpose(x, 1, -1, 0), 1, 1, 2), 1, 4, -1)
			y := c.Concat(1, parts[1], c.Slice(parts[0], 1, 1, 3), c.OnesLike(parts[0]))
			return c.Squeeze(c.ExpandDims(c.Flatten(c.BroadcastTo(y, 2, -1, 11, -1), 2), 0))
		},
		"indices": func(c *context, x *tensor) *tensor {
			picked := c.Gather(x, at, 2)
			return c.Stack(0, c.ScatterAdd(x, at, picked, 2), c.ScatterSet(x, at, c.Neg(picked), 2),
				c.ScatterMul(x, at, picked, 2),
				c.ScatterMax(x, at, c.Neg(picked), 2), c.OneHot(c.ArgMax(x, 2), 6, eager.Float32))
		},
		"more activations": func(c *context, x *tensor) *tensor {
			x = c.Scale(x, 5)
			return c.Stack(0, c.LeakyRelu(x, 0.2), c.PRelu(x, random(1, 6)), c.Elu(x, 0.5), c.Celu(x, 2), c.Selu(x),
				c.HardSigmoid(x), c.HardSwish(x), c.Mish(x), c.Softsign(x), c.Ceil(x), c.Fmod(x, number(-2)))
		},
		"truncation": func(c *context, x *tensor) *tensor {
			by := eager.FromSlice([]int32{1, -2, 3, -4, 5, 2})
			return c.Stack(0, c.DivTrunc(whole(c, x), by), c.Fmod(whole(c, x), by))
		},
		"more reductions": func(c *context, x *tensor) *tensor {
			return c.Stack(0, c.Prod(x, 2), c.Norm(x, -1), c.Cast(c.ArgMin(x, 2), eager.Float32))
		},
		"paths": func(c *context, x *tensor) *tensor {
			return c.Concat(2, c.Flip(x), c.StridedSlice(x, 2, 1, math.MaxInt, 2), c.StridedSlice(x, 2, -2, 0, -3),
				c.PadWith(x, 2, 2, 3, eager.PadReflect), c.PadWith(x, -1, 1, 0, eager.PadReplicate),
				c.PadWith(x, 2, 0, 4, eager.PadCircular), c.PadValue(x, 2, 1, 1, 7), c.Triu(x, 1), c.Tril(x, -2),
				c.Tile(x, 2), c.RepeatInterleave(x, 2, 3))
		},
		"indices along an axis": func(c *context, x *tensor) *tensor {
			top, places := c.TopK(x, 2, 2, false)
			weights := random(4, 2, 2)
			results := []*tensor{top, c.WeightedGather(x, at, weights, 2)}
			for how := range eager.CombineMin + 1 {
				results = append(results, c.PutAlong(x, places, c.Neg(top), 2, how))
			}
			return c.Concat(2, results...)
		},
		"indices for several axes": func(c *context, x *tensor) *tensor {
			rows, columns := c.Range(eager.Int64, 0, float64(x.Shape()[0]), 1), c.ArgMax(c.Sum(x, 2), 1)
			return c.IndexPut(x, c.Sin(c.Index(x, rows, columns)), eager.CombineAdd, rows, columns)
		},
		"einsum": func(c *context, x *tensor) *tensor { return c.Einsum("bqd,bkd,bke->beq", x, x, c.Sin(x)) },
		"resizing": func(c *context, x *tensor) *tensor {
			var results []*tensor
			for _, o := range []eager.ResizeOptions{
				{}, {Mode: eager.ResizeLinear}, {Mode: eager.ResizeCubic},
				{Mode: eager.ResizeLinear, AlignCorners: true},
				{Mode: eager.ResizeLinear, Antialias: true}, {Mode: eager.ResizeCubic, Antialias: true},
			} {
				results = append(results, c.Resize(c.Stack(3, x, c.Sin(x)), o, 2*x.Shape()[1], 4))
			}
			return c.PixelUnshuffle(c.PixelShuffle(c.Concat(3, results...), 2), 2)
		},
		"volumes": func(c *context, x *tensor) *tensor {
			x, filter := c.Reshape(c.Tile(x, 4), -1, 4, 3, 2, 1), random(5, 1, 1, 3, 2, 1)
			o := eager.ConvNDOptions{Stride: []int{2, 1, 1}, Padding: []int{1, 1, 0}}
			x = c.ConvTransposeND(c.ConvND(x, filter, o), filter, o, 1, 0, 0)
			pool := eager.PoolNDOptions{
				Window: []int{3, 2, 1}, Padding: []int{1, 0, 0}, CeilMode: true, SkipPadding: true,
			}
			return c.Add(c.MaxPoolND(x, pool), c.AvgPoolND(x, pool))
		},
		"sampling": func(c *context, x *tensor) *tensor {
			var results []*tensor
			for _, o := range []eager.GridOptions{
				{Mode: eager.ResizeLinear, AlignCorners: true},
				{Mode: eager.ResizeLinear, Padding: eager.GridReflection},
				{Mode: eager.ResizeCubic, Padding: eager.GridBorder},
			} {
				results = append(results, c.GridSample(c.Stack(3, x, c.Sin(x)), c.Scale(c.Slice(x, 2, 0, 2), 1.3), o))
			}
			return c.Stack(0, results...)
		},
		"spectra": func(c *context, x *tensor) *tensor {
			pairs := c.Stack(3, x, c.Sin(x))
			return c.Concat(2, c.FFT(pairs), c.IFFT(pairs), c.RFFT(x), c.Stack(3, c.IRFFT(pairs, 10), c.Tile(
				c.Slice(c.IRFFT(pairs, 11), 2, 6, 11), 2)))
		},
		"frames":     func(c *context, x *tensor) *tensor { return c.STFT(c.Flatten(x, 1), random(1, 5), 4, true) },
		"local norm": func(c *context, x *tensor) *tensor { return c.LocalResponseNorm(x, 4, 0.5, 0.75, 2) },
		"unpooling": func(c *context, x *tensor) *tensor {
			x = c.Stack(3, x, c.Sin(c.Scale(x, 5)))
			o := eager.PoolNDOptions{Window: []int{3, 2}, Stride: []int{1, 3}, Padding: []int{1, 0}, CeilMode: true}
			return c.MaxUnpool(c.MaxPoolND(x, o), c.MaxPoolIndices(x, o), x.Shape()[1], 6)
		},
		"affine grid": func(c *context, x *tensor) *tensor {
			return c.AffineGrid(c.Reshape(x, -1, 2, 3), true, 3, 4)
		},
		"regions": func(c *context, x *tensor) *tensor {
			x, images := c.Stack(3, x, c.Sin(x)), eager.FromSlice([]int32{0, 0})
			boxes := eager.FromSlice([]float32{0, 1, 4, 3, -2, 0.5, 3, 9}, 2, 4)
			o := eager.RoiOptions{Size: [2]int{2, 3}, Scale: 0.5, Samples: 2, Aligned: true}
			return c.Stack(0, c.RoiAlign(x, boxes, images, eager.RoiOptions{Size: [2]int{2, 3}}),
				c.RoiAlign(x, boxes, images, o))
		},
		"loss": func(c *context, x *tensor) *tensor {
			return c.SparseSoftmaxCrossEntropy(x, c.ArgMax(c.Abs(x), 2))
		},
		"products": func(c *context, x *tensor) *tensor {
			return c.MatMulT(c.MatMulT(x, x, false, true), x, true, false)
		},
		"attention": func(c *context, x *tensor) *tensor {
			return c.Attention(x, c.Neg(x), c.Sin(x), c.Greater(c.Transpose(c.Slice(x, 2, 0, 1), 0, 2, 1), number(0)),
				true)
		},
		"attention with a bias": func(c *context, x *tensor) *tensor {
			return c.Attention(x, c.Neg(x), c.Sin(x), c.Transpose(c.Slice(x, 2, 0, 1), 0, 2, 1), true)
		},
		"sizes as numbers": func(c *context, x *tensor) *tensor {
			rows, length := x.Shape()[0], x.Shape()[1]
			y := c.Reshape(c.Scale(x, 1/math.Sqrt(float64(length))), rows*length, 6)
			y = c.Add(c.Reshape(y, rows, 6*length), c.Range(eager.Float32, 0, float64(6*length), 1))
			return c.Div(c.Slice(y, 1, 6*length-4, 6*length), number(float32(rows)))
		},
	}
}

func TestExportedFunctionsHoldAtOtherSizes(t *testing.T) {
	for name, f := range exportedOps() {
		t.Run(name, func(t *testing.T) {
			var file bytes.Buffer
			if err := onnx.Export(&file, function(f), freeRowsAndLength, random(2, 1, 9, 6)); err != nil {
				t.Fatal(err)
			}
			x := random(3, 7, 11, 6)
			wantExport(t, file.Bytes(), x, f(eager.NewContext(), x))
		})
	}
}

func TestExportKeepsTheDigitsOfSmallAndLargeNumbers(t *testing.T) {
	x := floats(1e-8, -1e-8, 3e-5, -0.3, 0, 0.99, 40, 1.7e9, -1.7e9)
	mod := func(by float64) func(float64) float64 {
		return func(v float64) float64 { return math.Mod(math.Mod(v, by)+by, by) }
	}
	for name, k := range map[string]struct {
		f    formula
		want func(float64) float64
	}{
		"log1p":    {(*eager.Context).Log1p, math.Log1p},
		"expm1":    {(*eager.Context).Expm1, math.Expm1},
		"mod":      {func(c *eager.Context, x *tensor) *tensor { return c.Mod(x, number(60)) }, mod(60)},
		"negative": {func(c *eager.Context, x *tensor) *tensor { return c.Mod(x, number(-7)) }, mod(-7)},
		"small loss": {
			func(c *eager.Context, x *tensor) *tensor { return c.SigmoidCrossEntropy(x, c.OnesLike(x)) },
			func(v float64) float64 { return max(-v, 0) + math.Log1p(math.Exp(-math.Abs(v))) },
		},
	} {
		t.Run(name, func(t *testing.T) {
			var file bytes.Buffer
			expect.Must(0, onnx.Export(&file, function(k.f), onnx.ExportOptions{}, x))
			want := expect.Must(eager.ToSlice[float32](x))
			for i, v := range want {
				want[i] = float32(k.want(float64(v)))
			}
			m := wantExport(t, file.Bytes(), x, floats(want...))
			wantClose(t, "y", run(t, m, eager.NewContext(), tensors{"input": x})["output"], floats(want...), 2e-6, 0)
		})
	}
}

// padded runs an LSTM on sequences whose lengths it takes from their first numbers.
type padded struct{ *nn.LSTM }

func (m padded) Forward(p *nn.Pass, x *tensor) *tensor {
	lengths := p.Cast(p.Scale(p.Abs(p.Flatten(p.Slice(p.Slice(x, 1, 0, 1), 2, 0, 1), 0)), 3), eager.Int32)
	outputs, last := m.Run(p, x, lengths, nn.State{})
	return p.Add(p.Sum(outputs), p.Add(last.H, last.Cell))
}

func TestExportedModelsHoldAtOtherSizes(t *testing.T) {
	init, c := nn.NewInitializer(1), eager.NewContext()
	images, sequences := func(rows int) *tensor { return random(2, rows, 12, 12, 4) },
		func(rows int) *tensor { return random(2, rows, 4+rows, 6) }
	tokens := func(rows int) *tensor { return c.Cast(c.Scale(c.Abs(random(2, rows, 4+rows)), 19), eager.Int32) }
	built := func(d models.Description) nn.Module { return expect.Must(models.Build(d, 1)) }
	deep := nn.RecurrentOptions{Layers: 2, Bidirectional: true}
	rotating := nn.NewGroupedQueryAttention(init, 8, 4, 2)
	rotating.Causal, rotating.Rotary = true, &nn.Rotary{}
	for name, k := range map[string]struct {
		model nn.Module
		rows  func(int) *tensor
	}{
		"mlp": {built(models.Description{Kind: models.MLP, Input: []int{12, 12, 4}, Outputs: 3,
			Hidden: []int{8}}), images},
		"cnn": {built(models.Description{Kind: models.CNN, Input: []int{12, 12, 4}, Outputs: 3,
			Hidden: []int{8}, Channels: []int{4, 6}}), images},
		"gpt": {built(models.Description{Kind: models.GPT, Input: []int{16}, Outputs: 20, Width: 16, Heads: 2,
			Blocks: 2}), tokens},
		"resnet": {built(models.Description{Kind: models.ResNet, Input: []int{12, 12, 4}, Outputs: 3,
			Channels: []int{4, 6}}), images},
		"lstm":        {nn.NewLSTM(init, 6, 5, deep), sequences},
		"padded lstm": {padded{nn.NewLSTM(init, 6, 5, deep)}, sequences},
		"gru":         {nn.NewGRU(init, 6, 5, deep), sequences},
		"rnn": {nn.Sequential{
			nn.NewRNN(init, 6, 5, deep),
			&nn.RNN{RecurrentWeights: nn.NewRNN(init, 10, 3, nn.RecurrentOptions{}).RecurrentWeights, ReLU: true},
		}, sequences},
		"sequence layers": {nn.Sequential{
			nn.NewConv1D(init, 6, 8, 3, nn.Conv1DOptions{Padding: 1}), nn.NewRMSNorm(init, 8),
			nn.NewMultiheadAttention(init, 8, 2), nn.Dropout{Rate: 0.5},
			rotating,
		}, sequences},
		"image layers": {nn.Sequential{
			nn.NewConv2D(init, 4, 6, [2]int{3, 2},
				eager.ConvOptions{Stride: [2]int{2, 1}, Dilation: [2]int{1, 2}, Groups: 2}),
			nn.NewBatchNorm(init, 6), nn.NewGroupNorm(init, 2, 6),
			nn.AvgPool2D{Window: [2]int{2, 2}, Padding: [2]int{1, 0}},
			nn.NewConvTranspose2D(init, 6, 2, [2]int{3, 3},
				eager.ConvOptions{Stride: [2]int{2, 3}, Padding: [2]int{1, 0}}),
			nn.Upsample{Scale: 2, Bilinear: true}, nn.AdaptiveAvgPool2D{Size: [2]int{3, 5}},
			nn.AdaptiveMaxPool2D{Size: [2]int{2, 2}},
		}, images},
	} {
		t.Run(name, func(t *testing.T) {
			o, x := onnx.ExportOptions{}, k.rows(7)
			if x.Rank() < 4 {
				o = freeRowsAndLength
			}
			var file bytes.Buffer
			if err := onnx.ExportModel(&file, k.model, o, k.rows(2)); err != nil {
				t.Fatal(err)
			}
			m := wantExport(t, file.Bytes(), x, k.model.Forward(nn.Evaluation(c), x))
			var want []string
			for _, p := range expect.Must(nn.Parameters(k.model)) {
				want = append(want, p.Name)
			}
			if got := slices.Sorted(maps.Keys(m.Parameters)); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
				t.Errorf("the parameters are %v, want %v", got, want)
			}
		})
	}
}

func TestExportDescribesItsGraph(t *testing.T) {
	var file bytes.Buffer
	f := eager.NewFunction("f", func(c *eager.Context, in []*tensor) ([]*tensor, error) {
		return []*tensor{c.Mul(in[0], in[1]), c.Flatten(in[0], 0), in[1]}, nil
	})
	o := onnx.ExportOptions{Inputs: []string{"x"}, Outputs: []string{"y"}, Metadata: map[string]string{"author": "me"}}
	expect.Must(0, onnx.Export(&file, f, o, random(1, 2, 3), random(1, 3)))
	m := expect.Must(loadBytes(file.Bytes()))
	var got string
	for _, v := range slices.Concat(m.Inputs(), m.Outputs()) {
		got += fmt.Sprint(v.Name, " ", v, "; ")
	}
	if want := "x float32[batch 3]; input_1 float32[3]; y float32[batch 3]; output_1 float32[output_1_0]; " +
		"output_2 float32[3]; "; got != want || m.Metadata["author"] != "me" {
		t.Errorf("got %s and %v, want %s", got, m.Metadata, want)
	}
}

// mine has a built-in op's name, and must not be taken for that.
type mine struct{}

func (mine) Name() string                                 { return "Relu" }
func (mine) Infer(in []eager.Spec) ([]eager.Spec, error)  { return in, nil }
func (mine) Eval(_ *eager.Env, _, _ []eager.Buffer) error { return nil }

func TestExportRefusesWhatWouldNotHold(t *testing.T) {
	state := eager.NewVariable("calls", number(0))
	for want, f := range map[string]formula{
		"ops RandomUniformLike, Relu": func(c *eager.Context, x *tensor) *tensor {
			return c.Apply(mine{}, c.RandomUniformLike(ints(1, 2), x))[0]
		},
		`assigns the variable "calls"`: func(c *eager.Context, x *tensor) *tensor {
			_ = c.Assign(state, c.Sum(x)) // which also fails the trace
			return x
		},
		"other ops, as a loop in Go does, between rows = 4, length = 9 and rows = 4, length = 8": func(
			c *eager.Context, x *tensor) *tensor {
			for range x.Shape()[1] {
				x = c.Tanh(x)
			}
			return x
		},
		"a tensor that Go code makes": func(c *eager.Context, x *tensor) *tensor {
			return c.Add(x, random(1, x.Shape()[1], 1))
		},
		"by no simple rule": func(c *eager.Context, x *tensor) *tensor {
			return c.Slice(x, 1, 0, x.Shape()[1]/2)
		},
	} {
		var file bytes.Buffer
		expect.ErrorIs(t, onnx.Export(&file, function(f), freeRowsAndLength, random(2, 1, 9, 6)),
			errors.ErrUnsupported, want)
		if file.Len() > 0 {
			t.Errorf("%s: something was written", want)
		}
	}
	for name, rule := range map[string]func(n int) int{
		"a quarter":     func(n int) int { return n / 4 },
		"a floor":       func(n int) int { return max(n-8, 0) },
		"a ceiling":     func(n int) int { return min(n, 512) },
		"a late change": func(n int) int { return n + max(n-2000, 0) },
		"a lone row":    func(n int) int { return max(n, 2) },
	} {
		for _, limit := range []int{2050, math.MaxInt} {
			f := function(func(c *eager.Context, x *tensor) *tensor {
				if x.Shape()[1] > limit {
					return eager.Fail(errors.New("too long"))
				}
				return c.Scale(x, float64(rule(x.Shape()[1])))
			})
			err := onnx.Export(new(bytes.Buffer), f, freeRowsAndLength,
				eager.NewContext().Fill(eager.Float32, 0, 1, 11))
			if !errors.Is(err, errors.ErrUnsupported) {
				t.Errorf("%s, up to a length of %d: %v", name, limit, err)
			}
		}
	}
	identity := function(func(_ *eager.Context, x *tensor) *tensor { return x })
	for want, o := range map[string]onnx.ExportOptions{
		"given twice":         {Inputs: []string{"a"}, Outputs: []string{"a"}},
		"2 inputs are named":  {Inputs: []string{"a", "b"}},
		"and 2 are named":     {Outputs: []string{"a", "b"}},
		`axis 3 of "input"`:   {Axes: map[string]map[int]string{"input": {3: "n"}}},
		"has the sizes 1 and": {Axes: map[string]map[int]string{"input": {0: "n", 1: "n"}}},
	} {
		expect.Error(t, onnx.Export(new(bytes.Buffer), identity, o, random(2, 1, 9)), want)
	}
}
