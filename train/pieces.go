package train

import (
	"context"
	"fmt"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/runtime/placement"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/train/data"
)

func (t *Trainer) newContext(more ...eager.Option) *eager.Context {
	options := slices.Concat(t.cfg.Options, more)
	if !t.cfg.PerDevice {
		options = append(options, parallel.AsOneDevice())
	}
	if t.dev == nil {
		return eager.NewContext(options...)
	}
	return t.dev.Context(append(options, placement.WithGuard(t.checkBatch))...)
}

// piece is consecutive rows of a batch, which are cut over all devices. So the
// pieces do not depend on how many devices there are.
type piece struct {
	first, rows int
	total       int // the batch's rows
	spread      spreader
}

// spreader puts a field's rows on the devices.
type spreader func(c *eager.Context, x *eager.Tensor) *eager.Tensor

func (t *Trainer) spreader() spreader {
	switch {
	case t.cfg.PerDevice:
		return parallel.Shard
	case t.cfg.Collate != nil:
		return parallel.SplitByTask
	}
	return parallel.Split
}

// appendPieces divides a batch into at most count pieces, none of them empty.
func appendPieces(pieces []piece, total, count int) []piece {
	count = min(count, total)
	for k, first := 0, 0; k < count; k++ {
		rows := (total + count - 1 - k) / count
		pieces = append(pieces, piece{first: first, rows: rows, total: total})
		first += rows
	}
	return pieces
}

// share is the piece's fraction of the batch.
func (p piece) share() float64 { return float64(p.rows) / float64(p.total) }

// of returns the piece's rows of each field, split or sharded. These are views, so no task
// looks at another's rows, and a compiled step pays nothing for them.
func (p piece) of(c *eager.Context, fields []*eager.Tensor) []*eager.Tensor {
	shards := make([]*eager.Tensor, len(fields))
	for i, field := range fields {
		if p.rows < p.total {
			field = c.Slice(field, 0, p.first, p.first+p.rows)
		}
		shards[i] = p.spread(c, field)
	}
	return shards
}

// cut returns a batch as the bodies are given it, which is whole, and sets t.pieces and t.fields for them.
// Both follow from their inputs, so they hold for every call of a trace.
func (t *Trainer) cut(fields []*eager.Tensor, count int) ([]*eager.Tensor, error) {
	total, err := countRows(fields)
	if err == nil && total == 0 {
		err = fmt.Errorf("train: %w: the batch has no rows", eager.ErrShape)
	}
	t.rows, count = total, min(count, total)
	if err == nil && t.cfg.Collate != nil {
		fields, total, err = t.collate(fields, count)
	}
	t.pieces, t.fields = appendPieces(t.pieces[:0], total, count), len(fields)
	for k := range t.pieces {
		t.pieces[k].spread = t.spreader()
	}
	return fields, err
}

func countRows(fields []*eager.Tensor) (rows int, err error) {
	for i, field := range fields {
		switch shape := field.Shape(); {
		case field.Err() != nil:
			return 0, field.Err()
		case field.IsParallel():
			return 0, fmt.Errorf("train: %w: field %d is parallel; the trainer splits the batch itself",
				eager.ErrPlacement, i)
		case len(shape) == 0 || i > 0 && shape[0] != rows:
			return 0, fmt.Errorf("train: %w: the fields need one number of rows, "+
				"but the first is %v and field %d is %v", eager.ErrShape, fields[0].Shape(), i, shape)
		default:
			rows = shape[0]
		}
	}
	return rows, nil
}

// newLoader returns a loader for batches that will be cut into count pieces.
func (t *Trainer) newLoader(
	ctx context.Context, d data.Dataset, count int, cfg data.LoaderConfig,
) (*data.Loader, error) {
	if t.cluster != nil && t.cfg.Collate == nil {
		// This task's rows lie in every piece, so they are not one range.
		cfg.Spans = func(rows int) (spans [][2]int) {
			for _, p := range appendPieces(nil, rows, count) {
				lo, hi := parallel.LocalRows(t.dev.Context(), p.rows)
				spans = append(spans, [2]int{p.first + lo, p.first + hi})
			}
			return spans
		}
	}
	return data.NewLoader(ctx, d, cfg)
}

// borrow appends a tensor on each of a batch's buffers.
func borrow(fields []*eager.Tensor, batch *data.Batch) []*eager.Tensor {
	for _, b := range batch.Fields {
		fields = append(fields, eager.Borrow(b))
	}
	return fields
}
