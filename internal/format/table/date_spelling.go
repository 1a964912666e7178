package table

import (
	"slices"
	"time"
)

// RespellDates respells a column of dates as 2024-01-31, since a spreadsheet saves
// them in the style of its locale. It leaves the values as they are unless
// exactly one style reads them all: 01/02/2024 alone could be either day.
func RespellDates(values []string) {
	var found []string
	for _, layout := range []string{
		"2006-1-2", "2006/1/2", "2/1/2006", "1/2/2006", "2.1.2006", "2-1-2006", "1-2-2006", "2 Jan 2006", "2-Jan-2006",
		"Jan 2, 2006",
	} {
		dates, ok := parseDates(values, layout)
		switch {
		case !ok:
		case found != nil && !slices.Equal(found, dates):
			return
		default:
			found = dates
		}
	}
	// Two spellings of one day would leave the column with a value twice.
	if len(slices.Compact(slices.Sorted(slices.Values(found)))) == len(values) {
		copy(values, found)
	}
}

func parseDates(values []string, layout string) (dates []string, ok bool) {
	for _, v := range values {
		date, err := time.Parse(layout, v)
		if err != nil {
			return nil, false
		}
		dates = append(dates, date.Format(time.DateOnly))
	}
	return dates, true
}
