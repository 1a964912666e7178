package spill

import (
	"container/heap"
	"slices"
)

// Sorter sorts numbers: in runs that fit in memory, which it then merges.
type Sorter struct {
	store   *Store
	runs    []*Array[float64]
	pending []float64
	runSize int
}

// NewSorter returns an empty sorter.
func NewSorter(s *Store) *Sorter { return &Sorter{store: s, runSize: 1 << 18} }

// Len returns how many numbers it has.
func (s *Sorter) Len() int { return len(s.runs)*s.runSize + len(s.pending) }

// Add takes a number, which is not NaN.
func (s *Sorter) Add(v float64) {
	if s.pending = append(s.pending, v); len(s.pending) < s.runSize {
		return
	}
	slices.Sort(s.pending)
	run := &Array[float64]{store: s.store, pageBytes: 16 << 10} // a merge holds a page of each run
	for _, v := range s.pending {
		run.Append(v)
	}
	run.Flush()
	s.runs, s.pending = append(s.runs, run), s.pending[:0]
}

// Sorted returns the function that gives the numbers so far, from the lowest on.
func (s *Sorter) Sorted() (next func() (v float64, ok bool)) {
	slices.Sort(s.pending)
	var heads merge
	for _, run := range append(slices.Clip(s.runs), &Array[float64]{tail: s.pending}) {
		if run.Len() > 0 {
			cursor := run.Cursor()
			heads = append(heads, head{cursor, 0, cursor.From(0)[0]})
		}
	}
	heap.Init(&heads)
	return func() (float64, bool) {
		if len(heads) == 0 {
			return 0, false
		}
		h := &heads[0]
		lowest := h.value
		if h.at++; h.at == h.cursor.array.Len() {
			heap.Pop(&heads)
		} else {
			h.value = h.cursor.From(h.at)[0]
			heap.Fix(&heads, 0)
		}
		return lowest, true
	}
}

// head is the lowest number of a run that has not been taken.
type head struct {
	cursor *Cursor[float64]
	at     int
	value  float64
}

// merge is a heap of heads, which only shrinks.
type merge []head

func (m *merge) Len() int           { return len(*m) }
func (m *merge) Less(i, j int) bool { return (*m)[i].value < (*m)[j].value }
func (m *merge) Swap(i, j int)      { (*m)[i], (*m)[j] = (*m)[j], (*m)[i] }
func (m *merge) Push(h any)         { *m = append(*m, h.(head)) }

func (m *merge) Pop() any {
	*m = (*m)[:len(*m)-1]
	return nil
}
