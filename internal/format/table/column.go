package table

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/pdev/pdev/internal/format/source"
	"github.com/pdev/pdev/internal/format/spill"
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
	// Cells has a number, or the index of a [Column.Value], for each row. NaN is missing.
	Cells *spill.Array[float64]
	// Values has the distinct texts in the order of their first rows, and is nil
	// for a column of numbers. It has only the first of very many: see [Column.Overflows].
	Values []string

	as           As
	seen         tally
	decimalComma bool           // in the file that is being read
	typed        bool           // likewise: its cells are strings of JSON or Parquet
	unconverted  []*spill.Texts // the cells of text that each task has read, if there are several tasks
	known        []string       // the spellings of a missing cell that are values here
	spelled      map[string]int // the index of each spelling seen, and of each value's identity
	hasNA        bool           // some cell is naCell
	valueBytes   int
	overflow     *spill.Texts // the texts that Values has no room for, once for each cell
	readOverflow func(i int) string
}

// MostListed is the most values that [Column.Values] is sure to list, unless they are long.
const MostListed = 100_000

// naCell is the missing cell that says "NA", among text.
const naCell = 0x7ff8_0000_0000_4e41

// Variables lists, for [spill.Store.Exchange], all that changes with the cells.
func (c *Column) Variables() []any {
	c.readOverflow = nil
	return []any{c.Cells, &c.Values, &c.overflow, &c.hasNA, &c.valueBytes}
}

// Has reports whether a row has a value.
func (c *Column) Has(row int) bool { return !math.IsNaN(c.Cells.At(row)) }

// IsEmpty reports whether every cell is missing.
func (c *Column) IsEmpty() bool { return c.Values == nil && c.seen.numbers() == 0 }

// Overflows reports whether there are more values than Values lists, as with identifiers or sentences. Each cell
// that has such a value has an index of its own, beyond Values. That takes more than MaxValues of them.
func (c *Column) Overflows() bool { return c.overflow != nil }

// TextSize returns the bytes of all values.
func (c *Column) TextSize() int {
	if c.overflow == nil {
		return c.valueBytes
	}
	return c.valueBytes + c.overflow.Size()
}

// Value returns the text of a cell that is not missing. It is quick if the rows rise.
func (c *Column) Value(cell float64) string {
	if int(cell) < len(c.Values) {
		return c.Values[int(cell)]
	}
	if c.readOverflow == nil {
		c.readOverflow = c.overflow.Reader()
	}
	return c.readOverflow(int(cell) - len(c.Values))
}

// PerValue returns the function that gives what f makes of a cell's text. It calls f just once for a listed value.
func PerValue[T any](c *Column, f func(text string) T) func(cell float64) T {
	results := make([]T, len(c.Values))
	for i, v := range c.Values {
		results[i] = f(v)
	}
	return func(cell float64) T {
		if i := int(cell); i < len(results) {
			return results[i]
		}
		return f(c.Value(cell))
	}
}

// add returns the index of a text that Values lacks, and whether it lists it now.
func (c *Column) add(text string) (index int, listed bool) {
	const mostBytes = 8 << 20
	if len(c.Values) <= MaxValues || len(c.Values) <= MostListed && c.valueBytes < mostBytes {
		c.Values, c.valueBytes = append(c.Values, strings.Clone(text)), c.valueBytes+len(text)
		return len(c.Values) - 1, true
	}
	if c.overflow == nil {
		c.overflow, c.readOverflow = spill.NewTexts(c.Cells.Store()), nil
	}
	c.overflow.Append(text)
	return len(c.Values) + c.overflow.Len() - 1, false
}

func (c *Column) flush() {
	c.Cells.Flush()
	if c.overflow != nil {
		c.overflow.Flush()
	}
}

// AsText makes a column of numbers one of text, with one spelling for each number.
func (c *Column) AsText() {
	if c.Values != nil {
		return
	}
	indices := map[float64]int{}
	c.Cells = c.Cells.Map(func(v float64) float64 {
		if math.IsNaN(v) {
			return v
		}
		i, listed := indices[v]
		if !listed {
			if i, listed = c.add(strconv.FormatFloat(v, 'f', -1, 64)); listed {
				indices[v] = i
			}
		}
		return float64(i)
	})
	c.flush()
}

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
	return c.hasNA && pairs > 1 && !c.Overflows()
}

// IsMissingOtherwise reports whether a row's cell is missing, and does not say "NA".
func (c *Column) IsMissingOtherwise(row int) bool {
	return !c.Has(row) && math.Float64bits(c.Cells.At(row)) != naCell
}

// KeepNA makes "NA" a value of a column for which MayMeanNA holds, where it was missing.
func (c *Column) KeepNA() {
	if !slices.Contains(c.Values, "NA") {
		c.Values = append(c.Values, "NA")
	}
	index := float64(slices.Index(c.Values, "NA"))
	c.hasNA, c.Cells = false, c.Cells.Map(func(v float64) float64 {
		if math.Float64bits(v) == naCell {
			return index
		}
		return v
	})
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
			c.hasNA = true
			return math.Float64frombits(naCell), nil
		}
		return math.NaN(), nil
	} else if ok {
		return float64(i), nil
	}
	text := clean(cell)
	identity := Identity(text)
	if identity != cell {
		i, ok = c.spelled[identity]
	}
	if !ok {
		if len(c.Values) == MaxValues && c.as != Known && !t.AnyValues {
			if c.as == Detect && c.seen.numbers() > c.seen.words() {
				return 0, t.strayWord(column, &c.seen, false)
			}
			return 0, t.Errorf(line, column, "the column has more than the limit of 10,000 distinct values; "+
				"remove it, or list it in the ignore option")
		}
		if i, ok = c.add(text); !ok {
			return float64(i), nil
		}
		c.spelled[Identity(c.Values[i])] = i
	}
	if identity != cell {
		c.spelled[strings.Clone(cell)] = i // so as not to keep the file's text alive
	}
	const perValue = 120 // in the map and the list
	return float64(i), budget.Take(1, perValue+int64(len(cell)))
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
	fractions := c.seen.numbers() - c.seen.count[whole]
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
