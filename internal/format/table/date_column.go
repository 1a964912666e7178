package table

import (
	"math"
	"strconv"
	"time"

	"github.com/pdev/pdev/internal/format/spill"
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
	for _, v := range c.Cells.All() {
		var ok bool
		switch {
		case math.IsNaN(v) || c.Values != nil && isBlank(c.Value(v)):
			continue
		case c.Values != nil:
			_, ok = parseDate(c.Value(v))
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
	return c.Values == nil && c.Cells.Index(func(v float64) bool {
		_, ok := countedDate(v)
		return !ok && !math.IsNaN(v)
	}) < 0
}

// DateOrder says how to read a date such as 01/02/2024.
type DateOrder struct {
	Forced string // whatever the column shows
	Usual  string // if the column shows nothing
	Alone  bool   // no cell may depend on what the others show
}

// cellDate is a cell of a column of dates. One that is no date has NaN for its seconds.
type cellDate struct {
	date
	stray bool // it is not blank either
}

func dateOf(text string) cellDate {
	d, ok := parseDate(text)
	if !ok && classify(text).isNumber() {
		d, ok = countedDate(value(text, classify(text) == comma))
	}
	if !ok {
		return cellDate{date{seconds: math.NaN()}, !isBlank(text)}
	}
	return cellDate{date: d}
}

// dateSurvey is what a column's dates show.
type dateSurvey struct {
	cells, strays        int
	firstStray, doubtful int    // rows, or -1
	only                 [2]int // the cells that can be read in just that order
	// In each order, the years of dates that are the firsts of months, or nil if some date is not.
	years [2]map[int]bool
}

func surveyDates(c *Column, dates func(cell float64) cellDate) dateSurvey {
	s := dateSurvey{firstStray: -1, doubtful: -1, years: [2]map[int]bool{{}, {}}}
	for row, v := range c.Cells.All() {
		if math.IsNaN(v) {
			continue
		}
		s.cells++
		d := dates(v)
		switch {
		case d.stray && s.strays == 0:
			s.strays, s.firstStray = 1, row
		case d.stray:
			s.strays++
		case math.IsNaN(d.days[1]):
			s.only[0]++
		case math.IsNaN(d.days[0]):
			s.only[1]++
		case d.days[0] != d.days[1] && s.doubtful < 0:
			s.doubtful = row
		}
		for order, years := range s.years {
			if years == nil || math.IsNaN(d.seconds) {
				continue
			}
			t := time.Unix(int64(d.days[order])*secondsPerDay, 0).UTC()
			if years[t.Year()] = true; t.Day() != 1 {
				s.years[order] = nil
			}
		}
	}
	return s
}

// ReadDates turns a column's cells into seconds since 1970, and returns the order that it
// read them in, which is "" if no cell has one. lines are those that Read returned.
func (t *Table) ReadDates(c *Column, column int, lines *spill.Array[int], how DateOrder) (order string, err error) {
	c.AsText()
	fail := func(row int, text string) error {
		return t.Errorf(lines.At(row), column, "%s %s", message.Quote(c.Value(c.Cells.At(row))), text)
	}
	dates := PerValue(c, dateOf)
	seen := surveyDates(c, dates)
	if seen.strays > 0 {
		if how.Alone || 5*seen.strays > seen.cells { // more than a "TBD" here and there
			return "", fail(seen.firstStray,
				"is not a date, in a column of dates; write it as 2024-01-31, or empty the cell")
		}
		t.note("%v", fail(seen.firstStray, "is not a date, and is read as missing, as is any other such cell"))
	}
	shown := seen.only[0]+seen.only[1] > 0
	switch {
	case how.Forced != "":
		order = how.Forced
	case shown && !how.Alone && seen.only[0] >= seen.only[1]:
		order = DayFirst
	case shown && !how.Alone:
		order = MonthFirst
	case seen.doubtful < 0:
	case how.Usual != "":
		order = how.Usual
	case dates(c.Cells.At(seen.doubtful)).dotted:
		order = DayFirst
	// The firsts of months in several years would all lie in January in the other order.
	case !how.Alone && len(seen.years[0]) > 1:
		order = DayFirst
	case !how.Alone && len(seen.years[1]) > 1:
		order = MonthFirst
	default:
		return "", fail(seen.doubtful, `is ambiguous: its day or its month may come first; `+
			`set the date order to "dmy" or "mdy", or write it as 2024-01-31`)
	}
	seconds := spill.NewArray[float64](t.Store)
	for row, v := range c.Cells.All() {
		if math.IsNaN(v) {
			seconds.Append(v)
			continue
		}
		d := dates(v)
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
			return "", fail(row, `is no date in the column's order, "`+order+`"; write all its dates one way`)
		}
		seconds.Append(day*secondsPerDay + d.seconds)
	}
	seconds.Flush()
	c.Cells, c.Values, c.overflow = seconds, nil, nil
	return order, nil
}
