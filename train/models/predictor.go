package models

import (
	"cmp"
	"context"
	"errors"
	"image"
	"io"
	"runtime"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/iface"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/nn"
)

// Predictor is a trained model with the encoding of its data. It is safe for concurrent
// use, and needs no closing. Its methods give exactly one result for each row, in order,
// or an error and none. A row's result does not depend on the rows beside it.
//
// The model is compiled on first use. Calls share the cores and wait their turn, for
// as long as their context lets them.
type Predictor struct {
	module      nn.Module
	encoding    *data.Encoding
	encoder     *data.Encoder
	description Description

	device   func() (*parallel.Device, error) // on all cores, started by the first call that needs it
	function atomic.Pointer[eager.Function]   // nil if the model looks at its tensors' elements
	sealed   atomic.Bool                      // the program has never had the module, and so cannot have changed it
	turns    *semaphore.Weighted              // one for each batch that may be in memory
}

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
	p := &Predictor{module: module, encoding: encoding, encoder: encoder}
	p.turns = semaphore.NewWeighted(int64(runtime.GOMAXPROCS(0)))
	p.device = sync.OnceValues(p.startDevice)
	p.function.Store(eager.NewFunction("predict", p.body))
	return p, nil
}

func (p *Predictor) startDevice() (*parallel.Device, error) {
	dev, err := parallel.New(parallel.Config{})
	if err == nil { // its workers end once the program has let go of the predictor
		runtime.AddCleanup(p, func(dev *parallel.Device) { _ = dev.Close() }, dev)
	}
	return dev, err
}

// Module returns the model itself, to score it or to train it further.
func (p *Predictor) Module() nn.Module {
	p.sealed.Store(false)
	return p.module
}

// Encoding returns the kind of target, the classes and the columns. It must not be changed.
func (p *Predictor) Encoding() *data.Encoding { return p.encoding }

// Description returns the model's kind and sizes, which are zero after [NewPredictor].
func (p *Predictor) Description() Description { return p.description }

// Predict takes rows of the table that the model was trained on, as [data.Encoder.Rows] does.
func (p *Predictor) Predict(ctx context.Context, rows ...data.Row) ([]Prediction, error) {
	return predictAll(ctx, p, p.encoder.Rows, rows)
}

// PredictArrays is [Predictor.Predict] for a model of arrays, as [data.Encoder.Arrays] takes them.
func (p *Predictor) PredictArrays(ctx context.Context, rows ...[]float32) ([]Prediction, error) {
	return predictAll(ctx, p, p.encoder.Arrays, rows)
}

// PredictImages is [Predictor.Predict] for a model of images, as [data.Encoder.Images] takes them.
func (p *Predictor) PredictImages(ctx context.Context, images ...image.Image) ([]Prediction, error) {
	return predictAll(ctx, p, p.encoder.Images, images)
}

// PredictImageFiles is [Predictor.PredictImages] for the contents of files, such as uploads,
// as [data.Encoder.ImageFiles] takes them.
func (p *Predictor) PredictImageFiles(ctx context.Context, files ...io.Reader) ([]Prediction, error) {
	if len(files) == 0 {
		return []Prediction{}, nil
	}
	// The files are read before the call takes a turn, which a slow upload would otherwise keep from others.
	d, err := p.encoder.ImageFiles(files)
	if err != nil {
		return nil, err
	}
	return p.collect(ctx, whole(d), len(files))
}

func predictAll[T any](ctx context.Context, p *Predictor, encode func([]T) (data.Dataset, error),
	rows []T) ([]Prediction, error) {
	return p.collect(ctx, func(first, end int) (data.Dataset, int, error) {
		d, err := encode(rows[first:end])
		if err != nil && first > 0 { // its error would count rows from the batch's start
			d, err = encode(rows[:end])
			return d, first, err
		}
		return d, 0, err
	}, len(rows))
}

func (p *Predictor) collect(ctx context.Context, source rowSource, count int) ([]Prediction, error) {
	results := []Prediction{}
	err := p.predict(ctx, nil, source, count, defaultBatch, func(result Prediction) error {
		results = append(results, result)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return results, nil
}

func whole(d data.Dataset) rowSource {
	return func(first, _ int) (data.Dataset, int, error) { return d, first, nil }
}

// PredictEach calls each with the result for every row of a data set that was opened with the
// model's encoding, until there is an error. It runs batch rows at a time (0: 64). With a nil device it uses all cores.
func (p *Predictor) PredictEach(ctx context.Context, dev *parallel.Device, d data.Dataset, batch int,
	each func(Prediction) error,
) error {
	if batch < 0 {
		return errors.New("models: the batch size is negative")
	}
	err := p.predict(ctx, dev, whole(d), d.Len(), cmp.Or(batch, defaultBatch), each)
	if dev != nil && dev.Cluster() != nil { // so that a task which fails alone leaves none waiting
		return dev.Cluster().Agree(err)
	}
	return err
}
