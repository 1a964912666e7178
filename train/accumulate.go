package train

import (
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/tape"
	"github.com/pdev/pdev/train/internal/batch"
	"github.com/pdev/pdev/train/nn"
)

// accumulate adds up the losses and gradients of the pieces, each weighted by its
// share of the rows. The inputs are the batch's fields, then the weigher's totals.
//
// In a cluster the compiler adds each task's gradients up first, so that they cross the
// network once. An eager step sends them for each piece.
func (t *Trainer) accumulate(c *eager.Context, in []*eager.Tensor) (loss *eager.Tensor, grads []*eager.Tensor, err error) {
	sources := tape.Sources(t.vars)
	grads = make([]*eager.Tensor, len(sources))
	fields, totals, random := in[:t.fields], in[t.fields:], c.Read(t.random)
	for k, piece := range t.pieces {
		err := t.scope(c, k, func() error {
			if err := c.Assign(t.random, random); err != nil { // every piece makes the same draws
				return err
			}
			p := nn.Training(c, t.random)
			batch.Of(p).Piece = piece.dividedBy(c, totals, eager.Scalar(piece.share()))
			var recording tape.Tape
			var part *eager.Tensor
			recording.Watch(sources...)
			recording.Record(c, func() { part = c.Scale(t.lossOf(p, piece, fields), piece.share()) })
			parts, err := recording.Gradient(c, part, sources...)
			for i := range parts {
				grads[i] = plus(c, grads[i], parts[i])
			}
			loss = plus(c, loss, part)
			return err
		})
		if err != nil {
			return nil, nil, err
		}
	}
	return loss, grads, nil
}

// plus adds tensors of which either may be nil. The sum outlives the piece's scope.
func plus(c *eager.Context, a, b *eager.Tensor) *eager.Tensor {
	switch {
	case b == nil:
		return a
	case a == nil:
		return c.Keep(b)
	}
	return c.Keep(c.Add(a, b))
}

// lossOf returns the loss of one piece. It follows what is computed from the piece's rows,
// so that dropout can tell those tensors from the weights.
func (t *Trainer) lossOf(p *nn.Pass, piece piece, whole []*eager.Tensor) (loss *eager.Tensor) {
	fields, derived := piece.of(p.Context, whole), descendants{}
	for _, field := range fields {
		derived[field] = true
	}
	batch.Of(p).Piece.Total, batch.Of(p).Piece.FromRows = piece.total, func(x *eager.Tensor) bool { return derived[x] }
	p.With(derived, func() { loss, _ = t.objective(p, fields) })
	return loss
}

// descendants is the layer that adds the outputs of an op to the set if an input is in it.
type descendants map[*eager.Tensor]bool

func (descendants) Tracks(*eager.Tensor) bool { return false }

func (descendants) Read(c *eager.Context, v *eager.Variable) *eager.Tensor { return c.Read(v) }

func (descendants) Assign(c *eager.Context, v *eager.Variable, value *eager.Tensor) error {
	return c.Assign(v, value)
}

func (d descendants) Apply(c *eager.Context, op eager.Op, in []*eager.Tensor) []*eager.Tensor {
	out := c.Apply(op, in...)
	if slices.ContainsFunc(in, func(x *eager.Tensor) bool { return d[x] }) {
		for _, y := range out {
			d[y] = true
		}
	}
	return out
}
