package table

import (
	"io"
	"math"
	"slices"
)

// SortedByDate returns a column by whose dates the rows are sorted, or -1, and whether the newest
// come first. It looks at all columns, used or not, and at numbers where counted says so.
func (t *Table) SortedByDate(counted func(column int) bool) (column int, newestFirst bool) {
	trends, rows := make([]dateTrend, len(t.Names)), 0
	var open []int // the columns that may yet be sorted
	for j := range trends {
		open, trends[j].counted = append(open, j), counted(j)
	}
	files, shares := t.files()
	shares.InTurn(func(i int) {
		if len(open) == 0 {
			return
		}
		wanted := func(j int) bool { _, found := slices.BinarySearch(open, j); return found }
		_ = files[i].rows(wanted, func(_ int, cells []string) error { // Read has reported any bad row
			rows++
			if open = slices.DeleteFunc(open, func(j int) bool { return !trends[j].add(cells[j]) }); len(open) == 0 {
				return io.EOF
			}
			return nil
		})
	}, &rows, &open, func() (state []any) {
		for _, j := range open {
			state = append(state, &trends[j].dates, &trends[j].readings)
		}
		return state
	})
	const fewestRows = 10 // with fewer, the order may be chance
	for _, j := range open {
		for _, r := range trends[j].readings {
			if n := trends[j].dates; !r.NoDate && n >= max(fewestRows, rows/2) && (r.Up.sorted(n) || r.Down.sorted(n)) {
				return j, r.Down.sorted(n)
			}
		}
	}
	return -1, false
}

// dateTrend follows a column's dates in four readings: the day or the month first, and with or
// without the time of day.
type dateTrend struct {
	counted  bool
	dates    int
	readings [4]trend
}

// trend follows dates in both directions: the oldest first, and the newest first.
type trend struct {
	Up, Down climb
	NoDate   bool
}

// climb counts the values that pass all earlier ones, and those that are behind one of them.
type climb struct {
	Highest     float64
	Steps, Late int
}

func (c *climb) add(v float64, first bool) {
	switch {
	case first:
		c.Highest = v
	case v > c.Highest:
		c.Highest, c.Steps = v, c.Steps+1
	case v < c.Highest:
		c.Late++
	}
}

// A log has a row out of its place now and then, and is in the order of time all the same.
const rowsPerLateRow = 20

// sorted reports whether so many values have climbed.
func (c climb) sorted(count int) bool {
	const fewestSteps = 2 // with fewer, the order may be chance
	return c.Steps >= fewestSteps && c.Late*rowsPerLateRow <= count && (c.Late == 0 || c.Steps >= rowsPerLateRow)
}

// hopeless reports that so many values have too many late ones for more to be worth reading.
func (c climb) hopeless(count int) bool { return c.Late > 100+2*count/rowsPerLateRow }

// add reports whether the cells so far are dates that may be sorted.
func (t *dateTrend) add(cell string) bool {
	if isMissing(cell) || isBlank(cell) {
		return true
	}
	d, ok := parseDate(cell)
	if !ok && t.counted && classify(cell).isNumber() {
		d, ok = countedDate(value(cell, classify(cell) == comma))
	}
	for i := range t.readings {
		r, v := &t.readings[i], d.days[i%2]*secondsPerDay+float64(i/2)*d.seconds
		r.NoDate = r.NoDate || !ok || math.IsNaN(v) || d.timeOnly
		r.Up.add(v, t.dates == 0)
		r.Down.add(-v, t.dates == 0)
	}
	t.dates++
	return slices.ContainsFunc(t.readings[:], func(r trend) bool {
		return !r.NoDate && (!r.Up.hopeless(t.dates) || !r.Down.hopeless(t.dates))
	})
}
