package tabular

import (
	"cmp"
	"errors"
	"math"
	"slices"

	"github.com/pdev/pdev/internal/format/table"
)

// Column is the encoding of one column of a table. docs/tables.md defines each kind.
type Column struct {
	Name string `json:"name"`
	// Kind is "number", "date", "category", "code" or "words".
	Kind string `json:"kind,omitempty"`
	// A number x becomes (x-Mean)/Scale, and a missing one 0.
	Mean  float64 `json:"mean,omitempty"`
	Scale float64 `json:"scale,omitempty"`
	// Values are those of a category or a code. Fill, if set, is the one that a missing cell is read as.
	Values []string `json:"values,omitempty"`
	Fill   string   `json:"fill,omitempty"`
	// Missing is set if a missing cell has an input, or an id, of its own.
	Missing bool `json:"missing,omitempty"`
	// Low and High limit a number, or a date's seconds since 1970, before it is scaled.
	Low  float64 `json:"low,omitempty"`
	High float64 `json:"high,omitempty"`
	// Quantiles gives a skewed number a second input: points (x, input) to interpolate between.
	Quantiles [][2]float64 `json:"quantiles,omitempty"`
	// Calendar names the parts of a date that become inputs, and DateOrder is that of the
	// training file: "dmy", "mdy", or "" if it showed none.
	Calendar  []string `json:"calendar,omitempty"`
	DateOrder string   `json:"date_order,omitempty"`
	// Numeric is set if the values of a category or code are numbers, so that 7.0 is 7.
	Numeric bool `json:"numeric,omitempty"`
	// Buckets is the number of ids that words, or codes with no Values, are hashed to.
	// Slots is the most words of a cell that count.
	Buckets int `json:"buckets,omitempty"`
	Slots   int `json:"slots,omitempty"`
}

const (
	kindNumber   = "number"
	kindDate     = "date"
	kindCategory = "category"
	kindCode     = "code"
	kindWords    = "words"
)

// Lookup describes some of a row's inputs that are ids, for a model to look up in an
// embedding. They are whole numbers below Size, and 0 stands for nothing.
type Lookup struct {
	Slots int `json:"slots"` // how many inputs
	Size  int `json:"size"`
}

// Lookups describes the last inputs of a row, in order. Only [Options.Features] makes any.
func (e *Encoding) Lookups() (lookups []Lookup) {
	for _, c := range e.Inputs {
		if c.isLookup() {
			lookups = append(lookups, Lookup{Slots: c.Width(), Size: 1 + len(c.Values) + c.Buckets + count(c.Missing)})
		}
	}
	return lookups
}

func count(b bool) int {
	if b {
		return 1
	}
	return 0
}

func (c Column) isLookup() bool { return c.Kind == kindCode || c.Kind == kindWords }

// isText reports whether the column's cells are read as text.
func (c Column) isText() bool {
	return (len(c.Values) > 0 || c.isLookup() || c.Kind == kindDate) && !c.Numeric
}

// Width returns the number of inputs that the column makes.
func (c Column) Width() int {
	switch c.Kind {
	case kindNumber:
		return 1 + count(len(c.Quantiles) > 0) + count(c.Missing)
	case kindDate:
		width := 1 + count(c.Missing)
		for _, name := range c.Calendar {
			width += calendar[name].width
		}
		return width
	case kindCategory:
		return len(c.Values) + count(c.Missing)
	case kindCode:
		return 1
	case kindWords:
		return c.Slots
	}
	return 0
}

// HasScale reports whether the mean and the scale can be applied.
func (c Column) HasScale() bool {
	return c.Scale > 0 && !math.IsInf(c.Scale, 0) && !math.IsNaN(c.Mean) && !math.IsInf(c.Mean, 0)
}

// Check reports a column that is damaged.
func (c Column) Check() error {
	const mostIDs = 1 << 23 // a float32 holds each exactly
	scaled := c.HasScale() && c.Low <= c.High && len(c.Values) == 0 && !c.Numeric
	var sound bool
	switch c.Kind {
	case kindNumber:
		sound = scaled && slices.IsSortedFunc(c.Quantiles, func(a, b [2]float64) int { return cmp.Compare(a[0], b[0]) })
	case kindDate:
		sound = scaled && ValidDateOrder(c.DateOrder) &&
			!slices.ContainsFunc(c.Calendar, func(name string) bool { return calendar[name].width == 0 })
	case kindCategory:
		sound = len(c.Values) > 0
	case kindCode:
		sound = c.Buckets >= 0 && (c.Buckets > 0) != (len(c.Values) > 0) && max(c.Buckets, len(c.Values)) <= mostIDs
	case kindWords:
		sound = c.Buckets > 0 && c.Buckets <= mostIDs && c.Slots > 0 && c.Slots <= mostSlots && len(c.Values) == 0 &&
			!c.Numeric
	}
	if !sound || c.Fill != "" && !slices.Contains(c.Values, c.Fill) {
		return errors.New("has no kind, no scale, no values, or sizes that are wrong")
	}
	return nil
}

// ValidDateOrder reports whether a date order is known, or empty.
func ValidDateOrder(order string) bool {
	return order == "" || order == table.DayFirst || order == table.MonthFirst
}

// PlainNumber returns a column that is only standardised. Its limits just keep the input within float32.
func PlainNumber(name string, mean, scale float64) Column {
	reach := min(float64(1e38*scale), 1e39)
	return Column{Name: name, Kind: kindNumber, Mean: mean, Scale: scale, Low: mean - reach, High: mean + reach}
}

// PlainCategory returns a column that is only one-hot, and in which a missing cell is read as fill.
func PlainCategory(name string, values []string, fill string) Column {
	return Column{Name: name, Kind: kindCategory, Values: values, Fill: fill}
}
