package train_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/train"
	"github.com/pdev/pdev/train/checkpoint"
)

func TestASecondRunOnOnePathIsRefusedAtItsStart(t *testing.T) {
	folder := t.TempDir()
	path := filepath.Join(folder, "run")
	again := func() ([]float64, error) {
		losses, _, err := fit(t, nil, classifier(1), train.Config{}, blobs(8, 1), train.FitConfig{Epochs: 3, Checkpoint: checkpoint.Path(path)})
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
