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

func TestATextMayBeInSeveralClasses(t *testing.T) {
	t.Parallel()
	texts := computedFor(t, "bert-classifier").Rows
	columns, lists, lines := [][]string{{"late", "text", "rude"}}, [][]string{{"text", "tags"}}, ""
	var want []string
	for i, text := range texts {
		tags := [][]string{{}, {"late"}, {"rude"}, {"late", "rude"}}[i%4]
		columns = append(columns, []string{fmt.Sprint(i % 2), text, fmt.Sprint(i%4 > 1)})
		lists, want = append(lists, []string{text, strings.Join(tags, "; ")}), append(want, strings.Join(tags, ", "))
		lines += string(expect.Must(json.Marshal(object{"text": text, "tags": want[i]}))) + "\n"
	}
	path, out := csvOf(t, columns...), filepath.Join(t.TempDir(), "tuned")
	args := []string{"train", "--json", "--model", tinyModels + "bert-embedder", "--lr", "0.01", "--test", "none"}
	succeed(t, with(args, "--data", path, "--label", "late,rude", "--steps", "60", "--out", out)...)
	expectWords(t, string(readFile(t, out+"/config.json")), "multi_label_classification")
	if got := succeed(t, "predict", out, "--data", path); got != strings.Join(want, "\n")+"\n" {
		t.Errorf("got\n%s\nwant %q", got, want)
	}

	// The loss is the mean of each class's binary cross-entropy, however the labels are written.
	var loss float64
	for i, o := range objects(t, succeed(t, "predict", out, "--data", path, "--json")) {
		for k, p := range o["probabilities"].([]any) {
			loss -= math.Log(math.Abs(float64(1-i>>k&1)-p.(float64))) / float64(2*len(texts))
		}
	}
	for _, flags := range [][]string{
		{"--data", path}, {"--data", csvOf(t, lists...), "--label", "tags"},
		{"--data", writeFile(t, "rows.jsonl", lines), "--label", "tags"},
	} {
		got := only(t, objects(t, succeed(t, with([]string{"eval", out, "--json", "--test", "none"}, flags...)...)))
		expect.Near(t, flags[1], []float64{got.number(t, "loss"), got.number(t, "accuracy")}, []float64{loss, 1}, 1e-5)
	}
	again := succeed(t, "train", "--json", "--model", out, "--data", csvOf(t, lists...), "--task", "multi-label",
		"--label", "tags", "--steps", "1", "--test", "none", "--accumulate", "2", "--devices", "3")
	expect.Near(t, "with the head kept", stepLosses(t, again), []float64{loss}, 1e-5)

	expectRefusal(t, pdev(t, "train", "--model", out, "--data", path, "--class-weights", "balanced"), 2, "several")
	columns[2][0] = "maybe"
	expectRefusal(t, pdev(t, "eval", out, "--data", csvOf(t, columns...)), 1, "row 2", `"late" is "maybe"`)
	expectRefusal(t, pdev(t, "train", "--data", path, "--task", "multi-label"), 2, "published model")
}
