package data

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/pdev/pdev/internal/data/order"
	"github.com/pdev/pdev/internal/format/spill"
)

// The values of [Options.Test] that are no path.
const (
	TestRandom = "random" // a fifth of the rows, chosen by the seed
	TestLast   = "last"   // the last fifth; of images, that of each class; of a text, the last tenth
	TestNone   = "none"   // no rows
)

// testFirst is the first fifth, of a table that has its newest rows first.
const testFirst = "first"

// Holdout records which rows of the training data are its test rows, so that scoring, and
// training further, leave out the same ones.
type Holdout struct {
	Rows        string    `json:"rows"`        // "random", "last", "first" or "none"
	Fingerprint string    `json:"fingerprint"` // of the data
	Seed        uint64    `json:"seed,string"`
	Trail       *rowTrail `json:"trail,omitempty"`
}

// Validated records the validation rows of a model's last run. With the same seed, a smaller [Bundle.Split] of the
// same training rows holds out some of those, so a further run can validate on that many and no more.
type Validated struct {
	Data string `json:"data"` // identifies the training rows
	Seed uint64 `json:"seed,string"`
	Rows int    `json:"rows"`
}

// holdout returns the test rows of data that has a fingerprint, and no test split of its own: those
// of the model, if it was trained on this data; or else those of the options; or else the usual ones.
func (o *Options) holdout(fingerprint, usual string) (*Holdout, error) {
	if o.Encoding == nil || o.Encoding.Holdout == nil || o.Encoding.Holdout.Fingerprint != fingerprint {
		if o.Purpose == Scoring {
			usual = TestNone
		}
		return &Holdout{Rows: cmp.Or(o.Test, usual), Fingerprint: fingerprint, Seed: o.Seed}, nil
	}
	switch known := *o.Encoding.Holdout; o.Test {
	case "", known.Rows:
		return &known, nil
	case TestNone:
		return &Holdout{Rows: TestNone, Fingerprint: fingerprint, Seed: o.Seed}, nil
	}
	return nil, fmt.Errorf("the model was trained on this data, and so on rows that %q would test on; "+
		"leave out the test option", o.Test)
}

// split divides n rows, of which count are to be tested on.
func (h *Holdout) split(n, count int) (train, test []int) {
	all := order.Sequence(make([]int, n), 0)
	switch h.Rows {
	case TestRandom:
		return order.Choose(n, count, h.Seed, order.TestStream)
	case TestLast:
		return all[:n-count], all[n-count:]
	case testFirst:
		return all[count:], all[:count]
	}
	return all, nil
}

// holdOut settles the splits of arrays or text, of which either may be missing, for the purpose.
func (b *Bundle) holdOut(o *Options) error {
	var h *Holdout
	all := cmp.Or(b.Train, b.Test)
	recalls := b.Test == nil && o.Encoding != nil && o.Encoding.Holdout != nil
	if o.Purpose != Predicting && (recalls || o.Test != "" && (o.Purpose == Training || o.Test != TestNone)) {
		fingerprint, err := Fingerprint(all)
		if err != nil {
			return err
		}
		if h, err = o.holdout(fingerprint, TestNone); err != nil {
			return err
		}
		b.Train, b.Test, b.InOrder = all, nil, h.Rows == TestLast
		if train, test := h.split(all.Len(), all.Len()/5); len(test) > 0 {
			b.Train, b.Test = &subset{Dataset: all, rows: train}, &subset{Dataset: all, rows: test}
		}
		if err := b.followTrail(o, h); err != nil {
			return err
		}
	}
	if o.Purpose == Training {
		b.Encoding.Holdout, b.Encoding.Validated = h, nil
	} else {
		b.Train, b.Test, b.AllRows = nil, cmp.Or(b.Test, b.Train), b.Test == nil
	}
	return nil
}

// Split is [Split] of the training rows, as for validation. If they are InOrder, it holds out the latest.
// It takes only rows that are Untrained, if that is set.
func (b *Bundle) Split(fraction float64, seed uint64) (rest, held Dataset, err error) {
	if b.Untrained != nil {
		return b.splitUntrained(fraction, seed)
	}
	if !b.InOrder {
		return Split(b.Train, fraction, seed)
	}
	length, count, err := heldCount(b.Train, fraction)
	if err != nil {
		return nil, nil, err
	}
	h := cmp.Or(b.Encoding.Holdout, &Holdout{Rows: TestLast})
	if s := onDisk(b.Train); s != nil {
		return s.divide(func(store *spill.Store) *spill.Set {
			return order.Tested(store, h.Rows, length, count, h.Seed)
		})
	}
	earlier, later := h.split(length, count)
	return &subset{Dataset: b.Train, rows: earlier}, &subset{Dataset: b.Train, rows: later}, nil
}

// CountUntrained returns how many of the training rows [Bundle.Split] can hold out.
func (b *Bundle) CountUntrained() (count int) {
	for row := range b.Train.Len() {
		if b.Untrained == nil || b.Untrained(row) {
			count++
		}
	}
	return count
}

func (b *Bundle) splitUntrained(fraction float64, seed uint64) (rest, held Dataset, err error) {
	length, count, err := heldCount(b.Train, fraction)
	if err != nil {
		return nil, nil, err
	}
	untrained := b.CountUntrained()
	if count > untrained {
		return nil, nil, fmt.Errorf("data: cannot hold out %d rows: the model may have been trained on all but %d",
			count, untrained)
	}
	choose := func(store *spill.Store) *spill.Set {
		var ranks *spill.Set
		if b.InOrder {
			ranks = order.Tested(store, cmp.Or(b.Encoding.Holdout, &Holdout{Rows: TestLast}).Rows, untrained, count, 0)
		} else {
			ranks = order.Chosen(store, untrained, count, seed, order.ValidationStream)
		}
		return spill.NewSet(store, length, b.Untrained).Filter(func(rank, _ int) bool { return ranks.Has(rank) })
	}
	if s := onDisk(b.Train); s != nil {
		return s.divide(choose)
	}
	defer spill.Catch(&err)
	store := spill.NewStore(math.MaxInt64)
	defer store.Close()
	chosen := choose(store)
	return &subset{Dataset: b.Train, rows: slices.Collect(chosen.Others().All())},
		&subset{Dataset: b.Train, rows: slices.Collect(chosen.All())}, nil
}
