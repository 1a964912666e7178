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
	for _, p := range t.files() {
		_ = p.rows(func(_ int, cells []string) error { // Read has reported any bad row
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
	}
	const fewestRows, fewestSteps = 10, 2 // with fewer, the order may be chance
	for _, j := range slices.Sorted(maps.Keys(trends)) {
		for _, r := range trends[j].readings {
			if trends[j].dates >= max(fewestRows, rows/2) && r.sorted() && r.rises+r.falls >= fewestSteps {
				return j, r.falls > 0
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

type trend struct {
	last         float64
	rises, falls int
	noDate       bool
}

func (t trend) sorted() bool { return !t.noDate && min(t.rises, t.falls) == 0 }

// add reports whether the cells so far are sorted dates.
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
		switch {
		case !ok || math.IsNaN(v) || d.timeOnly:
			r.noDate = true
		case t.dates > 0 && v > r.last:
			r.rises++
		case t.dates > 0 && v < r.last:
			r.falls++
		}
		r.last = v
	}
	t.dates++
	return slices.ContainsFunc(t.readings[:], trend.sorted)
}
