package main

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/pretrained"
)

const tinyModels = "../../pretrained/testdata/zoo/"

// computed is what transformers gave for one of the tiny models.
type computed struct {
	Sentences, Rows        []string
	Labels                 []int
	Pairs                  [][]string
	Probabilities, Vectors [][]float64
	PairLogits             [][]float64 `json:"pair_logits"`
	Rate                   float64
	Losses                 []float64
	Prompt                 string
	TokenLosses            []float64 `json:"token_losses"`
}

func computedFor(t *testing.T, model string) (c computed) {
	expect.Must(0, json.Unmarshal(readFile(t, tinyModels+model+"/expected.json"), &c))
	return c
}

func csvOf(t *testing.T, rows ...[]string) string {
	var text strings.Builder
	expect.Must(0, csv.NewWriter(&text).WriteAll(rows))
	return writeFile(t, "rows.csv", text.String())
}

// reviews is a table of a model's rows, whose label is one of two values, repeated so many times.
func (c computed) reviews(t *testing.T, times int, values ...string) string {
	rows := [][]string{{"id", "review", "verdict"}}
	for i := range times * len(c.Rows) {
		rows = append(rows, []string{fmt.Sprint(i), c.Rows[i%len(c.Rows)], values[c.Labels[i%len(c.Rows)]]})
	}
	return csvOf(t, rows...)
}

// plainSGD is the run of which transformers' losses are known.
func (c computed) plainSGD(model, path string) []string {
	return []string{"train", "--json", "--model", tinyModels + model, "--data", path, "--optimizer", "sgd",
		"--lr", fmt.Sprint(c.Rate), "--batch", "7", "--steps", "4", "--no-shuffle", "--test", "none"}
}

func numbers(t *testing.T, all []object, field string) (values []float64) {
	for _, o := range all {
		values = append(values, o.number(t, field))
	}
	return values
}

func stepLosses(t *testing.T, output string) []float64 {
	return numbers(t, events(t, output, "step"), "loss")
}

func TestTuningGivesTheLossesOfTransformers(t *testing.T) {
	t.Parallel()
	for model, more := range map[string][]string{
		"bert-classifier":        {"--devices", "1"},
		"xlm-roberta-classifier": {"--devices", "3"},
		"llama-classifier":       {"--accumulate", "3"},
		"bert-lora":              {"--eager"},
	} {
		c := computedFor(t, model)
		output := succeed(t, with(c.plainSGD(model, tinyModels+model+"/rows.csv"), more...)...)
		expect.Near(t, model, stepLosses(t, output), c.Losses, 1e-4)
	}
	c := computedFor(t, "bert-ranker")
	output := succeed(t, with(c.plainSGD("bert-ranker", c.reviews(t, 1, "0", "1")), "--task", "regression")...)
	expect.Near(t, "regression", stepLosses(t, output), c.Losses, 1e-4)
}

func TestPredictGivesTheResultsOfTransformers(t *testing.T) {
	t.Parallel()
	check := func(model, path string) {
		var want []float64
		for _, all := range computedFor(t, model).Probabilities {
			want = append(want, slices.Max(all))
		}
		got := objects(t, succeed(t, "predict", tinyModels+model, "--data", path, "--json"))
		expect.Near(t, model, numbers(t, got, "probability"), want, 1e-4)
	}
	rows := [][]string{{"text"}}
	for _, sentence := range computedFor(t, "bert-classifier").Sentences {
		rows = append(rows, []string{sentence})
	}
	check("bert-classifier", csvOf(t, rows...))
	check("bert-classifier", writeFile(t, "lines.txt", strings.Join(slices.Concat(rows[1:]...), "\n")))
	check("resnet", imageClasses(t))

	c := computedFor(t, "bert-ranker")
	pairs := csvOf(t, slices.Concat([][]string{{"q", "a"}}, c.Pairs)...)
	got := objects(t, succeed(t, "predict", tinyModels+"bert-ranker", "--data", pairs, "--text", "q,a", "--json"))
	expect.Near(t, "pairs", numbers(t, got, "prediction"), slices.Concat(c.PairLogits...), 1e-4)
}

// imageClasses is a folder in which each of the models' images is a class.
func imageClasses(t *testing.T) string {
	folder := t.TempDir()
	for i := range 3 {
		class := filepath.Join(folder, fmt.Sprint(i))
		expect.Must(0, os.Mkdir(class, 0o700))
		content := readFile(t, fmt.Sprintf("%s../images/%d.png", tinyModels, i))
		expect.Must(0, os.WriteFile(filepath.Join(class, "image.png"), content, 0o600))
	}
	return folder
}

func TestTuningOnImagesGivesTheLossesOfTransformers(t *testing.T) {
	t.Parallel()
	for _, model := range []string{"vit-cropped", "resnet"} {
		c := computedFor(t, model)
		expect.Near(t, model, stepLosses(t, succeed(t, c.plainSGD(model, imageClasses(t))...)), c.Losses, 3e-4)
	}
}

func TestOnlyADecodersAnswersCount(t *testing.T) {
	t.Parallel()
	c := computedFor(t, "llama")
	loss := func(name, content string, more ...string) float64 {
		args := []string{"eval", tinyModels + "llama", "--json", "--data", writeFile(t, name, content)}
		return only(t, objects(t, succeed(t, with(args, more...)...))).number(t, "loss")
	}
	mean := func(values []float64) (m float64) {
		for _, v := range values {
			m += v / float64(len(values))
		}
		return m
	}
	prompt, completion, _ := strings.Cut(c.Prompt, " If")
	model := expect.Must(pretrained.Describe(t.Context(), tinyModels+"llama", pretrained.Options{}))
	given := len(expect.Must(model.Encode(prompt, pretrained.TextOptions{})).IDs)
	record := fmt.Sprintf(`{"prompt": %q, "completion": %q}`, prompt, " If"+completion)
	expect.Near(t, "the losses",
		[]float64{loss("book.txt", c.Prompt), loss("rows.jsonl", record, "--length", fmt.Sprint(len(c.TokenLosses)+1))},
		[]float64{mean(c.TokenLosses), mean(c.TokenLosses[given-1:])}, 1e-4)

	chat := `{"messages": [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Good day."}]}`
	prompt, completion = "<|start|>user\nHello<|end|>\n<|start|>assistant\n", "Good day.<|end|>\n"
	length := len(expect.Must(model.Encode(prompt+completion, pretrained.TextOptions{})).IDs)
	record = fmt.Sprintf(`{"prompt": %q, "completion": %q}`, prompt, completion)
	expect.Near(t, "null fields",
		[]float64{loss("nulls.jsonl", `{"text": "Good day.", "prompt": null, "completion": null, "messages": null}`)},
		[]float64{loss("text.jsonl", `{"text": "Good day."}`)}, 0)
	expect.Near(t, "a chat", []float64{loss("chat.jsonl", chat)},
		[]float64{loss("written.jsonl", record, "--length", fmt.Sprint(length))}, 1e-5)
}

func (c computed) pairs(t *testing.T) string {
	rows := [][]string{{"question", "answer"}}
	for i := range 3 {
		rows = append(rows, []string{c.Sentences[i], c.Sentences[3+i]})
	}
	return csvOf(t, rows...)
}

func TestAPairIsRankedAmongTheBatch(t *testing.T) {
	t.Parallel()
	c, want := computedFor(t, "bert-embedder"), 0.0
	for i, question := range c.Vectors[:3] {
		total := 0.0
		for j, answer := range c.Vectors[3:6] {
			score := 0.0
			for k := range answer {
				score += 20 * question[k] * answer[k]
			}
			total += math.Exp(score)
			if i == j {
				want -= score / 3
			}
		}
		want += math.Log(total) / 3
	}
	losses := stepLosses(t, succeed(t, "train", "--json", "--model", tinyModels+"bert-embedder", "--data", c.pairs(t)))
	expect.Near(t, "the first loss", losses[:1], []float64{want}, 1e-4)
	if last := losses[len(losses)-1]; !(last < want) {
		t.Errorf("the loss went from %v to %v", want, last)
	}
}

func TestATunedFolderAndItsCheckpointGiveWhatTheRunDid(t *testing.T) {
	t.Parallel()
	c := computedFor(t, "bert-classifier")
	for score, run := range map[string]struct{ values, flags []string }{
		"accuracy": {[]string{"poor", "fine"}, []string{"--lora", "2"}},
		"loss":     {[]string{"0", "1"}, []string{"--lora", "2", "--merge", "--label", "verdict"}},
		"rmse":     {[]string{"1000.5", "3000.5"}, nil},
	} {
		dir, path := t.TempDir(), c.reviews(t, 4, run.values...)
		out, state := filepath.Join(dir, "tuned"), filepath.Join(dir, "state")
		done := only(t, events(t, succeed(t, with([]string{"train", "--json", "--model", tinyModels + "bert-embedder",
			"--data", path, "--lr", "0.01", "--out", out, "--checkpoint", state}, run.flags...)...), "done"))
		want := done.number(t, "test_"+score)
		if score == "accuracy" && want < 0.85 || score == "rmse" && want > 500 {
			t.Errorf("the model has not learned its rows: %v", done)
		}
		for _, model := range []string{out, state} {
			got := only(t, objects(t, succeed(t, "eval", model, "--data", path, "--json")))
			if got["rows"] != "test" || !(math.Abs(got.number(t, score)-want) <= 1e-4*max(want, 1)) {
				t.Errorf("%s of %s: got %v, want %v", score, model, got, want)
			}
		}
		if score == "accuracy" {
			fresh := csvOf(t, []string{"subject", "review"}, []string{"a b", c.Rows[0]}, []string{"c d", c.Rows[1]})
			expectWords(t, succeed(t, "predict", out, "--data", fresh), "fine\npoor\n")
			longer := pdev(t, "train", "--model", out, "--data", c.reviews(t, 5, run.values...))
			expectRefusal(t, longer, 1, "trained on some of these rows")
			expectWords(t, succeed(t, "inspect", out), "adapter: bert, for classification", "2: fine, poor")
		}
	}
}

func chats(t *testing.T) string {
	var lines string
	for i, row := range slices.Repeat(computedFor(t, "llama").Rows, 2) {
		lines += fmt.Sprintf(`{"messages": [{"role": "user", "content": %q}, `+
			`{"role": "assistant", "content": "Aye %s"}]}`,
			row, strings.Repeat("!", i)) + "\n"
	}
	return writeFile(t, "chats.jsonl", lines)
}

func TestAdaptersResumeBitForBitFromASmallCheckpoint(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	args := []string{"train", "--json", "--model", tinyModels + "llama", "--data", chats(t), "--lora", "2",
		"--batch", "5", "--schedule", "constant", "--validation", "0.2", "--patience", "2"}
	state, whole, resumed := filepath.Join(dir, "state"), filepath.Join(dir, "whole"), filepath.Join(dir, "resumed")
	want := stepLosses(t, succeed(t, with(args, "--steps", "12", "--out", whole)...))
	succeed(t, with(args, "--steps", "6", "--checkpoint", state)...)
	succeed(t, with(args, "--steps", "12", "--checkpoint", state, "--out", resumed)...)
	expectSameFile(t, resumed+"/adapter_model.safetensors", whole+"/adapter_model.safetensors")
	for _, tensor := range only(t, objects(t, succeed(t, "inspect", state, "--json")))["tensors"].([]any) {
		if name := tensor.(map[string]any)["name"].(string); strings.HasSuffix(name, ".weight") {
			t.Errorf("the checkpoint has the frozen %s", name)
		}
	}
	pieces := succeed(t, with(args, "--steps", "12", "--accumulate", "2", "--devices", "3")...)
	expect.Near(t, "in pieces", stepLosses(t, pieces), want, 1e-4)
	quantized := succeed(t, with(args, "--steps", "12", "--weights", "int8")...)
	expect.Near(t, "in int8", stepLosses(t, quantized), want, 0.05)
}

func TestACheckpointKeepsToTheCommitThatItBeganWith(t *testing.T) {
	t.Parallel()
	cache, first, second := t.TempDir(), strings.Repeat("a", 40), strings.Repeat("b", 40)
	publish := func(commit, model string) {
		folder := filepath.Join(cache, "models--owner--tiny")
		expect.Must(0, os.CopyFS(filepath.Join(folder, "snapshots", commit), os.DirFS(tinyModels+model)))
		expect.Must(0, os.MkdirAll(filepath.Join(folder, "refs"), 0o700))
		expect.Must(0, os.WriteFile(filepath.Join(folder, "refs", "main"), []byte(commit), 0o600))
	}
	c, state := computedFor(t, "bert-classifier"), filepath.Join(t.TempDir(), "state")
	train := func(steps string) string {
		cmd := command(t, with(c.plainSGD("", tinyModels+"bert-classifier/rows.csv"),
			"--model", "hf:owner/tiny", "--checkpoint", state, "--steps", steps)...)
		cmd.Env = append(os.Environ(), "HF_HUB_CACHE="+cache, "HF_HUB_OFFLINE=1", "HF_HOME="+cache)
		r := finish(t, cmd)
		if r.status != 0 {
			t.Fatal(r.stderr)
		}
		return r.stdout
	}
	publish(first, "bert-classifier")
	train("2")
	expectWords(t, succeed(t, "inspect", state, "--json"), "hf:owner/tiny@"+first)
	publish(second, "xlm-roberta-classifier")
	expect.Near(t, "the later losses", stepLosses(t, train("4")), c.Losses[2:], 1e-4)
}

func TestClassWeightsAndATestFileApplyToTexts(t *testing.T) {
	t.Parallel()
	c, want := computedFor(t, "bert-classifier"), 0.0
	rows := [][]string{{"text", "label"}}
	for i, class := range []int{1, 1, 1, 0} { // so the weights are 2/3 and 2, of 4 in all
		rows = append(rows, []string{c.Sentences[i], []string{"bad", "good"}[class]})
		want -= []float64{2, 2.0 / 3}[class] * math.Log(c.Probabilities[i][class]) / 4
	}
	output := succeed(t, "train", "--json", "--model", tinyModels+"bert-classifier", "--data", csvOf(t, rows...),
		"--test", csvOf(t, rows[:2]...), "--class-weights", "balanced", "--lr", "0", "--steps", "1")
	expect.Near(t, "the losses", append(stepLosses(t, output), numbers(t, events(t, output, "done"), "test_loss")...),
		[]float64{want, -math.Log(c.Probabilities[0][1])}, 1e-4)
}

func TestCutTextsAreCounted(t *testing.T) {
	t.Parallel()
	path := csvOf(t, []string{"text", "label"}, []string{"a", "good"}, []string{"a b c d e f g", "bad"})
	for _, command := range []string{"eval", "predict"} {
		r := pdev(t, command, tinyModels+"bert-classifier", "--data", path, "--length", "5")
		expectWords(t, r.stderr, "cut 1 of 2 texts to 5 tokens")
	}
}

func TestWhatCannotBeTunedIsRefused(t *testing.T) {
	t.Parallel()
	bert, llama := tinyModels+"bert-classifier", tinyModels+"llama"
	rows, dir := bert+"/rows.csv", t.TempDir()
	three := csvOf(t, []string{"a", "b", "y"}, []string{"a b", "c d", "0"}, []string{"e f", "g h", "1"})
	for _, c := range []struct {
		status      int
		words       string
		model, data string
		flags       []string
	}{
		{2, "need a --model", "mlp", rows, []string{"--lora", "8"}},
		{2, "--merge needs adapters", bert, rows, []string{"--merge", "--out", dir + "/new"}},
		{2, "at most 66 tokens", bert, rows, []string{"--length", "67"}},
		{2, "replaced whole, and --model", bert, rows, []string{"--out", bert}},
		{2, "replaced whole, and --checkpoint", bert, rows, []string{"--out", dir, "--checkpoint", dir + "/state"}},
		{2, "--accumulate would hide", bert, three, []string{"--text", "a,b", "--ignore", "y", "--accumulate", "2"}},
		{1, "may each be the text", bert, three, nil},
		{1, "line 2", llama, writeFile(t, "a.jsonl", "{\"text\": \"a b\"}\n{\"txet\": \"c\"}\n"), nil},
		{1, "line 3", llama, writeFile(t, "b.jsonl", "{\"text\": \"a b\"}\n\n{\"text\": \n"), nil},
		{1, "a row needs", llama, writeFile(t, "c.jsonl", `{"prompt": "a b", "completion": null}`), nil},
		{1, "as a list", llama, writeFile(t, "d.jsonl", `{"messages": [], "tools": "[]"}`), nil},
		{1, `"weight"`, llama,
			writeFile(t, "w.jsonl", `{"messages": [{"role": "assistant", "content": "a", "weight": 0}]}`), nil},
		{2, "decoder an embedder", llama, writeFile(t, "e.jsonl", `{"prompt": "a b", "completion": "c d"}`),
			[]string{"--text", "prompt,completion"}},
		{1, "anything to learn", llama, chats(t), []string{"--length", "3"}},
		{1, "give a folder", tinyModels + "vit", rows, nil},
	} {
		args := []string{"train", "--log-level", "error", "--model", c.model, "--data", c.data}
		expectRefusal(t, pdev(t, with(args, c.flags...)...), c.status, c.words)
	}
	expectRefusal(t, pdev(t, "predict", llama, "--data", rows), 1, "pdev generate")
	expectRefusal(t, pdev(t, "eval", tinyModels+"bert-embedder", "--data", rows), 1, "no head")
}

func TestAnAdaptersBaseModelIsNotReplaced(t *testing.T) {
	t.Parallel()
	base, adapter := filepath.Join(t.TempDir(), "base"), filepath.Join(t.TempDir(), "adapter")
	tune := []string{"train", "--log-level", "error", "--data", chats(t), "--steps", "1"}
	succeed(t, with(tune, "--model", tinyModels+"llama", "--out", base)...)
	succeed(t, with(tune, "--model", base, "--lora", "2", "--out", adapter)...)
	r := pdev(t, with(tune, "--model", adapter, "--merge", "--out", base)...)
	expectRefusal(t, r, 2, "replaced whole, and the adapter's base model")
}

func TestAnAdaptersDropoutIsRefusedOnlyInTraining(t *testing.T) {
	t.Parallel()
	adapter, rows := filepath.Join(t.TempDir(), "adapter"), chats(t)
	tune := []string{"train", "--log-level", "error", "--data", rows, "--steps", "1"}
	succeed(t, with(tune, "--model", tinyModels+"llama", "--lora", "2", "--out", adapter)...)
	file := filepath.Join(adapter, "adapter_config.json")
	settings := strings.Replace(string(readFile(t, file)), `"lora_dropout": 0`, `"lora_dropout": 0.05`, 1)
	expect.Must(0, os.WriteFile(file, []byte(settings), 0o600))
	expectRefusal(t, pdev(t, with(tune, "--model", adapter)...), 1, "lora_dropout is 0.05")
	succeed(t, "eval", adapter, "--data", rows)
}
