package nn_test

import (
	"math"
	"slices"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/train/internal/batch"
	"github.com/pdev/pdev/train/nn"
)

func forward(m nn.Module, training bool, random *eager.Variable) expect.Body {
	return func(c *eager.Context, in []*eager.Tensor) ([]*eager.Tensor, error) {
		y := m.Forward(&nn.Pass{Context: c, Training: training, Random: random}, in[0])
		return []*eager.Tensor{y}, y.Err()
	}
}

func TestBatchNormSeesTheWholeBatch(t *testing.T) {
	expect.BothModes(t, func(t *testing.T, eagerly bool) {
		for _, mean := range []float32{0, 1 << 16} { // E[x²]-E[x]² would lose every digit to the second
			c, layer := newContext(t, 3), nn.NewBatchNorm(nn.NewInitializer(0), 1)
			x := parallel.Pack(c, eager.FromSlice([]float32{mean + 1, mean + 2, mean + 3}, 3, 1),
				eager.FromSlice([]float32{mean + 10}, 1, 1), eager.FromSlice([]float32{}, 0, 1))
			y := expect.Must(expect.Prepare(eagerly, forward(layer, true, nil))(c, x))[0]
			expect.Near(t, "output", numbers(t, c, y), []float64{-0.848528, -0.565685, -0.282843, 1.697056}, 1e-6)
			expect.Near(t, "running mean", numbers(t, c, c.Read(layer.RunningMean)),
				[]float64{0.4 + float64(mean)/10}, 1e-6+1e-8*float64(mean))
			expect.Near(t, "running variance", numbers(t, c, c.Read(layer.RunningVar)), []float64{2.566667}, 1e-6)
		}
	})
}

func TestBatchNormEvaluatesWithRunningStatisticsThatOneRowLeavesAlone(t *testing.T) {
	c, layer := newContext(t, 2), nn.NewBatchNorm(nn.NewInitializer(0), 1)
	expect.Must(0, c.Assign(layer.RunningMean, eager.FromSlice([]float32{1})))
	expect.Must(0, c.Assign(layer.RunningVar, eager.FromSlice([]float32{4})))
	x := parallel.Shard(c, eager.FromSlice([]float32{7}, 1, 1))
	expect.Near(t, "training", numbers(t, c, layer.Forward(nn.Training(c, nil), x)), []float64{0}, 0)
	expect.Near(t, "evaluation", numbers(t, c, layer.Forward(nn.Evaluation(c), x)), []float64{3}, 1e-5)
}

func TestDropoutDiffersByRowAndStepButNotByDevices(t *testing.T) {
	const rows, width = 5, 400
	ones := nn.NewInitializer(0).Fill(1, rows, width)
	var want []float64
	expect.BothModes(t, func(t *testing.T, eagerly bool) {
		for _, devices := range []int{1, 3, 7} {
			c, random := newContext(t, devices), nn.NewRandomState(7)
			step, x := expect.Prepare(eagerly, forward(nn.Dropout{Rate: 0.2}, true, random)), parallel.Shard(c, ones)
			got := slices.Concat(numbers(t, c, expect.Must(step(c, x))[0]), numbers(t, c, expect.Must(step(c, x))[0]))
			if want == nil {
				want = got
			}
			expect.Near(t, "masks", got, want, 0)
			evaluated := expect.Must(expect.Prepare(eagerly, forward(nn.Dropout{Rate: 0.2}, false, nil))(c, x))[0]
			expect.Near(t, "evaluation", numbers(t, c, evaluated), numbers(t, c, ones), 0)
		}
	})
	masks, dropped := slices.Collect(slices.Chunk(want, width)), 0.0
	slices.SortFunc(masks, slices.Compare)
	if len(slices.CompactFunc(masks, slices.Equal)) != 2*rows {
		t.Error("two rows have one mask")
	}
	for _, v := range want {
		if v == 0 {
			dropped++
		} else if v != 1.25 {
			t.Fatalf("an element is %v", v)
		}
	}
	expect.Near(t, "share dropped", []float64{dropped / float64(len(want))}, []float64{0.2}, 0.025) // 4 deviations
}

func TestAPieceDrawsItsRowsOfTheBatchEvenWithMergedAxes(t *testing.T) {
	c := newContext(t, 2)
	draw := func(first, rows int) []float64 {
		p := nn.Training(c, nn.NewRandomState(1))
		batch.Of(p).Piece = &batch.Piece{First: first, Rows: rows}
		return numbers(t, c, p.Uniform(c.Reshape(parallel.Shard(c, c.Fill(eager.Float32, 0, rows, 3, 5)), -1, 5)))
	}
	expect.Near(t, "draws", slices.Concat(draw(0, 3), draw(3, 1), draw(4, 3)), draw(0, 7), 0)
}

func TestALossWithNothingToCountIsZero(t *testing.T) {
	c := newContext(t, 2)
	loss := nn.CrossEntropyWith(nn.CrossEntropyOptions{Ignore: []int{-100}})
	got := loss(nn.Evaluation(c), parallel.Shard(c, c.Fill(eager.Float32, 1, 3, 2)),
		parallel.Shard(c, eager.FromSlice([]int32{-100, -100, -100})))
	expect.Near(t, "loss", numbers(t, c, got), []float64{0}, 0)
}

func TestBadInputIsAnError(t *testing.T) {
	c, init := newContext(t, 2), nn.NewInitializer(1)
	p := nn.Training(c, nil)
	column, vector := parallel.Shard(c, init.Fill(1, 3, 1)), parallel.Shard(c, init.Fill(1, 3))
	labels := parallel.Shard(c, eager.FromSlice([]int32{0, 0, 5}))
	sequences, images := parallel.Shard(c, init.Fill(1, 3, 2, 1)), parallel.Shard(c, init.Fill(1, 3, 2, 2, 1))
	run := func(lengths *eager.Tensor, first nn.State) *eager.Tensor {
		outputs, _ := nn.NewLSTM(init, 1, 2, nn.RecurrentOptions{}).Run(p, sequences, lengths, first)
		return outputs
	}
	for _, loss := range []nn.Loss{nn.MeanSquaredError, nn.MeanAbsoluteError, nn.BinaryCrossEntropy, nn.Huber(1)} {
		expect.Error(t, loss(p, column, vector).Err(), "reshape one")
		expect.Error(t, loss(p, nil, vector).Err(), "nil")
	}
	for want, x := range map[string]*eager.Tensor{
		"need the rank": p.WeightedMean(column, vector),
		"2 weights for 1": nn.CrossEntropyWith(nn.CrossEntropyOptions{Weights: []float64{1, 2}})(p,
			column, labels),
		"label 5": nn.CrossEntropyWith(nn.CrossEntropyOptions{Weights: []float64{1}})(p,
			column, labels),
		"smoothing":            nn.CrossEntropyWith(nn.CrossEntropyOptions{Smoothing: 2})(p, column, labels),
		"needs Pass.Random":    nn.Dropout{Rate: 0.5}.Forward(p, column),
		"dropout rate":         nn.Dropout{Rate: math.NaN()}.Forward(p, column),
		"a parameter is nil":   new(nn.Linear).Forward(p, column),
		"module 0":             nn.Sequential{nil}.Forward(p, column),
		"BatchNorm with [2]":   nn.NewBatchNorm(init, 2).Forward(p, column),
		"4 heads":              nn.NewMultiheadAttention(init, 6, 4).Forward(p, column),
		"[batch, time, width]": nn.NewMultiheadAttention(init, 6, 2).Attend(p, column, column, nil),
		"2 groups": nn.NewConv2D(init, 3, 4, [2]int{1, 1},
			eager.ConvOptions{Groups: 2}).Forward(p, column),
		`variable "weight"`:        nn.NewLinear(init, -2, 3).Forward(p, column),
		"3 groups do not divide 4": nn.NewGroupNorm(init, 3, 4).Forward(p, column),
		"GroupNorm with [4]":       nn.NewGroupNorm(init, 2, 4).Forward(p, column),
		"Conv1D takes":             nn.NewConv1D(init, 1, 1, 1, nn.Conv1DOptions{}).Forward(p, column),
		"output padding [0 1]": (&nn.ConvTranspose2D{Weight: nn.NewParameter("w", init.Fill(1, 1, 1, 1, 1)),
			OutputPadding: [2]int{0, 1}}).Forward(p, images),
		"leaves no pixel": nn.NewConvTranspose2D(init, 1, 1, [2]int{1, 1},
			eager.ConvOptions{Padding: [2]int{1, 1}}).Forward(p, images),
		"either a Scale":              nn.Upsample{}.Forward(p, images),
		"Upsample takes images":       nn.Upsample{Scale: 2}.Forward(p, column),
		"needs Bilinear":              nn.Upsample{Scale: 2, AlignCorners: true}.Forward(p, images),
		"gives sides from 1":          nn.AdaptiveMaxPool2D{}.Forward(p, images),
		"even depth":                  nn.Rotary{}.Forward(p, column),
		"3 key heads must divide":     nn.NewGroupedQueryAttention(init, 8, 4, 3).Forward(p, sequences),
		"EmbeddingBag takes integers": nn.NewEmbeddingBag(init, 9, 2, eager.ReduceSum).Forward(p, labels),
		"only in the mode ReduceSum":  nn.NewEmbeddingBag(init, 9, 2, eager.ReduceMax).Weighted(p, labels, column),
		"positive width":              nn.NewLSTM(init, 1, 0, nn.RecurrentOptions{}).Forward(p, sequences),
		"takes [batch, time, inputs]": nn.NewGRU(init, 1, 2, nn.RecurrentOptions{}).Forward(p, column),
		"the length 5":                run(labels, nn.State{}),
		"lengths are integers":        run(vector, nn.State{}),
		"state is [1, batch, width]":  run(nil, nn.State{H: column}),
	} {
		expect.Error(t, x.Err(), want)
	}
}

func TestInitializationHasPyTorchsDistributions(t *testing.T) {
	c, init := eager.NewContext(), nn.NewInitializer(1)
	for name, want := range map[string]struct {
		parameter           *nn.Parameter
		deviation, kurtosis float64
	}{
		"linear": {nn.NewLinear(init, 100, 400).Weight, 0.1 / math.Sqrt(3), 1.8},
		"bias":   {nn.NewLinear(init, 4, 40000).Bias, 0.5 / math.Sqrt(3), 1.8},
		"conv": {nn.NewConv2D(init, 8, 400, [2]int{5, 5}, eager.ConvOptions{Groups: 2}).Weight,
			0.1 / math.Sqrt(3), 1.8},
		"attention": {nn.NewMultiheadAttention(init, 128, 4).InProjWeight, 1.0 / 16, 1.8},
		"embedding": {nn.NewEmbedding(init, 400, 400).Weight, 1, 3},
	} {
		z := c.Scale(c.Read(want.parameter.Variable), 1/want.deviation)
		moments := c.Stack(0, c.Mean(z), c.Mean(c.Square(z)), c.Scale(c.Mean(c.Square(c.Square(z))), 1/want.kurtosis))
		expect.Near(t, name, numbers(t, c, moments), []float64{0, 1, 1}, 0.03)
	}
	draw := func(seed uint64) []float64 { return numbers(t, c, nn.NewInitializer(seed).Normal(1, 5)) }
	if !slices.Equal(draw(1), draw(1)) || slices.Equal(draw(1), draw(2)) {
		t.Error("the values do not follow from the seed")
	}
}

func TestGroupNormFollowsItsDefinitionOnFewPixelsAndOnMany(t *testing.T) {
	const samples, groups, width = 3, 2, 16
	for _, pixels := range []int{1, 6, 40} {
		x, want := make([]float64, samples*pixels*groups*width), make([]float64, samples*pixels*groups*width)
		sums, squares := make([]float64, samples*groups), make([]float64, samples*groups)
		groupOf := func(i int) int { return i/(pixels*groups*width)*groups + i/width%groups }
		for i := range x {
			x[i] = math.Sin(float64(i * i))
			sums[groupOf(i)], squares[groupOf(i)] = sums[groupOf(i)]+x[i], squares[groupOf(i)]+x[i]*x[i]
		}
		for i, n := 0, float64(pixels*width); i < len(x); i++ {
			mean, channel := sums[groupOf(i)]/n, i%(groups*width)
			want[i] = (x[i]-mean)/math.Sqrt(squares[groupOf(i)]/n-mean*mean+1e-5)*x[channel] + x[groups*width+channel]
		}
		layer := &nn.GroupNorm{Groups: groups, Eps: 1e-5,
			Weight: nn.NewParameter("weight", eager.FromSlice(x[:groups*width])),
			Bias:   nn.NewParameter("bias", eager.FromSlice(x[groups*width:][:groups*width]))}
		expect.BothModes(t, func(t *testing.T, eagerly bool) {
			c := newContext(t, 4)
			y := expect.Must(expect.Prepare(eagerly, forward(layer, true, nil))(c,
				parallel.Shard(c, eager.FromSlice(x, samples, pixels, groups*width))))[0]
			expect.Near(t, "output", numbers(t, c, y), want, 1e-12)
		})
	}
}
