// Package trail is what a model keeps of the rows that it was trained on, so that it is not scored on them when they
// come again in a longer, shorter or reordered copy of its data.
//
// It is a Bloom filter, which has every trained row and about one other row in 18. That is on purpose: a model's file
// may be published, and should prove of no row that it was trained on. So a copy is known by having more hits than
// chance explains. An overlap too small for that moves a score by about as much as its sampling error.
package trail

import (
	"bytes"
	"fmt"
	"iter"
	"math"
	"math/bits"
	"slices"

	"github.com/pdev/pdev/internal/format/spill"
)

const (
	bitsPerRow = 6
	probes     = 4
	// mostRows keeps a filter below 200 kB. More rows are sampled by their hashes.
	mostRows = 1 << 18
)

// Sample gathers the hashes of rows in bounded memory, by keeping the lowest. The zero value is empty.
type Sample struct {
	hashes []uint32
	above  uint32 // how many of the highest values are left out
}

// SampleOf returns the sample of some hashes.
func SampleOf(hashes []uint32) *Sample {
	s := new(Sample)
	for _, hash := range hashes {
		s.Add(hash)
	}
	return s
}

// SampleAt returns the sample of the hashes of some rows, or with nil of all.
func SampleAt(hashes *spill.Array[uint32], rows *spill.Set) *Sample {
	s := new(Sample)
	for hash := range HashesAt(hashes, rows) {
		s.Add(hash)
	}
	return s
}

// HashesAt returns the hashes of some rows, or with nil of all.
func HashesAt(hashes *spill.Array[uint32], rows *spill.Set) iter.Seq[uint32] {
	return func(yield func(uint32) bool) {
		for row, hash := range hashes.All() {
			if (rows == nil || rows.Has(row)) && !yield(hash) {
				return
			}
		}
	}
}

// Add takes the hash of a row.
func (s *Sample) Add(hash uint32) {
	if hash > math.MaxUint32-s.above {
		return
	}
	s.hashes = append(s.hashes, hash)
	if len(s.hashes) == 2*mostRows {
		s.settle()
	}
}

// settle sorts the hashes, and drops those that are too many.
func (s *Sample) settle() {
	slices.Sort(s.hashes)
	if len(s.hashes) > mostRows {
		s.hashes, s.above = s.hashes[:mostRows], math.MaxUint32-s.hashes[mostRows-1]
	}
}

// Trail has a filter for the data of each run that led to a model. Models keep it as JSON, so
// a hash's bits may never change.
type Trail []filter

type filter struct {
	Bits []byte `json:"bits"`
	// Above is as in a [Sample]. Of a row with such a hash nothing is known.
	Above uint32 `json:"above,omitempty"`
	// Rows counts those in the filter, and Repeated those of them whose hash is another's too.
	Rows     int `json:"rows"`
	Repeated int `json:"repeated,omitempty"`
}

// With returns the trail of a model that goes on to train on some rows.
func (t Trail) With(trained *Sample) Trail {
	trained.settle()
	hashes := trained.hashes
	f := filter{Bits: make([]byte, len(hashes)*bitsPerRow/8+1), Above: trained.above, Rows: len(hashes)}
	for i, hash := range hashes {
		if i > 0 && hashes[i-1] == hash || i+1 < len(hashes) && hashes[i+1] == hash {
			f.Repeated++
		}
		for _, at := range f.places(hash) {
			f.Bits[at/8] |= 1 << (at % 8)
		}
	}
	if slices.ContainsFunc(t, func(old filter) bool { return bytes.Equal(old.Bits, f.Bits) }) {
		return t
	}
	return append(slices.Clone(t), f)
}

// Overlaps reports whether the model has been trained on some of these rows, or on rows with the same inputs.
func (t Trail) Overlaps(rows *Sample) bool {
	return slices.ContainsFunc(t, func(f filter) bool { return f.isHitBy(rows, 0, 1e-4) })
}

// Seen returns nil unless some of the rows are copied from the training data. Then its result is true for every row
// that was trained on, and for a random few others.
//
// Where rows have few possible values, new ones equal trained ones too. Those are no copy, and
// leaving them out would leave only the rare ones.
func (t Trail) Seen(rows *Sample) func(hash uint32) bool {
	copied := slices.DeleteFunc(slices.Clone(t), func(f filter) bool { return !f.isHitBy(rows, f.coincidence(), 1e-6) })
	if len(copied) == 0 {
		return nil
	}
	return func(hash uint32) bool {
		return slices.ContainsFunc(copied, func(f filter) bool { return !f.covers(hash) || f.has(hash) })
	}
}

// Untrained returns the places of the rows that [Trail.Seen] leaves to be scored, and a line that tells the
// user so. There are none if the rows are no copy, or have all been trained on. Then all are to be scored.
func (t Trail) Untrained(hashes *spill.Array[uint32]) (rows *spill.Set, note string) {
	seen := t.Seen(SampleAt(hashes, nil))
	if seen == nil {
		return nil, ""
	}
	rows = spill.NewSet(hashes.Store(), hashes.Len(), func(row int) bool { return !seen(hashes.At(row)) })
	if rows.Len() == 0 {
		return nil, "these are the model's training rows"
	}
	return rows, fmt.Sprintf("left out %d of %d rows, which the model may have been trained on; "+
		`set the test option (--test) to "none" to score all`, hashes.Len()-rows.Len(), hashes.Len())
}

// Unseen returns nil unless some of the rows are copied from the training data. Then its result tells, by a row's
// place, that the row was not trained on. Of the model's own data that is true of no row, unless the trail shows it.
func (t Trail) Unseen(hashes iter.Seq[uint32], own bool) func(row int) bool {
	var rows Sample
	if len(t) > 0 {
		for hash := range hashes {
			rows.Add(hash)
		}
	}
	seen := t.Seen(&rows)
	switch {
	case seen == nil && own:
		return func(int) bool { return false }
	case seen == nil:
		return nil
	}
	var words []uint64
	row := 0
	for hash := range hashes {
		if row%64 == 0 {
			words = append(words, 0)
		}
		if !seen(hash) {
			words[row/64] |= 1 << (row % 64)
		}
		row++
	}
	return func(row int) bool { return row/64 < len(words) && words[row/64]&(1<<(row%64)) != 0 }
}

func (f filter) covers(hash uint32) bool { return len(f.Bits) > 0 && hash <= math.MaxUint32-f.Above }

// places returns a hash's bits, by SplitMix64.
func (f filter) places(hash uint32) (at [probes]uint64) {
	for i := range at {
		x := (uint64(hash)*probes + uint64(i) + 1) * 0x9e3779b97f4a7c15
		x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
		x = (x ^ x>>27) * 0x94d049bb133111eb
		at[i] = (x ^ x>>31) % (8 * uint64(len(f.Bits)))
	}
	return at
}

func (f filter) has(hash uint32) bool {
	for _, at := range f.places(hash) {
		if f.Bits[at/8]&(1<<(at%8)) == 0 {
			return false
		}
	}
	return true
}

// coincidence is a generous bound on the chance that a new row equals a trained one. Its estimate is the share
// of the trained rows that equal another (Good and Turing's).
func (f filter) coincidence() float64 {
	repeated := float64(max(f.Repeated, 0))
	return min((repeated+4*math.Sqrt(2*repeated)+4)/float64(max(f.Rows, 1)), 1)
}

// isHitBy reports whether the filter has more of the distinct rows than its false hits and a rate of coincidence
// would give it, but with a probability of doubt.
func (f filter) isHitBy(rows *Sample, coincidence, doubt float64) bool {
	rows.settle()
	var count, hits, ones float64
	for i, hash := range rows.hashes {
		if f.covers(hash) && (i == 0 || rows.hashes[i-1] != hash) {
			count++
			if f.has(hash) {
				hits++
			}
		}
	}
	for _, b := range f.Bits {
		ones += float64(bits.OnesCount8(b))
	}
	chance := 1 - (1-math.Pow(ones/float64(8*len(f.Bits)), probes))*(1-coincidence)
	if !(hits > chance*count) {
		return false
	}
	// Chernoff's bound on the tail of a binomial distribution.
	surprise := hits * math.Log(hits/(count*chance))
	if misses := count - hits; misses > 0 {
		surprise += misses * math.Log(misses/(count*(1-chance)))
	}
	return surprise > -math.Log(doubt)
}
