package data

import (
	"errors"
	"hash/crc32"
	"slices"

	"github.com/pdev/pdev/internal/runtime/array"
)

// A trail is what a model keeps to know a changed copy of its training data.
type trail struct {
	Inputs uint32 `json:"inputs"` // a sum of all rows' inputs, in order
	Labels uint32 `json:"labels"`
	// Trained has the hashes of some training rows' inputs, also from the models that this one started from.
	Trained []uint32 `json:"trained"`
}

const trailRows = 64 // of each data set

var errMayBeTrained = errors.New("the model may have been trained on some of these rows, so a new split could test " +
	`on them; set the test option (--test) to a path of other rows, to "none", to "last" if the last fifth is new, ` +
	`or to "random" if all are`)

func sumOf(hashes []uint32) uint32 { return crc32.ChecksumIEEE(array.BytesOf(hashes)) }

// followCopy corrects the holdout for training a model further, on rows that have these hashes. Its own
// rows keep their split when some are edited in place. In any other copy, which rows it has seen is not known.
func (o *Options) followCopy(h *Holdout, inputs, labels []uint32) error {
	known := o.knownHoldout()
	if known == nil || o.Purpose != Training || known.Fingerprint == h.Fingerprint || o.Test != "" {
		return nil
	}
	was := known.Trail
	if was == nil {
		return errMayBeTrained
	}
	suspects, sameInputs := inputs, was.Inputs == sumOf(inputs)
	if sameInputs || labels != nil && was.Labels == sumOf(labels) {
		h.Rows, h.Seed = known.Rows, known.Seed
		_, test := h.split(len(inputs), len(inputs)/5)
		suspects = hashesAt(inputs, test)
	}
	if !sameInputs && slices.ContainsFunc(suspects, was.has) {
		return errMayBeTrained
	}
	return nil
}

// newTrail returns the trail of rows that have these hashes, of which some are trained on.
func (o *Options) newTrail(inputs, labels, trained []uint32) *trail {
	trained = distinct(trained)
	trained = slices.Clone(trained[:min(len(trained), trailRows)])
	if known := o.knownHoldout(); known != nil && known.Trail != nil {
		trained = distinct(append(trained, known.Trail.Trained...))
	}
	return &trail{Inputs: sumOf(inputs), Labels: sumOf(labels), Trained: trained}
}

func (o *Options) knownHoldout() *Holdout {
	if o.Encoding == nil {
		return nil
	}
	return o.Encoding.Holdout
}

func (t *trail) has(hash uint32) bool {
	_, found := slices.BinarySearch(t.Trained, hash)
	return found
}

func hashesAt(hashes []uint32, rows []int) []uint32 {
	picked := make([]uint32, len(rows))
	for i, row := range rows {
		picked[i] = hashes[row]
	}
	return picked
}

func distinct(hashes []uint32) []uint32 {
	slices.Sort(hashes)
	return slices.Compact(hashes)
}
