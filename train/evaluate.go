package train

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/iface"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/internal/batch"
	"github.com/pdev/pdev/train/nn"
)

// Evaluate scores every row of d once, in evaluation mode, size rows at a time (0: 64).
// For a loss that is a mean over the rows, the result depends on neither that nor the devices,
// up to rounding. Any other loss is averaged over the batches.
func (t *Trainer) Evaluate(ctx context.Context, d data.Dataset, size int) (*Metrics, error) {
	defer t.bind(ctx)()
	if err := t.agreeOnRows(ctx, d, size); err != nil {
		return nil, err
	}
	return t.evaluate(ctx, d, size)
}

func (t *Trainer) evaluate(ctx context.Context, d data.Dataset, size int) (*Metrics, error) {
	return afresh(t, func() (*Metrics, error) { return t.scoreAll(ctx, d, size) })
}

func (t *Trainer) scoreAll(ctx context.Context, d data.Dataset, size int) (*Metrics, error) {
	totals, err := t.weighAll(ctx, d, size)
	if err != nil {
		return nil, err
	}
	tally, err := newTally(t.cfg.Metrics)
	if err := t.together(err); err != nil {
		return nil, err
	}
	err = t.sweep(ctx, d, size, func(_ int, fields []*eager.Tensor) (bool, error) {
		rows := t.rows
		share := float64(rows) / float64(d.Len())
		out, err := t.run(t.score, slices.Concat(fields, []*eager.Tensor{eager.Scalar(share)}, totals))
		if err != nil {
			return false, err
		}
		err = tally.add(rows, out)
		if len(t.cfg.Metrics) > 0 { // a user's code may fail on one task
			err = t.together(err)
		}
		return true, err
	})
	if err != nil {
		return nil, err
	}
	return tally.metrics(), nil
}

// weighAll returns the totals of the loss's weighted means over a whole data set.
func (t *Trainer) weighAll(ctx context.Context, d data.Dataset, size int) (totals []*eager.Tensor, err error) {
	if t.evalWeights.needless {
		return nil, nil
	}
	err = t.sweep(ctx, d, size, func(_ int, fields []*eager.Tensor) (bool, error) {
		parts, err := t.evalWeights.weigh(fields)
		for i, part := range parts {
			if i == len(totals) {
				totals = append(totals, nil)
			}
			totals[i] = plus(t.c, totals[i], part)
		}
		return len(parts) > 0, err
	})
	return totals, err
}

// scoreBody takes a batch's fields, its share of all rows, and the weights' totals.
// It returns the loss, and then what gather does.
func (t *Trainer) scoreBody(c *eager.Context, in []*eager.Tensor) ([]*eager.Tensor, error) {
	piece := t.pieces[0]
	p := t.evaluationPass(c, piece.dividedBy(c, in[t.fields+1:], in[t.fields]))
	fields := piece.of(c, in[:t.fields])
	loss, output := t.objective(p, fields)
	if loss.Err() != nil {
		return nil, loss.Err()
	}
	prediction, ok := t.prediction(batch.Of(p).Scoring, output, fields[t.fields-1])
	if !ok && len(t.cfg.Metrics) > 0 {
		return nil, invalid("Metrics need to know what to score; in the Objective, call Pass.Report")
	}
	if !ok {
		return []*eager.Tensor{loss}, nil
	}
	gathered, err := t.gather(c, prediction)
	return append([]*eager.Tensor{loss}, gathered...), err
}

// Predict runs the model on every row of d, in order and in evaluation mode, size
// rows at a time (0: 64). It calls each with the index of a batch's first row and
// its outputs, a shared tensor that is valid during the call.
//
// An [nn.Module] is given a row's first field, and [Config.Forward] all of them.
func (t *Trainer) Predict(
	ctx context.Context, d data.Dataset, size int, each func(first int, outputs *eager.Tensor) error,
) error {
	defer t.bind(ctx)()
	if t.cfg.Collate != nil {
		return invalid("Predict cannot tell which outputs of a pack are whose; use a trainer with no Collate")
	}
	if err := t.agreeOnRows(ctx, d, size); err != nil {
		return err
	}
	return t.sweep(ctx, d, size, func(first int, inputs []*eager.Tensor) (bool, error) {
		if t.cfg.Forward == nil {
			inputs = inputs[:1]
		}
		out, err := afresh(t, func() ([]*eager.Tensor, error) { return t.run(t.predict, inputs) })
		if err != nil {
			return false, err
		}
		return true, t.together(each(first, out[0]))
	})
}

func (t *Trainer) predictBody(c *eager.Context, in []*eager.Tensor) ([]*eager.Tensor, error) {
	p := t.evaluationPass(c, &batch.Piece{Rows: t.pieces[0].rows})
	return []*eager.Tensor{parallel.AllGather(c, t.forward(p, t.pieces[0].of(c, in)))}, nil
}

// agreeOnRows checks the arguments of Evaluate and Predict.
func (t *Trainer) agreeOnRows(ctx context.Context, d data.Dataset, size int) error {
	err := t.followModel()
	if iface.IsNil(d) {
		err = invalid("the data set is nil")
	}
	if err := t.together(err); err != nil || t.cluster == nil {
		return err
	}
	identity, err := identify(ctx, d)
	if err := t.together(err); err != nil {
		return err
	}
	return t.agreeOn(settings{}.with("data", identity).with("batch size", size))
}

// sweep calls visit with each batch of d, in order, as one piece, until it has had
// enough. An error of visit's must be one that every task has.
func (t *Trainer) sweep(
	ctx context.Context, d data.Dataset, size int, visit func(first int, fields []*eager.Tensor) (more bool, err error),
) error {
	loader, err := t.newLoader(ctx, d, 1, data.LoaderConfig{Batch: cmp.Or(size, defaultBatch), Plain: true})
	if err == nil {
		defer loader.Close()
	}
	if err := t.together(err); err != nil {
		return err
	}
	var fields []*eager.Tensor
	for first := 0; ; {
		b, err := loader.Next()
		if err == nil {
			fields, err = t.cut(borrow(fields[:0], b), 1)
			err = cmp.Or(err, t.seekNoise(first))
		}
		if err := t.together(err); err != nil {
			return err
		}
		more, err := visit(first, fields)
		if err != nil {
			return fmt.Errorf("rows %d to %d: %w", first, first+b.Total-1, err)
		}
		if b.Last || !more {
			return nil
		}
		first += b.Total
	}
}

// scoringNoise is what a model draws from in Evaluate and Predict. It is apart from the state that
// training draws from, so scoring does not change a run. A row's noise follows from the seed, the
// step and the row's place in the data set.
type scoringNoise struct{ noise, firstRow *eager.Variable }

func newScoringNoise() scoringNoise {
	return scoringNoise{nn.NewRandomState(0), eager.NewVariable("first row", eager.Scalar[int64](0))}
}

// seekNoise prepares for the batch that begins at this row.
func (t *Trainer) seekNoise(row int) error {
	const drawsPerStep = 1 << 24
	count := math.MinInt64 + int64(t.steps)*drawsPerStep // training counts up from 0, and never gets here
	c := eager.NewContext()
	return cmp.Or(c.Assign(t.noise, eager.FromSlice([]int64{int64(t.cfg.Seed), count})),
		c.Assign(t.firstRow, eager.Scalar(int64(row))))
}

func (t *Trainer) evaluationPass(c *eager.Context, part *batch.Piece) *nn.Pass {
	p := nn.Evaluation(c)
	p.Random, part.Start, batch.Of(p).Piece = t.noise, t.firstRow, part
	return p
}
