package recipe

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"

	"github.com/pdev/pdev/internal/format/spill"
	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/pretrained"
	"github.com/pdev/pdev/train/checkpoint"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/models"
)

// originOf returns where the model of a path comes from, if that is published or a checkpoint of such a model.
func originOf(path string) (o origin, ok bool) {
	if isPretrained(path) {
		return origin{Name: path}, true
	}
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() { // a pipe can be read only once
		return o, false
	}
	summary, err := checkpoint.Inspect(checkpoint.Path(path))
	return o, err == nil && json.Unmarshal(summary.Description, &o) == nil && o.Name != ""
}

func (in *Inference) openPublished(ctx context.Context, path string, o origin, input Input, s Source) (err error) {
	if len(s.Paths) == 0 {
		return configErrorf("a published model takes no digits: give --data")
	}
	p := &published{origin: o, length: input.Length, options: pretrained.Options{Progress: input.Progress}}
	p.origin.Weights = cmp.Or(input.Weights, o.Weights)
	if err := p.describe(ctx); err != nil {
		return err
	}
	if o.Task != 0 {
		if err := p.loadCheckpoint(ctx, path); err != nil {
			return err
		}
	}
	switch m := p.model; {
	case s.Purpose != data.Predicting:
	case m.Task == pretrained.LanguageModelling:
		return fmt.Errorf("%s continues a text; use pdev generate", message.Quote(path))
	case !m.Task.HasLabels():
		return fmt.Errorf("%s has no classes; use pdev embed, or tune it with pdev train", message.Quote(path))
	case m.Images == nil:
		return in.openTexts(ctx, p, s)
	}
	in.Rows, err = p.read(ctx, s)
	if err != nil {
		return err
	}
	in.Encoding, in.network = in.Rows.Encoding, p.model
	in.Batch = cmp.Or(in.Batch, p.defaultBatch(math.MaxInt))
	p.configure(&in.Scorer)
	if p.model.Images != nil {
		in.Model, err = models.NewPredictor(p.model, in.Encoding)
	}
	return err
}

// loadCheckpoint makes the model as its run did, and gives it the checkpoint's weights.
func (p *published) loadCheckpoint(ctx context.Context, path string) error {
	p.options.Train = true
	err := p.load(ctx, p.origin.Task, p.origin.Labels)
	p.options.Train = false
	if err != nil {
		return fmt.Errorf("the model that %s was tuned from: %w", message.Quote(path), err)
	}
	file, err := checkpoint.OpenLazily(checkpoint.Path(path))
	if err != nil {
		return Advise(err)
	}
	defer file.Close()
	return file.LoadModel(p.model)
}

// openTexts prepares to predict a table's rows, which the model's own batcher tokenizes.
func (in *Inference) openTexts(ctx context.Context, p *published, s Source) (err error) {
	defer spill.Catch(&err)
	splits, _, err := s.textSplits()
	if err != nil {
		return Advise(err)
	}
	texts, err := s.readTexts(splits.Train, p.origin.Notes, s.newTextStore())
	if err != nil {
		return Advise(err)
	}
	if err := p.load(ctx, p.model.Task, nil); err != nil {
		return err
	}
	m, e := p.model, p.encoding()
	if s.Task != "" && s.Task != e.Task {
		return configErrorf("the model was trained for %s, not %s: leave out --task", e.Task, s.Task)
	}
	in.Encoding, in.Rows = e, &data.Bundle{Encoding: e, Notes: texts.Notes, AllRows: true}
	s.report(in.Rows)
	in.predict = func(ctx context.Context, dev *parallel.Device, each func(models.Prediction) error) (err error) {
		defer spill.Catch(&err)
		c, err := pretrained.NewClassifier(m, pretrained.ServeOptions{Device: dev, MaxLength: p.length})
		if err != nil {
			return err
		}
		defer c.Close()
		cut, rows, batch := 0, texts.Columns[0].Len(), cmp.Or(in.Batch, 1024)
		for first := 0; first < rows; first += batch {
			scores, err := classify(ctx, c, texts.Columns, first, min(first+batch, rows))
			if bad, ok := errors.AsType[*pretrained.InputError](err); ok {
				return fmt.Errorf("row %d: %w", first+bad.Index+1, bad.Err)
			} else if err != nil {
				return err
			}
			for _, score := range scores {
				if score.Cut {
					cut++
				}
				if err := each(predictionOf(m, e, score.Logits)); err != nil {
					return err
				}
			}
		}
		if cut > 0 {
			s.Logger.Warn(cutNote(cut, rows, cmp.Or(p.length, m.MaxLength)))
		}
		return nil
	}
	return nil
}

func classify(
	ctx context.Context, c *pretrained.Classifier, columns []*spill.Texts, lo, hi int,
) ([]pretrained.Scores, error) {
	texts, pairs := make([]string, hi-lo), make([][2]string, hi-lo)
	for k, column := range columns[:min(len(columns), 2)] {
		read := column.Reader()
		for i := range texts {
			texts[i] = read(lo + i)
			pairs[i][k] = texts[i]
		}
	}
	if len(columns) == 1 {
		return c.Classify(ctx, texts...)
	}
	return c.ClassifyPairs(ctx, pairs...)
}

func predictionOf(m *pretrained.Model, e *data.Encoding, logits []float32) models.Prediction {
	prediction := models.NewPrediction(e, logits)
	if m.Task == pretrained.MultiLabel { // each class has a probability of its own
		for i, logit := range logits {
			prediction.Probabilities[i] = float32(1 / (1 + math.Exp(-float64(logit))))
		}
		prediction.Probability, prediction.Classes = slices.Max(prediction.Probabilities), []string{}
		for i, logit := range logits {
			if logit > 0 {
				prediction.Classes = append(prediction.Classes, m.Labels[i])
			}
		}
	}
	return prediction
}
