package table

import (
	"io"
	"maps"
	"math"
	"slices"
)

// SortedByDate returns a column by whose dates the rows are sorted, or -1, and whether the newest
// come first. It looks at all columns, used or not, and at numbers where counted says so.
func (t *Table) SortedByDate(counted func(column int) bool) (column int, newestFirst bool) {
	trends := map[int]*dateTrend{} // of the columns that may yet be sorted
	rows := 0
	wanted := func(j int) bool { return rows == 0 || trends[j] != nil }
	for _, p := range t.files() {
		_ = p.rows(wanted, func(_ int, cells []string) error { // Read has reported any bad row
			for j := 0; rows == 0 && j < len(cells); j++ {
				trends[j] = &dateTrend{counted: counted(j)}
			}
			rows++
			maps.DeleteFunc(trends, func(j int, d *dateTrend) bool { return !d.add(cells[j]) })
			if len(trends) == 0 {
				return io.EOF
			}
			return nil
		})
		if rows > 0 && len(trends) == 0 {
			break
		}
	}
	const fewestRows = 10 // with fewer, the order may be chance
	for _, j := range slices.Sorted(maps.Keys(trends)) {
		for _, r := range trends[j].readings {
			if n := trends[j].dates; !r.noDate && n >= max(fewestRows, rows/2) && (r.up.sorted(n) || r.down.sorted(n)) {
				return j, r.down.sorted(n)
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
	up, down climb
	noDate   bool
}

// climb counts the values that pass all earlier ones, and those that are behind one of them.
type climb struct {
	highest     float64
	steps, late int
}

func (c *climb) add(v float64, first bool) {
	switch {
	case first:
		c.highest = v
	case v > c.highest:
		c.highest, c.steps = v, c.steps+1
	case v < c.highest:
		c.late++
	}
}

// A log has a row out of its place now and then, and is in the order of time all the same.
const rowsPerLateRow = 20

// sorted reports whether so many values have climbed.
func (c climb) sorted(count int) bool {
	const fewestSteps = 2 // with fewer, the order may be chance
	return c.steps >= fewestSteps && c.late*rowsPerLateRow <= count && (c.late == 0 || c.steps >= rowsPerLateRow)
}

// hopeless reports that so many values have too many late ones for more to be worth reading.
func (c climb) hopeless(count int) bool { return c.late > 100+2*count/rowsPerLateRow }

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
		r.noDate = r.noDate || !ok || math.IsNaN(v) || d.timeOnly
		r.up.add(v, t.dates == 0)
		r.down.add(-v, t.dates == 0)
	}
	t.dates++
	return slices.ContainsFunc(t.readings[:], func(r trend) bool {
		return !r.noDate && (!r.up.hopeless(t.dates) || !r.down.hopeless(t.dates))
	})
}
