//go:build linux && !nompi

package main

import (
	"testing"

	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/internal/testing/mpitest"
)

func TestTasksTuneAPublishedModelAsOneProcessDoes(t *testing.T) {
	t.Parallel()
	together := func(args []string) []float64 {
		return stepLosses(t, launch(t, mpitest.MPICH, job(2, ":", with(args, "--devices", "2")...)))
	}
	c := computedFor(t, "bert-classifier")
	losses := together(c.plainSGD("bert-classifier", tinyModels+"bert-classifier/rows.csv"))
	expect.Near(t, "classes", losses, c.Losses, 1e-4)
	for _, args := range [][]string{
		{"--model", tinyModels + "bert-embedder", "--data", computedFor(t, "bert-embedder").pairs(t), "--lr", "0.01"},
		{"--model", tinyModels + "llama", "--data", chats(t), "--lora", "2", "--accumulate", "2", "--weights", "int8"},
	} {
		args = with([]string{"train", "--json", "--steps", "4"}, args...)
		expect.Near(t, args[5], together(args), stepLosses(t, succeed(t, args...)), 1e-4)
	}
}

func TestTasksNumberSetsOfLabelsAlike(t *testing.T) {
	t.Parallel()
	args := []string{"train", "--json", "--model", tinyModels + "bert-embedder", "--label", "tags", "--task",
		"multi-label", "--steps", "2", "--test", "none",
		"--data", writeFile(t, "a.csv", "text,tags\nit came late,a\nit never came,a|b\n"),
		"--data", writeFile(t, "b.csv", "text,tags\nall is well,\nwhat a rude man,c\nso very late,a\n")}
	expect.Near(t, "losses", stepLosses(t, launch(t, mpitest.MPICH, job(2, ":", args...))),
		stepLosses(t, succeed(t, args...)), 1e-5)
}
