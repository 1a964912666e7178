package train

import (
	"errors"
	"math"
	"slices"

	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/tape"
	"github.com/pdev/pdev/train/internal/batch"
	"github.com/pdev/pdev/train/nn"
)

// separability checks that accumulation gives the whole batch's loss. It does for a mean over the
// rows, and not for a sum, for the root of a mean, or for a loss that compares rows with each other.
//
// There are too many ways to write a mean to tell from the ops. So a few rows of two pieces are run
// together, and then apart. The rows may hide a difference, so this is repeated, ever more rarely.
// A small term would be lost in the rounding of a large one, so each term is also compared by itself.
type separability struct {
	steps int     // taken in pieces since the step was traced
	next  int     // the count at which to look again
	scale float64 // the largest loss so far; one that has become small has lost its relative precision
}

const (
	sampledRows   = 8    // of a piece
	sampledPieces = 3    // that are each run with the first
	lossNoise     = 1e-6 // what rounding may add to a loss that is near 0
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
	for sample := range slices.Chunk(out, 3) {
		terms, scalars := comparisonsOf(sample)
		for i, c := range terms {
			if !isFinite(c.together + c.first + c.second) {
				continue
			}
			what, differs := "a term of this loss", c.termDiffers(scalars[i], tolerance*s.scale+lossNoise)
			if i == 0 {
				s.scale = max(s.scale, c.size())
				what, differs = "this loss", c.difference() > tolerance*s.scale+lossNoise
			}
			if differs {
				err := invalid("Accumulate would change %s: some rows give %.6g together, and %.6g in two pieces; "+
					"make it a mean over independent rows, as with Pass.Mean or Pass.WeightedMean, "+
					"or set no Accumulate", what, c.together, c.apart())
				return t.made.Explain(err, "in the Config given at")
			}
		}
	}
	s.next = 8*s.steps + 7
	return nil
}

// A comparison has a loss, or one of its terms, for all rows of a sample and for each half.
type comparison struct{ together, first, second float64 }

// comparisonsOf takes a sample's three results. The first term, and the first scalar, is the whole loss.
func comparisonsOf(sample []*eager.Tensor) (terms, scalars []comparison) {
	together, _ := eager.ToSlice[float64](sample[0])
	first, _ := eager.ToSlice[float64](sample[1])
	second, _ := eager.ToSlice[float64](sample[2])
	count := len(together)
	if len(first) != count || len(second) != count { // Go code has made a term of each row
		count = min(count, len(first), len(second), 2)
	}
	for i := 0; i < count; i += 2 {
		terms = append(terms, comparison{together[i], first[i], second[i]})
		scalars = append(scalars, comparison{together[i+1], first[i+1], second[i+1]})
	}
	return terms, scalars
}

func (c comparison) apart() float64      { return (c.first + c.second) / 2 }
func (c comparison) difference() float64 { return math.Abs(c.together - c.apart()) }
func (c comparison) size() float64 {
	return max(math.Abs(c.together), math.Abs(c.first), math.Abs(c.second))
}

// termDiffers is asked once the whole loss has agreed within the tolerance. It allows much, since a term near 0 has
// few good digits. Any difference counts if the scalar's halves add up to its whole, as those of a sum do.
//
// Other scalars may cancel, as does a maximum that is subtracted and added again. Then either the derivative by it
// is only rounding, or the difference is so large that the loss would have shown it.
func (c comparison) termDiffers(scalar comparison, tolerance float64) bool {
	summed := math.Abs(scalar.together-scalar.first-scalar.second) < 1e-4*math.Abs(scalar.together)
	cancels := c.difference() <= lossNoise*max(1, scalar.size()) || c.difference() > 2*tolerance
	return c.difference() > 0.05*c.size() && (summed || !cancels)
}

// separableBody returns three results of lossAndTerms for each sample: of all its rows, and of each half.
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
					losses = append(losses, c.Keep(t.lossAndTerms(p, part, sample)))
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

// lossAndTerms returns a piece's loss and then its terms, as a vector of float64. A term is a scalar that the rows
// were reduced to, times the loss's derivative by it. So it has its weight, wherever the code applies that.
// Each is followed by its scalar, and the loss by itself.
func (t *Trainer) lossAndTerms(p *nn.Pass, part piece, fields []*eager.Tensor) *eager.Tensor {
	c, found := p.Context, &reductions{piece: batch.Of(p).Piece}
	var loss *eager.Tensor
	found.tape.Record(c, func() { c.With(found, func() { loss = t.lossOf(p, part, fields) }) })
	number := func(x *eager.Tensor) *eager.Tensor {
		return c.Reshape(parallel.AllReduce(c, c.Cast(x, eager.Float64), collective.Sum), 1)
	}
	numbers := slices.Repeat([]*eager.Tensor{number(loss)}, 2)
	if len(found.scalars) == 0 {
		return c.Concat(0, numbers...)
	}
	slopes, _ := found.tape.Gradient(c, loss, tape.Sources(found.scalars)...) // with none, the loss is compared whole
	for i, slope := range slopes {
		if slope != nil {
			numbers = append(numbers, number(c.Mul(slope, found.scalars[i])), number(found.scalars[i]))
		}
	}
	return c.Concat(0, numbers...)
}

// reductions is the layer that has a tape watch each scalar that an op makes of a piece's rows.
type reductions struct {
	passThrough
	piece   *batch.Piece
	tape    tape.Tape
	scalars []*eager.Tensor
}

func (r *reductions) Apply(c *eager.Context, op eager.Op, in []*eager.Tensor) []*eager.Tensor {
	out := c.Apply(op, in...)
	hasRows := func(x *eager.Tensor) bool { return r.piece.FromRows(x) && x.Rank() > 0 }
	if r.piece.FromRows == nil || !slices.ContainsFunc(in, hasRows) { // it is nil while the piece is cut
		return out
	}
	for _, y := range out {
		if y.Err() == nil && y.Rank() == 0 && y.DType().IsFloat() {
			r.tape.Watch(y)
			r.scalars = append(r.scalars, y)
		}
	}
	return out
}
