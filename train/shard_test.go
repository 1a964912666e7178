package train_test

import (
	"bytes"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/cluster/localcluster"
	"github.com/pdev/pdev/internal/runtime/mesh"
	"github.com/pdev/pdev/internal/runtime/workers"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/internal/testing/testenv"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/train"
	"github.com/pdev/pdev/train/checkpoint"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/optim"
)

var dividing = []train.Sharding{train.ShardState, train.ShardWeights}

// wideNumbers is the size of the weights of wide that are large enough to divide.
const wideNumbers = 184*180 + 182*184

// wide has two such weights, whose rows three tasks cannot share evenly.
func wide(seed uint64) nn.Sequential {
	init := nn.NewInitializer(seed)
	return nn.Sequential{
		nn.NewLinear(init, 4, 180), nn.Tanh{}, nn.NewLinear(init, 180, 184), nn.Tanh{},
		nn.NewLinear(init, 184, 182), nn.Tanh{}, nn.NewLinear(init, 182, 3),
	}
}

// outcome is what a task has seen of a run.
type outcome struct {
	*job
	weights []float64
}

// launchWide trains wide, unless adjust chooses another model.
func launchWide(t *testing.T, devices []int, shard train.Sharding, adjust func(j *job)) []*outcome {
	t.Helper()
	var outcomes []*outcome
	launch(t, devices, func(j *job) {
		o := &outcome{job: j}
		j.model, j.cfg.Shard, j.run.Epochs, outcomes = wide(uint64(j.task)), shard, 2, append(outcomes, o)
		j.after = func() { o.weights = weights(j.model) }
		adjust(j)
	})
	for _, o := range outcomes {
		check(t, o.err)
	}
	return outcomes
}

// expectOneProcesssRun returns task 0's outcome under each sharding.
func expectOneProcesssRun(t *testing.T, tolerance float64, adjust func(j *job)) (firsts []*outcome) {
	t.Helper()
	want := launchWide(t, []int{1}, train.ShardNone, adjust)[0]
	for _, shard := range dividing {
		all := launchWide(t, []int{2, 1, 1}, shard, adjust)
		for _, got := range all {
			expect.Near(t, fmt.Sprint(shard, " losses"), got.losses, want.losses, tolerance)
			expect.Near(t, fmt.Sprint(shard, " weights"), got.weights, want.weights, tolerance)
			expect.Near(t, fmt.Sprint(shard, " copies"), got.weights, all[0].weights, 0)
			if want.result.Test != nil {
				expect.Near(t, "score", []float64{got.result.Test.Loss}, []float64{want.result.Test.Loss}, tolerance)
			}
		}
		firsts = append(firsts, all[0])
	}
	return firsts
}

// layerwise scales each weight's step by its norm, as LAMB does, and keeps a number for each row, as Adafactor does.
type layerwise struct{}

func (layerwise) Start(c *eager.Context, w *eager.Tensor) map[string]*eager.Tensor {
	return map[string]*eager.Tensor{"mean": c.ZerosLike(w), "rows": c.ZerosLike(c.Sum(w, -1))}
}

func (layerwise) Update(c *eager.Context, u optim.Update) *eager.Tensor {
	norm := func(x *eager.Tensor) *eager.Tensor { return c.Sqrt(c.AddScalar(c.Sum(c.Square(x)), 1e-6)) }
	u.State["mean"] = c.Add(c.Scale(u.State["mean"], 0.5), u.Gradient)
	u.State["rows"] = c.Add(u.State["rows"], c.Sum(c.Square(u.Gradient), -1))
	step := c.Div(u.State["mean"], c.ExpandDims(c.AddScalar(u.State["rows"], 1), -1))
	return c.Sub(u.Weight, c.Mul(step, c.Mul(u.Rate, c.Div(norm(u.Weight), norm(step)))))
}

// mixing multiplies a gradient by its own Gram matrix, as Muon does.
type mixing struct{}

func (mixing) Start(c *eager.Context, w *eager.Tensor) map[string]*eager.Tensor {
	return map[string]*eager.Tensor{"mean": c.ZerosLike(w)}
}

func (mixing) Update(c *eager.Context, u optim.Update) *eager.Tensor {
	step := c.Add(c.Scale(u.State["mean"], 0.5), u.Gradient)
	if u.State["mean"] = step; step.Rank() == 2 {
		step = c.Add(step, c.MatMul(c.MatMulT(step, step, false, true), step))
	}
	return c.Sub(u.Weight, c.Mul(u.Rate, step))
}

func TestEveryOptimizerIsDivided(t *testing.T) {
	testenv.Long(t)
	// A large eps keeps the adaptive ones from turning the rounding of a tiny gradient into a whole step.
	for _, algorithm := range []optim.Algorithm{
		optim.SGD{Rate: 0.1}, optim.SGD{Rate: 0.1, Momentum: 0.5, Nesterov: true, WeightDecay: 0.1},
		optim.AdamW{Rate: 0.01, Eps: 1e-3, WeightDecay: 0.1}, optim.LazyAdam{Rate: 0.01, Eps: 1e-3},
		optim.RMSprop{Eps: 1e-2, Centered: true, Momentum: 0.5}, optim.Adagrad{InitialSum: 0.1, RateDecay: 0.1},
		optim.Custom{Rule: layerwise{}, Rate: 0.02},
	} {
		t.Run(algorithm.String(), func(t *testing.T) {
			got := expectOneProcesssRun(t, 1e-4, func(j *job) {
				j.cfg.Optimizer, j.run = algorithm, train.FitConfig{Steps: 3, Batch: 7}
			})
			// Each weight goes out once as a gradient, and comes back once. No moment moves.
			state := got[0].link
			if state.scattered != 3*wideNumbers || state.gathered/wideNumbers != 3 || state.numbers >= wideNumbers {
				t.Errorf("3 steps scattered %d numbers, gathered %d and all-reduced %d",
					state.scattered, state.gathered, state.numbers)
			}
		})
	}
}

func TestAnOptimizerThatCannotBeDividedSaysSoAndIsKeptWhole(t *testing.T) {
	testenv.Long(t)
	for cause, algorithm := range map[string]optim.Custom{
		"MatMul": {Rule: mixing{}, Rate: 0.05}, "asks": {Rule: layerwise{}, Rate: 0.02, Whole: true},
	} {
		core, log := observer.New(zap.WarnLevel)
		got := expectOneProcesssRun(t, 1e-4, func(j *job) { j.cfg.Optimizer, j.cfg.Logger = algorithm, zap.New(core) })
		if link := got[0].link; link.scattered+link.gathered > 0 || log.FilterMessageSnippet(cause).Len() != 6 {
			t.Errorf("%s: %+v, and the log has %v", cause, link, log.All())
		}
	}
}

// everything has all that the trainer does around an update.
func everything(j *job) {
	model := j.model.(nn.Sequential)
	j.cfg.Optimizer, j.cfg.Clip, j.cfg.EMA = optim.Adam{Rate: 0.02, Eps: 1e-3}, 0.3, 0.5
	j.cfg.Groups = []train.Group{{Part: model[4], Optimizer: optim.SGD{Rate: 0.2, Momentum: 0.5}}}
	j.cfg.Loss = mixedLoss(model[2].(*nn.Linear).Weight)
	j.cfg.NormsEvery = 2
	j.run.Validation, j.run.Patience = blobs(9, 3), 2
}

func TestDivisionKeepsTheResultOfEveryOption(t *testing.T) {
	for name, change := range map[string]func(*job){
		"compiled": func(*job) {},
		"eager":    func(j *job) { j.cfg.Eager, j.cfg.Accumulate = true, 2 },
		"pieces":   func(j *job) { j.cfg.Accumulate, j.run.Patience = 2, 0 },
		"per device": func(j *job) {
			j.cfg.PerDevice, j.cfg.Loss = true, nil
		},
		"recomputed": func(j *job) {
			if model := j.model.(nn.Sequential); j.cfg.Shard != train.ShardNone {
				model[2], model[4] = nn.Recompute{Module: model[2]}, nn.Recompute{Module: model[4]}
			}
		},
		// A missing barrier, or memory that is reused while the network has it, would show.
		"five workers in reverse": func(j *job) {
			j.before = func(dev *parallel.Device) {
				mesh.RunnerOf(dev.Context()).Mesh.Rehearse(5, &workers.Rehearsal{
					Fine: true, Poison: true,
					Arrange: func(phases []workers.Phase) (reversed []workers.Phase) {
						for i, phase := range phases {
							reversed = append(reversed, slices.Clone(phase))
							slices.Reverse(reversed[i])
						}
						return reversed
					},
				})
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			if name != "compiled" {
				testenv.Long(t)
			}
			expectOneProcesssRun(t, 1e-4, func(j *job) {
				everything(j)
				if name != "compiled" { // batches of one size, which need fewer plans
					j.data, j.run.Test, j.run.Validation = blobs(7, 1), nil, blobs(7, 3)
				}
				change(j)
			})
		})
	}
}

// Rounded products depend on how the rows are cut, so this compares the same tasks with and without division.
func TestDivisionKeepsTheBitsOfBfloat16(t *testing.T) {
	rounded := func(j *job) { j.bfloat16, j.cfg.Optimizer = true, optim.Adam{} }
	want := launchWide(t, []int{1, 1}, train.ShardNone, rounded)[0]
	for _, shard := range dividing {
		expect.Near(t, "weights", launchWide(t, []int{1, 1}, shard, rounded)[1].weights, want.weights, 0)
	}
}

// words looks up two ids, and may score them against the same table.
type words struct {
	Table *nn.Embedding
	Out   *nn.Linear
	tied  bool
}

func (w *words) Forward(p *nn.Pass, ids *eager.Tensor) *eager.Tensor {
	x := p.Sum(w.Table.Forward(p, ids), 1)
	if w.tied {
		return p.MatMul(x, p.Transpose(w.Table.Weight.Value(p)))
	}
	return w.Out.Forward(p, x)
}

func TestOnlyTheRowsInUseOfATableCrossTheNetwork(t *testing.T) {
	const rows, width = 520, 64
	for _, tied := range []bool{false, true} {
		got := expectOneProcesssRun(t, 1e-4, func(j *job) {
			init := nn.NewInitializer(0)
			j.model = &words{nn.NewEmbedding(init, rows, width), nn.NewLinear(init, width, 3), tied}
			j.data = dataOf(eager.FromSlice([]int32{0, 519, 7, 7, 300, 2, 174, 173}, 4, 2),
				eager.FromSlice([]int32{0, 1, 2, 1}))
			j.cfg.Optimizer, j.cfg.EMA = optim.LazyAdam{Rate: 0.1, Eps: 1e-3}, 0.5
			j.run = train.FitConfig{Steps: 3, Batch: 3}
		})
		want := map[bool]int{true: 3 * rows * width}[tied]
		if link := got[0].link; link.scattered != want || link.numbers >= rows*width {
			t.Errorf("tied is %v: scattered %d numbers, and all-reduced %d", tied, link.scattered, link.numbers)
		}
	}
}

func TestOneTaskAloneReadsWholeCurrentWeights(t *testing.T) {
	x, _ := blobTensors(5, 9)
	run := func(devices []int, shard train.Sharding) (seen [][]float64) {
		launchWide(t, devices, shard, func(j *job) {
			body := func(c *eager.Context, in []*eager.Tensor) ([]*eager.Tensor, error) {
				return []*eager.Tensor{c.Cast(j.model.Forward(nn.Evaluation(c), in[0]), eager.Float64)}, nil
			}
			predict := eager.NewFunction("predict", body)
			j.run.OnStep = func(e train.StepEvent) error {
				if j.task != e.Step%len(devices) {
					return nil
				}
				var store memoryStore
				check(t, checkpoint.SaveModel(&store, j.model, checkpoint.About{}))
				loaded := wide(9)
				check(t, expect.Must(checkpoint.Open(&store)).LoadModel(loaded))
				outputs := expect.Must(eager.ToSlice[float64](expect.Must(eager.NewContext().Call(predict, x))[0]))
				seen = append(seen, slices.Concat(weights(j.model), weights(loaded), outputs))
				return nil
			}
		})
		return seen
	}
	want := run([]int{1}, train.ShardNone)
	for _, shard := range dividing {
		expect.Near(t, shard.String(), slices.Concat(run([]int{1, 1, 1}, shard)...), slices.Concat(want...), 1e-4)
	}
}

func TestACallbackMayAssignDividedWeights(t *testing.T) {
	expect.BothModes(t, func(t *testing.T, eagerly bool) {
		expectOneProcesssRun(t, 1e-4, func(j *job) {
			c, w := eager.NewContext(), j.model.(nn.Sequential)[2].(*nn.Linear).Weight.Variable
			j.cfg.Eager = eagerly
			j.run.OnStep = func(train.StepEvent) error { return c.Assign(w, c.Scale(c.Read(w), 0.9)) }
		})
	})
}

// eachTask runs a program of its own on a trainer of wide.
func eachTask(t *testing.T, tasks int, cfg train.Config, f func(*countingCluster, nn.Sequential, *train.Trainer)) {
	var group sync.WaitGroup
	for _, cluster := range localcluster.New(tasks) {
		group.Go(func() {
			link, model := &countingCluster{Cluster: cluster}, wide(0)
			dev := expect.Must(parallel.New(parallel.Config{Devices: 1, Cluster: link}))
			defer dev.Close()
			f(link, model, expect.Must(train.New(dev, model, cfg)))
			_ = cluster.Agree(nil) // as closing would, it lets the others fetch
		})
	}
	group.Wait()
}

func TestOneTaskAloneUsesTheAverage(t *testing.T) {
	x, y := blobTensors(6, 1)
	run := func(tasks int, shard train.Sharding) (seen []float64) {
		cfg := train.Config{Optimizer: optim.SGD{Rate: 0.1}, EMA: 0.5, Shard: shard}
		eachTask(t, tasks, cfg, func(link *countingCluster, model nn.Sequential, trainer *train.Trainer) {
			for range 3 {
				expect.Must(trainer.Step(x, y))
				if link.Task() == tasks-1 {
					expect.Must(0, trainer.WithAverage(func() error {
						seen = append(seen, weights(model)...)
						return nil
					}))
					seen = append(seen, weights(model)...)
				}
			}
		})
		return seen
	}
	for _, shard := range dividing {
		expect.Near(t, shard.String(), run(3, shard), run(1, shard), 1e-5)
	}
}

func TestACheckpointResumesUnderAnyDivision(t *testing.T) {
	testenv.Long(t)
	unbroken := launchWide(t, []int{1, 1, 1}, train.ShardState, everything)[0]
	var first []byte
	for _, shard := range dividing {
		store := new(memoryStore)
		launchWide(t, []int{1, 1, 1}, shard, func(j *job) {
			everything(j)
			j.run.Checkpoint, j.run.Steps = store, 4
		})
		if first != nil && !bytes.Equal(first, store.content) {
			t.Error("the file depends on what was divided")
		}
		first = store.content
	}
	for _, c := range []struct {
		devices   []int
		shard     train.Sharding
		tolerance float64
	}{
		{[]int{1, 1, 1}, train.ShardWeights, 0}, {[]int{2, 1}, train.ShardState, 1e-4},
		{[]int{1, 1}, train.ShardNone, 1e-4}, {[]int{1}, train.ShardWeights, 1e-4},
	} {
		for _, got := range launchWide(t, c.devices, c.shard, func(j *job) {
			everything(j)
			j.run.Checkpoint = &memoryStore{content: first}
		}) {
			expect.Near(t, "losses", got.losses, unbroken.losses[4:], c.tolerance)
			expect.Near(t, "weights", got.weights, unbroken.weights, c.tolerance)
		}
	}
}

func TestAGradientThatFailsOnOneTasksRowsChangesNothing(t *testing.T) {
	expect.BothModes(t, func(t *testing.T, eagerly bool) {
		for _, shard := range dividing {
			launch(t, []int{1, 1}, func(j *job) {
				model := wide(0)
				j.model, j.cfg.Shard, j.cfg.Eager = model, shard, eagerly
				j.cfg.Loss = func(p *nn.Pass, y, labels *eager.Tensor) *eager.Tensor {
					last := p.Slice(model[2].(*nn.Linear).Weight.Value(p), 0, 183, 184)
					return p.Add(nn.CrossEntropy(p, y, labels), p.Sum(p.Sqrt(p.Sub(last, p.StopGradient(last)))))
				}
				j.after = func() {
					if !errors.Is(j.err, train.ErrNonFinite) || !strings.Contains(j.err.Error(), "2.weight") {
						t.Errorf("task %d ended with %v", j.task, j.err)
					}
					if !slices.Equal(weights(model), weights(wide(0))) {
						t.Errorf("the weights of task %d have changed", j.task)
					}
				}
			})
		}
	})
}

func TestACompiledReduceScatterSendsEachTaskItsRows(t *testing.T) {
	launch(t, []int{1, 1}, func(j *job) {
		j.before = func(dev *parallel.Device) {
			body := func(c *eager.Context, in []*eager.Tensor) ([]*eager.Tensor, error) {
				terms := c.Mul(in[0], c.Cast(c.AddScalar(parallel.DeviceIDs(c), 1), eager.Float32))
				return []*eager.Tensor{parallel.AllGather(c, parallel.ReduceScatter(c, terms, collective.Sum))}, nil
			}
			out := expect.Must(dev.Context().Call(eager.NewFunction("f", body), eager.FromSlice([]float32{1, 2, 3})))
			if got := expect.Must(eager.ToSlice[float32](out[0])); !slices.Equal(got, []float32{3, 6, 9}) ||
				j.link.scattered != 3 || j.link.numbers != 0 {
				t.Errorf("got %v by way of %+v", got, j.link)
			}
		}
	})
}

func TestWeightsThatNeverArriveCannotBeRead(t *testing.T) {
	x, y := blobTensors(6, 1)
	eachTask(t, 2, train.Config{}, func(link *countingCluster, model nn.Sequential, trainer *train.Trainer) {
		if link.Task() == 1 { // between its commit and the gather
			link.onGather = func() { link.Abort(errors.New("the power is off")) }
		}
		_, first := trainer.Step(x, y)
		_, second := trainer.Step(x, y)
		var store memoryStore
		saving := checkpoint.SaveModel(&store, model, checkpoint.About{})
		for _, err := range []error{second, saving} {
			// The abort may overtake the agreement, and then this task has not taken the step.
			if first == nil && (err == nil || !strings.Contains(err.Error(), "task:1 aborted")) {
				t.Errorf("task %d got %v", link.Task(), err)
			}
		}
		if first != nil && !slices.Equal(weights(model), weights(wide(0))) {
			t.Error("a step that failed has changed the weights")
		}
	})
}

func TestAStopAndAnErrorInOneStepEndWithTheError(t *testing.T) {
	for _, pieces := range []int{1, 2} {
		for _, j := range launch(t, []int{1, 1, 1}, func(j *job) {
			stop := make(chan struct{})
			j.run.Stop, j.cfg.Accumulate = stop, pieces
			j.cfg.Loss = func(p *nn.Pass, y, labels *eager.Tensor) *eager.Tensor {
				return nn.CrossEntropy(p, y, labels) // code of the user's, whose pieces are checked
			}
			j.run.OnStart = func(train.StartEvent) error {
				if j.task == 1 {
					close(stop)
				}
				return nil
			}
			j.run.DataID, j.data = "blobs", watched{j.data, func([]int) error {
				return map[int]error{2: errors.New("the cause")}[j.task]
			}}
		}) {
			expect.Error(t, j.err, "task:2", "the cause")
		}
	}
}

// A step that held all weights, or all gradients, would need an arena of the model's size.
func TestNoTaskHoldsAllWeightsOrGradients(t *testing.T) {
	testenv.Long(t) // the weights must outweigh the 16 MB that a step may keep
	const tasks, layers, width = 4, 80, 512
	var group sync.WaitGroup
	var before, after int
	for task, cluster := range localcluster.New(tasks) {
		group.Go(func() {
			dev := expect.Must(parallel.New(parallel.Config{Devices: 1, Cluster: cluster}))
			defer dev.Close()
			measure := func(bytes *int) {
				if expect.Must(0, cluster.Agree(nil)); task == 0 {
					*bytes = liveBytes()
				}
				expect.Must(0, cluster.Agree(nil))
			}
			measure(&before)
			var model nn.Sequential
			zeros := eager.NewContext().Fill(eager.Float32, 0, width, width)
			for range layers {
				weight := eager.NewDividedVariable(dev.Context(), "weight", zeros)
				model = append(model, &nn.Linear{Weight: &nn.Parameter{Variable: weight}})
			}
			cfg := train.Config{Optimizer: optim.SGD{}, Shard: train.ShardWeights}
			trainer := expect.Must(train.New(dev, model, cfg))
			x := nn.NewInitializer(0).Fill(1, tasks, width)
			expect.Must(trainer.Step(x, x))
			measure(&after)
			runtime.KeepAlive(trainer)
		})
	}
	group.Wait()
	// A task has its quarter of the weights and of the gradients, and some layers on their way.
	if each, whole := (after-before)/tasks, 4*layers*width*width; each > whole {
		t.Errorf("a task holds %d bytes for weights of %d", each, whole)
	}
}
