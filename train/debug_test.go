package train_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/train"
	"github.com/pdev/pdev/train/checkpoint"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/optim"
)

func TestNormsOfALineByHand(t *testing.T) {
	expect.BothModes(t, func(t *testing.T, eagerly bool) {
		line := &nn.Linear{
			Weight: nn.NewParameter("weight", eager.FromSlice([]float64{3}, 1, 1)),
			Bias:   nn.NewParameter("bias", eager.FromSlice([]float64{4})),
		}
		model := struct {
			Line   *nn.Linear
			Unused *nn.Parameter
		}{line, nn.NewParameter("unused", eager.Scalar(-2.0))}
		trainer := expect.Must(train.New(newDevice(t, 2), &model, train.Config{
			Optimizer: optim.SGD{Rate: 0.1}, Clip: 5, NormsEvery: 1, Eager: eagerly,
			Forward: func(p *nn.Pass, in []*eager.Tensor) *eager.Tensor { return line.Forward(p, in[0]) },
		}))
		// The line misses both targets by 5, so the gradient is 2·5·(2, 1). Clipping leaves a length of 5.
		expect.Must(trainer.Step(eager.FromSlice([]float64{1, 3}, 2, 1), eager.FromSlice([]float64{2, 8}, 2, 1)))
		got := trainer.Norms()
		if len(got) != 2 || got[0].Layer != "line" || got[1] != (train.LayerNorms{Layer: "unused", Weight: 2}) {
			t.Fatalf("got %+v", got)
		}
		expect.Near(t, "the norms", []float64{got[0].Weight, got[0].Gradient, got[0].Update},
			[]float64{5, math.Sqrt(500), 0.5}, 1e-6)
	})
}

func TestNormsReachTensorBoardAndChangeNoBit(t *testing.T) {
	build := func() nn.Sequential {
		init := nn.NewInitializer(1)
		return append(nn.Sequential{nn.NewEmbedding(init, 300, 4)}, stateful(1)...)
	}
	c := eager.NewContext()
	_, labels := blobTensors(40, 1)
	rows := dataOf(c.Range(eager.Int32, 0, 280, 7), labels)
	for _, algorithm := range []optim.Algorithm{optim.Adam{}, optim.LazyAdam{}, optim.SGD{Rate: 0.1}} {
		plain, measured, folder := build(), build(), t.TempDir()
		run := train.FitConfig{Steps: 5, Batch: 10}
		_, _, err := fit(t, newDevice(t, 2), plain, train.Config{Optimizer: algorithm}, rows, run)
		check(t, err)
		trainer := expect.Must(train.New(newDevice(t, 2), measured, train.Config{Optimizer: algorithm, NormsEvery: 2}))
		var updates []float64
		run.TensorBoard, run.OnStep = folder, func(train.StepEvent) error {
			if norms := trainer.Norms(); norms != nil {
				updates = append(updates, norms[0].Update)
			}
			return nil
		}
		expect.Must(trainer.Fit(t.Context(), rows, run))
		expect.Near(t, "the weights", weights(measured), weights(plain), 0)
		steps, values := curves(t, folder)
		expect.Near(t, "the steps", steps["gradient_norm/5"], []float64{2, 4}, 0)
		expect.Near(t, "the updates", values["update_norm/0"], updates, 1e-6)
	}
}

// The trainer runs a model more often than it steps: to weigh pieces, to check them, and to find a NaN.
func Example_printInAStep() {
	model := nn.NewLinear(nn.NewInitializer(1), 1, 1)
	trainer := expect.Must(train.New(nil, model, train.Config{
		Accumulate: 2,
		Objective: func(p *nn.Pass, fields []*eager.Tensor) *eager.Tensor {
			p.Print("x", p.Flatten(fields[0], 0))
			return p.WeightedMean(model.Forward(p, p.Sqrt(fields[0])), fields[0])
		},
	}))
	for _, x := range [][]float32{{1, 2}, {3, 4}, {5, -6}} {
		_, err := trainer.Step(eager.FromSlice(x, 2, 1))
		fmt.Println(err != nil)
	}
	// Output:
	// x: float32[1] [1]
	// x: float32[1] [2]
	// false
	// x: float32[1] [3]
	// x: float32[1] [4]
	// false
	// x: float32[1] [5]
	// x: float32[1] [-6]
	// true
}

// annealed weighs its loss by a number that grows with each step, and that only its checkpoints keep.
type annealed struct {
	Net    nn.Sequential
	weight *eager.Variable
	forget bool
}

func (m *annealed) State() map[string]*eager.Variable {
	if m.forget {
		return nil
	}
	return map[string]*eager.Variable{"weight": m.weight}
}

func (m *annealed) Forward(p *nn.Pass, x *eager.Tensor) *eager.Tensor {
	if p.Training {
		_ = p.Assign(m.weight, p.AddScalar(p.Read(m.weight), 1)) // which would fail the step
	}
	return p.Mul(m.Net.Forward(p, x), p.Read(m.weight))
}

func TestACheckpointKeepsAModelsOwnState(t *testing.T) {
	run := func(steps int, store checkpoint.Store, forget bool) (*annealed, error) {
		m := &annealed{classifier(1), eager.NewVariable("weight", eager.Scalar[float32](0)), forget}
		_, _, err := fit(t, nil, m, train.Config{}, blobs(8, 1), train.FitConfig{Steps: steps, Checkpoint: store})
		return m, err
	}
	store := new(memoryStore)
	expect.Must(run(2, store, false))
	resumed := expect.Must(run(5, store, false))
	expect.Near(t, "the weights", weights(resumed), weights(expect.Must(run(5, nil, false))), 0)
	expect.Tensor(t, "the state", eager.NewContext().Read(resumed.weight), eager.Scalar[float32](5), 0)
	if !strings.Contains(string(store.content), `"pdev/own/weight"`) ||
		!slices.Equal(weights(resumed), weights(resumed.Net)) {
		t.Error("the state belongs in the checkpoint, and not among the weights")
	}
	_, err := run(1, nil, true)
	expect.Error(t, err, `"weight" would not be saved`)
}

// adversaries has a layer with an optimizer of its own.
type adversaries struct {
	Net       nn.Sequential
	Critic    *nn.Linear
	Optimizer *optim.Optimizer
}

func (m *adversaries) Forward(p *nn.Pass, x *eager.Tensor) *eager.Tensor {
	y := m.Net.Forward(p, x)
	if p.Training {
		_, err := m.Optimizer.Minimize(p.Context, func(*eager.Context) *eager.Tensor {
			return p.Mean(p.Square(m.Critic.Forward(p, p.StopGradient(y))))
		})
		if err != nil {
			return eager.Fail(err)
		}
	}
	return p.Add(y, m.Critic.Forward(p, y))
}

func TestAClusterHasTheNormsAndTheOwnStateOfOneTask(t *testing.T) {
	run := func(devices []int, shard train.Sharding, stops ...int) (norms, final []float64) {
		folder, store := t.TempDir(), new(memoryStore)
		for _, steps := range stops {
			first := launch(t, devices, func(j *job) {
				init := nn.NewInitializer(uint64(j.task))
				m := &adversaries{
					Net:    nn.Sequential{nn.NewLinear(init, 4, 4096), nn.Tanh{}, nn.NewLinear(init, 4096, 3)},
					Critic: nn.NewLinear(init, 3, 3),
				}
				m.Optimizer = expect.Must(optim.New(eager.NewContext(), optim.SGD{Rate: 0.1, Momentum: 0.9},
					expect.Must(nn.Trainable(m.Critic))))
				check(t, nn.Freeze(m.Critic, true))
				j.model, j.cfg = m, train.Config{Optimizer: optim.SGD{Momentum: 0.5}, NormsEvery: 2, Shard: shard}
				j.run = train.FitConfig{Steps: steps, Batch: 7, TensorBoard: folder, Checkpoint: store}
			})[0]
			check(t, first.err)
			final = weights(first.model.(*adversaries).Critic)
		}
		_, values := curves(t, folder)
		return slices.Concat(values["weight_norm/net.0"], values["gradient_norm/net.0"],
			values["update_norm/net.2"]), final
	}
	wantNorms, wantWeights := run([]int{1}, train.ShardState, 4)
	if len(wantNorms) != 6 {
		t.Fatalf("the norms are %v", wantNorms)
	}
	for _, shard := range []train.Sharding{train.ShardState, train.ShardWeights} {
		norms, final := run([]int{1, 1}, shard, 2, 4)
		expect.Near(t, "the norms", norms, wantNorms, 1e-4)
		expect.Near(t, "the critic", final, wantWeights, 1e-5)
	}
}
