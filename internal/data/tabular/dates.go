package tabular

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/pdev/pdev/internal/format/spill"
)

// calendarPart is a cycle of the calendar that becomes inputs.
type calendarPart struct {
	width int
	// place returns where a time lies: the input that is 1, or with waves a share of the cycle.
	place func(time.Time) float64
	waves bool // the inputs are the sines and cosines of the cycle's first harmonics
}

var calendar = map[string]calendarPart{
	"season":  {4, func(t time.Time) float64 { return float64(t.YearDay()-1) / 365.25 }, true},
	"month":   {12, func(t time.Time) float64 { return float64(t.Month() - 1) }, false},
	"day":     {2, func(t time.Time) float64 { return float64(t.Day()-1) / 31 }, true},
	"weekday": {7, func(t time.Time) float64 { return float64(t.Weekday()) }, false},
	"time":    {4, func(t time.Time) float64 { return float64(60*t.Hour()+t.Minute()) / (24 * 60) }, true},
	"hour":    {24, func(t time.Time) float64 { return float64(t.Hour()) }, false},
}

func timeOf(seconds float64) time.Time { return time.Unix(int64(seconds), 0).UTC() }

// fitDate keeps the parts of the calendar in which the training rows differ.
func (c *Column) fitDate(seconds *spill.Array[float64], train *spill.Set) {
	c.Kind = kindDate
	m := momentsOf(seconds, train)
	c.fitRange(m, train.Len())
	for _, name := range slices.Sorted(maps.Keys(calendar)) {
		place := calendar[name].place
		differs := func(row int) bool {
			v := seconds.At(row)
			return !math.IsNaN(v) && place(timeOf(v)) != place(timeOf(m.least))
		}
		if train.Any(differs) {
			c.Calendar = append(c.Calendar, name)
		}
	}
}

// dateWriter writes the inputs of the date that a key stands for: its place in time, and in each cycle.
func (c *Column) dateWriter(dates *[]float64) writer {
	var parts []calendarPart
	for _, name := range c.Calendar {
		parts = append(parts, calendar[name])
	}
	return func(out []float32, key int32) {
		seconds := (*dates)[key]
		if math.IsNaN(seconds) {
			if c.Missing {
				out[len(out)-1] = 1
			}
			return
		}
		t := timeOf(seconds)
		out[0], out = c.scale(seconds), out[1:]
		for _, part := range parts {
			if place := part.place(t); part.waves {
				for i := 0; i < part.width; i += 2 {
					sin, cos := math.Sincos(math.Pi * float64(i+2) * place)
					out[i], out[i+1] = float32(sin), float32(cos)
				}
			} else {
				out[int(place)] = 1
			}
			out = out[part.width:]
		}
	}
}
