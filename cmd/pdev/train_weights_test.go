package main

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pdev/pdev/internal/testing/expect"
)

// screening has 90 rows that test negative, of which 5 are ill, and 30 that test positive, of which 10 are.
func screening() string {
	var text strings.Builder
	text.WriteString("test,state\n")
	for i, count := range []int{85, 5, 20, 10} {
		text.WriteString(strings.Repeat(fmt.Sprintf("%d,%s\n", i/2, []string{"well", "ill"}[i%2]), count))
	}
	return text.String()
}

func TestBalancedWeightsFindTheRareClassAndEvalGivesTheAUC(t *testing.T) {
	trainingRows := writeFile(t, "train.csv",
		screening()+strings.Repeat(strings.TrimPrefix(screening(), "test,state\n"), 4))
	rows, model := writeFile(t, "rows.csv", screening()), filepath.Join(t.TempDir(), "m")
	args := []string{"train", "--data", trainingRows, "--hidden", "none", "--steps", "150", "--batch", "480", "--lr",
		"0.05", "--out", model}
	// Unweighted, the best guess is always "well". Weighted, it is "ill" after a positive test.
	for accuracy, more := range map[float64][]string{105.0 / 120: nil, 95.0 / 120: {"--class-weights", "balanced"}} {
		succeed(t, with(args, more...)...)
		report := only(t, objects(t, succeed(t, "eval", model, "--data", rows, "--json")))
		expect.Near(t, "accuracy and AUC", []float64{report.number(t, "accuracy"), report.number(t, "auc")},
			[]float64{accuracy, (1 + 10.0/15 - 20.0/105) / 2}, 1e-12)
	}
	expectWords(t, succeed(t, "eval", model, "--data", rows), "AUC")
	expectWords(t, succeed(t, "eval", model, "--data",
		writeFile(t, "well.csv", "test,state\n0,well\n1,well\n"), "--json"), `"auc":null`)
	expectRefusal(t, pdev(t, "train", "--data", rows, "--label", "test", "--task", "regression", "--class-weights",
		"balanced"), 2, "--class-weights")
}

func TestEveryOptimizerLearnsAndTensorBoardGetsAFile(t *testing.T) {
	for _, more := range [][]string{{"rmsprop", "--momentum", "0.5"}, {"adagrad"}, {"lazy-adam"}} {
		folder := filepath.Join(t.TempDir(), "runs", "1")
		output := succeed(t, with([]string{"train", "--json", "--hidden", "128", "--steps", "120", "--tensorboard",
			folder, "--optimizer"}, more...)...)
		if loss := only(t, events(t, output, "done")).number(t, "test_loss"); !(loss < math.Log(10)/2) {
			t.Errorf("%v: the loss is %v", more, loss)
		}
		file := expect.Must(os.ReadDir(folder))[0].Name()
		expectWords(t, file+string(readFile(t, filepath.Join(folder, file))), "tfevents", "loss", "lr", "test/accuracy")
	}
	expectRefusal(t, pdev(t, "train", "--optimizer", "lazy-adam", "--weight-decay", "1"), 2, "--weight-decay")
}
