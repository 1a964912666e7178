package main

import (
	"bytes"
	"strings"
	"testing"

	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/train/recipe"
)

func TestScalingPrintsEventsAndKeepsTheFiles(t *testing.T) {
	if testing.Short() {
		t.Skip("it measures for a second")
	}
	t.Parallel()
	out := writeFile(t, "model.safetensors", "an older model")
	output := succeed(t, "train", "--scaling", "--json", "--hidden", "8", "--batch", "2", "--devices", "1",
		"--out", out)
	measured, projected := only(t, events(t, output, "scaling")), events(t, output, "projection")
	expect.Near(t, "the workers", numbers(t, append(projected, measured), "workers"),
		[]float64{2, 4, 8, 16, 32, 64, 2, 2, 2, 1}, 0)
	if !(measured.number(t, "samples_per_second") > 0) || len(objects(t, output)) != 1+len(projected) {
		t.Errorf("it printed %s", output)
	}
	if got := string(readFile(t, out)); got != "an older model" {
		t.Errorf("--out has become %q", got)
	}
}

func TestScalingPrintsATableForEachKindOfSpeed(t *testing.T) {
	var out bytes.Buffer
	r := &scalingReport{app: newApp(&out, &out)}
	for _, s := range []recipe.Speed{
		{Workers: 1, Machines: 1, SamplesPerSecond: 1000, Time: recipe.StepTime{Computing: 0.008}},
		{Workers: 2, Machines: 1, SamplesPerSecond: 2000, Time: recipe.StepTime{Computing: 0.003, Reading: 0.001},
			Ops: map[string]float64{"Add": 0.25, "MatMul": 0.75}},
		{Workers: 4, Machines: 2, Gigabits: 10, Projected: true, SamplesPerSecond: 1600,
			Time: recipe.StepTime{Computing: 0.002, Network: 0.003}},
	} {
		expect.Must(0, r.speed(s))
	}
	r.printOps()
	expectWords(t, strings.Join(strings.Fields(out.String()), " "),
		"computing reading 1 1,000 1.0x 8.00 100% 0% 2 2,000 2.0x 4.00 75% 25% Projected to more machines",
		"computing network reading 2 10 1,600 1.6x 5.00 40% 60% 0%", "75.0% MatMul 25.0% Add")
}
