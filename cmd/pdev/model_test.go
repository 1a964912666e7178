package main

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/pdev/pdev/internal/format/safetensors"
	"github.com/pdev/pdev/internal/testing/testenv"
)

func trainModel(t *testing.T, args ...string) (path string, done object) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "model.safetensors")
	return path, only(t, events(t, succeed(t, with(args, "train", "--json", "--out", path)...), "done"))
}

func TestATableIsMatchedByColumnNames(t *testing.T) {
	table := fruit(t, 90)
	model, done := trainModel(t, "--data", table, "--hidden", "32", "--lr", "0.01", "--ignore", "price")
	score := only(t, objects(t, succeed(t, "eval", model, "--data", table, "--json")))
	if score["examples"] != 18.0 || score["accuracy"] != 1.0 ||
		!(math.Abs(score.number(t, "loss")-done.number(t, "test_loss")) <= 1e-6) {
		t.Errorf("eval gives %v, and train gave %v", score, done)
	}

	unlabelled := writeFile(t, "new.csv", "note;colour;size\nx;green;6,5\ny;red;0,5\nz;green;3,5\n")
	if got := succeed(t, "predict", model, "--data", unlabelled); got != "melon\ncherry\nlime\n" {
		t.Errorf("got %q", got)
	}
	first := objects(t, succeed(t, "predict", model, "--data", unlabelled, "--json"))[0]
	if p := first.number(t, "probability"); first["prediction"] != "melon" || p < 0.9 || p > 1 {
		t.Errorf("got %v", first)
	}

	// All rows of another table are scored. Its second row is a melon that is labelled lime.
	other := writeFile(t, "other.csv",
		"kind,colour,size\nmelon,green,6.5\nlime,green,6.5\ncherry,red,0.5\nlime,green,3.5\n")
	score = only(t, objects(t, succeed(t, "eval", model, "--data", other, "--json")))
	if got := fmt.Sprint(score["examples"], score["accuracy"], score["classes"],
		score["confusion"]); got != "4 0.75 [cherry lime melon] [[1 0 0] [0 1 1] [0 0 1]]" {
		t.Errorf("got %s", got)
	}
	expectWords(t, strings.Join(strings.Fields(succeed(t, "eval", model, "--data", other)), " "), "75.00%",
		"lime 0 1 1")

	expectRefusal(t, pdev(t, "predict", model, "--data", writeFile(t, "few.csv", "size,weight\n1,2\n")), 1, `"colour"`)
	expectRefusal(t, pdev(t, "eval", model), 2, "--data")
	expectRefusal(t, pdev(t, "generate", model, "--prompt", "a"), 1, "gpt")
	expectRefusal(t, pdev(t, "eval", table, "--data", table), 1, "fruit.csv")
}

func TestARegressionPredictsInTheTablesUnits(t *testing.T) {
	table := fruit(t, 90)
	model, done := trainModel(t, "--data", table, "--label", "PRICE", "--ignore", "kind,colour", "--hidden", "none",
		"--optimizer", "sgd", "--lr", "0.2")
	if _, ok := done["test_accuracy"]; ok {
		t.Errorf("a regression has no accuracy: %v", done)
	}
	got := succeed(t, "predict", model, "--data", writeFile(t, "new.csv", "size\n5\n"))
	if price, err := strconv.ParseFloat(strings.TrimSpace(got), 64); err != nil || !(math.Abs(price-150) <= 0.01) {
		t.Errorf("got %q, want 150", got)
	}
	// These prices are off by 3 and 4.
	score := only(t, objects(t, succeed(t, "eval", model, "--json", "--data",
		writeFile(t, "off.csv", "size,price\n1,113\n2,116\n"))))
	if !(math.Abs(score.number(t, "rmse")-math.Sqrt(12.5)) <= 0.01) {
		t.Errorf("got %v", score)
	}
}

func TestPenguins(t *testing.T) {
	const table = "/usr/lib/R/site-library/palmerpenguins/extdata/penguins.csv"
	if _, err := os.Stat(table); err != nil {
		testenv.Missing(t, "install Debian's r-cran-palmerpenguins")
	}
	if _, done := trainModel(t, "--data", table, "--label", "species"); done.number(t, "test_accuracy") < 0.95 {
		t.Errorf("got %v", done)
	}
}

func TestAUsersTextStaysText(t *testing.T) {
	const class, shown = "a\x1b[2J\u009bz", `a\x1b[2J\u009bz`
	table := writeFile(t, "t.csv", "x,label\n"+strings.Repeat("0,"+class+"\n9,plain\n", 20))
	model, _ := trainModel(t, "--data", table, "--hidden", "8", "--lr", "0.05")
	foreign := writeWeights(t, safetensors.New(class, []int32{1, 2}, []int{2}))
	for _, args := range [][]string{{"predict", model, "--data", table}, {"eval", model, "--data", table},
		{"inspect", foreign}} {
		text, encoded := succeed(t, args...), succeed(t, with(args, "--json")...)
		expectWords(t, text, shown)
		expectWords(t, fmt.Sprint(objects(t, encoded)), class)
		if strings.ContainsAny(text+encoded, "\x1b\u009b") {
			t.Errorf("%s printed a control character: %q", args[0], text+encoded)
		}
	}
}

func TestInspect(t *testing.T) {
	model, _ := trainModel(t, "--hidden", "8", "--steps", "1")
	// 64·8 + 8 + 8·10 + 10 parameters.
	expectWords(t, strings.Join(strings.Fields(succeed(t, "inspect", model)), " "), "610 parameters",
		"0.weight F32 [8 64]", "2.bias F32 [10]", `"mlp"`)
	cut := writeFile(t, "cut.safetensors", string(readFile(t, model)[:1000]))
	expectRefusal(t, pdev(t, "inspect", cut), 1, "cut.safetensors")
}

func TestGenerateContinuesAPatternThatItLearned(t *testing.T) {
	if testing.Short() {
		t.Skip("it trains a gpt")
	}
	model, _ := trainModel(t, "--model", "gpt", "--data",
		writeFile(t, "t.txt", strings.Repeat("abcde", 400)), "--batch", "2", "--steps", "15")
	prompt := strings.Repeat("abcde", 25) // so the text outgrows the model's 128 bytes
	args := []string{"generate", model, "--prompt", prompt, "--length", "7"}
	if got := succeed(t, with(args, "--temperature", "0")...); got != prompt+"abcdeab\n" {
		t.Errorf("got %q", got)
	}
	wild := func(seed string) any {
		return only(t, objects(t, succeed(t,
			with(args, "--json", "--temperature", "100", "--seed", seed)...)))["continuation"]
	}
	if first, again, other := wild("1"), wild("1"), wild("2"); first != again || first == other {
		t.Errorf("seed 1 gives %q and %q, and seed 2 gives %q", first, again, other)
	}
}
