package tabular

import (
	"math"
	"slices"
	"unicode/utf8"

	"github.com/pdev/pdev/internal/format/table"
	"github.com/pdev/pdev/internal/message"
)

// isCodes reports a column of only one- and two-letter values. Case tells those
// apart: letters of an alphabet, or the genotypes "Aa" and "AA".
func isCodes(values []string) bool {
	return !slices.ContainsFunc(values, func(v string) bool { return utf8.RuneCountInString(v) > 2 })
}

// mergeSpellings makes one value of those that differ only in letter case and
// spaces, spelled as in most rows.
func (s *Sheet) mergeSpellings(j int) {
	c := s.columns[j]
	if isCodes(c.Values) || c.Overflows() {
		return
	}
	merged, count := groupSpellings(c.Values)
	if count == len(c.Values) {
		return
	}
	counts := make([]int, len(c.Values))
	for _, v := range c.Cells.All() {
		if !math.IsNaN(v) {
			counts[int(v)]++
		}
	}
	values, most := make([]string, count), make([]int, count)
	for i, v := range c.Values {
		if to := merged[i]; counts[i] > most[to] {
			values[to], most[to] = v, counts[i]
		}
	}
	row := c.Cells.Index(func(v float64) bool { return !math.IsNaN(v) && c.Value(v) != values[merged[int(v)]] })
	v := c.Cells.At(row)
	s.note("%v", s.Errorf(s.lines.At(row), j, "%s is read as %s; "+
		"list the column in the categorical option if letter case or spaces tell its values apart",
		message.Quote(c.Value(v)), message.Quote(values[merged[int(v)]])))
	c.Cells = c.Cells.Map(func(v float64) float64 {
		if math.IsNaN(v) {
			return v
		}
		return float64(merged[int(v)])
	})
	c.Values = values
}

// groupSpellings numbers the values in order, with one number for those that fold alike.
func groupSpellings(values []string) (groups []int, count int) {
	numbers := map[string]int{}
	for _, v := range values {
		key := table.Fold(v)
		if _, ok := numbers[key]; !ok {
			numbers[key] = len(numbers)
		}
		groups = append(groups, numbers[key])
	}
	return groups, len(numbers)
}

// noteLookalikes warns of two values that stay apart, but may be one typed in two ways.
func (s *Sheet) noteLookalikes(j int) {
	c, first := s.columns[j], map[string]string{}
	for i, v := range c.Values {
		key := table.Key(v)
		if other, ok := first[key]; ok {
			line := s.lines.At(c.Cells.Index(func(v float64) bool { return v == float64(i) }))
			s.note("%v", s.Errorf(line, j, "%s is read as another value than %s; spell them alike if they are one",
				message.Quote(v), message.Quote(other)))
			return
		}
		first[key] = v
	}
}

// matcher finds values among those that an encoding knows.
type matcher struct{ exact, folded map[string]int }

func newMatcher(known []string) *matcher {
	if len(known) == 0 {
		return &matcher{}
	}
	m := &matcher{make(map[string]int, len(known)), make(map[string]int, len(known))}
	for i, name := range known {
		m.exact[table.Identity(name)] = i
		key := table.Fold(name)
		if _, taken := m.folded[key]; taken {
			i = unseen
		}
		m.folded[key] = i
	}
	if isCodes(known) {
		m.folded = nil
	}
	return m
}

// match returns the index of a value: of the same text, or else of the only one that
// differs just in letter case and spaces.
func (m *matcher) match(value string) int {
	if index, ok := m.exact[table.Identity(value)]; ok {
		return index
	}
	if index, ok := m.folded[table.Fold(value)]; ok {
		return index
	}
	return unseen
}

// matcher returns that of the encoding's input i.
func (s *Sheet) matcher(i int) *matcher {
	if s.matchers == nil {
		s.matchers = matchersOf(s.Scheme.Table)
	}
	return s.matchers[i]
}

func matchersOf(t *Encoding) []*matcher {
	matchers := make([]*matcher, len(t.Inputs))
	for i := range t.Inputs {
		matchers[i] = newMatcher(t.Inputs[i].Values)
	}
	return matchers
}

// unseen is the index of a text that the encoding lacks.
const unseen = -1
