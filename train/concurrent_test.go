package train_test

import (
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/train"
	"github.com/pdev/pdev/train/checkpoint"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/optim"
)

func TestASecondRunOnOnePathIsRefusedAtItsStart(t *testing.T) {
	folder := t.TempDir()
	path := filepath.Join(folder, "run")
	again := func() ([]float64, error) {
		losses, _, err := fit(t, nil, classifier(1), train.Config{}, blobs(8, 1),
			train.FitConfig{Epochs: 3, Checkpoint: checkpoint.Path(path)})
		return losses, err
	}
	_, _, err := fit(t, nil, classifier(1), train.Config{}, blobs(8, 1), train.FitConfig{
		Epochs: 2, Checkpoint: checkpoint.Path(path),
		OnStep: func(train.StepEvent) error { // before there is a file, and after
			losses, err := again()
			if expect.ErrorIs(t, err, checkpoint.ErrInUse, path); len(losses) > 0 {
				t.Error("it trained")
			}
			expect.ErrorIs(t, checkpoint.Check(checkpoint.Path(path)), checkpoint.ErrInUse)
			for _, j := range launch(t, []int{1, 1}, func(j *job) { j.run.Checkpoint = checkpoint.Path(path) }) {
				expect.ErrorIs(t, j.err, checkpoint.ErrInUse)
			}
			return nil
		},
	})
	check(t, err)
	if losses, left := expect.Must(again()), expect.Must(os.ReadDir(folder)); len(losses) != 1 || len(left) != 1 {
		t.Errorf("afterwards a run took %d steps, want 1, and left %v", len(losses), left)
	}
}

// counters returns parameters that every step raises by 1.
func counters() (model []*nn.Parameter) {
	for range 40 {
		model = append(model, nn.NewParameter("w", eager.Scalar(0.0)))
	}
	return model
}

func TestAFileThatIsSavedDuringTrainingIsOfOneStep(t *testing.T) {
	expect.BothModes(t, func(t *testing.T, eagerly bool) {
		model := counters()
		objective := func(p *nn.Pass, _ []*eager.Tensor) *eager.Tensor {
			loss := eager.Scalar(0.0)
			for _, w := range model {
				loss = p.Sub(loss, w.Value(p))
			}
			return loss
		}
		trainer := expect.Must(train.New(nil, model, train.Config{
			Eager: eagerly, Objective: objective, Optimizer: optim.SGD{Rate: 1},
		}))
		var group sync.WaitGroup
		done := make(chan struct{})
		defer group.Wait()
		defer close(done)
		group.Go(func() {
			for {
				select {
				case <-done:
					return
				default:
					expect.Must(trainer.Step(eager.FromSlice([]float64{0})))
				}
			}
		})
		for saves, changes, last := 0, 0, 0.0; saves < 200 || changes < 10; saves++ {
			store, saved := new(memoryStore), counters()
			if saves%2 == 0 {
				check(t, checkpoint.SaveModel(store, model, checkpoint.About{}))
			} else {
				check(t, checkpoint.Save(store, checkpoint.Checkpoint{Model: model}))
			}
			check(t, expect.Must(checkpoint.Open(store)).LoadModel(saved))
			got := weights(saved)
			if expect.Near(t, "weights", got, slices.Repeat(got[:1], len(got)), 0); got[0] != last {
				changes, last = changes+1, got[0]
			}
		}
	})
}

func TestAPanicAfterAFailedOpGivesThatOpsError(t *testing.T) {
	expect.BothModes(t, func(t *testing.T, eagerly bool) {
		reshape := nn.Func(func(c *eager.Context, h *eager.Tensor) *eager.Tensor {
			return c.Reshape(h, -1, h.Shape()[1])
		})
		model, d := classifier(1, nn.NewLinear(nn.NewInitializer(1), 7, 8), reshape), blobs(6, 1)
		for _, pieces := range []int{1, 2} {
			trainer := expect.Must(train.New(newDevice(t, 2), model, train.Config{Eager: eagerly, Accumulate: pieces}))
			_, errStep := trainer.Step(blobTensors(6, 1))
			_, errFit := trainer.Fit(t.Context(), d, train.FitConfig{})
			_, errEvaluate := trainer.Evaluate(t.Context(), d, 0)
			for _, err := range []error{
				errStep, errFit, errEvaluate,
				trainer.Predict(t.Context(), d, 0, func(int, *eager.Tensor) error { return nil }),
			} {
				expect.ErrorIs(t, err, eager.ErrShape, "MatMul")
			}
		}
	})
}
