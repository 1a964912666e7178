package data

import (
	"hash/crc32"

	"github.com/pdev/pdev/internal/data/order"
	"github.com/pdev/pdev/internal/data/trail"
	"github.com/pdev/pdev/internal/runtime/array"
)

// followTrail does for arrays and text what holdout_copy.go does for tables. A run that has held rows out
// notes those that it trains on, and scoring a changed copy leaves them out.
func (b *Bundle) followTrail(o *Options, h *Holdout) error {
	var earlier trail.Trail
	if known := o.knownHoldout(); known != nil && known.Trail != nil {
		earlier = known.Trail.Trained
	}
	notes := o.Purpose == Training && (b.Test != nil || earlier != nil)
	if !notes && (earlier == nil || !o.mayBeCopy(h)) {
		return nil
	}
	var rows trail.Sample
	if err := eachHash(b.Train, func(_ int, hash uint32) { rows.Add(hash) }); err != nil {
		return err
	}
	if notes {
		h.Trail = &rowTrail{Trained: earlier.With(&rows)}
		return nil
	}
	seen := earlier.Seen(&rows)
	if seen == nil {
		return nil
	}
	var untrained []int
	err := eachHash(b.Train, func(row int, hash uint32) {
		if !seen(hash) {
			untrained = append(untrained, row)
		}
	})
	if untrained != nil {
		b.Test = &subset{Dataset: b.Train, rows: untrained}
		b.note(`only %d of %d rows are new to the model; set the test option (--test) to "none" to score all`,
			len(untrained), b.Train.Len())
	}
	return err
}

// eachHash calls f with a hash of each row's inputs, which are its fields before the last.
func eachHash(d Dataset, f func(row int, hash uint32)) error {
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
		f(row, hash)
	}
	return err
}
