package train_test

import (
	"bufio"
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/train"
	"github.com/pdev/pdev/train/checkpoint"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/metric"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/optim"
)

// signum is an optimizer of one's own, which uses its state and its count of steps.
type signum struct{ Beta float64 }

func (signum) Start(c *eager.Context, w *eager.Tensor) map[string]*eager.Tensor {
	return map[string]*eager.Tensor{"mean": c.ZerosLike(w)}
}

func (s signum) Update(c *eager.Context, u optim.Update) *eager.Tensor {
	u.State["mean"] = c.Add(c.Scale(u.State["mean"], s.Beta), u.Gradient)
	return c.Sub(u.Weight, c.Mul(c.Sign(u.State["mean"]), c.Mul(u.Rate, c.Rsqrt(c.Cast(u.Step, u.Rate.DType())))))
}

// runWithEverything trains into a folder, and calls onStep after each of its 60 steps.
func runWithEverything(t *testing.T, folder string, eagerly bool, onStep func()) {
	init := nn.NewInitializer(1)
	images := func(seed uint64) data.Dataset {
		_, labels := blobTensors(22, seed)
		return expect.Must(data.FromTensors(nn.NewInitializer(seed).Normal(1, 22, 3, 3, 1), labels))
	}
	model := nn.Sequential{
		nn.Flatten{}, nn.NewLinear(init, 9, 8), nn.NewBatchNorm(init, 8), nn.Dropout{Rate: 0.2},
		nn.NewLinear(init, 8, 3),
	}
	check(t, nn.AddLoRA(init, model[1], 2, 2))
	cfg := train.Config{
		Eager: eagerly, Seed: 3, EMA: 0.9, Schedule: optim.Cosine{}, Metrics: []metric.Metric{metric.AUC()},
		Optimizer: optim.Custom{Rule: signum{0.9}, Rate: 0.05},
		Groups: []train.Group{
			{Names: []string{"*.bias"}, Optimizer: optim.Adagrad{RateDecay: 0.1}},
			{Part: model[2], Optimizer: optim.RMSprop{}},
		},
	}
	augmented := expect.Must(data.Augment(images(1), data.RandomCrop(1), data.RandomFlip()))
	_, _, err := fit(t, newDevice(t, 2), model, cfg, augmented, train.FitConfig{
		Epochs: 10, Batch: 4, Validation: images(2), Monitor: "auc", LowerAfter: 2, LowerBy: 0.5,
		Checkpoint: checkpoint.Path(filepath.Join(folder, "run")), CheckpointEvery: 2, OmitFrozen: true,
		OnStep: func(train.StepEvent) error {
			onStep()
			return nil
		},
	})
	check(t, err)
	check(t, checkpoint.SaveModel(checkpoint.Path(filepath.Join(folder, "model")), model, checkpoint.About{}))
}

func TestARunWithEverythingResumesBitForBitAfterSIGKILL(t *testing.T) {
	expect.BothModes(t, func(t *testing.T, eagerly bool) {
		const variable = "PDEV_TEST_TRAIN_IN"
		if folder := os.Getenv(variable); folder != "" {
			runWithEverything(t, folder, eagerly, func() {
				fmt.Println("step")
				expect.Must(os.Stdin.Read(make([]byte, 1))) // so that it cannot finish before it is killed
			})
			return
		}
		whole, broken := t.TempDir(), t.TempDir()
		runWithEverything(t, whole, eagerly, func() {})
		for _, steps := range []int{1, 4, 7, 12, 15} {
			child := exec.Command(expect.Must(os.Executable()), "-test.run=^"+t.Name()+"$")
			child.Env = append(os.Environ(), variable+"="+broken)
			input, output := expect.Must(child.StdinPipe()), bufio.NewReader(expect.Must(child.StdoutPipe()))
			if err := child.Start(); err != nil {
				t.Skipf("the test cannot run itself, as under an emulator: %v", err)
			}
			for range steps {
				if line, _ := output.ReadString('\n'); line != "step\n" {
					t.Fatalf("the run printed %q", line)
				}
				expect.Must(input.Write([]byte{0}))
			}
			check(t, child.Process.Kill())
			_ = child.Wait()
		}
		left := 0
		if runWithEverything(t, broken, eagerly, func() { left++ }); left > 30 {
			t.Errorf("%d steps were left, so the killed runs saved too little", left)
		}
		for _, name := range []string{"run", "model"} {
			if !bytes.Equal(expect.Must(os.ReadFile(filepath.Join(broken, name))),
				expect.Must(os.ReadFile(filepath.Join(whole, name)))) {
				t.Errorf("the file %q differs from the unbroken run's", name)
			}
		}
		if files := expect.Must(os.ReadDir(broken)); len(files) != 2 {
			t.Errorf("the kills left %v", files)
		}
	})
}
