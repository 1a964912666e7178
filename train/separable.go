package train

import (
	"errors"
	"math"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/train/internal/batch"
)

// separability checks that accumulation gives the whole batch's loss. It does for a mean over the
// rows, and not for a sum, for the root of a mean, or for a loss that compares rows with each other.
//
// There are too many ways to write a mean to tell from the ops. So a few rows of two pieces are run
// together, and then apart. The rows may hide a difference, so this is repeated, ever more rarely.
type separability struct {
	steps int     // taken in pieces since the step was traced
	next  int     // the count at which to look again
	scale float64 // the largest loss so far; one that has become small has lost its relative precision
}

const (
	sampledRows   = 8 // of a piece
	sampledPieces = 3 // that are each run with the first
)

// checkSeparable is given the inputs of a step that has several pieces.
func (t *Trainer) checkSeparable(in []*eager.Tensor) error {
	s := &t.separability
	if !t.watch.userCode || s.steps < s.next {
		return nil
	}
	out, err := t.runOnce(t.separableBody, in)
	if errors.Is(err, errInterrupted) {
		return err
	}
	if err != nil { // the step reports an error of its own, and one that is due to the sample is none
		out = nil
	}
	tolerance := 2e-4
	if t.c.Bfloat16() {
		tolerance = 2e-2
	}
	for losses := range slices.Chunk(out, 3) {
		together, _ := losses[0].Item()
		first, _ := losses[1].Item()
		second, _ := losses[2].Item()
		if !isFinite(together + first + second) {
			continue
		}
		s.scale = max(s.scale, math.Abs(together), math.Abs(first), math.Abs(second))
		if apart := (first + second) / 2; math.Abs(together-apart) > tolerance*s.scale+1e-6 {
			err := invalid("Accumulate would change this loss: some rows give %.6g together, and %.6g in two pieces; "+
				"make it a mean over independent rows, as with Pass.Mean or Pass.WeightedMean, or set no Accumulate",
				together, apart)
			return t.made.Explain(err, "in the Config given at")
		}
	}
	s.next = 8*s.steps + 7
	return nil
}

// separableBody returns three losses for each sample: of all its rows, and of each half.
func (t *Trainer) separableBody(c *eager.Context, in []*eager.Tensor) (losses []*eager.Tensor, err error) {
	fields, totals, last := in[:t.fields], in[t.fields:], len(t.pieces)-1
	rows, total := min(sampledRows, t.pieces[last].rows), t.pieces[0].total
	head := func(k int) []*eager.Tensor {
		parts := t.pieces[k].of(c, fields)
		for i, part := range parts {
			parts[i] = c.Slice(parallel.Share(c, parallel.AllGather(c, part)), 0, 0, rows)
		}
		return parts
	}
	for k := last; k > max(last-sampledPieces, 0); k-- {
		sample, other := head(0), head(k)
		for i := range sample {
			sample[i] = c.Concat(0, sample[i], other[i])
		}
		for _, span := range [][2]int{{0, 2 * rows}, {0, rows}, {rows, rows}} {
			part := piece{first: span[0], rows: span[1], total: 2 * rows, spread: t.spreader()}
			err := undone(c, func() error {
				return t.scope(c, 0, func() error {
					p := t.trainingPass(c, part, totals, float64(part.rows)/float64(total))
					batch.Of(p).Piece.Apart = true
					losses = append(losses, c.Keep(t.lossOf(p, part, sample)))
					return firstError(losses)
				})
			})
			if err != nil {
				return nil, err
			}
		}
	}
	return losses, nil
}
