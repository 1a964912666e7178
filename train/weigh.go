package train

import (
	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/train/internal/batch"
	"github.com/pdev/pdev/train/nn"
)

// weigher finds the total weight of each weighted mean in the loss, which a piece
// must know before its backward pass. It runs the loss and keeps only the weights.
// They usually depend on the labels alone, and then a trace drops the model.
type weigher struct {
	trainer  *Trainer
	training bool
	program  *program
	needless bool // the loss has turned out to have no weighted mean
}

func (t *Trainer) newWeigher(training bool) *weigher {
	w := &weigher{trainer: t, training: training}
	w.program = t.newProgram("weigh", w.body, w.body)
	return w
}

// weigh returns a float64 scalar for each weighted mean, over the trainer's pieces.
func (w *weigher) weigh(in []*eager.Tensor) ([]*eager.Tensor, error) {
	if w.needless {
		return nil, nil
	}
	totals, err := w.trainer.run(w.program, in)
	w.needless = err == nil && len(totals) == 0
	return totals, err
}

func (w *weigher) body(c *eager.Context, in []*eager.Tensor) (totals []*eager.Tensor, err error) {
	t := w.trainer
	for k, piece := range t.pieces {
		next := 0
		p, seen := nn.Training(c, t.random), &batch.Piece{First: piece.first, Rows: piece.rows}
		if w.training {
			batch.Of(p).Piece = seen
		} else {
			p = t.evaluationPass(c, seen)
		}
		seen.Divisor = func(weights *eager.Tensor) *eager.Tensor {
			if next == len(totals) {
				totals = append(totals, nil)
			}
			totals[next] = plus(c, totals[next], c.Sum(c.Cast(weights, eager.Float64)))
			next++
			return c.Cast(eager.Scalar(1.0), weights.DType())
		}
		err := t.scope(c, k, func() error {
			return undone(c, func() error { return t.lossOf(p, piece, in).Err() })
		})
		if err != nil {
			return nil, err
		}
	}
	for i, total := range totals {
		totals[i] = parallel.AllReduce(c, total, collective.Sum)
	}
	return totals, nil
}

// errUnweighed is from a loss that has more weighted means than the weigher has found.
var errUnweighed = invalid("the loss must take the same weighted means for every batch")

// dividedBy returns the piece as a pass sees it. Its loss will be multiplied by its
// share of the rows, so a weighted mean is divided by that share of its total.
func (p piece) dividedBy(c *eager.Context, totals []*eager.Tensor, share *eager.Tensor) *batch.Piece {
	return &batch.Piece{First: p.first, Rows: p.rows, Divisor: func(weights *eager.Tensor) *eager.Tensor {
		switch {
		case weights.Err() != nil:
			return weights
		case len(totals) == 0:
			return eager.Fail(errUnweighed)
		}
		total := totals[0]
		totals = totals[1:]
		return c.Cast(c.Mul(total, share), weights.DType())
	}}
}
