package data

import (
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/data/order"
	"github.com/pdev/pdev/internal/format/spill"
)

// Subset returns the given rows of d, in that order. It copies no data.
func Subset(d Dataset, rows []int) (Dataset, error) {
	length, _, err := describe(d)
	if err == nil {
		err = checkRows(rows, length)
	}
	if err != nil {
		return nil, err
	}
	return &subset{Dataset: d, rows: slices.Clone(rows)}, nil
}

// Split holds out a fraction of the rows of d, chosen by the seed, as for
// validation. Both parts keep the order of d, and have at least one row.
func Split(d Dataset, fraction float64, seed uint64) (rest, held Dataset, err error) {
	length, count, err := heldCount(d, fraction)
	if err != nil {
		return nil, nil, err
	}
	if s := onDisk(d); s != nil {
		return s.divide(func(store *spill.Store) *spill.Set {
			return order.Chosen(store, length, count, seed, order.ValidationStream)
		})
	}
	restRows, heldRows := order.Choose(length, count, seed, order.ValidationStream)
	return &subset{Dataset: d, rows: restRows}, &subset{Dataset: d, rows: heldRows}, nil
}

func heldCount(d Dataset, fraction float64) (length, count int, err error) {
	length, _, err = describe(d)
	if err == nil && (!(fraction > 0 && fraction < 1) || length < 2) {
		err = fmt.Errorf("data: cannot hold out %v of %d rows: a split takes a fraction between 0 and 1, "+
			"and 2 rows", fraction, length)
	}
	return length, min(max(int(math.Round(fraction*float64(length))), 1), length-1), err
}

type subset struct {
	Dataset
	rows []int

	mu    sync.Mutex
	spare []int // for Read; one that finds it taken allocates
}

func (s *subset) Len() int       { return len(s.rows) }
func (s *subset) inMemory() bool { return inMemory(s.Dataset) }

func (s *subset) Read(rows []int, dst []eager.Buffer) error {
	if err := checkRows(rows, len(s.rows)); err != nil {
		return err
	}
	mapped := s.swap(nil)[:0]
	for _, row := range rows {
		mapped = append(mapped, s.rows[row])
	}
	defer s.swap(mapped)
	return s.Dataset.Read(mapped, dst)
}

func (s *subset) swap(spare []int) []int {
	s.mu.Lock()
	defer s.mu.Unlock()
	spare, s.spare = s.spare, spare
	return spare
}
