package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pdev/pdev/cmd/pdev/internal/terminal"
	"github.com/pdev/pdev/train/recipe"
)

// measureScaling is pdev train --scaling.
func (t *training) measureScaling(ctx context.Context, cfg recipe.Config) error {
	if !t.first() {
		return nil
	}
	run, err := recipe.NewTrial(ctx, cfg)
	if err != nil {
		return err
	}
	dev, err := t.startDevice(t.device)
	if err != nil {
		return err
	}
	defer dev.Close()
	t.log.Info("data: " + (&trainingReport{run: run}).describeData())
	t.log.Info(fmt.Sprintf("%s: %s; timing steps of %s, with nothing trained or written", run.Kind,
		terminal.Plural(run.Parameters, "parameter"), terminal.Plural(min(run.Batch, run.Rows.Train.Len()), "row")))
	report := &scalingReport{app: t.app}
	if err := run.Scaling(ctx, dev, report.speed); err != nil || t.json {
		return err
	}
	report.printOps()
	return nil
}

// scalingReport prints a table for each kind of speed, or events.
type scalingReport struct {
	*app
	alone   float64 // the rate on one worker
	ops     map[string]float64
	heading string // of the table that is being printed
}

func (r *scalingReport) speed(s recipe.Speed) error {
	r.alone = cmp.Or(r.alone, s.SamplesPerSecond)
	seconds, speedup := s.Time.Seconds(), s.SamplesPerSecond/r.alone
	if s.Ops != nil {
		r.ops = s.Ops
	}
	event, title := "scaling", "Measured"
	where := []column{{"workers", fmt.Sprint(s.Workers)}}
	parts := map[string]float64{"computing": s.Time.Computing / seconds, "reading": s.Time.Reading / seconds}
	switch {
	case s.Machines > 1:
		event, title = "projection", "Projected to more machines like this one, whose network adds to their step"
		where = []column{{"machines", fmt.Sprint(s.Machines)}, {"Gbit/s", fmt.Sprint(s.Gigabits)}}
		parts["network"] = s.Time.Network / seconds
	case s.Projected:
		event, title = "projection", "Projected to more cores, at best: the memory's bandwidth is left out"
		parts["waiting"], parts["serial"] = s.Time.Waiting/seconds, s.Time.Serial/seconds
	}
	if r.json {
		return r.emit(struct {
			Event    string             `json:"event"`
			Workers  int                `json:"workers"`
			Machines int                `json:"machines"`
			Gigabits float64            `json:"gigabits,omitempty"`
			Rate     float64            `json:"samples_per_second"`
			Speedup  float64            `json:"speedup"`
			Seconds  float64            `json:"step_seconds"`
			Time     map[string]float64 `json:"time"`
			Ops      map[string]float64 `json:"ops,omitempty"`
		}{event, s.Workers, s.Machines, s.Gigabits, s.SamplesPerSecond, speedup, seconds, parts, s.Ops})
	}
	columns := append(where, column{"samples/s", rateText(s.SamplesPerSecond)},
		column{"speed-up", fmt.Sprintf("%.1fx", speedup)}, column{"ms/step", fmt.Sprintf("%.2f", 1e3*seconds)})
	for _, name := range slices.Sorted(maps.Keys(parts)) {
		columns = append(columns, column{name, fmt.Sprintf("%.0f%%", 100*parts[name])})
	}
	heading, row := tableRow(columns)
	if heading != r.heading {
		r.heading = heading
		r.out.Printf("\n%s\n%s\n", title, r.out.Paint(terminal.Bold, heading))
	}
	r.out.Printf("%s\n", row)
	return r.out.Err()
}

// printOps names the ops that take the most time.
func (r *scalingReport) printOps() {
	const most = 10
	names := slices.SortedFunc(maps.Keys(r.ops), func(a, b string) int {
		return cmp.Or(cmp.Compare(r.ops[b], r.ops[a]), strings.Compare(a, b))
	})
	r.out.Printf("\nThe ops that take the most time on this machine\n")
	for _, name := range names[:min(len(names), most)] {
		r.out.Printf(" %7.1f%%  %s\n", 100*r.ops[name], shorten(name, 68))
	}
}
