package train

import (
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/tape"
	"github.com/pdev/pdev/train/internal/batch"
	"github.com/pdev/pdev/train/nn"
)

// eachPiece calls visit for each piece of a step, with the function that computes that piece's
// share of the loss. The inputs are the batch's fields, then the weigher's totals.
func (t *Trainer) eachPiece(c *eager.Context, in []*eager.Tensor, visit func(loss func() *eager.Tensor) error) error {
	if len(t.pieces) == 1 {
		return visit(func() *eager.Tensor { return t.wholeLoss(c, in) })
	}
	fields, totals, random := in[:t.fields], in[t.fields:], c.Read(t.random)
	for k, piece := range t.pieces {
		err := t.scope(c, k, func() error {
			if err := c.Assign(t.random, random); err != nil { // every piece makes the same draws
				return err
			}
			p := t.trainingPass(c, piece, totals, piece.share())
			return visit(func() *eager.Tensor { return c.Scale(t.lossOf(p, piece, fields), piece.share()) })
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// trainingPass returns the pass over a piece that has this share of the rows behind the totals.
func (t *Trainer) trainingPass(c *eager.Context, part piece, totals []*eager.Tensor, share float64) *nn.Pass {
	p := nn.Training(c, t.random)
	batch.Of(p).Piece = part.dividedBy(c, totals, eager.Scalar(share))
	return p
}

// accumulate adds up the losses and gradients of the pieces.
//
// In a cluster the compiler adds each task's gradients up first, so that they cross the
// network once. An eager step sends them for each piece, and so does one that has no room for all of them.
func (t *Trainer) accumulate(c *eager.Context, in []*eager.Tensor) (*eager.Tensor, []*eager.Tensor, error) {
	var total *eager.Tensor
	sources, grads := tape.Sources(t.vars), make([]*eager.Tensor, len(t.vars))
	err := t.eachPiece(c, in, func(loss func() *eager.Tensor) error {
		var recording tape.Tape
		var part *eager.Tensor
		recording.Watch(sources...)
		recording.Record(c, func() { part = loss() })
		parts, err := recording.Gradient(c, part, sources...)
		if t.cfg.Shard == ShardWeights {
			parts = t.scatter(c, parts)
		}
		for i := range parts {
			grads[i] = plus(c, grads[i], parts[i])
		}
		total = plus(c, total, part)
		return err
	})
	return total, grads, err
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
	fields, derived := piece.of(p.Context, whole), map[*eager.Tensor]bool{}
	for _, field := range fields {
		derived[field] = true
	}
	seen := batch.Of(p).Piece
	seen.Total, seen.FromRows = piece.total, func(x *eager.Tensor) bool { return derived[x] }
	p.With(descendants{set: derived}, func() { loss, _ = t.objective(p, fields) })
	return loss
}

// passThrough is embedded in a layer that only looks at ops.
type passThrough struct{}

func (passThrough) Tracks(*eager.Tensor) bool { return false }

func (passThrough) Read(c *eager.Context, v *eager.Variable) *eager.Tensor { return c.Read(v) }

func (passThrough) Assign(c *eager.Context, v *eager.Variable, value *eager.Tensor) error {
	return c.Assign(v, value)
}

// descendants is the layer that adds the outputs of an op to the set if an input is in it.
type descendants struct {
	passThrough
	set map[*eager.Tensor]bool
}

func (d descendants) Apply(c *eager.Context, op eager.Op, in []*eager.Tensor) []*eager.Tensor {
	out := c.Apply(op, in...)
	if slices.ContainsFunc(in, func(x *eager.Tensor) bool { return d.set[x] }) {
		for _, y := range out {
			d.set[y] = true
		}
	}
	return out
}
