package data

import (
	"errors"
	"hash/crc32"
	"iter"

	"github.com/pdev/pdev/internal/data/order"
	"github.com/pdev/pdev/internal/data/trail"
	"github.com/pdev/pdev/internal/format/spill"
	"github.com/pdev/pdev/internal/runtime/array"
)

// rowTrail is what a model keeps to know a changed copy of its training data.
type rowTrail struct {
	Inputs uint32 `json:"inputs"` // a sum of all rows' inputs, in order
	Labels uint32 `json:"labels"`
	// Trained knows the inputs of the training rows, also those of the models that this one started from.
	Trained trail.Trail `json:"filters"`
}

var errMayBeTrained = errors.New("the model may have been trained on some of these rows, so a new split could test " +
	`on them; set the test option (--test) to a path of other rows, to "none", to "last" if the last fifth is new, ` +
	`or to "random" if all are`)

// rowHashes has one for each row.
type rowHashes = spill.Array[uint32]

func sumOf(hashes *rowHashes) (sum uint32) {
	if hashes == nil {
		return 0
	}
	for at, pages := 0, hashes.Cursor(); at < hashes.Len(); at += len(pages.From(at)) {
		sum = crc32.Update(sum, crc32.IEEETable, array.BytesOf(pages.From(at)))
	}
	return sum
}

// mayBeCopy reports whether the data is other than the model's own, and nobody has chosen its test rows.
func (o *Options) mayBeCopy(h *Holdout) bool {
	known := o.knownHoldout()
	return known != nil && known.Fingerprint != h.Fingerprint && o.Test == ""
}

// followCopy corrects the holdout for training a model further, on rows that have these hashes. Its own
// rows keep their split when some are edited in place. Any other copy is refused.
func (o *Options) followCopy(h *Holdout, inputs, labels *rowHashes) error {
	if o.Purpose != Training || !o.mayBeCopy(h) {
		return nil
	}
	known := o.knownHoldout()
	was := known.Trail
	if was == nil || len(was.Trained) == 0 {
		return errMayBeTrained
	}
	var suspects *spill.Set // all rows, unless the split is kept
	sameInputs := was.Inputs == sumOf(inputs)
	if sameInputs || labels != nil && was.Labels == sumOf(labels) {
		h.Rows, h.Seed = known.Rows, known.Seed
		suspects = order.Tested(inputs.Store(), h.Rows, inputs.Len(), inputs.Len()/5, h.Seed)
	}
	if !sameInputs && was.Trained.Overlaps(trail.SampleAt(inputs, suspects)) {
		return errMayBeTrained
	}
	return nil
}

// untrainedRows returns which rows to score of a copy of the model's data, whose inputs have these hashes. It
// returns nil for data that is to be scored whole.
func (b *Bundle) untrainedRows(o *Options, h *Holdout, inputs *rowHashes) *spill.Set {
	if o.Purpose != Scoring || !o.mayBeCopy(h) || o.knownHoldout().Trail == nil {
		return nil
	}
	rows, note := o.knownHoldout().Trail.Trained.Untrained(inputs)
	if note != "" {
		b.note("%s", note)
	}
	return rows
}

// newTrail returns the trail of rows that have these hashes, of which some are trained on.
func (o *Options) newTrail(inputs, labels *rowHashes, trained *trail.Sample) *rowTrail {
	return &rowTrail{Inputs: sumOf(inputs), Labels: sumOf(labels), Trained: o.knownTrail().With(trained)}
}

// unseen returns [Bundle.Untrained] for training rows that have these hashes.
func (o *Options) unseen(h *Holdout, hashes iter.Seq[uint32]) func(row int) bool {
	known := o.knownHoldout()
	if known == nil || o.Purpose != Training {
		return nil
	}
	return o.knownTrail().Unseen(hashes, known.Fingerprint == h.Fingerprint)
}

func (o *Options) knownTrail() trail.Trail {
	if known := o.knownHoldout(); known != nil && known.Trail != nil {
		return known.Trail.Trained
	}
	return nil
}

func (o *Options) knownHoldout() *Holdout {
	if o.Encoding == nil {
		return nil
	}
	return o.Encoding.Holdout
}
