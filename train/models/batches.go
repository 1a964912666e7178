package models

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/nn"
)

const defaultBatch = 64

// rowSource returns a data set with the rows from first up to end, and the place in it where they begin.
type rowSource func(first, end int) (d data.Dataset, at int, err error)

// predict calls each with the results for count rows, which it takes from the source a batch at a time.
func (p *Predictor) predict(ctx context.Context, dev *parallel.Device, source rowSource, count, batch int,
	each func(Prediction) error,
) error {
	if p.encoding.Task == data.NextToken {
		return errors.New("the model continues a text, and has no one result for a row")
	}
	if dev == nil {
		var err error
		dev, err = p.device()
		if err != nil {
			return err
		}
	}
	c := dev.Context(eager.WithCancel(ctx), parallel.AsOneDevice())
	width := p.encoding.Outputs
	for first := 0; first < count; {
		size := batchSize(count-first, batch)
		end := min(first+size, count)
		outputs, err := p.runBatch(ctx, c, source, first, end, size)
		if err != nil {
			return err
		}
		for one := range slices.Chunk(outputs[:(end-first)*width], width) {
			first++
			if slices.ContainsFunc(one, func(v float32) bool { return v-v != 0 }) {
				return fmt.Errorf("the model's output for row %d is not finite; check that row for huge values", first)
			}
			if err := each(p.prediction(one)); err != nil {
				return err
			}
		}
	}
	return nil
}

// prediction returns what a row's finite outputs mean.
func (p *Predictor) prediction(outputs []float32) Prediction {
	result := NewPrediction(p.encoding, outputs)
	if p.Independent() {
		for i, logit := range outputs {
			result.Probabilities[i] = float32(1 / (1 + math.Exp(-float64(logit))))
		}
		result.Probability = slices.Max(result.Probabilities)
	}
	return result
}

// batchSize returns the size of the next batch: the largest, or else a power of two, since each size is
// compiled once. It may be up to a third more than the rows that are left.
func batchSize(left, largest int) int {
	if left >= largest {
		return largest
	}
	size := min(1<<bits.Len(uint(left-1)), largest)
	if 4*left < 3*size {
		return 1 << (bits.Len(uint(left)) - 1)
	}
	return size
}

// runBatch returns the outputs for the rows from first up to end, in a batch that the last row fills up to its size.
func (p *Predictor) runBatch(ctx context.Context, c *eager.Context, source rowSource,
	first, end, size int,
) ([]float32, error) {
	// A call that has to wait should hold no encoded rows meanwhile.
	if err := p.turns.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer p.turns.Release(1)
	d, at, err := source(first, end)
	if err != nil {
		return nil, err
	}
	rows := make([]int, size)
	for i := range rows {
		rows[i] = at + min(i, end-first-1)
	}
	fields, err := readFields(d, rows)
	if err != nil {
		return nil, err
	}
	out, err := p.call(c, fields)
	if err != nil {
		return nil, fmt.Errorf("rows %d to %d: %w", first+1, end, err)
	}
	if shape := out.Shape(); len(shape) == 0 || shape[0] != size || product(shape[1:]) != p.encoding.Outputs {
		return nil, fmt.Errorf("%w: for %d rows the model gives %v, and its encoding has %d outputs a row",
			eager.ErrShape, size, shape, p.encoding.Outputs)
	}
	return eager.ToSlice[float32](out)
}

func readFields(d data.Dataset, rows []int) (fields []*eager.Tensor, err error) {
	var buffers []eager.Buffer
	for _, field := range d.Fields() {
		b, err := eager.NewBuffer(eager.Spec{DType: field.DType, Shape: append([]int{len(rows)}, field.Shape...)})
		if err != nil {
			return nil, err
		}
		buffers, fields = append(buffers, b), append(fields, eager.Borrow(b))
	}
	return fields, d.Read(rows, buffers)
}

// body is the model's forward pass, with the rows shared among the devices.
func (p *Predictor) body(c *eager.Context, in []*eager.Tensor) ([]*eager.Tensor, error) {
	fields := make([]*eager.Tensor, len(in))
	for i, field := range in {
		fields[i] = parallel.Split(c, field)
	}
	y := parallel.AllGather(c, p.Forward(nn.Evaluation(c), fields))
	return []*eager.Tensor{y}, y.Err()
}

// call runs the compiled function, or goes op by op if the model has turned out to allow no trace.
func (p *Predictor) call(c *eager.Context, fields []*eager.Tensor) (*eager.Tensor, error) {
	if f := p.currentFunction(c, fields); f != nil {
		out, err := c.Call(f, fields...)
		if err == nil {
			return out[0], nil
		}
		if !errors.Is(err, eager.ErrTraced) {
			return nil, err
		}
		p.function.Store(nil)
	}
	var out []*eager.Tensor
	err := c.Scope(func() error {
		return c.Transaction(func() (err error) { // so that a step of training cannot come between two layers
			out, err = p.body(c, fields)
			c.Keep(out[0])
			return err
		})
	})
	if err != nil {
		return nil, err
	}
	return out[0], nil
}

// currentFunction replaces the function if the program has changed the model, as by adding LoRA,
// because a trace would go on using the old layers. It returns nil if the model allows no trace.
func (p *Predictor) currentFunction(c *eager.Context, fields []*eager.Tensor) *eager.Function {
	for {
		f := p.function.Load()
		if f == nil || p.sealed.Load() {
			return f
		}
		outdated, err := c.Outdated(f, nil, fields...)
		switch {
		case err != nil: // going op by op either works or reports the cause
			return nil
		case !outdated:
			return f
		}
		p.function.CompareAndSwap(f, eager.NewFunction("predict", p.body))
	}
}
