package main

import (
	"encoding/json"
	"fmt"
	"math"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pdev/pdev/internal/testing/expect"
)

func TestATunedModelCutsTextsAsItsRunDid(t *testing.T) {
	t.Parallel()
	path, dir := computedFor(t, "bert-classifier").reviews(t, 1, "poor", "fine"), t.TempDir()
	out, state := filepath.Join(dir, "tuned"), filepath.Join(dir, "state")
	succeed(t, "train", "--model", tinyModels+"bert-embedder", "--data", path, "--length", "4", "--steps", "2",
		"--out", out, "--checkpoint", state)
	want := succeed(t, "predict", out, "--data", path, "--json", "--length", "4")
	for _, model := range []string{out, state} {
		if got := succeed(t, "predict", model, "--data", path, "--json"); got != want {
			t.Errorf("%s gives\n%s\nand at its length\n%s", model, got, want)
		}
	}
	if succeed(t, "predict", out, "--data", path, "--json", "--length", "20") == want {
		t.Error("a longer --length changes nothing")
	}

	succeed(t, "train", "--model", tinyModels+"bert-embedder", "--data", computedFor(t, "bert-embedder").pairs(t),
		"--length", "5", "--steps", "1", "--out", out)
	for file, key := range map[string]string{
		"tokenizer_config.json": "model_max_length", "sentence_bert_config.json": "max_seq_length",
	} {
		var settings object
		expect.Must(0, json.Unmarshal(readFile(t, filepath.Join(out, file)), &settings))
		expect.Near(t, key, []float64{settings.number(t, key)}, []float64{5}, 0)
	}
}

func TestADecodersNewHeadStartsAtTheMeanAmount(t *testing.T) {
	t.Parallel()
	// The amounts are 20 deviations from 0, so a head that starts at 0 has a loss of 400, and the mean has 1.
	path := computedFor(t, "bert-classifier").reviews(t, 2, "95.5", "105.5")
	losses := stepLosses(t, succeed(t, "train", "--json", "--model", tinyModels+"llama", "--data", path,
		"--label", "verdict", "--steps", "1", "--batch", "100", "--test", "none"))
	if !(losses[0] < 1.5) {
		t.Errorf("the first loss is %v", losses[0])
	}
}

func TestAmountsFarFromZeroNeedAHeadWithABias(t *testing.T) {
	t.Parallel()
	path := computedFor(t, "bert-classifier").reviews(t, 2, "995.5", "1005.5")
	args := []string{"train", "--data", path, "--label", "verdict", "--steps", "1", "--model"}
	expectRefusal(t, pdev(t, with(args, tinyModels+"llama")...), 1, "deviations from 0", "subtract 100")
	succeed(t, with(args, tinyModels+"bert-embedder")...)
}

func TestAnAdapterIsScoredOnTheWeightsThatItWasTunedOn(t *testing.T) {
	t.Parallel()
	path, out := computedFor(t, "bert-classifier").reviews(t, 2, "poor", "fine"), filepath.Join(t.TempDir(), "tuned")
	done := only(t, events(t, succeed(t, "train", "--json", "--model", tinyModels+"bert-classifier", "--data", path,
		"--lora", "2", "--weights", "int4", "--steps", "2", "--out", out), "done"))
	miss := func(flags ...string) float64 {
		got := only(t, objects(t, succeed(t, with([]string{"eval", out, "--data", path, "--json"}, flags...)...)))
		return math.Abs(got.number(t, "loss") - done.number(t, "test_loss"))
	}
	if same, other := miss(), miss("--weights", "float32"); !(same < 1e-6 && other > 1e-5) {
		t.Errorf("eval differs from the run by %v, and in float32 by %v", same, other)
	}
	merge := []string{"train", "--model", out, "--data", path, "--steps", "1", "--merge", "--out", out + "-whole"}
	expectRefusal(t, pdev(t, merge...), 2, "qint4", "--weights float32")
	succeed(t, with(merge, "--weights", "float32")...)
}

func TestATunedModelIsNotScoredOnItsTrainingRowsInALongerTable(t *testing.T) {
	t.Parallel()
	var rows []string
	for i := range 120 {
		rows = append(rows, fmt.Sprintf("it is %c %c and so on,%d\n", 'a'+i%12, 'a'+i/12, i%2))
	}
	table := func(n int) string { return writeFile(t, "rows.csv", "text,label\n"+strings.Join(rows[:n], "")) }
	out := filepath.Join(t.TempDir(), "tuned")
	succeed(t, "train", "--model", tinyModels+"bert-embedder", "--data", table(100), "--steps", "1", "--out", out)
	got := only(t, objects(t, succeed(t, "eval", out, "--data", table(120), "--json")))
	if n := got.number(t, "examples"); got["rows"] != "test" || n > 40 || n < 30 {
		t.Errorf("of 20 test rows and 20 new ones: %v", got)
	}
}
