package table

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/pdev/pdev/internal/format/source"
	"github.com/pdev/pdev/internal/message"
)

// MaxValues is the most distinct values that a column of text may have, unless [Table.AnyValues] is set.
const MaxValues = 10_000

// As says how to read a column.
type As uint8

// The ways to read a column.
const (
	Skip    As = iota
	Detect     // as its cells suggest
	Numbers    // a word is an error
	Text       // also what looks like a number
	Known      // as Text, to compare with values known already: any number of them
)

// Column holds a column's cells.
type Column struct {
	// Cells has a number, or an index into Values, for each row. NaN is missing.
	Cells []float64
	// Values has the distinct texts in the order of their first rows, and is nil
	// for a column of numbers.
	Values []string

	as           As
	seen         tally
	decimalComma bool           // in the file that is being read
	typed        bool           // likewise: its cells are strings of JSON or Parquet
	known        []string       // the spellings of a missing cell that are values here
	spelled      map[string]int // the index of each spelling seen, and of each value's identity
	na           []int32        // the rows that hold "NA", among text
}

// Has reports whether a row has a value.
func (c *Column) Has(row int) bool { return !math.IsNaN(c.Cells[row]) }

// IsEmpty reports whether every cell is missing.
func (c *Column) IsEmpty() bool { return c.Values == nil && c.seen.numbers() == 0 }

// texts returns a column's distinct values and each row's index among them, also if they are numbers.
func (c *Column) texts() (values []string, cells []float64) {
	if c.Values != nil {
		return c.Values, c.Cells
	}
	index := map[float64]int{}
	cells = make([]float64, len(c.Cells))
	for row, v := range c.Cells {
		cells[row] = v
		if math.IsNaN(v) {
			continue
		}
		if _, ok := index[v]; !ok {
			index[v], values = len(values), append(values, strconv.FormatFloat(v, 'f', -1, 64))
		}
		cells[row] = float64(index[v])
	}
	return values, cells
}

// AsText makes a column of numbers one of text, with one spelling for each number.
func (c *Column) AsText() { c.Values, c.Cells = c.texts() }

// MayMeanNA reports whether a column has "NA" among codes such as "EU" and "SA".
func (c *Column) MayMeanNA() bool {
	pairs := 0
	for _, v := range c.Values {
		if len(v) > len("LATAM") || strings.Trim(v, "ABCDEFGHIJKLMNOPQRSTUVWXYZ") != "" {
			return false
		} else if len(v) == 2 {
			pairs++
		}
	}
	return len(c.na) > 0 && pairs > 1
}

// IsMissingOtherwise reports whether a row's cell is missing, and does not say "NA".
func (c *Column) IsMissingOtherwise(row int) bool {
	_, isNA := slices.BinarySearch(c.na, int32(row))
	return !c.Has(row) && !isNA
}

// KeepNA makes "NA" a value of a column of text, where it was missing.
func (c *Column) KeepNA() {
	if len(c.na) > 0 && !slices.Contains(c.Values, "NA") {
		c.Values = append(c.Values, "NA")
	}
	index := float64(slices.Index(c.Values, "NA"))
	for _, row := range c.na {
		c.Cells[row] = index
	}
	c.na = nil
}

func (t *Table) convert(c *Column, column, line int, cell string, budget *source.Budget) (float64, error) {
	if c.spelled == nil {
		if cell == "" || !isDigit(cell[len(cell)-1]) && !classify(cell).isNumber() {
			return math.NaN(), nil
		}
		v := value(cell, c.decimalComma)
		if math.Abs(v) > math.MaxFloat32 {
			return 0, t.Errorf(line, column, "%s is too large for float32; correct or empty the cell",
				message.Quote(cell))
		}
		return v, nil
	}
	i, ok := c.spelled[cell]
	if cell == "" || isMissing(cell) && !c.typed && !slices.Contains(c.known, cell) {
		if cell == "NA" {
			c.na = append(c.na, int32(len(c.Cells)))
		}
		return math.NaN(), nil
	} else if ok {
		return float64(i), nil
	}
	const perValue = 200 // in the maps here, and in those that match it with a model's values
	if err := budget.Take(1, perValue+2*int64(len(cell))); err != nil {
		return 0, err
	}
	text := strings.Clone(clean(cell)) // so as not to keep the whole file alive
	identity := Identity(text)
	if identity != cell {
		i, ok = c.spelled[identity]
	}
	if !ok {
		i = len(c.Values)
		if i == MaxValues && c.as != Known && !t.AnyValues {
			if c.as == Detect && c.seen.numbers() > c.seen.words() {
				return 0, t.strayWord(column, &c.seen, false)
			}
			return 0, t.Errorf(line, column, "the column has more than the limit of 10,000 distinct values; "+
				"remove it, or list it in the ignore option")
		}
		c.spelled[identity], c.Values = i, append(c.Values, text)
	}
	if identity != cell {
		c.spelled[cell] = i
	}
	return float64(i), nil
}

// checkText refuses to take measurements for categories: a column with many
// distinct numbers beside its words, or of numbers with a unit.
func (t *Table) checkText(c *Column, column int) error {
	const few = 16 // distinct numbers that can be codes, as in 2, 3, 4, 5more
	if c.HoldsDates() {
		return nil
	}
	var numbers, measures, codes int
	units := map[string]bool{}
	for _, v := range c.Values {
		if classify(v).isNumber() {
			numbers++
		} else if unit, ok := unitOf(v); ok && !isCodeSuffix(v, unit) {
			measures++
			units[unit] = true
		} else if isCode(v) {
			codes++
		}
	}
	fractions := c.seen.numbers() - int(c.seen.count[whole])
	odd := c.seen.first[word]
	switch words := len(c.Values) - numbers; {
	case measures > few/2 && len(units) <= 3 && 2*measures > words:
		return t.Errorf(odd.line, column, "%s is a number with a unit; "+
			"remove the units, or list the column in the categorical option", message.Quote(odd.cell))
	case fractions == 0 && codes >= 5 && 2*codes > words: // tickets such as 113803 and PC 17599
	case numbers > words && (numbers > few || fractions > 0), c.seen.words() < c.seen.numbers()/20:
		return t.strayWord(column, &c.seen, false)
	}
	if c.seen.numbers() > c.seen.words() {
		t.note("%v", t.Errorf(odd.line, column, "%s is not a number, so the column is read as text",
			message.Quote(odd.cell)))
	}
	return nil
}

// isCode reports letters with digits, as in "PC 17599" or "ab12", but not "about 950".
func isCode(cell string) bool {
	if strings.Contains(cell, " ") {
		return strings.ContainsAny(cell, "0123456789") && strings.ContainsFunc(cell, unicode.IsUpper) &&
			!unicode.IsLower(rune(cell[1]))
	}
	return strings.ContainsAny(cell, "0123456789") && strings.ContainsFunc(cell, unicode.IsLetter)
}

// isCodeSuffix reports the letter of a long number, as in 85123A. That of 12V or 40K is a unit.
func isCodeSuffix(cell, unit string) bool {
	digits := strings.TrimSuffix(cell, unit)
	return len(digits) > 4 && isDigits(digits) && unit == strings.ToUpper(unit)
}
