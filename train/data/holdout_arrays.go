package data

import (
	"hash/crc32"
	"slices"

	"github.com/pdev/pdev/internal/data/order"
	"github.com/pdev/pdev/internal/data/trail"
	"github.com/pdev/pdev/internal/runtime/array"
)

// followTrail does for arrays and text what holdout_copy.go does for tables. A run that has held rows out
// notes those that it trains on, and scoring a changed copy leaves them out.
func (b *Bundle) followTrail(o *Options, h *Holdout) error {
	earlier := o.knownTrail()
	notes := o.Purpose == Training && (b.Test != nil || earlier != nil)
	if !notes && (earlier == nil || !o.mayBeCopy(h)) {
		return nil
	}
	var hashes []uint32
	if err := eachHash(b.Train, func(hash uint32) { hashes = append(hashes, hash) }); err != nil {
		return err
	}
	if notes {
		b.Untrained = o.unseen(h, slices.Values(hashes))
		h.Trail = &rowTrail{Trained: earlier.With(trail.SampleOf(hashes))}
		return nil
	}
	seen := earlier.Seen(trail.SampleOf(hashes))
	if seen == nil {
		return nil
	}
	var untrained []int
	for row, hash := range hashes {
		if !seen(hash) {
			untrained = append(untrained, row)
		}
	}
	if untrained != nil {
		b.Test = &subset{Dataset: b.Train, rows: untrained}
		b.note(`only %d of %d rows are new to the model; set the test option (--test) to "none" to score all`,
			len(untrained), b.Train.Len())
	}
	return nil
}

// eachHash calls f with a hash of each row's inputs, which are its fields before the last.
func eachHash(d Dataset, f func(hash uint32)) error {
	length, fields, err := describe(d)
	if err != nil {
		return err
	}
	buffers, err := newBuffers(fields, 1)
	for row, rows := 0, make([]int, 1); err == nil && row < length; row++ {
		err = read(d, order.Sequence(rows, row), buffers)
		var hash uint32
		for _, b := range buffers[:len(buffers)-1] {
			hash = crc32.Update(hash, crc32.IEEETable, array.Bytes(b))
		}
		f(hash)
	}
	return err
}
