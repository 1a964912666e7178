package recipe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"go.uber.org/zap"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/format/onnxfile"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/pretrained/hub"
	"github.com/pdev/pdev/train"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/metric"
	"github.com/pdev/pdev/train/models"
	"github.com/pdev/pdev/train/nn"
)

// Input says which rows to give a saved model. Each field is the flag of pdev eval and pdev predict
// that has its name.
type Input struct {
	// Data has the paths of the rows. With none, they are the test split of the embedded digits.
	Data                         []string
	Test                         string
	Task                         data.Task
	Encoding, Decimal, DateOrder string
	Normalize                    string
	ImageSize                    int
	Crop                         float64
	Batch                        int
	// These are for a published model.
	Text     []string
	Label    string
	Length   int
	Weights  eager.DType
	Progress func(hub.Progress)
	// Logger is told what was assumed about the data and the model.
	Logger *zap.Logger
}

func (in Input) source(purpose data.Purpose) Source {
	log := cmp.Or(in.Logger, zap.NewNop())
	return Source{Paths: in.Data, Normalize: in.Normalize, Logger: log, Options: data.Options{
		Purpose: purpose, Test: in.Test, Task: in.Task, ImageSize: in.ImageSize, Crop: in.Crop,
		Charset: in.Encoding, Decimal: in.Decimal, DateOrder: in.DateOrder, Text: in.Text, Label: in.Label,
	}}
}

// Inference is a saved model with rows to run it on.
type Inference struct {
	// Model is nil for a published model of text.
	Model *models.Predictor
	// Encoding says what the model's outputs mean.
	Encoding *data.Encoding
	// Rows has the rows as its Test.
	Rows *data.Bundle
	// Batch is how many rows run at a time.
	Batch int
	// Scorer configures the trainer that scores the model.
	Scorer train.Config

	network nn.Module
	predict func(context.Context, *parallel.Device, func(models.Prediction) error) error // in place of the Model's
}

// OpenModel is [models.Open], with errors that say what to do.
func OpenModel(path string) (*models.Predictor, error) {
	if _, ok := originOf(path); ok {
		return nil, fmt.Errorf("%s is a published model or a checkpoint of one, which this command does not take; "+
			"pdev train --out writes a folder that transformers opens", path)
	}
	model, err := models.Open(path)
	if errors.Is(err, models.ErrNoDescription) {
		return nil, fmt.Errorf("%w; add that with 'pdev train --init %s --steps 1 --lr 0 --out FILE' "+
			"and your --data, --model and --hidden", err, path)
	}
	return model, Advise(err)
}

// Open reads a model, a checkpoint, an ONNX file or a published model, and rows for it. The purpose is [data.Scoring]
// for [Inference.Evaluate], or [data.Predicting] for [Inference.Predict].
func Open(ctx context.Context, path string, input Input, purpose data.Purpose) (*Inference, error) {
	source := input.source(purpose)
	if err := source.check(); err != nil {
		return nil, configError{err}
	}
	if testPath(input.Test) != "" {
		if purpose != data.Scoring {
			return nil, configErrorf("give the rows to predict as --data, and leave out --test")
		}
		source.Logger.Info("the test rows are those of --test, so --data is not read")
		source.Paths, source.Test = []string{input.Test}, data.TestNone // as in the run, those rows are the test split
	}
	in := &Inference{Batch: input.Batch}
	if o, ok := originOf(path); ok {
		if err := in.openPublished(ctx, path, o, input, source); err != nil {
			return nil, err
		}
		return in, nil
	}
	if len(input.Text) > 0 || input.Label != "" || input.Length != 0 {
		return nil, configErrorf("--text, --label and --length are for a model's folder or hf:OWNER/NAME")
	}
	if input.Task == MultiLabel {
		return nil, configErrorf(multiLabelNeedsText)
	}
	open := in.openBuiltIn
	if onnxfile.IsPath(path) {
		open = func(path string, s Source) error { return in.openGraph(path, s, input.Weights) }
	} else if input.Weights != 0 {
		return nil, configErrorf("--weights is for an ONNX file, a model's folder or hf:OWNER/NAME")
	}
	if err := open(path, source); err != nil {
		return nil, err
	}
	in.Encoding = in.Model.Encoding()
	in.Batch = cmp.Or(in.Batch, largestBatch(in.Model.Description().Kind))
	return in, nil
}

func (in *Inference) openBuiltIn(path string, s Source) (err error) {
	in.Model, err = OpenModel(path)
	if err != nil {
		return err
	}
	e := in.Model.Encoding()
	if e.Task == data.NextToken && s.Purpose == data.Predicting {
		return fmt.Errorf("the model in %s is gpt, which continues a text; use pdev generate", path)
	}
	task := s.Task
	if s.Purpose == data.Predicting {
		s.Task = ""
	}
	s.Encoding = e
	in.Rows, err = s.Open()
	if err == nil && task != "" && task != e.Task {
		err = in.overrideTask(task, s.Purpose)
	}
	if err != nil || len(s.Paths) > 0 {
		return err
	}
	digits := in.Rows.Encoding
	if e.Table != nil || e.Scaled || e.Outputs != digits.Outputs || !slices.Equal(e.Shape, digits.Shape) {
		return fmt.Errorf("%s was not trained on the embedded digits; give --data", path)
	}
	return nil
}

// overrideTask makes the model's outputs plain values, or the logits of numbered classes.
func (in *Inference) overrideTask(task data.Task, purpose data.Purpose) (err error) {
	e := in.Model.Encoding()
	if purpose != data.Predicting || e.Outputs == 1 {
		return configErrorf("the model was trained for %s, not %s: leave out --task", e.Task, task)
	}
	bare := &data.Encoding{Version: e.Version, Task: task, Shape: e.Shape, Outputs: e.Outputs}
	in.Model, err = models.NewPredictor(in.Model.Module(), bare)
	return err
}

// Evaluate scores the rows. For two classes the scores include "auc". With a nil device it
// runs on the calling goroutine.
func (in *Inference) Evaluate(ctx context.Context, dev *parallel.Device) (*train.Metrics, error) {
	cfg := in.Scorer
	if e := in.Encoding; e.Task == data.Classification && e.Outputs == 2 {
		cfg.Metrics = []metric.Metric{metric.AUC()}
	}
	network := in.network
	if network == nil {
		network = in.Model.Module()
	}
	trainer, err := train.New(dev, network, cfg)
	if err != nil {
		return nil, adviseOnMemory(err, smallerBatch)
	}
	scores, err := trainer.Evaluate(ctx, in.Rows.Test, in.Batch)
	return scores, adviseOnMemory(err, smallerBatch)
}

// Predict calls each with the result for every row, in order, until there is an error.
func (in *Inference) Predict(ctx context.Context, dev *parallel.Device, each func(models.Prediction) error) error {
	if in.predict != nil {
		return adviseOnMemory(in.predict(ctx, dev, each), smallerBatch)
	}
	return adviseOnMemory(in.Model.PredictEach(ctx, dev, in.Rows.Test, in.Batch, each), smallerBatch)
}

const smallerBatch = "lower --batch"
