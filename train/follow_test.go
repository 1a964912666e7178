package train_test

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/tape"
	"github.com/pdev/pdev/train"
	"github.com/pdev/pdev/train/checkpoint"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/optim"
)

// gated is a user's model, whose fields the trainer cannot all see.
type gated struct {
	Body   nn.Module
	Heads  map[string]*nn.Linear
	Calls  int // changes, to no effect
	chosen string
}

func (g *gated) Forward(p *nn.Pass, x *eager.Tensor) *eager.Tensor {
	g.Calls++
	return g.Heads[g.chosen].Forward(p, g.Body.Forward(p, x))
}

// shrink is an optimizer that multiplies each weight by a factor, and takes a step of SGD.
type shrink struct{ Factor float64 }

func (*shrink) Start(*eager.Context, *eager.Tensor) map[string]*eager.Tensor { return nil }

func (s *shrink) Update(c *eager.Context, u optim.Update) *eager.Tensor {
	return c.Sub(c.Scale(u.Weight, s.Factor), c.Mul(u.Rate, u.Gradient))
}

// changing has ways to set up a job. Each returns a change of Go values, which it can make once.
var changing = map[string]func(j *job) (change func()){
	"a weight in the loss": func(j *job) func() {
		weight := 1.0
		j.cfg.Loss = func(p *nn.Pass, y, labels *eager.Tensor) *eager.Tensor {
			return p.Scale(nn.CrossEntropy(p, y, labels), weight)
		}
		return func() { weight = 3 }
	},
	"an element of a slice": func(j *job) func() {
		byClass := []float64{1, 1, 1}
		j.cfg.Loss = func(p *nn.Pass, y, labels *eager.Tensor) *eager.Tensor {
			return nn.CrossEntropyWith(nn.CrossEntropyOptions{Weights: byClass})(p, y, labels)
		}
		return func() { byClass[1] = 5 }
	},
	"a loss that gains a weighted mean": func(j *job) func() {
		loss := nn.CrossEntropy
		j.cfg.Loss = func(p *nn.Pass, y, labels *eager.Tensor) *eager.Tensor { return loss(p, y, labels) }
		return func() { loss = nn.CrossEntropyWith(nn.CrossEntropyOptions{Ignore: []int{1}}) }
	},
	"a dropout's rate": func(j *job) func() {
		dropout := &nn.Dropout{}
		j.model = classifier(1, dropout)
		return func() { dropout.Rate = 0.5 }
	},
	"a module of a Sequential": func(j *job) func() {
		model := classifier(1, nn.Dropout{Rate: 0.1})
		j.model = model
		return func() { model[2] = nn.Dropout{Rate: 0.6} }
	},
	"an op's setting": func(j *job) func() {
		limit := 1.0
		j.model = classifier(1, nn.Func(func(c *eager.Context, x *eager.Tensor) *eager.Tensor {
			return c.Clip(x, -limit, limit)
		}))
		return func() { limit = 0.2 }
	},
	"a private field": func(j *job) func() {
		init := nn.NewInitializer(1)
		heads := map[string]*nn.Linear{"a": nn.NewLinear(init, 3, 3), "b": nn.NewLinear(init, 3, 3)}
		model := &gated{Body: classifier(1), Heads: heads, chosen: "a"}
		j.model = model
		return func() { model.chosen = "b" }
	},
	"a number in a loop": func(j *job) func() {
		factor := 1.0
		j.model = classifier(1, nn.Func(func(c *eager.Context, x *eager.Tensor) *eager.Tensor {
			last, _, err := c.Scan([]*eager.Tensor{x}, nil, eager.ScanOptions{Steps: 2},
				func(c *eager.Context, carry, _ []*eager.Tensor) (next, y []*eager.Tensor) {
					return []*eager.Tensor{c.Scale(c.Tanh(carry[0]), factor)}, nil
				})
			return expect.Must(last, err)[0]
		}))
		return func() { factor = 2 }
	},
	"a number in a custom gradient": func(j *job) func() {
		factor := 1.0
		j.model = classifier(1, nn.Func(func(c *eager.Context, x *eager.Tensor) *eager.Tensor {
			return expect.Must(tape.Custom(c, []*eager.Tensor{x},
				func(_ *eager.Context, in []*eager.Tensor) []*eager.Tensor { return in },
				func(c *eager.Context, _ eager.Application, g []*eager.Tensor) []*eager.Tensor {
					return []*eager.Tensor{c.Scale(g[0], factor)}
				}))[0]
		}))
		return func() { factor = -3 }
	},
	"a rule's field": func(j *job) func() {
		rule := &shrink{1}
		j.cfg.Optimizer = optim.Custom{Rule: rule, Rate: 0.1}
		return func() { rule.Factor = 0.5 }
	},
	"an adapter on a frozen part": func(j *job) func() {
		model := threeLayers()
		j.model = model
		expect.Must(0, nn.Freeze(model[:4], true))
		return func() { expect.Must(0, nn.AddLoRA(nn.NewInitializer(uint64(j.task)), model[:4], 2, 8)) }
	},
	"a head in a map": func(j *job) func() {
		heads := map[string]*nn.Linear{"": nn.NewLinear(nn.NewInitializer(1), 3, 3)}
		j.model = &gated{Body: classifier(1), Heads: heads}
		return func() { heads[""] = nn.NewLinear(nn.NewInitializer(uint64(5+j.task)), 3, 3) }
	},
}

// The reference is eager, so its Go code runs at every step, and it has a new trainer after the change.
// With plain SGD and one batch that is the same run.
func TestAChangeOfGoValuesTakesEffectAtTheNextStep(t *testing.T) {
	x, y := blobTensors(15, 1)
	for name, setUp := range changing {
		t.Run(name, func(t *testing.T) {
			ownLoop := func(eagerly, renew bool, changeAt int) (losses []float64) {
				j := &job{model: classifier(1), cfg: train.Config{Optimizer: optim.SGD{Rate: 0.1}, Eager: eagerly}}
				change := setUp(j)
				trainer := expect.Must(train.New(newDevice(t, 2), j.model, j.cfg))
				for step := range 6 {
					if step == changeAt {
						change()
						if renew && name != "a module of a Sequential" { // whose draws a new trainer would repeat
							trainer = expect.Must(train.New(nil, j.model, j.cfg))
						}
					}
					losses = append(losses, expect.Must(trainer.Evaluate(t.Context(), blobs(9, 2), 5)).Loss)
					losses = append(losses, expect.Must(trainer.Step(x, y)))
				}
				return losses
			}
			want := ownLoop(true, true, 3)
			if math.Abs(want[11]-ownLoop(true, false, -1)[11]) < 1e-3 {
				t.Fatal("the change has no effect on the reference")
			}
			expect.Near(t, "own loop", ownLoop(false, false, 3), want, 1e-5)
			expect.Near(t, "eager loop", ownLoop(true, false, 3), want, 1e-5)

			for _, inEpoch := range []bool{true, false} {
				for _, j := range launch(t, []int{1, 1}, func(j *job) {
					j.model, j.cfg = classifier(1), train.Config{Optimizer: optim.SGD{Rate: 0.1}, Accumulate: 2}
					change := setUp(j)
					callback := func(due bool) error {
						if due {
							change()
						}
						return nil
					}
					j.run = train.FitConfig{
						Epochs: 6, NoShuffle: true, Test: blobs(9, 2),
						OnStep:  func(e train.StepEvent) error { return callback(e.Step == 3 && !inEpoch) },
						OnEpoch: func(e train.EpochEvent) error { return callback(e.Step == 3 && inEpoch) },
					}
				}) {
					check(t, j.err)
					expect.Near(t, "Fit", j.losses[3:], []float64{want[7], want[9], want[11]}, 1e-5)
				}
			}
		})
	}
}

func TestAnUnchangedModelIsTracedOnce(t *testing.T) {
	for name, setUp := range changing {
		j := &job{model: classifier(1)}
		setUp(j)
		trainer := expect.Must(train.New(nil, j.model, j.cfg))
		x, y := blobTensors(6, 1)
		step := func() { expect.Must(trainer.Step(x, y)) }
		first := testing.AllocsPerRun(1, func() { expect.Must(expect.Must(train.New(nil, j.model, j.cfg)).Step(x, y)) })
		if later := testing.AllocsPerRun(5, step); later > first/4 {
			t.Errorf("with %s, the first step allocates %v objects and later ones %v", name, first, later)
		}
	}
}

func TestCodeThatDiffersEachTimeRunsOpByOp(t *testing.T) {
	var line string
	var drawn float64
	random, w := rand.New(rand.NewPCG(1, 2)), nn.NewParameter("w", eager.Scalar(1.0))
	objective := func(p *nn.Pass, _ []*eager.Tensor) *eager.Tensor {
		drawn = random.Float64()
		line = nextLine()
		return p.Scale(w.Value(p), drawn)
	}
	core, logs := observer.New(zap.InfoLevel)
	trainer := expect.Must(train.New(nil, []*nn.Parameter{w},
		train.Config{Objective: objective, Optimizer: optim.SGD{Rate: 1}, Logger: zap.New(core)}))
	weight := 1.0
	for range 4 {
		loss := expect.Must(trainer.Step(eager.FromSlice([]float32{0})))
		expect.Near(t, "the loss", []float64{loss}, []float64{weight * drawn}, 1e-12)
		weight -= drawn
	}
	if logs.Len() != 1 {
		t.Fatalf("the log has %v", logs.All())
	}
	expect.Error(t, logs.All()[0].Context[0].Interface.(error), "each time it runs", line)
}

// A period of calls makes some runs in a row agree, as a small map's order does by chance.
func TestCodeWhoseOrderChangesNowAndThenTrainsAndScores(t *testing.T) {
	history := func(period int) (losses []float64) {
		model, calls := classifier(1), 0
		loss := func(p *nn.Pass, y, labels *eager.Tensor) *eager.Tensor {
			calls++
			factors, total := []float64{0.1, 0.2}, nn.CrossEntropy(p, y, labels)
			if calls/period%2 == 1 {
				slices.Reverse(factors)
			}
			for _, factor := range factors {
				total = p.Add(total, p.Scale(nn.CrossEntropy(p, y, labels), factor))
			}
			return total
		}
		trainer := expect.Must(train.New(nil, model, train.Config{Loss: loss, Optimizer: optim.SGD{Rate: 0.1}}))
		for range 3 {
			losses = append(losses, expect.Must(trainer.Step(blobTensors(6, 1))),
				expect.Must(trainer.Evaluate(t.Context(), blobs(40, 1), 2)).Loss)
		}
		return losses
	}
	want := history(math.MaxInt)
	for period := 1; period < 12; period++ {
		expect.Near(t, "the losses", history(period), want, 1e-5)
	}
}

func TestARunThatGainsAndLosesParametersResumes(t *testing.T) {
	init, d := nn.NewInitializer(3), blobs(12, 1)
	adapt := func(model nn.Sequential) error {
		model[4] = nn.NewLinear(init, 8, 3)
		return nn.AddLoRA(init, model[:4], 2, 4)
	}
	start := func(store checkpoint.Store, model nn.Sequential, lastStep int) ([]float64, train.Result, error) {
		return fit(t, nil, model, train.Config{Optimizer: optim.Adam{Rate: 0.02}, EMA: 0.5}, d, train.FitConfig{
			Epochs: 4, Batch: 6, Checkpoint: store, Validation: d, Patience: 9, OnStep: killAt(lastStep),
			OnEpoch: func(e train.EpochEvent) error {
				if e.Epoch == 2 {
					return adapt(model)
				}
				return nil
			},
		})
	}
	unbroken, store := threeLayers(), new(memoryStore)
	want, result, err := start(nil, unbroken, 99)
	if err != nil || result.BestEpoch < 3 {
		t.Fatalf("the best epoch is %d: %v", result.BestEpoch, err)
	}
	init = nn.NewInitializer(3)
	if _, _, err := start(store, threeLayers(), 7); !errors.Is(err, errKilled) {
		t.Fatal(err)
	}
	_, _, err = start(store, threeLayers(), 99)
	expect.ErrorIs(t, err, checkpoint.ErrMismatch, "its model is")
	resumed := threeLayers()
	check(t, adapt(resumed))
	got, _, err := start(store, resumed, 99)
	check(t, err)
	expect.Near(t, "losses", got, want[6:], 0)
	expect.Near(t, "weights", weights(resumed), weights(unbroken), 0)
}

func TestATrainerGoesOnAfterMerging(t *testing.T) {
	model := threeLayers()
	check(t, nn.AddLoRA(nn.NewInitializer(1), model[:4], 2, 4))
	trainer := expect.Must(train.New(nil, model, train.Config{}))
	expect.Must(trainer.Step(blobTensors(6, 1)))
	check(t, errors.Join(nn.MergeLoRA(model), nn.Freeze(model, false)))
	before := weights(model[0])
	expect.Must(trainer.Step(blobTensors(6, 1)))
	if slices.Equal(weights(model[0]), before) {
		t.Error("the merged layer was not trained")
	}
}

func TestManyTensorsJoinTheOptimizerInLinearWork(t *testing.T) {
	allocated := func(n int) uint64 {
		model := make([]*nn.Parameter, n)
		for i := range model {
			model[i] = nn.NewParameter("w", eager.Scalar[float32](1))
		}
		objective := func(p *nn.Pass, _ []*eager.Tensor) *eager.Tensor { return p.Square(model[0].Value(p)) }
		before := totalBytes()
		expect.Must(expect.Must(train.New(nil, model,
			train.Config{Objective: objective})).Step(eager.FromSlice([]float32{0})))
		return totalBytes() - before
	}
	if few, many := allocated(1000), allocated(10_000); many > 15*few {
		t.Errorf("1,000 tensors take %d bytes to set up, and 10,000 take %d", few, many)
	}
}
