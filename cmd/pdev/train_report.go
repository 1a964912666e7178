package main

import (
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pdev/pdev/cmd/pdev/internal/curve"
	"github.com/pdev/pdev/cmd/pdev/internal/terminal"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/train"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/recipe"
)

// trainingReport turns the trainer's events into lines, a progress bar and curves.
type trainingReport struct {
	*training
	run *recipe.Run
	dev *parallel.Device

	began                 time.Time
	epochs, stepsPerEpoch int
	headed                bool             // the last line of text is a row of the table of epochs
	screen                *terminal.Stream // for the bar and the curve
	bar                   *terminal.Progress
	history               curve.History
}

// heldOut is the fields of an event that score the held-out rows. Those that do not apply are left out.
type heldOut struct {
	ValidationLoss     *figure `json:"validation_loss,omitempty"`
	ValidationAccuracy *figure `json:"validation_accuracy,omitempty"`
	ValidationRMSE     *figure `json:"validation_rmse,omitempty"`
	TestLoss           *figure `json:"test_loss,omitempty"`
	TestAccuracy       *figure `json:"test_accuracy,omitempty"`
	TestRMSE           *figure `json:"test_rmse,omitempty"`
}

func (r *trainingReport) heldOut(validation, test *train.Metrics) heldOut {
	v, t := scoreOf(validation, r.run.Rows.Encoding), scoreOf(test, r.run.Rows.Encoding)
	return heldOut{v.Loss, v.Accuracy, v.RMSE, t.Loss, t.Accuracy, t.RMSE}
}

func (r *trainingReport) title() string {
	var names []string
	for _, path := range r.run.Data {
		names = append(names, filepath.Base(path))
	}
	if names == nil {
		names = []string{"the UCI digits"}
	}
	return r.run.Kind + " on " + shorten(strings.Join(names, ", "), 40)
}

func (r *trainingReport) start(e train.StartEvent) error {
	r.began, r.epochs, r.stepsPerEpoch = time.Now(), (e.Steps-1)/e.StepsPerEpoch+1, e.StepsPerEpoch
	r.screen = r.status
	if r.json { // the events would tear the bar, also through a pipe to jq
		r.screen = terminal.New(io.Discard)
	}
	r.bar = terminal.NewProgress(r.screen, e.Step, e.Steps)

	r.log.Info("data: " + r.describeData())
	for _, line := range r.run.Rows.Columns {
		r.log.Info(line)
	}
	arithmetic := string(r.dev.Context().ISA())
	if r.dev.Context().Bfloat16() {
		arithmetic += ", bf16"
	}
	where := terminal.Plural(r.dev.Len(), "device")
	if r.dev.Tasks() > 1 {
		where += " of " + terminal.Plural(r.dev.Tasks(), "task")
	}
	r.log.Info(fmt.Sprintf("%s: %s; %s of %s on %s (%s)", r.run.Kind, terminal.Plural(r.run.Parameters, "parameter"),
		terminal.Plural(e.Steps, "step"), terminal.Plural(min(r.run.Batch, r.run.Rows.Train.Len()), "row"), where,
		arithmetic))
	if e.Step > 0 {
		r.log.Info(fmt.Sprintf("continuing from step %d in %s", e.Step, r.run.Checkpoint))
	}
	return nil
}

func (r *trainingReport) describeData() string {
	text := terminal.Plural(r.run.Rows.Train.Len(), "training row")
	if len(r.run.Data) == 0 {
		text = "UCI digits; " + text
	}
	if r.run.Rows.Validation != nil {
		text += ", " + terminal.Plural(r.run.Rows.Validation.Len(), "validation row")
	}
	if r.run.Rows.Test != nil {
		text += ", " + terminal.Plural(r.run.Rows.Test.Len(), "test row")
	}
	e := r.run.Rows.Encoding
	switch e.Task {
	case data.Classification, recipe.MultiLabel:
		text += "; " + terminal.Plural(e.Outputs, "class")
	case data.Regression:
		text += "; regression"
	case recipe.Similarity:
		text += "; pairs that belong together"
	}
	if e.Table != nil {
		text += " of " + strconv.Quote(e.Table.Label.Name)
	}
	return text
}

func (r *trainingReport) step(e train.StepEvent) error {
	r.history.Batch.Add(e.Step, e.Loss)
	if r.logEvery > 0 && e.Step%r.logEvery == 0 {
		r.headed = false
		r.print(struct {
			Event string  `json:"event"`
			Step  int     `json:"step"`
			Loss  float64 `json:"loss"`
			Rate  float64 `json:"lr"`
		}{"step", e.Step, e.Loss, e.Rate}, fmt.Sprintf("step %d  loss %s", e.Step, terminal.Number(e.Loss)))
	}
	r.bar.Step(e.Step, e.Rows, e.Loss)
	return nil
}

func (r *trainingReport) epoch(e train.EpochEvent) error {
	r.history.Epoch.Add(e.Step, e.Loss)
	record(&r.history.Validation, e.Step, e.Validation)
	record(&r.history.Test, e.Step, e.Test)
	r.print(struct {
		Event string  `json:"event"`
		Epoch int     `json:"epoch"`
		Loss  float64 `json:"loss"`
		heldOut
		Speed float64 `json:"samples_per_second"`
	}{"epoch", e.Epoch, e.Loss, r.heldOut(e.Validation, e.Test), e.SamplesPerSecond}, r.epochRow(e))
	return nil
}

func record(split *curve.Scores, step int, m *train.Metrics) {
	if m == nil {
		return
	}
	split.Loss.Add(step, m.Loss)
	if m.Classes > 0 {
		split.Accuracy.Add(step, m.Accuracy)
	}
}

// column is a named figure of an epoch's row, or of the last line.
type column struct{ name, value string }

func tableRow(columns []column) (heading, row string) {
	for _, c := range columns {
		width := max(len(c.name), 7) + 1
		heading += fmt.Sprintf(" %*s", width, c.name)
		row += fmt.Sprintf(" %*s", width, c.value)
	}
	return heading, row
}

func rateText(samplesPerSecond float64) string {
	if samplesPerSecond < 10 {
		return fmt.Sprintf("%.2f", samplesPerSecond)
	}
	return terminal.Count(int(samplesPerSecond))
}

func (r *trainingReport) scoreColumns(validation, test *train.Metrics) (columns []column) {
	if validation != nil {
		columns = append(columns, column{"validation loss", terminal.Number(validation.Loss)})
	}
	switch s := scoreOf(test, r.run.Rows.Encoding); {
	case s.Accuracy != nil:
		columns = append(columns, column{"test loss", s.Loss.String()}, column{"test accuracy", s.Accuracy.percent()})
	case s.RMSE != nil:
		columns = append(columns, column{"test loss", s.Loss.String()}, column{"test RMSE", s.RMSE.String()})
	case s.Loss != nil:
		columns = append(columns, column{"test loss", s.Loss.String()})
	}
	return columns
}

// epochRow returns a row of the table of epochs, with the heading if it needs one.
func (r *trainingReport) epochRow(e train.EpochEvent) string {
	heading, row := tableRow(slices.Concat(
		[]column{{"epoch", fmt.Sprint(e.Epoch, "/", r.epochs)}, {"loss", terminal.Number(e.Loss)}},
		r.scoreColumns(e.Validation, e.Test),
		[]column{{"samples/s", rateText(e.SamplesPerSecond)}},
	))
	if r.headed {
		return row
	}
	r.headed = true
	return r.out.Paint(terminal.Bold, heading) + "\n" + row
}

// finish completes the curves of a run that ended within an epoch.
func (r *trainingReport) finish(result train.Result) {
	r.bar.Hide()
	if result.Steps%r.stepsPerEpoch != 0 && result.BestEpoch == 0 {
		record(&r.history.Validation, result.Steps, result.Validation)
		record(&r.history.Test, result.Steps, result.Test)
	}
}

func (r *trainingReport) done(result train.Result) error {
	r.screen.Chart("training loss", r.history.Batch.Points())
	if result.StoppedEarly {
		r.log.Info(fmt.Sprintf("stopped early: the validation loss has not fallen for %s",
			terminal.Plural(r.run.Patience, "epoch")))
	}
	if result.BestEpoch > 0 {
		r.log.Info(fmt.Sprintf("kept the model of epoch %d, the best on the validation rows", result.BestEpoch))
	}
	for _, path := range []string{r.run.Out, r.plot, r.trace} {
		if path != "" {
			r.log.Info("wrote " + path)
		}
	}
	seconds := time.Since(r.began).Seconds()
	text := fmt.Sprintf("done: %s, %.1f s", terminal.Plural(result.Steps, "step"), seconds)
	for _, c := range r.scoreColumns(result.Validation, result.Test) {
		text += ", " + c.name + " " + c.value
	}
	r.print(struct {
		Event string `json:"event"`
		Steps int    `json:"steps"`
		heldOut
		BestEpoch int     `json:"best_epoch,omitempty"`
		Seconds   float64 `json:"seconds"`
	}{"done", result.Steps, r.heldOut(result.Validation, result.Test), result.BestEpoch, seconds},
		r.out.Paint(terminal.Bold, text))
	return r.out.Err()
}

// print writes an event as JSON or as text. Once nobody reads, the run saves and stops.
func (r *trainingReport) print(event any, text string) {
	var err error
	if r.json {
		err = r.emit(event)
	} else {
		r.bar.Hide()
		_, err = fmt.Fprintln(r.out, text)
	}
	if err != nil {
		r.stop.request()
	}
}
