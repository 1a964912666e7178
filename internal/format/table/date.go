package table

import (
	"math"
	"strconv"
	"strings"
	"time"
)

// date is what a cell says of a date, a time of day, or both.
type date struct {
	// days has the day, counted from 1970, if the day comes first and if the month does.
	// They are equal unless the cell is in doubt, and NaN where that reading is no date.
	days     [2]float64
	seconds  float64 // since midnight, by the cell's own clock
	dotted   bool    // as in 1.2.2024, where the day always comes first
	timeOnly bool
}

// parseDate reads 2024-01-31, 20240131, 31/01/2024, 1/31/24, 31.1.2024, 31 Jan 2024,
// January 31st, 2024, 2024-01 and Jan 2024, each perhaps with a weekday and a time; a
// time alone; or a quarter.
func parseDate(cell string) (d date, ok bool) {
	if len(cell) < len("1:00") || len(cell) > 60 {
		return d, false
	}
	if day, ok := parseQuarter(cell); ok {
		return date{days: [2]float64{day, day}}, true
	}
	if colon := strings.IndexByte(cell, ':'); colon > 0 {
		start := colon
		for start > 0 && isDigit(cell[start-1]) {
			start--
		}
		d.seconds, ok = parseClock(cell[start:])
		d.timeOnly = start == 0
		if !ok || d.timeOnly {
			return d, ok
		}
		cell = strings.TrimSuffix(cell[:start], "T")
	}
	var numbers [3]string
	count, month := 0, 0
	separates := func(r rune) bool { return strings.ContainsRune("-/., \u00a0年月日", r) }
	for field := range strings.FieldsFuncSeq(cell, separates) {
		if n := len(field) - 2; n > 0 && n < 3 && isDigits(field[:n]) && strings.Contains("st nd rd th", field[n:]) {
			field = field[:n]
		}
		switch named := indexOfName(months, field); {
		case isDigits(field) && count < len(numbers):
			numbers[count] = field
			count++
		case named >= 0 && month == 0:
			month = named + 1
		case indexOfName(weekdays, field) < 0:
			return d, false
		}
	}
	a, b, c := numbers[0], numbers[1], numbers[2]
	named := strconv.Itoa(month)
	var day float64
	d.dotted = strings.Contains(cell, ".")
	switch {
	case month > 0 && count == 1 && len(a) == 4:
		day = dayOf(a, named, "1")
	case month > 0 && count == 2 && len(a) == 4:
		day = dayOf(a, named, b)
	case month > 0 && count == 2:
		day = dayOf(b, named, a)
	case month > 0:
		return d, false
	case count == 1 && len(a) == 8 && a >= "19" && a < "21":
		day = dayOf(a[:4], a[4:6], a[6:])
	case count == 2 && len(a) == 4 && len(b) == 2 && !d.dotted:
		day = dayOf(a, b, "1")
	case count == 3 && len(a) == 4:
		day = dayOf(a, b, c)
	// A version such as 1.2.10 is no date.
	case count == 3 && (len(c) == 4 || strings.Count(cell, "/") == 2 || len(a) == 2 && len(b) == 2):
		d.days = [2]float64{dayOf(c, b, a), dayOf(c, a, b)}
		return d, !math.IsNaN(d.days[0]) || !math.IsNaN(d.days[1])
	default:
		return d, false
	}
	d.days = [2]float64{day, day}
	return d, !math.IsNaN(day)
}

// parseQuarter returns the first day of 2024Q1, 2024-Q1 or Q1 2024.
func parseQuarter(cell string) (day float64, ok bool) {
	before, after, _ := strings.Cut(cell, "Q")
	if after == "" || after[0] < '1' || after[0] > '4' || before != "" && len(after) > 1 {
		return 0, false
	}
	year := strings.Trim(before+after[1:], "-/. ")
	// A code such as Q12024 is none.
	if len(year) != 4 || !isDigits(year) || year < "18" || year >= "21" || after[1:] == year {
		return 0, false
	}
	return dayOf(year, strconv.Itoa(3*int(after[0]-'0')-2), "1"), true
}

// countedDate reads a number as a spreadsheet's days since 1900, or as the seconds or
// milliseconds since 1970, if that gives a date of these decades.
func countedDate(v float64) (d date, ok bool) {
	const days1900 = 25569 // what a spreadsheet counts for 1 January 1970
	var seconds float64
	switch {
	case v >= 15_000 && v < 60_000:
		seconds = math.Round((v - days1900) * secondsPerDay)
	case v >= 3e8 && v < 3e9:
		seconds = math.Floor(v)
	case v >= 3e11 && v < 3e12:
		seconds = math.Floor(v / 1000)
	default:
		return d, false
	}
	day := math.Floor(seconds / secondsPerDay)
	return date{days: [2]float64{day, day}, seconds: seconds - day*secondsPerDay}, true
}

var (
	months   = strings.Fields("january february march april may june july august september october november december")
	weekdays = strings.Fields("monday tuesday wednesday thursday friday saturday sunday")
)

// indexOfName returns the index of the name that a word of three letters or more begins, or -1.
func indexOfName(names []string, word string) int {
	if len(word) < 3 || isDigit(word[0]) {
		return -1
	}
	for i, name := range names {
		if len(word) <= len(name) && strings.EqualFold(word, name[:len(word)]) {
			return i
		}
	}
	return -1
}

// dayOf returns the days since 1970, or NaN if there is no such date.
func dayOf(year, month, day string) float64 {
	y, _ := strconv.Atoi(year)
	m, _ := strconv.Atoi(month)
	d, _ := strconv.Atoi(day)
	if len(year) == 2 {
		y = 1969 + (y+31)%100 // as POSIX reads a year of two digits
	} else if len(year) != 4 || y < 1000 {
		return math.NaN()
	}
	t := time.Date(y, time.Month(m), d, 0, 0, 0, 0, time.UTC)
	if len(month) > 2 || len(day) > 2 || int(t.Month()) != m || t.Day() != d {
		return math.NaN()
	}
	return float64(t.Unix() / secondsPerDay)
}

const secondsPerDay = 24 * 60 * 60

// parseClock reads 14:30, 2:30:05 PM or 14:30:05.25+01:00. It drops the zone and the
// fraction: what people do follows the clock on their wall.
func parseClock(s string) (seconds float64, ok bool) {
	end := strings.IndexFunc(s, func(r rune) bool { return r != ':' && (r < '0' || r > '9') })
	if end < 0 {
		end = len(s)
	}
	var parts [3]int
	count := 0
	for field := range strings.SplitSeq(s[:end], ":") {
		if count == len(parts) || len(field) != 2 && (count > 0 || len(field) != 1) {
			return 0, false
		}
		parts[count], _ = strconv.Atoi(field)
		count++
	}
	rest := s[end:]
	if count == 3 && rest != "" && (rest[0] == '.' || rest[0] == ',') {
		rest = strings.TrimLeft(rest[1:], "0123456789")
	}
	rest = strings.ToUpper(strings.TrimSpace(rest))
	if half := rest[:min(len(rest), 2)]; (half == "AM" || half == "PM") && parts[0] <= 12 {
		parts[0] %= 12
		if half == "PM" {
			parts[0] += 12
		}
		rest = rest[2:]
	}
	zone := strings.Trim(rest, "+-: 0123456789")
	isZone := zone == "" || zone == "Z" || zone == "UTC" || len(zone) <= 4 && strings.HasSuffix(zone, "T")
	return float64(parts[0]*3600 + parts[1]*60 + parts[2]), isZone && parts[0] < 24 && parts[1] < 60 && parts[2] <= 60
}
