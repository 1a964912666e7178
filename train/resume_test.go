package train_test

import (
	"bytes"
	"errors"
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/train"
	"github.com/pdev/pdev/train/checkpoint"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/optim"
)

var errKilled = errors.New("killed")

// killAt ends a run, without saving, after a step.
func killAt(step int) func(train.StepEvent) error {
	return func(e train.StepEvent) error {
		if e.Step == step {
			return errKilled
		}
		return nil
	}
}

func TestAKilledRunEndsWithTheBitsOfAnUnbrokenOne(t *testing.T) {
	expect.BothModes(t, func(t *testing.T, eagerly bool) {
		dev := newDevice(t, 2)
		cfg, d, run := overfitting()
		cfg.Eager, cfg.Accumulate, cfg.Clip, cfg.Schedule = eagerly, 2, 2, optim.Warmup{Steps: 3, Then: optim.Cosine{}}
		run.Batch, run.CheckpointEvery = 5, 2
		epochLosses := map[int]float64{}
		run.OnEpoch = func(e train.EpochEvent) error {
			if want, ok := epochLosses[e.Epoch]; ok && e.Loss != want {
				t.Errorf("epoch %d has the loss %v, and had %v", e.Epoch, e.Loss, want)
			}
			epochLosses[e.Epoch] = e.Loss
			return nil
		}
		unbroken, final := stateful(1), new(memoryStore)
		run.Checkpoint = final
		_, want, err := fit(t, dev, unbroken, cfg, d, run)
		check(t, err)
		if !want.StoppedEarly {
			t.Fatal("the run was meant to stop early")
		}

		store := new(memoryStore)
		run.Checkpoint = store
		for step := 1; step <= want.Steps; step++ {
			run.OnStep = killAt(step)
			if _, _, err := fit(t, dev, stateful(1), cfg, d, run); !errors.Is(err, errKilled) {
				t.Fatalf("step %d: %v", step, err)
			}
		}
		run.OnStep = nil
		for _, most := range []int{2, 0} { // the second time there is nothing left to do
			model := stateful(99)
			losses, got, err := fit(t, dev, model, cfg, d, run)
			check(t, err)
			expect.Near(t, "weights", weights(model), weights(unbroken), 0)
			if len(losses) > most || got.BestEpoch != want.BestEpoch || !bytes.Equal(store.content, final.content) {
				t.Errorf("after %d steps the result is %+v, want %+v, or the checkpoints differ",
					len(losses), got, want)
			}
		}
	})
}

func TestStopSavesAndALongerRunContinues(t *testing.T) {
	d, path := blobs(10, 1), filepath.Join(t.TempDir(), "run.safetensors")
	unbroken := stateful(1)
	_, _, err := fit(t, nil, unbroken, train.Config{}, d, train.FitConfig{Epochs: 4, Batch: 4})
	check(t, err)

	stop := make(chan struct{})
	_, result, err := fit(t, nil, stateful(1), train.Config{}, d, train.FitConfig{
		Epochs: 2, Batch: 4, Checkpoint: checkpoint.Path(path), Stop: stop,
		OnStep: func(e train.StepEvent) error {
			if e.Step == 4 {
				close(stop)
			}
			return nil
		},
	})
	if !errors.Is(err, train.ErrStopped) || result.Steps != 4 {
		t.Fatalf("ended with %v after %d steps", err, result.Steps)
	}
	var model nn.Sequential
	for _, c := range [][2]int{{2, 2}, {4, 6}} {
		model = stateful(2)
		losses, _, err := fit(t, nil, model, train.Config{}, d, train.FitConfig{
			Epochs: c[0], Batch: 4, Checkpoint: checkpoint.Path(path),
		})
		if err != nil || len(losses) != c[1] {
			t.Fatalf("up to epoch %d: %d steps, %v", c[0], len(losses), err)
		}
	}
	expect.Near(t, "weights", weights(model), weights(unbroken), 0)
}

func TestACheckpointOfAnotherRunIsRefusedAndUntouched(t *testing.T) {
	type attempt struct {
		model nn.Sequential
		cfg   train.Config
		data  data.Dataset
		run   train.FitConfig
	}
	store := new(memoryStore)
	first := func() *attempt {
		return &attempt{
			classifier(1), train.Config{}, blobs(10, 1), train.FitConfig{Epochs: 2, Batch: 4, Checkpoint: store},
		}
	}
	a := first()
	_, _, err := fit(t, nil, a.model, a.cfg, a.data, a.run)
	check(t, err)
	saves := store.saves
	for want, change := range map[string]func(*attempt){
		"its model is":                 func(a *attempt) { a.model = stateful(1) },
		"its model description":        func(a *attempt) { a.run.About.Description = []byte(`"other"`) },
		"its set of trained tensors":   func(a *attempt) { a.model[0].(*nn.Linear).Bias.Frozen = true },
		"its data":                     func(a *attempt) { a.data = blobs(10, 2) },
		"its batch size is 4":          func(a *attempt) { a.run.Batch = 5 },
		"its shuffling":                func(a *attempt) { a.run.NoShuffle = true },
		"its seed":                     func(a *attempt) { a.cfg.Seed = 1 },
		"this run's is adam(rate 0.01": func(a *attempt) { a.cfg.Optimizer = optim.Adam{Rate: 0.01} },
		"its schedule is constant":     func(a *attempt) { a.cfg.Schedule = optim.Cosine{} },
		"its clipping":                 func(a *attempt) { a.cfg.Clip = 1 },
		"its early stopping":           func(a *attempt) { a.run.Patience, a.run.Validation = 1, blobs(3, 3) },
		"past this run's 3":            func(a *attempt) { a.run.Epochs = 1 },
	} {
		a := first()
		change(a)
		before := weights(a.model)
		_, _, err := fit(t, nil, a.model, a.cfg, a.data, a.run)
		if expect.Error(t, err, want); !errors.Is(err, checkpoint.ErrMismatch) || store.saves != saves {
			t.Errorf("%v is no mismatch, or the file was written", err)
		}
		expect.Near(t, "weights", weights(a.model), before, 0)
	}

	store.content[len(store.content)-1] ^= 1
	if _, _, err := fit(t, nil, a.model, a.cfg, a.data, a.run); !errors.Is(err, checkpoint.ErrDamaged) ||
		store.saves != saves {
		t.Errorf("a damaged file gave %v", err)
	}
	check(t, checkpoint.SaveModel(store, a.model, checkpoint.About{}))
	_, _, err = fit(t, nil, a.model, a.cfg, a.data, a.run)
	expect.Error(t, err, "only a model's weights")
}

func TestAnUnwritablePathIsReportedBeforeTraining(t *testing.T) {
	path := filepath.Join(t.TempDir(), "missing", "run.safetensors")
	losses, _, err := fit(t, nil, classifier(1), train.Config{}, blobs(4, 1),
		train.FitConfig{Checkpoint: checkpoint.Path(path)})
	if expect.Error(t, err, "cannot write "+path); len(losses) > 0 {
		t.Error("it trained")
	}
}

func TestANonFiniteRunKeepsTheLastGoodCheckpoint(t *testing.T) {
	// Row 3 has either an infinite loss, or the loss 0 with an infinite gradient.
	for _, bad := range []float64{math.Inf(1), 0} {
		w := nn.NewParameter("w", eager.Scalar(1.0))
		objective := func(p *nn.Pass, f []*eager.Tensor) *eager.Tensor {
			change := p.Sub(w.Value(p), p.StopGradient(w.Value(p)))
			return p.Sum(p.Sqrt(p.Add(f[0], change)))
		}
		store := new(memoryStore)
		_, _, err := fit(t, nil, w, train.Config{Objective: objective},
			expect.Must(data.FromTensors(eager.FromSlice([]float64{1, 1, bad, 1}))),
			train.FitConfig{Batch: 1, NoShuffle: true, Checkpoint: store, CheckpointEvery: 1})
		if expect.Error(t, err, "step 3"); !errors.Is(err, train.ErrNonFinite) || store.saves != 2 {
			t.Errorf("ended with %v after %d saves", err, store.saves)
		}
	}
}

// The file is step 4 of the reference MLP's run under Adam, so PyTorch says what must follow.
func TestAVersion1CheckpointResumes(t *testing.T) {
	model, rows, want := reference(referenceModels[0], "adam")
	run := referenceRun
	run.Checkpoint = &memoryStore{content: expect.Must(os.ReadFile("testdata/checkpoint-v1.safetensors"))}
	run.TensorBoard = t.TempDir() // the run's curves go on beside its earlier ones
	_, _, err := fit(t, nil, classifier(1), train.Config{}, blobs(4, 1),
		train.FitConfig{Steps: 4, TensorBoard: run.TensorBoard})
	check(t, err)
	losses, _, err := fit(t, newDevice(t, 2), model, referenceConfigs["adam"], rows, run)
	check(t, err)
	expect.Near(t, "losses", losses, want[4:], 1e-4)
	if steps, _ := curves(t, run.TensorBoard); len(steps["loss"]) != len(want) {
		t.Errorf("the curve has the steps %v", steps["loss"])
	}
}
