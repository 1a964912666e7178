package main

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"fmt"
	"image/png"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pdev/pdev/internal/format/safetensors"
)

func TestTheDefaultRunLearnsTheDigits(t *testing.T) {
	if testing.Short() {
		t.Skip("it trains a whole model")
	}
	model := filepath.Join(t.TempDir(), "digits.safetensors")
	done := only(t, events(t, succeed(t, "train", "--json", "--out", model), "done"))
	if done.number(t, "test_accuracy") < 0.96 {
		t.Errorf("got %v", done)
	}
	score := only(t, objects(t, succeed(t, "eval", model, "--digits", "--json")))
	if score["accuracy"] != done["test_accuracy"] || score["examples"] != float64(1797/5) {
		t.Errorf("eval gives %v, and train gave %v", score, done)
	}
}

func TestEventsAndTheirFields(t *testing.T) {
	// 80 training rows make batches of 30, 30 and 20.
	args := []string{"train", "--data", fruit(t, 100), "--hidden", "8", "--batch", "30", "--json"}
	output := succeed(t, with(args, "--epochs", "2", "--log-every", "1")...)
	var order []any
	for _, o := range objects(t, output) {
		order = append(order, o["event"])
	}
	if got := fmt.Sprint(order); got != "[step step step epoch step step step epoch done]" {
		t.Fatal(got)
	}
	steps := events(t, output, "step")
	for i, epoch := range events(t, output, "epoch") {
		mean := (30*steps[3*i].number(t, "loss") + 30*steps[3*i+1].number(t, "loss") +
			20*steps[3*i+2].number(t, "loss")) / 80
		if epoch["epoch"] != float64(i+1) || !(math.Abs(epoch.number(t, "loss")-mean) <= 1e-6) ||
			epoch.number(t, "samples_per_second") <= 0 ||
			epoch.number(t, "test_loss") <= 0 || epoch.number(t, "test_accuracy") > 1 {
			t.Errorf("got %v; the mean loss is %v", epoch, mean)
		}
	}

	output = succeed(t, with(args, "--steps", "7", "--log-every", "3")...)
	if sparse := events(t, output, "step"); fmt.Sprint(sparse) != fmt.Sprint([]object{steps[2], steps[5]}) {
		t.Errorf("got %v, want steps 3 and 6 of %v", sparse, steps)
	}
	if done := only(t, events(t, output, "done")); done["steps"] != 7.0 {
		t.Errorf("got %v", done)
	}

	text := pdev(t, with(args[:len(args)-1], "--epochs", "2")...)
	expectWords(t, text.stdout, "epoch", "2/2", "done: 6 steps", "test accuracy")
	if strings.ContainsAny(text.stdout+text.stderr, "\x1b\r█│") {
		t.Errorf("a pipe got a terminal's output: %+v", text)
	}
}

func TestHowAStepRunsDoesNotChangeItsLoss(t *testing.T) {
	for model, sizes := range map[string][]string{"mlp": {"--hidden", "16,8"}, "cnn": {"--model", "cnn"}} {
		t.Run(model, func(t *testing.T) {
			args := with(sizes, "train", "--json", "--steps", "5", "--batch", "7", "--clip", "0.5")
			reference := succeed(t, with(args, "--devices", "1")...)
			for _, how := range []string{"--devices 3", "--eager --devices 2", "--accumulate 3 --devices 2"} {
				expectLosses(t, succeed(t, with(args, strings.Fields(how)...)...), reference, 5)
			}
		})
	}
}

func writeWeights(t *testing.T, tensors ...safetensors.Tensor) string {
	var file bytes.Buffer
	if err := safetensors.Write(&file, tensors, nil); err != nil {
		t.Fatal(err)
	}
	return writeFile(t, "weights.safetensors", file.String())
}

// The target is standardised to mean 0 and variance 1, and the input is constant.
// So a linear model with bias b has loss 1+b² and gradient 2b, and each flag's effect has a closed form.
func TestOptimizerFlagsFollowTheirDefinitions(t *testing.T) {
	table := "x,y\n"
	for i := range 50 {
		table += fmt.Sprintf("1,%d.5\n", i)
	}
	start := writeWeights(t, safetensors.New("0.weight", []float64{0}, []int{1, 1}),
		safetensors.New("0.bias", []float64{1}, []int{1}))
	args := []string{"train", "--json", "--data", writeFile(t, "t.csv", table), "--hidden", "none", "--init",
		start, "--batch", "40", "--steps", "3"}
	for flags, biases := range map[string][]float64{
		"":       {1, 0.999},
		"--lr 0": {1, 1, 1},
		"--optimizer adamw --lr 0.1 --weight-decay 0.5":            {1, 0.85},
		"--optimizer sgd --lr 0.1":                                 {1, 0.8, 0.64},
		"--optimizer sgd --lr 0.1 --momentum 0.5":                  {1, 0.8, 0.54},
		"--optimizer sgd --lr 0.1 --momentum 0.5 --nesterov":       {1, 0.7, 0.44},
		"--optimizer sgd --lr 0.1 --weight-decay 1":                {1, 0.7, 0.49},
		"--optimizer sgd --lr 0.1 --clip 0.5":                      {1, 0.95, 0.9},
		"--optimizer sgd --lr 0.1 --warmup 2":                      {1, 0.9, 0.72},
		"--optimizer sgd --lr 0.1 --schedule cosine":               {1, 0.8, 0.68},
		"--optimizer sgd --lr 0.1 --schedule step --decay-every 1": {1, 0.8, 0.784},
	} {
		steps := events(t, succeed(t, with(args, strings.Fields(flags)...)...), "step")
		for i, b := range biases {
			if loss := steps[i].number(t, "loss"); !(math.Abs(loss-(1+b*b)) <= 1e-5) {
				t.Errorf("%q: step %d has loss %v, want %v", flags, i+1, loss, 1+b*b)
			}
		}
	}
	expectRefusal(t, pdev(t, with(args, "--hidden", "4", "--log-level", "error")...), 1, "2.weight", "--hidden")
}

func TestEarlyStoppingKeepsTheBestModel(t *testing.T) {
	table := "x,y,label\n" // the labels are noise, so the model can only overfit
	for i := range 60 {
		table += fmt.Sprintf("%d,%d,%d\n", i*i*31%101, i*i*i%53, i*i*7%13%2)
	}
	model := filepath.Join(t.TempDir(), "m.safetensors")
	path := writeFile(t, "noise.csv", table)
	output := succeed(t, "train", "--json", "--data", path, "--hidden", "64", "--lr", "0.02", "--epochs", "500",
		"--validation", "0.3", "--patience", "3", "--out", model)
	epochs := events(t, output, "epoch")
	if len(epochs) == 500 || len(epochs) < 4 {
		t.Fatalf("it ran %d epochs", len(epochs))
	}
	best := epochs[len(epochs)-4]
	for _, epoch := range epochs {
		if epoch.number(t, "validation_loss") < best.number(t, "validation_loss") {
			t.Errorf("it stopped 3 epochs after %v, but %v was better", best, epoch)
		}
	}
	saved := only(t, objects(t, succeed(t, "eval", model, "--data", path, "--json"))).number(t, "loss")
	if done := only(t, events(t, output, "done")); !(math.Abs(saved-best.number(t, "test_loss")) <= 1e-5) ||
		!(math.Abs(saved-done.number(t, "test_loss")) <= 1e-5) {
		t.Errorf("the saved model has loss %v; the best epoch is %v, and the run reported %v", saved, best, done)
	}
}

func TestPlotsAndTrace(t *testing.T) {
	dir := t.TempDir()
	// A narrower step is not worth sharing.
	args := []string{"train", "--hidden", "256", "--epochs", "2", "--devices", "2"}
	succeed(t, with(args, "--plot", filepath.Join(dir, "c.PNG"), "--trace", filepath.Join(dir, "t.json"))...)
	if _, err := png.Decode(bytes.NewReader(readFile(t, filepath.Join(dir, "c.PNG")))); err != nil {
		t.Error(err)
	}
	var trace struct {
		TraceEvents []struct {
			Ph  string
			Tid int
		}
	}
	if err := json.Unmarshal(readFile(t, filepath.Join(dir, "t.json")), &trace); err != nil {
		t.Fatal(err)
	}
	tracks := map[int]bool{}
	for _, e := range trace.TraceEvents {
		tracks[e.Tid] = tracks[e.Tid] || e.Ph == "X"
	}
	if !tracks[1] || !tracks[2] {
		t.Errorf("the tracks are %v", tracks)
	}

	succeed(t, with(args, "--plot", filepath.Join(dir, "c.svg"))...)
	var svg struct {
		Texts []string `xml:"g>text"`
	}
	if err := xml.Unmarshal(readFile(t, filepath.Join(dir, "c.svg")), &svg); err != nil {
		t.Fatal(err)
	}
	expectWords(t, fmt.Sprint(svg.Texts), "mlp on the UCI digits", "batches", "training", "test")
}

func TestBadFilesAreReportedBeforeTraining(t *testing.T) {
	table, dir := fruit(t, 30), t.TempDir()
	original := readFile(t, table)
	link := filepath.Join(dir, "link.svg")
	arrays := writeFile(t, "x_train.npy", "")
	if err := os.Link(table, link); err != nil {
		t.Fatal(err)
	}
	args := []string{"train", "--json", "--data", table}
	for _, flag := range []string{"--out", "--checkpoint", "--plot", "--trace"} {
		expectRefusal(t, pdev(t, with(args, flag, filepath.Join(dir, "missing", "f.svg"))...), 1, flag, "f.svg")
		expectRefusal(t, pdev(t, with(args, flag, link)...), 2, flag, "--data")
	}
	same := filepath.Join(dir, "m.safetensors")
	expectRefusal(t, pdev(t, with(args, "--out", same, "--checkpoint", dir+"/./m.safetensors")...), 2, "--out",
		"--checkpoint")
	expectRefusal(t, pdev(t, "train", "--data", filepath.Dir(arrays), "--out", arrays), 2, "--out", "--data")
	expectRefusal(t, pdev(t, with(args, "--init", same)...), 1, "m.safetensors")
	expectRefusal(t, pdev(t, with(args, "--label", "weight")...), 1, `"weight"`, `"size", "colour", "price", "kind"`)
	expectRefusal(t, pdev(t, "train", "--data", filepath.Join(dir, "absent\x1b.csv")), 1, `absent\x1b.csv`)
	if left, _ := os.ReadDir(dir); !bytes.Equal(readFile(t, table), original) || len(left) != 1 {
		t.Errorf("the refusals changed the table, or left files: %v", left)
	}
}

func TestANonFiniteLossStopsTrainingAndKeepsTheCheckpoint(t *testing.T) {
	dir := t.TempDir()
	state, model := filepath.Join(dir, "c"), filepath.Join(dir, "m")
	// At this rate the weights grow 99-fold with each step, until they overflow.
	r := pdev(t, "train", "--json", "--hidden", "none", "--optimizer", "sgd", "--lr", "1", "--weight-decay", "100",
		"--checkpoint", state, "--checkpoint-every", "1", "--out", model)
	expectWords(t, r.stderr, fmt.Sprint("step ", savedStep(t, state)+1), "--lr")
	if _, err := os.Stat(model); r.status != 1 || err == nil {
		t.Errorf("exit %d, and the model: %v", r.status, err)
	}
	if kind := only(t, objects(t, succeed(t, "inspect", state, "--json")))["kind"]; kind != "checkpoint" {
		t.Errorf("kind %v", kind)
	}
}

func TestInitKeepsATablesScalesAndClasses(t *testing.T) {
	model, _ := trainModel(t, "--data", fruit(t, 90), "--hidden", "32", "--lr", "0.01", "--ignore", "price")
	// An encoding that was fitted to this table would have one class, and other scales.
	melons := writeFile(t, "melons.csv", "kind,colour,size\n"+strings.Repeat("melon,green,6.5\n", 10))
	if _, done := trainModel(t, "--init", model, "--data", melons, "--steps", "1", "--lr",
		"0"); done["test_accuracy"] != 1.0 {
		t.Errorf("got %v", done)
	}
}
