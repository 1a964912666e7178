package train_test

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/cluster/localcluster"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/train"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/optim"
)

// job is one task's run. It starts as the same for all, apart from the first weights.
type job struct {
	task  int
	model nn.Module
	cfg   train.Config
	data  data.Dataset
	run   train.FitConfig

	bfloat16 bool
	before   func(dev *parallel.Device)
	after    func() // while the cluster is still open

	link   *countingCluster
	losses []float64
	result train.Result
	err    error
}

// countingCluster counts the float32 numbers that a task all-reduces, and those of the wholes that it scatters
// and gathers.
type countingCluster struct {
	collective.Cluster
	numbers, scattered, gathered int
	onGather                     func()
}

func (c *countingCluster) StartReduceScatter(arrays []collective.Divided) func() error {
	for _, a := range arrays {
		c.scattered += len(a.Whole.([]float32))
	}
	return c.Cluster.StartReduceScatter(arrays)
}

func (c *countingCluster) StartGather(arrays []collective.Divided) func() error {
	for _, a := range arrays {
		c.gathered += len(a.Whole.([]float32))
	}
	if c.onGather != nil {
		c.onGather()
	}
	return c.Cluster.StartGather(arrays)
}

func (c *countingCluster) StartAllReduce(dst, src any, op collective.Op) func() error {
	if floats, _ := src.([]float32); len(floats) > 0 {
		c.numbers += len(floats)
	}
	return c.Cluster.StartAllReduce(dst, src, op)
}

// launch runs a task for each count of devices, and returns when all have ended.
func launch(t *testing.T, devices []int, adjust func(j *job)) []*job {
	var jobs []*job
	var group sync.WaitGroup
	for task, cluster := range localcluster.New(len(devices)) {
		j := &job{
			task: task, model: stateful(uint64(task)), data: blobs(15, 1), link: &countingCluster{Cluster: cluster},
			cfg: train.Config{Optimizer: optim.SGD{Rate: 0.1, Momentum: 0.5}},
			run: train.FitConfig{Epochs: 3, Batch: 7, Test: blobs(9, 2)},
		}
		adjust(j)
		jobs = append(jobs, j)
		group.Go(func() {
			dev := expect.Must(parallel.New(parallel.Config{
				Devices: devices[task], Cluster: j.link, Bfloat16: j.bfloat16,
			}))
			defer dev.Close()
			if j.before != nil {
				j.before(dev)
			}
			j.losses, j.result, j.err = fit(t, dev, j.model, j.cfg, j.data, j.run)
			if j.after != nil {
				j.after()
			}
			if err := cluster.Agree(nil); err != nil && cluster.CheckHealth(t.Context()) == nil {
				t.Errorf("task %d is out of step with the others: %v", task, err)
			}
		})
	}
	group.Wait()
	return jobs
}

func TestTasksFollowPyTorch(t *testing.T) {
	expect.BothModes(t, func(t *testing.T, eagerly bool) {
		for _, d := range referenceModels {
			for _, pieces := range []int{1, 2} {
				var want []float64
				for _, j := range launch(t, []int{2, 1, 1}, func(j *job) {
					j.model, j.data, want = reference(d, "adamw")
					j.cfg, j.run = referenceConfigs["adamw"], referenceRun
					j.cfg.Eager, j.cfg.Accumulate = eagerly, pieces
				}) {
					check(t, j.err)
					expect.Near(t, fmt.Sprintf("%s in %d pieces", d.Kind, pieces), j.losses, want, 1e-4)
				}
			}
		}
	})
}

func TestTasksGiveOneProcesssResultFromTask0sWeights(t *testing.T) {
	expect.BothModes(t, func(t *testing.T, eagerly bool) {
		for _, pieces := range []int{1, 3} {
			adjust := func(j *job) {
				j.cfg.Eager, j.cfg.Accumulate = eagerly, pieces
				j.cfg.Loss = mixedLoss(j.model.(nn.Sequential)[0].(*nn.Linear).Weight)
			}
			want, jobs := launch(t, []int{1}, adjust)[0], launch(t, []int{2, 1, 2}, adjust)
			check(t, want.err)
			for _, j := range jobs {
				check(t, j.err)
				expect.Near(t, "losses", j.losses, want.losses, 1e-4)
				expect.Near(t, "weights", weights(j.model), weights(want.model), 1e-4)
				expect.Near(t, "copies", weights(j.model), weights(jobs[0].model), 0)
				expect.Near(t, "metrics", []float64{j.result.Test.Loss, j.result.Test.Accuracy},
					[]float64{want.result.Test.Loss, want.result.Test.Accuracy}, 1e-4)
			}
		}
	})
}

func TestATaskLoadsOnlyItsRowsAndSendsGradientsOnce(t *testing.T) {
	expect.BothModes(t, func(t *testing.T, eagerly bool) {
		var read [2][]int
		jobs := launch(t, []int{1, 1}, func(j *job) {
			j.model, j.cfg.Eager, j.cfg.Accumulate = classifier(1), eagerly, 3
			j.run = train.FitConfig{Steps: 1, Batch: 10, NoShuffle: true, DataID: "blobs"}
			j.data = watched{blobs(10, 1), func(rows []int) error {
				read[j.task] = append(read[j.task], rows...)
				return nil
			}}
		})
		check(t, jobs[0].err)
		if !slices.Equal(read[0], []int{0, 1, 4, 5, 7, 8}) || !slices.Equal(read[1], []int{2, 3, 6, 9}) {
			t.Errorf("the tasks read the rows %v", read)
		}
		times := 1
		if eagerly { // nothing looks ahead to the next piece
			times = 3
		}
		if sent, parameters := jobs[0].link.numbers, len(weights(jobs[0].model)); sent < times*parameters ||
			sent >= (times+1)*parameters {
			t.Errorf("a step sent %d numbers for %d parameters", sent, parameters)
		}
	})
}

func TestTasksThatDisagreeAreNamed(t *testing.T) {
	for want, change := range map[string]func(*job){
		"the model":           func(j *job) { j.model = classifier(1) },
		"the optimizer":       func(j *job) { j.cfg.Optimizer = nil },
		"the accumulation":    func(j *job) { j.cfg.Accumulate = 2 },
		"the data":            func(j *job) { j.data = blobs(15, 7) },
		"the test data":       func(j *job) { j.run.Test = nil },
		"the batch size":      func(j *job) { j.run.Batch = 8 },
		"the number of steps": func(j *job) { j.run.Epochs = 4 },
	} {
		for _, j := range launch(t, []int{1, 1, 1}, func(j *job) {
			if j.task == 2 {
				change(j)
			}
		}) {
			expect.Error(t, j.err, "disagree on "+want+":", "task:0", "task:2")
		}
	}
}

func TestOneTasksErrorReachesAllWithItsCause(t *testing.T) {
	cause := errors.New("the cause")
	failAfter := func(d data.Dataset, reads int) data.Dataset {
		return watched{d, func([]int) error {
			if reads--; reads < 0 {
				return cause
			}
			return nil
		}}
	}
	failAt := func(step int) func(train.StepEvent) error {
		return func(e train.StepEvent) error { return map[int]error{step: cause}[e.Step] }
	}
	expect.BothModes(t, func(t *testing.T, eagerly bool) {
		for name, change := range map[string]func(*job){
			"loading":     func(j *job) { j.data = failAfter(j.data, 3) },
			"fingerprint": func(j *job) { j.run.Test = failAfter(j.run.Test, 0) },
			"start":       func(j *job) { j.run.OnStart = func(train.StartEvent) error { return cause } },
			"step":        func(j *job) { j.run.OnStep = failAt(1) },
			"epoch's end": func(j *job) { j.run.OnStep = failAt(3) },
			"run's end":   func(j *job) { j.run.OnStep = failAt(8) },
			"epoch":       func(j *job) { j.run.OnEpoch = func(train.EpochEvent) error { return cause } },
			"saving":      func(j *job) { j.run.Checkpoint = &memoryStore{full: cause} },
		} {
			for _, j := range launch(t, []int{1, 2}, func(j *job) {
				if j.cfg.Eager, j.run.Steps, j.run.DataID = eagerly, 8, "blobs"; j.task == 0 {
					change(j)
				}
			}) {
				t.Run(name, func(t *testing.T) { expect.Error(t, j.err, "task:0", "the cause") })
			}
		}
	})
}

func TestABadRowOnOneTaskFailsTheStepOnAll(t *testing.T) {
	expect.BothModes(t, func(t *testing.T, eagerly bool) {
		for _, pieces := range []int{1, 2} {
			for _, j := range launch(t, []int{1, 1}, func(j *job) {
				j.cfg.Eager, j.cfg.Accumulate, j.run = eagerly, pieces, train.FitConfig{NoShuffle: true}
				j.data = expect.Must(data.FromTensors(nn.NewInitializer(1).Fill(1, 4, 4),
					eager.FromSlice([]int32{0, 1, 2, 7})))
			}) {
				expect.Error(t, j.err, "step 1", "task:1", "label 7")
				expect.Near(t, "weights", weights(j.model), weights(stateful(0)), 0)
			}
		}
	})
}

func TestAStopOnOneTaskSavesAndResumesOnAnotherCluster(t *testing.T) {
	unbroken := launch(t, []int{1, 1, 1}, func(*job) {})[0]
	store, unseen := new(memoryStore), new(memoryStore)
	for _, j := range launch(t, []int{1, 1, 1}, func(j *job) {
		stop := make(chan struct{}, 1)
		j.run.Checkpoint, j.run.Stop = []*memoryStore{store, unseen, unseen}[j.task], stop
		j.run.OnStep = func(e train.StepEvent) error {
			if j.task == 2 && e.Step == 4 {
				stop <- struct{}{}
			}
			return nil
		}
	}) {
		if !errors.Is(j.err, train.ErrStopped) || j.result.Steps != 4 || unseen.saves > 0 {
			t.Fatalf("task %d ended with %v after %d steps", j.task, j.err, j.result.Steps)
		}
	}
	for _, c := range []struct {
		devices   []int
		tolerance float64
	}{{[]int{1, 1, 1}, 0}, {[]int{2, 2}, 1e-5}, {[]int{1}, 1e-5}} {
		for _, j := range launch(t, c.devices, func(j *job) {
			if j.task == 0 {
				j.run.Checkpoint = &memoryStore{content: store.content}
			}
		}) {
			check(t, j.err)
			expect.Near(t, "losses", j.losses, unbroken.losses[4:], c.tolerance)
			expect.Near(t, "weights", weights(j.model), weights(unbroken.model), c.tolerance)
		}
	}
}

func TestAllTasksRefuseCodeThatBecomesImpureOnOne(t *testing.T) {
	for _, pieces := range []int{1, 2} {
		for _, j := range launch(t, []int{1, 1}, func(j *job) {
			calls := 0
			j.cfg.Accumulate = pieces
			j.cfg.Loss = func(p *nn.Pass, y, labels *eager.Tensor) *eager.Tensor {
				calls += j.task
				return p.Scale(nn.CrossEntropy(p, y, labels), float64(max(calls-12, 1)))
			}
		}) {
			expect.Error(t, j.err, "each time it runs")
		}
	}
}
