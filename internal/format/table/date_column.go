package table

import (
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/pdev/pdev/internal/message"
)

// The orders of a date such as 01/02/2024.
const (
	DayFirst   = "dmy"
	MonthFirst = "mdy"
)

// HoldsDates reports whether nine in ten of a column's first cells are dates or times.
// Numbers count only as 20240131, and only if all are.
func (c *Column) HoldsDates() bool {
	var dates, others int
	for _, v := range c.Cells {
		var ok bool
		switch {
		case math.IsNaN(v) || c.Values != nil && isBlank(c.Values[int(v)]):
			continue
		case c.Values != nil:
			_, ok = parseDate(c.Values[int(v)])
		case v < 19000101 || v > 20991231:
			return false
		default:
			_, ok = parseDate(strconv.FormatFloat(v, 'f', -1, 64))
			if !ok {
				return false
			}
		}
		if ok {
			dates++
		} else {
			others++
		}
		if c.Values != nil && dates+others == 200 {
			break
		}
	}
	return dates > 0 && dates >= 9*others
}

// MayCountDates reports a column of numbers that are all dates as spreadsheets or Unix count them.
func (c *Column) MayCountDates() bool {
	return c.Values == nil && !slices.ContainsFunc(c.Cells, func(v float64) bool {
		_, ok := countedDate(v)
		return !ok && !math.IsNaN(v)
	})
}

// DateOrder says how to read a date such as 01/02/2024.
type DateOrder struct {
	Forced string // whatever the column shows
	Usual  string // if the column shows nothing
	Alone  bool   // no cell may depend on what the others show
}

// ReadDates turns a column's cells into seconds since 1970, and returns the order that it
// read them in, which is "" if no cell has one. lines are those that Read returned.
func (t *Table) ReadDates(c *Column, column int, lines []int, how DateOrder) (order string, err error) {
	values, cells := c.texts()
	fail := func(i int, text string) error {
		row := 0
		for cells[row] != float64(i) {
			row++
		}
		return t.Errorf(lines[row], column, "%s %s", message.Quote(values[i]), text)
	}
	dates := make([]date, len(values))
	var only [2]int // the values that can be read in just that order
	doubtful, strays := -1, make([]bool, len(values))
	for i, v := range values {
		d, ok := parseDate(v)
		if !ok && classify(v).isNumber() {
			d, ok = countedDate(value(v, classify(v) == comma))
		}
		switch {
		case !ok:
			d, strays[i] = date{seconds: math.NaN()}, !isBlank(v)
		case math.IsNaN(d.days[1]):
			only[0]++
		case math.IsNaN(d.days[0]):
			only[1]++
		case d.days[0] != d.days[1] && doubtful < 0:
			doubtful = i
		}
		dates[i] = d
	}
	if first := slices.Index(strays, true); first >= 0 {
		var odd, all int
		for _, v := range cells {
			if !math.IsNaN(v) {
				all++
				if strays[int(v)] {
					odd++
				}
			}
		}
		if how.Alone || 5*odd > all { // more than a "TBD" here and there
			return "", fail(first, "is not a date, in a column of dates; write it as 2024-01-31, or empty the cell")
		}
		t.note("%v", fail(first, "is not a date, and is read as missing, as is any other such cell"))
	}
	shown := only[0]+only[1] > 0
	switch {
	case how.Forced != "":
		order = how.Forced
	case shown && !how.Alone && only[0] >= only[1]:
		order = DayFirst
	case shown && !how.Alone:
		order = MonthFirst
	case doubtful < 0:
	case how.Usual != "":
		order = how.Usual
	case dates[doubtful].dotted:
		order = DayFirst
	case !how.Alone && firstsOfMonths(dates, 0):
		order = DayFirst
	case !how.Alone && firstsOfMonths(dates, 1):
		order = MonthFirst
	default:
		return "", fail(doubtful, `is ambiguous: its day or its month may come first; `+
			`set the date order to "dmy" or "mdy", or write it as 2024-01-31`)
	}
	seconds := make([]float64, len(dates))
	for i, d := range dates {
		day := d.days[0]
		if order == MonthFirst {
			day = d.days[1]
		}
		if math.IsNaN(day) && how.Alone { // the one reading that it has
			day = d.days[0]
			if math.IsNaN(day) {
				day = d.days[1]
			}
		} else if math.IsNaN(day) {
			return "", fail(i, `is no date in the column's order, "`+order+`"; write all its dates one way`)
		}
		seconds[i] = day*secondsPerDay + d.seconds
	}
	for row, v := range cells {
		if !math.IsNaN(v) {
			c.Cells[row] = seconds[int(v)]
		}
	}
	c.Values = nil
	return order, nil
}

// firstsOfMonths reports whether, in an order, the dates are the firsts of months in several years.
// In the other they would all lie in January.
func firstsOfMonths(dates []date, order int) bool {
	years := map[int]bool{}
	for _, d := range dates {
		if t := time.Unix(int64(d.days[order])*secondsPerDay, 0).UTC(); t.Day() != 1 {
			return false
		} else if !math.IsNaN(d.seconds) {
			years[t.Year()] = true
		}
	}
	return len(years) > 1
}
