package train_test

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/train"
	"github.com/pdev/pdev/train/checkpoint"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/optim"
)

func threeLayers() nn.Sequential {
	return classifier(1, nn.NewLinear(nn.NewInitializer(2), 8, 8), nn.Tanh{})
}

// testdata/make_fine_tune.py is the same in PyTorch, with PEFT.
func TestFineTuningIsPyTorchs(t *testing.T) {
	file, init := expect.Must(checkpoint.Open(checkpoint.Path("testdata/fine-tune.safetensors"))), nn.NewInitializer(1)
	reference := struct {
		X, Y, Losses *eager.Variable
		Merged       nn.Sequential
	}{
		eager.NewVariable("", init.Fill(0, 12, 4)), eager.NewVariable("", eager.FromSlice(make([]int64, 12))),
		eager.NewVariable("", init.Fill(0, 8)), threeLayers(),
	}
	expect.Must(file.LoadPart(&reference, nil))
	c := eager.NewContext()
	rows := expect.Must(data.FromTensors(c.Read(reference.X), c.Read(reference.Y)))

	expect.BothModes(t, func(t *testing.T, eagerly bool) {
		for _, j := range launch(t, []int{1, 2}, func(j *job) {
			model := threeLayers()
			check(t, expect.Must(checkpoint.OpenFS(os.DirFS("testdata"),
				"shards/model.safetensors.index.json")).LoadModel(model))
			check(t, nn.AddLoRA(init, model[:4], 2, 3))
			expect.Must(file.LoadPart(model, strings.NewReplacer("lora_A.default.weight", "lora.a").Replace))
			j.model, j.data, j.run = model, rows, train.FitConfig{Epochs: 8, Test: rows}
			j.cfg = train.Config{
				Eager: eagerly, EMA: 0.8, Schedule: optim.StepDecay{Every: 3, Gamma: 0.5},
				Optimizer: optim.AdamW{Rate: 0.05, WeightDecay: 0.1},
				Groups: []train.Group{
					{Names: []string{"*.bias"}, Optimizer: optim.AdamW{Rate: 0.02}},
					{Part: model[4], Optimizer: optim.AdamW{Rate: 0.01, WeightDecay: 0.5}},
				},
			}
		}) {
			check(t, j.err)
			expect.Near(t, "losses", j.losses, weights(reference.Losses), 1e-5)
			check(t, nn.MergeLoRA(j.model))
			expect.Near(t, "merged average", weights(j.model), weights(reference.Merged), 1e-5)
			want := expect.Must(expect.Must(train.New(nil, reference.Merged,
				train.Config{})).Evaluate(t.Context(), rows, 0))
			expect.Near(t, "the score of the average", []float64{j.result.Test.Loss}, []float64{want.Loss}, 1e-5)
		}
	})
}

func TestWithAverageLendsTheAverage(t *testing.T) {
	expect.BothModes(t, func(t *testing.T, eagerly bool) {
		model := classifier(1)
		trainer := expect.Must(train.New(newDevice(t, 2), model, train.Config{
			Eager: eagerly, EMA: 0.75, Optimizer: optim.SGD{Rate: 1},
		}))
		expect.Must(trainer.Step(blobTensors(6, 1)))
		want := weights(model)
		expect.Must(trainer.Step(blobTensors(6, 2)))
		live := weights(model)
		for i := range want {
			want[i] = 0.75*want[i] + 0.25*live[i]
		}
		expect.Error(t, trainer.WithAverage(func() error {
			expect.Near(t, "average", weights(model), want, 1e-6)
			_, err := trainer.Step(blobTensors(6, 1))
			return err
		}), "cannot train")
		expect.Near(t, "weights", weights(model), live, 0)
	})
}

func TestFreezingTakesEffectAtTheNextStep(t *testing.T) {
	expect.BothModes(t, func(t *testing.T, eagerly bool) {
		// The gradient is always 1, so with momentum 1/2 a parameter's steps are 1, 3/2, 7/4.
		model := []*nn.Parameter{nn.NewParameter("a", eager.Scalar(0.0)), nn.NewParameter("b", eager.Scalar(0.0))}
		objective := func(p *nn.Pass, _ []*eager.Tensor) *eager.Tensor {
			return p.Add(model[0].Value(p), model[1].Value(p))
		}
		model[0].Frozen = true
		trainer := expect.Must(train.New(newDevice(t, 2), model, train.Config{
			Eager: eagerly, Objective: objective, Optimizer: optim.SGD{Rate: 1, Momentum: 0.5},
		}))
		for _, step := range []struct {
			frozen [2]bool
			want   []float64
		}{
			{[2]bool{true, false}, []float64{0, -1}}, {[2]bool{false, true}, []float64{-1, -1}},
			{[2]bool{}, []float64{-2.5, -2.5}}, {[2]bool{true, false}, []float64{-2.5, -4.25}},
		} {
			check(t, errors.Join(nn.Freeze(model[0], step.frozen[0]), nn.Freeze(model[1], step.frozen[1])))
			expect.Must(trainer.Step(eager.FromSlice([]float64{0})))
			expect.Near(t, "weights", weights(model), step.want, 0)
		}
	})
}

func TestTasksThatFreezeDifferentlyGetAnError(t *testing.T) {
	for _, freezers := range []int{1, 2} {
		for _, j := range launch(t, []int{1, 1}, func(j *job) {
			init := nn.NewInitializer(1)
			model := classifier(1, nn.NewLinear(init, 8, 8), nn.NewLinear(init, 8, 8))
			j.model, j.run.OnStep = model, func(train.StepEvent) error {
				return nn.Freeze(model[2+j.task], j.task < freezers)
			}
		}) {
			expect.Error(t, j.err, "step 2", "disagree")
		}
	}
}

// unfreezing is a run that trains the head, then also the middle, then only the middle.
func unfreezing(j *job, store checkpoint.Store) {
	model := threeLayers()
	expect.Must(0, nn.Freeze(model[:4], true))
	j.model, j.cfg = model, train.Config{
		EMA: 0.5, Groups: []train.Group{{Part: model[2], Optimizer: optim.RMSprop{Centered: true}}},
	}
	j.run = train.FitConfig{
		Epochs: 3, Batch: 7, Validation: blobs(9, 2), Patience: 9, Checkpoint: store,
		CheckpointEvery: 1, OmitFrozen: true,
		OnEpoch: func(e train.EpochEvent) error { return nn.Freeze(model[min(2*e.Epoch, 4)], e.Epoch > 1) },
	}
}

func TestARunThatUnfreezesResumesExactlyWithoutItsFrozenWeights(t *testing.T) {
	whole, broken := new(memoryStore), new(memoryStore)
	want := launch(t, []int{1, 2}, func(j *job) { unfreezing(j, whole) })[0]
	check(t, want.err)
	for step := 2; step <= 10; step++ {
		for _, j := range launch(t, []int{1, 2}, func(j *job) {
			unfreezing(j, broken)
			j.run.OnStep = killAt(step)
		}) {
			if step < 10 {
				expect.Error(t, j.err, errKilled.Error())
				continue
			}
			check(t, j.err)
			expect.Near(t, "weights", weights(j.model), weights(want.model), 0)
		}
	}
	summary := expect.Must(checkpoint.Inspect(whole))
	if !bytes.Equal(broken.content, whole.content) || len(summary.Omitted) != 2 ||
		slices.ContainsFunc(summary.Tensors, func(t checkpoint.TensorInfo) bool {
			return strings.HasSuffix(t.Name, "0.weight")
		}) {
		t.Errorf("the checkpoints differ, or hold the first layer: %v", summary.Tensors)
	}

	// The first weights differ. Every task gets the kind of error, and keeps its flags.
	for _, j := range launch(t, []int{1, 1}, func(j *job) {
		unfreezing(j, whole)
		check(t, eager.NewContext().Assign(j.model.(nn.Sequential)[0].(*nn.Linear).Bias.Variable,
			nn.NewInitializer(1).Fill(0, 8)))
	}) {
		expect.ErrorIs(t, j.err, checkpoint.ErrMismatch, `frozen tensor "0.bias"`)
		if head := j.model.(nn.Sequential)[4].(*nn.Linear); head.Weight.Frozen {
			t.Error("a refused checkpoint froze the head")
		}
	}
}

func TestBadGroupsAreErrors(t *testing.T) {
	model, sgd := classifier(1), optim.SGD{}
	for want, groups := range map[string][]train.Group{
		`matches "head.*"`:           {{Names: []string{"0.*", "head.*"}, Optimizer: sgd}},
		"not a pattern":              {{Names: []string{"["}, Optimizer: sgd}},
		"not of the model":           {{Part: classifier(1)[0], Optimizer: sgd}},
		"algorithm is nil":           {{Part: model[0]}},
		"Groups[1] has no parameter": {{Part: model, Optimizer: sgd}, {Part: model[0], Optimizer: sgd}},
	} {
		_, err := train.New(nil, model, train.Config{Groups: groups})
		expect.Error(t, err, want)
	}
}

func TestLoRAChangesNoOutputByComingOrGoing(t *testing.T) {
	expect.BothModes(t, func(t *testing.T, eagerly bool) {
		model, d := threeLayers(), blobs(9, 1)
		trainer := expect.Must(train.New(newDevice(t, 2), model,
			train.Config{Eager: eagerly, Optimizer: optim.Adam{Rate: 0.1}}))
		loss := func() []float64 { return []float64{expect.Must(trainer.Evaluate(t.Context(), d, 0)).Loss} }
		before := loss()
		check(t, nn.AddLoRA(nn.NewInitializer(1), model, 2, 4))
		expect.Near(t, "loss", loss(), before, 1e-6)
		expect.Must(trainer.Fit(t.Context(), d, train.FitConfig{Epochs: 5}))
		tuned := loss()
		if !(tuned[0] < 0.9*before[0]) {
			t.Errorf("the loss went from %v to %v", before, tuned)
		}
		expect.Error(t, nn.AddLoRA(nn.NewInitializer(1), model, 2, 4), "already")
		check(t, nn.MergeLoRA(model))
		expect.Near(t, "loss", loss(), tuned, 1e-5)
	})

	init := nn.NewInitializer(1)
	embedding := nn.NewEmbedding(init, 3, 2)
	tied := nn.Sequential{embedding, &nn.Linear{Weight: embedding.Weight}}
	check(t, nn.AddLoRA(init, tied, 1, 1))
	expect.Error(t, nn.MergeLoRA(tied), "tied")
}

func TestAnAdapterLoadsOnlyUnderItsAlpha(t *testing.T) {
	adapted := func(alpha float64) nn.Sequential {
		model := classifier(1)
		check(t, nn.AddLoRA(nn.NewInitializer(1), model, 3, alpha))
		return model
	}
	resume := func(model any, store checkpoint.Store) error {
		_, _, err := fit(t, nil, model, train.Config{}, blobs(4, 1),
			train.FitConfig{Checkpoint: store, OmitFrozen: true})
		return err
	}
	run, saved := new(memoryStore), new(memoryStore)
	check(t, errors.Join(resume(adapted(16), run), checkpoint.SaveModel(saved, adapted(16), checkpoint.About{})))
	file := expect.Must(checkpoint.Open(saved))
	for _, load := range []func(model nn.Sequential) error{
		func(model nn.Sequential) error { return resume(model, run) },
		func(model nn.Sequential) error { return file.LoadModel(model) },
		func(model nn.Sequential) error {
			_, err := file.LoadPart(struct{ Body nn.Module }{model}, func(name string) string { return "body." + name })
			return err
		},
	} {
		check(t, load(adapted(16)))
		expect.ErrorIs(t, load(adapted(8)), checkpoint.ErrMismatch, `0.lora"`, "alpha 16", "has 8")
	}
}
