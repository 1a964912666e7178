package models

import (
	"context"
	"errors"
	"fmt"
	"image"
	"io"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/iface"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/train"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/nn"
)

// Predictor is a trained model with the encoding of its data. It is safe for concurrent
// use, and needs no closing. Its methods give exactly one result for each row, in order,
// or an error and none. A row's result does not depend on the rows beside it.
type Predictor struct {
	module      nn.Module
	encoding    *data.Encoding
	encoder     *data.Encoder
	description Description
}

var errNoPredictor = errors.New("models: the predictor was not made by Open, OpenFS or NewPredictor")

// NewPredictor returns a predictor for a model of your own, which gives [rows, Outputs]
// for the rows that the encoding makes.
func NewPredictor(module nn.Module, encoding *data.Encoding) (*Predictor, error) {
	if iface.IsNil(module) {
		return nil, errors.New("models: the model is nil")
	}
	encoder, err := data.NewEncoder(encoding)
	if err != nil {
		return nil, err
	}
	return &Predictor{module: module, encoding: encoding, encoder: encoder}, nil
}

// Module returns the model itself, to score it or to train it further.
func (p *Predictor) Module() nn.Module { return p.module }

// Encoding returns the kind of target, the classes and the columns. It must not be changed.
func (p *Predictor) Encoding() *data.Encoding { return p.encoding }

// Description returns the model's kind and sizes, which are zero after [NewPredictor].
func (p *Predictor) Description() Description { return p.description }

// Predict takes rows of the table that the model was trained on, as [data.Encoder.Rows] does.
// It runs on the calling goroutine.
func (p *Predictor) Predict(ctx context.Context, rows ...data.Row) ([]Prediction, error) {
	return predictAll(ctx, p, (*data.Encoder).Rows, rows)
}

// PredictArrays is [Predictor.Predict] for a model of arrays, as [data.Encoder.Arrays] takes them.
func (p *Predictor) PredictArrays(ctx context.Context, rows ...[]float32) ([]Prediction, error) {
	return predictAll(ctx, p, (*data.Encoder).Arrays, rows)
}

// PredictImages is [Predictor.Predict] for a model of images, as [data.Encoder.Images] takes them.
func (p *Predictor) PredictImages(ctx context.Context, images ...image.Image) ([]Prediction, error) {
	return predictAll(ctx, p, (*data.Encoder).Images, images)
}

// PredictImageFiles is [Predictor.PredictImages] for the contents of files, such as uploads,
// as [data.Encoder.ImageFiles] takes them.
func (p *Predictor) PredictImageFiles(ctx context.Context, files ...io.Reader) ([]Prediction, error) {
	return predictAll(ctx, p, (*data.Encoder).ImageFiles, files)
}

func predictAll[T any](ctx context.Context, p *Predictor, encode func(*data.Encoder, []T) (data.Dataset, error), rows []T) ([]Prediction, error) {
	if p == nil || p.encoder == nil {
		return nil, errNoPredictor
	}
	results := make([]Prediction, 0, len(rows))
	if len(rows) == 0 {
		return results, nil
	}
	encoded, err := encode(p.encoder, rows)
	if err != nil {
		return nil, err
	}
	err = p.PredictEach(ctx, nil, encoded, 0, func(result Prediction) error {
		results = append(results, result)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return results, nil
}

// PredictEach calls each with the result for every row of a data set that was opened
// with the model's encoding, until there is an error. It runs batch rows at a time (0: 64)
// on a device, or with nil on the calling goroutine.
func (p *Predictor) PredictEach(ctx context.Context, dev *parallel.Device, d data.Dataset, batch int, each func(Prediction) error) error {
	switch {
	case p == nil || p.encoder == nil:
		return errNoPredictor
	case each == nil:
		return errors.New("models: PredictEach needs a function to give the results to")
	case p.encoding.Task == data.NextToken:
		return errors.New("the model continues a text, and has no one result for a row")
	}
	// Tracing would cost more than the few rows of a request do.
	trainer, err := train.New(dev, p.module, train.Config{Eager: dev == nil, Forward: p.Forward})
	if err != nil {
		return err
	}
	width := p.encoding.Outputs
	return trainer.Predict(ctx, d, batch, func(first int, outputs *eager.Tensor) error {
		values, err := eager.ToSlice[float32](outputs)
		if err != nil {
			return err
		}
		if shape := outputs.Shape(); len(shape) == 0 || len(values) != shape[0]*width {
			return fmt.Errorf("%w: the model gives %v, and its encoding has %d outputs a row", eager.ErrShape, shape, width)
		}
		row := first
		for one := range slices.Chunk(values, width) {
			if row++; slices.ContainsFunc(one, func(v float32) bool { return v-v != 0 }) {
				return fmt.Errorf("the model's output for row %d is not finite; check that row for huge values", row)
			}
			if err := each(newPrediction(p.encoding, one)); err != nil {
				return err
			}
		}
		return nil
	})
}
