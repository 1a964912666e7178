package main

import (
	"cmp"
	"fmt"
	"io"
	"path/filepath"
	"strconv"
	"time"

	"github.com/pdev/pdev/cmd/pdev/internal/curve"
	"github.com/pdev/pdev/cmd/pdev/internal/terminal"
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/train"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/nn"
)

// trainingReport turns the trainer's events into lines, a progress bar and curves.
type trainingReport struct {
	*training
	dev *parallel.Device

	began   time.Time
	epochs  int
	bar     *terminal.Progress
	history curve.History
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
	v, t := scoreOf(validation, r.bundle.Encoding), scoreOf(test, r.bundle.Encoding)
	return heldOut{v.Loss, v.Accuracy, v.RMSE, t.Loss, t.Accuracy, t.RMSE}
}

func (r *trainingReport) title() string {
	return r.model.Kind + " on " + shorten(filepath.Base(cmp.Or(r.dataPath, "the UCI digits")), 40)
}

func (r *trainingReport) start(e train.StartEvent) error {
	r.began, r.epochs = time.Now(), (e.Steps-1)/e.StepsPerEpoch+1
	barStream := r.status
	if r.json && r.out.Interactive() { // the events would tear the bar
		barStream = terminal.New(io.Discard)
	}
	r.bar = terminal.NewProgress(barStream, e.Step, e.Steps)

	r.log.Info("data: " + r.describeData())
	var parameters int
	vars, err := nn.Trainable(r.network)
	for _, v := range vars {
		parameters += eager.Spec{Shape: v.Shape()}.Size()
	}
	where := terminal.Plural(r.dev.Len(), "device")
	if r.dev.Tasks() > 1 {
		where += " of " + terminal.Plural(r.dev.Tasks(), "task")
	}
	r.log.Info(fmt.Sprintf("%s: %s; %s of %s on %s (%s)", r.model.Kind, terminal.Plural(parameters, "parameter"),
		terminal.Plural(e.Steps, "step"), terminal.Plural(min(r.fit.Batch, r.bundle.Train.Len()), "row"), where, r.dev.Context().ISA()))
	if e.Step > 0 {
		r.log.Info(fmt.Sprintf("continuing from step %d in %s", e.Step, r.checkpoint))
	}
	return err
}

func (r *trainingReport) describeData() string {
	text := terminal.Plural(r.bundle.Train.Len(), "training row")
	if r.dataPath == "" {
		text = "UCI digits; " + text
	}
	if r.fit.Validation != nil {
		text += ", " + terminal.Plural(r.fit.Validation.Len(), "validation row")
	}
	if r.fit.Test != nil {
		text += ", " + terminal.Plural(r.fit.Test.Len(), "test row")
	}
	e := r.bundle.Encoding
	switch e.Task {
	case data.Classification:
		text += "; " + terminal.Plural(e.Outputs, "class")
	case data.Regression:
		text += "; regression"
	}
	if e.Table != nil {
		text += " of " + strconv.Quote(e.Table.Label.Name)
	}
	return text
}

func (r *trainingReport) step(e train.StepEvent) error {
	r.history.Batch.Add(e.Step, e.Loss)
	if r.logEvery > 0 && e.Step%r.logEvery == 0 {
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
	}{"epoch", e.Epoch, e.Loss, r.heldOut(e.Validation, e.Test), e.SamplesPerSecond},
		fmt.Sprintf("epoch %*d/%d  loss %s%s  %s samples/s", len(strconv.Itoa(r.epochs)), e.Epoch, r.epochs,
			terminal.Number(e.Loss), r.describeScores(e.Validation, e.Test), terminal.Count(int(e.SamplesPerSecond))))
	return nil
}

func record(split *curve.Split, step int, m *train.Metrics) {
	if m == nil {
		return
	}
	split.Loss.Add(step, m.Loss)
	if m.Classes > 0 {
		split.Accuracy.Add(step, m.Accuracy)
	}
}

func (r *trainingReport) describeScores(validation, test *train.Metrics) (text string) {
	if validation != nil {
		text = "  validation loss " + terminal.Number(validation.Loss)
	}
	if test == nil {
		return text
	}
	text += "  test loss " + terminal.Number(test.Loss)
	s := scoreOf(test, r.bundle.Encoding)
	if s.Accuracy != nil {
		return text + "  test accuracy " + s.Accuracy.percent()
	}
	return text + "  test RMSE " + s.RMSE.String()
}

func (r *trainingReport) done(result train.Result) error {
	r.bar.Hide()
	r.status.Chart("training loss", r.history.Batch.Points())
	if result.StoppedEarly {
		r.log.Info(fmt.Sprintf("stopped early: the validation loss has not fallen for %s", terminal.Plural(r.fit.Patience, "epoch")))
	}
	if result.BestEpoch > 0 {
		r.log.Info(fmt.Sprintf("kept the model of epoch %d, the best on the validation rows", result.BestEpoch))
	}
	for _, path := range []string{r.outPath, r.plot, r.trace} {
		if path != "" {
			r.log.Info("wrote " + path)
		}
	}
	seconds := time.Since(r.began).Seconds()
	r.print(struct {
		Event string `json:"event"`
		Steps int    `json:"steps"`
		heldOut
		BestEpoch int     `json:"best_epoch,omitempty"`
		Seconds   float64 `json:"seconds"`
	}{"done", result.Steps, r.heldOut(result.Validation, result.Test), result.BestEpoch, seconds},
		r.out.Paint(terminal.Bold, fmt.Sprintf("done  %s  %.1f s%s", terminal.Plural(result.Steps, "step"), seconds, r.describeScores(result.Validation, result.Test))))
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
