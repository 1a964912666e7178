package train_test

import (
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/internal/testing/testenv"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/train"
	"github.com/pdev/pdev/train/models"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/optim"
	"pgregory.net/rapid"
)

func TestABadLabelIsNamedWithItsRowAndChangesNothing(t *testing.T) {
	expect.BothModes(t, func(t *testing.T, eagerly bool) {
		for _, label := range []int32{12, -1} {
			model := stateful(1)
			model[len(model)-1] = nn.NewLinear(nn.NewInitializer(1), 8, 10)
			before, twin := weights(model), slices.Clone(model)
			trainer := expect.Must(train.New(newDevice(t, 3), twin, train.Config{Eager: eagerly}))
			x, _ := blobTensors(6, 1)
			_, err := trainer.Step(x, eager.FromSlice([]int32{0, 1, 2, 3, label, 5}))
			expect.Error(t, err, "step 1", fmt.Sprint("label ", label), "row 4")
			expect.Near(t, "weights", weights(model), before, 0)
		}
	})
}

func TestAFailedStepLeavesNoTrace(t *testing.T) {
	expect.BothModes(t, func(t *testing.T, eagerly bool) {
		for _, pieces := range []int{1, 3} {
			x, y := blobTensors(6, 1)
			poisoned := expect.Must(eager.ToSlice[float32](x))
			poisoned[23] = float32(math.NaN()) // in the last piece
			cfg := train.Config{Eager: eagerly, Accumulate: pieces, Schedule: optim.Warmup{Steps: 5}}
			model, twin := stateful(1), stateful(1)
			trainer, unbroken := expect.Must(train.New(newDevice(t, 2), model, cfg)),
				expect.Must(train.New(newDevice(t, 2), twin, cfg))
			expect.Must(trainer.Step(x, y))
			_, err := trainer.Step(eager.FromSlice(poisoned, 6, 4), y)
			if expect.Error(t, err, "step 2", "loss is not finite"); !errors.Is(err, train.ErrNonFinite) {
				t.Errorf("%v is not ErrNonFinite", err)
			}
			expect.Must(trainer.Step(x, y))
			expect.Must(unbroken.Step(x, y))
			expect.Must(unbroken.Step(x, y))
			expect.Near(t, "weights", weights(model), weights(twin), 0)
		}
	})
}

func TestAGradientTooLargeToClipStopsTheStep(t *testing.T) {
	expect.BothModes(t, func(t *testing.T, eagerly bool) {
		w := nn.NewParameter("w", eager.Scalar[float32](1))
		objective := func(p *nn.Pass, f []*eager.Tensor) *eager.Tensor {
			return parallel.Mean(p.Context, p.Mul(f[0], w.Value(p)))
		}
		trainer := expect.Must(train.New(nil, w, train.Config{Eager: eagerly, Clip: 1, Objective: objective}))
		_, err := trainer.Step(eager.FromSlice([]float32{1e25}))
		expect.Error(t, err, "step 1", "norm is not finite")
	})
}

// mixedLoss has two weighted means with totals of their own, a plain one and a penalty.
func mixedLoss(penalized *nn.Parameter) nn.Loss {
	weighted := nn.CrossEntropyWith(nn.CrossEntropyOptions{Weights: []float64{3, 1, 0.5}, Ignore: []int{1}})
	return func(p *nn.Pass, logits, labels *eager.Tensor) *eager.Tensor {
		rows := p.WeightedMean(p.Mean(p.Square(logits), 1), p.Cast(labels, eager.Float32))
		weight := p.IdentityN(penalized.Value(p), logits)[0] // still shared, though it has met the rows
		penalty := parallel.Sum(p.Context, p.Square(weight))
		return p.Add(p.Add(weighted(p, logits, labels), nn.CrossEntropy(p, logits, labels)),
			p.Scale(p.Add(rows, penalty), 0.1))
	}
}

func TestAccumulationAndDevicesDoNotChangeTheResult(t *testing.T) {
	devices := []*parallel.Device{nil, newDevice(t, 1), newDevice(t, 2), newDevice(t, 5)}
	rapid.Check(t, func(r *rapid.T) {
		seed := rapid.Uint64().Draw(r, "seed")
		x, y := blobTensors(rapid.IntRange(1, 12).Draw(r, "rows"), seed)
		steps := func(dev *parallel.Device, cfg train.Config) []float64 {
			model := classifier(seed, nn.Dropout{Rate: 0.3}, nn.Dropout{Rate: 0.1})
			cfg.Optimizer, cfg.Clip, cfg.Loss = optim.SGD{Rate: 0.1,
				Momentum: 0.5}, 1, mixedLoss(model[0].(*nn.Linear).Weight)
			trainer := expect.Must(train.New(dev, model, cfg))
			return append([]float64{expect.Must(trainer.Step(x, y)), expect.Must(trainer.Step(x, y))},
				weights(model)...)
		}
		want := steps(nil, train.Config{Eager: true})
		got := steps(rapid.SampledFrom(devices).Draw(r, "device"), train.Config{
			Eager: rapid.Bool().Draw(r, "eager"), Accumulate: rapid.IntRange(1, 6).Draw(r, "pieces"),
		})
		for i := range want {
			if !(math.Abs(got[i]-want[i]) < 1e-5) {
				r.Fatalf("value %d is %v, want %v", i, got[i], want[i])
			}
		}
	})
}

func TestFrozenAndUnusedParametersStay(t *testing.T) {
	expect.BothModes(t, func(t *testing.T, eagerly bool) {
		init := nn.NewInitializer(1)
		model := &struct {
			nn.Sequential
			Unused *nn.Linear
		}{classifier(1), nn.NewLinear(init, 2, 2)}
		check(t, nn.Freeze(model.Sequential[0], true))
		frozen, unused, trained := weights(model.Sequential[0]), weights(model.Unused), weights(model.Sequential[2])
		cfg := train.Config{Eager: eagerly, Accumulate: 2, Optimizer: optim.AdamW{WeightDecay: 1}}
		expect.Must(expect.Must(train.New(newDevice(t, 2), model, cfg)).Step(blobTensors(6, 1)))
		expect.Near(t, "frozen", weights(model.Sequential[0]), frozen, 0)
		expect.Near(t, "unused", weights(model.Unused), unused, 0)
		if slices.Equal(weights(model.Sequential[2]), trained) {
			t.Error("the last layer was not trained")
		}
	})
}

func TestBadArgumentsAreErrors(t *testing.T) {
	dev := newDevice(t, 2)
	x, y := blobTensors(6, 1)
	frozen := classifier(1)
	check(t, nn.Freeze(frozen, true))
	for want, c := range map[string]struct {
		model  any
		cfg    train.Config
		fields []*eager.Tensor
	}{
		"the model is nil":    {nil, train.Config{}, nil},
		"is not an nn.Module": {&struct{}{}, train.Config{}, nil},
		"Clip":                {classifier(1), train.Config{Clip: math.NaN()}, nil},
		"Accumulate":          {classifier(1), train.Config{Accumulate: -1}, nil},
		"learning rate":       {classifier(1), train.Config{Optimizer: optim.SGD{Rate: -1}}, nil},
		"all are frozen":      {frozen, train.Config{}, []*eager.Tensor{x, y}},
		"check its numbers":   {classifier(1), train.Config{Schedule: optim.Cosine{}}, []*eager.Tensor{x, y}},
		"no rows":             {classifier(1), train.Config{}, nil},
		"the tensor is nil":   {classifier(1), train.Config{}, []*eager.Tensor{x, nil}},
		"one number of rows":  {classifier(1), train.Config{}, []*eager.Tensor{x, eager.FromSlice([]int32{1})}},
		"splits the batch itself": {classifier(1), train.Config{},
			[]*eager.Tensor{parallel.Shard(dev.Context(), x), y}},
		"an input and a target": {classifier(1), train.Config{}, []*eager.Tensor{x}},
		"set Config.Forward":    {classifier(1), train.Config{}, []*eager.Tensor{x, x, y}},
		"reshape one": {nn.NewLinear(nn.NewInitializer(1), 4, 1), train.Config{},
			[]*eager.Tensor{x, eager.FromSlice(make([]float32, 6))}},
	} {
		trainer, err := train.New(dev, c.model, c.cfg)
		if err == nil {
			_, err = trainer.Step(c.fields...)
		}
		expect.Error(t, err, want)
	}
}

func TestASteadyStepAllocatesLittleAtAnyDepth(t *testing.T) {
	x, y := expect.Must(eager.NewBuffer(eager.Spec{DType: eager.Float32, Shape: []int{8, 4}})),
		expect.Must(eager.BufferOf(make([]int32, 8)))
	for _, depth := range []int{1, 12} {
		for _, devices := range []int{1, 2, 16} {
			model := expect.Must(models.Build(models.Description{
				Kind: models.MLP, Input: []int{4}, Hidden: slices.Repeat([]int{8}, depth), Outputs: 3,
			}, 1))
			trainer := expect.Must(train.New(newDevice(t, devices), model,
				train.Config{Clip: 1, Schedule: optim.Cosine{Steps: 1000}}))
			step := func() { expect.Must(trainer.Step(eager.Borrow(x), eager.Borrow(y))) }
			if step(); testing.AllocsPerRun(20, step) > 20 {
				t.Errorf("%d layers on %d devices: %v objects a step", depth, devices, testing.AllocsPerRun(20, step))
			}
		}
	}
}

func liveBytes() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestAccumulationSavesMemory(t *testing.T) {
	expect.BothModes(t, func(t *testing.T, eagerly bool) {
		tokens := eager.FromSlice(make([]int32, 32*64), 32, 64)
		held := func(pieces int) int {
			model := expect.Must(models.Build(models.Description{
				Kind: models.GPT, Input: []int{64}, Width: 32, Blocks: 2,
			}, 1))
			before := liveBytes()
			trainer := expect.Must(train.New(newDevice(t, 2), model, train.Config{Eager: eagerly, Accumulate: pieces}))
			expect.Must(trainer.Step(tokens, tokens))
			defer runtime.KeepAlive(trainer)
			return liveBytes() - before
		}
		if whole, quarters := held(1), held(4); quarters > whole/2 {
			t.Errorf("a batch takes %d bytes, and %d in four pieces", whole, quarters)
		}
	})
}

func TestMemoryStaysFlatOverBatchSizesAndSteps(t *testing.T) {
	testenv.Long(t)
	expect.BothModes(t, func(t *testing.T, eagerly bool) {
		c := eager.NewContext()
		x, y := blobTensors(1000, 1)
		trainer := expect.Must(train.New(newDevice(t, 2), nn.NewLinear(nn.NewInitializer(1), 4, 3),
			train.Config{Eager: eagerly}))
		step := func(rows int) { expect.Must(trainer.Step(c.Slice(x, 0, 0, rows), c.Slice(y, 0, 0, rows))) }
		for rows := 1000; rows > 900; rows-- {
			step(rows)
		}
		before := liveBytes()
		for rows := 900; rows > 0; rows-- {
			step(rows)
		}
		for range 2000 {
			step(2)
		}
		if grown := liveBytes() - before; grown > 256<<10 {
			t.Errorf("the heap grew by %d bytes", grown)
		}
		runtime.KeepAlive(trainer)
	})
}

func BenchmarkStep(b *testing.B) {
	x, y := expect.Must(eager.NewBuffer(eager.Spec{DType: eager.Float32, Shape: []int{64, 64}})),
		expect.Must(eager.BufferOf(make([]int32, 64)))
	for i := range eager.Data[float32](x) {
		eager.Data[float32](x)[i], eager.Data[int32](y)[i%64] = float32(math.Sin(float64(i*i))), int32(i%10)
	}
	for _, devices := range []int{1, 2} {
		b.Run(fmt.Sprint(devices, " devices"), func(b *testing.B) {
			model := expect.Must(models.Build(models.Description{
				Kind: models.MLP, Input: []int{64}, Hidden: []int{64, 64}, Outputs: 10,
			}, 1))
			trainer := expect.Must(train.New(newDevice(b, devices), model, train.Config{}))
			b.ReportAllocs()
			for b.Loop() {
				expect.Must(trainer.Step(eager.Borrow(x), eager.Borrow(y)))
			}
		})
	}
}
