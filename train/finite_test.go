package train_test

import (
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/train"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/optim"
)

// distance has a finite loss where an input equals a weight of Bad, and there no gradient.
type distance struct{ Good, Bad *nn.Parameter }

func newDistance(width int) *distance {
	init := nn.NewInitializer(1)
	return &distance{nn.NewParameter("w", init.Fill(2, 1)), nn.NewParameter("w", init.Fill(1, width))}
}

func (d *distance) Forward(p *nn.Pass, x *eager.Tensor) *eager.Tensor {
	return p.Add(p.Mean(p.Sqrt(p.Square(p.Sub(x, d.Bad.Value(p)))), 1), d.Good.Value(p))
}

func TestAGradientThatIsNotFiniteIsNamedAndChangesNothing(t *testing.T) {
	expect.BothModes(t, func(t *testing.T, eagerly bool) {
		for _, width := range []int{3, 20_000} { // checked directly, and by its sum
			for _, cfg := range []train.Config{{}, {Clip: 1}, {Accumulate: 2, EMA: 0.5}} {
				cfg.Eager = eagerly
				model, twin := newDistance(width), newDistance(width)
				trainer := expect.Must(train.New(newDevice(t, 2), model, cfg))
				x, y := make([]float32, 4*width), eager.FromSlice(make([]float32, 4))
				good := eager.FromSlice(x, 4, width)
				x[len(x)-1] = 1
				_, err := trainer.Step(eager.FromSlice(x, 4, width), y)
				expect.ErrorIs(t, err, train.ErrNonFinite, "step 1", `the gradient of "bad"`)
				expect.Must(trainer.Step(good, y))
				expect.Must(expect.Must(train.New(newDevice(t, 2), twin, cfg)).Step(good, y))
				expect.Near(t, "weights", weights(model), weights(twin), 0)
			}
		}
	})
}

func TestFiniteGradientsPassThoughTheirSumOverflows(t *testing.T) {
	expect.BothModes(t, func(t *testing.T, eagerly bool) {
		for _, width := range []int{100, 20_000} {
			w := nn.NewParameter("w", nn.NewInitializer(1).Fill(0, width))
			objective := func(p *nn.Pass, f []*eager.Tensor) *eager.Tensor {
				return parallel.Sum(p.Context, p.Mul(f[0], w.Value(p)))
			}
			trainer := expect.Must(train.New(newDevice(t, 2), w, train.Config{
				Eager: eagerly, Objective: objective, Optimizer: optim.SGD{Rate: 0x1p-125},
			}))
			expect.Must(trainer.Step(nn.NewInitializer(1).Fill(0x1p126, 1, width)))
			expect.Near(t, "weights", weights(w), slices.Repeat([]float64{-2}, width), 0)
		}
	})
}

func TestEveryTaskGetsErrNonFinite(t *testing.T) {
	expect.BothModes(t, func(t *testing.T, eagerly bool) {
		for want, bad := range map[string]float64{`the gradient of "bad"`: 1, "the loss is not finite": math.Inf(1)} {
			d := expect.Must(data.FromTensors(eager.FromSlice([]float32{0, 0, 0, float32(bad)}, 4, 1),
				eager.FromSlice(make([]float32, 4))))
			for _, j := range launch(t, []int{1, 2}, func(j *job) {
				j.model, j.data, j.run.Test, j.cfg.Eager = newDistance(20_000), d, nil, eagerly
			}) {
				expect.ErrorIs(t, j.err, train.ErrNonFinite, want)
			}
		}
	})
}

func TestAModelsOwnErrorIsNotTakenForTheTrainers(t *testing.T) {
	expect.BothModes(t, func(t *testing.T, eagerly bool) {
		const text = "the trainer's loss is not finite"
		asserting := nn.Func(func(c *eager.Context, x *eager.Tensor) *eager.Tensor {
			_ = c.Assert(c.Less(x, x), text)
			return x
		})
		for _, j := range launch(t, []int{1, 2}, func(j *job) {
			j.model, j.cfg.Eager = classifier(1, asserting), eagerly
		}) {
			if expect.Error(t, j.err, text); errors.Is(j.err, train.ErrNonFinite) {
				t.Errorf("%v is taken for ErrNonFinite", j.err)
			}
		}
	})
}

func TestAStepThatDivergesReplacesNoCheckpoint(t *testing.T) {
	stop := make(chan struct{}, 1)
	expect.BothModes(t, func(t *testing.T, eagerly bool) {
		for name, run := range map[string]train.FitConfig{
			"the last":          {Steps: 3, Batch: 3, CheckpointEvery: 2},
			"an epoch's last":   {Epochs: 2, Batch: 5},
			"one that is saved": {Epochs: 2, Batch: 3, CheckpointEvery: 1},
			"one before a stop": {Epochs: 2, Batch: 3, CheckpointEvery: 2, Stop: stop},
		} {
			for _, rate := range []float64{1e30, 1e8} { // the weights stay finite, and at the second so does the loss
				if run.Stop != nil && rate == 1e8 {
					continue // the next batch has no earlier loss to compare with
				}
				store := new(memoryStore)
				var good []byte
				for _, j := range launch(t, []int{1, 1}, func(j *job) {
					model := classifier(1)
					model[1] = nn.ReLU{}
					j.model, j.run = model, run
					j.run.Checkpoint = store
					j.cfg = train.Config{Eager: eagerly, Optimizer: optim.SGD{Rate: 1}, Schedule: optim.ScheduleFunc(
						func(step, _ int) float64 { return map[int]float64{2: rate}[step] })}
					j.run.OnStep = func(e train.StepEvent) error {
						if e.Step == 3 && j.task == 0 {
							good = store.content
							if run.Stop != nil {
								stop <- struct{}{}
							}
						}
						return nil
					}
				}) {
					expect.Error(t, j.err, "step 3 diverged")
				}
				if !slices.Equal(store.content, good) {
					t.Errorf("%s step replaced the checkpoint", name)
				}
				select {
				case <-stop:
				default:
				}
			}
		}
		_, _, err := fit(t, nil, newDistance(1), train.Config{Eager: eagerly, Optimizer: optim.SGD{Rate: 1e30}},
			dataOf(eager.FromSlice([]float32{0}, 1, 1), eager.FromSlice([]float32{0})), train.FitConfig{})
		expect.ErrorIs(t, err, train.ErrNonFinite, "step 1 diverged")
	})
}
