package pattern

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/pdev/pdev/pretrained/internal/chars"
)

// A set of characters is a list of ranges, each its first and last character.
type set [][2]rune

func setOf(wanted func(chars.Class) bool) (s set) {
	for first, last := range chars.Ranges(wanted) {
		s = append(s, [2]rune{first, last})
	}
	return s
}

func withFlag(flag chars.Class) set { return setOf(func(c chars.Class) bool { return c.Has(flag) }) }

// property returns the characters of a general category or a script, or nil if there is none of that name.
func property(name string) (s set) {
	if name == "" {
		return nil
	}
	table := unicode.Scripts[name]
	if table == nil {
		name = cmp.Or(unicode.CategoryAliases[name], name)
		return setOf(func(c chars.Class) bool { return strings.HasPrefix(c.Category(), name) })
	}
	add := func(first, last, stride rune) {
		if stride == 1 {
			s = append(s, [2]rune{first, last})
			return
		}
		for r := first; r <= last; r += stride {
			s = append(s, [2]rune{r, r})
		}
	}
	for _, r := range table.R16 {
		add(rune(r.Lo), rune(r.Hi), rune(r.Stride))
	}
	for _, r := range table.R32 {
		add(rune(r.Lo), rune(r.Hi), rune(r.Stride))
	}
	return s
}

// complement returns the other characters, in ranges that are in order and apart.
func (s set) complement() (others set) {
	slices.SortFunc(s, func(a, b [2]rune) int { return cmp.Compare(a[0], b[0]) })
	next := rune(0)
	for _, r := range s {
		if r[0] > next {
			others = append(others, [2]rune{next, r[0] - 1})
		}
		next = max(next, r[1]+1)
	}
	if next <= unicode.MaxRune {
		others = append(others, [2]rune{next, unicode.MaxRune})
	}
	return others
}

func (s set) merged() set { return s.complement().complement() }

func (s set) intersect(t set) set { return append(s.complement(), t.complement()...).complement() }

// withOtherCases adds the characters that differ from one of the set's in case alone.
func (s set) withOtherCases() set {
	s = s.merged()
	for _, r := range s {
		for _, cased := range unicode.CaseRanges {
			for c := max(r[0], rune(cased.Lo)); c <= min(r[1], rune(cased.Hi)); c++ {
				for other := unicode.SimpleFold(c); other != c; other = unicode.SimpleFold(other) {
					s = append(s, [2]rune{other, other})
				}
			}
		}
	}
	return s
}

// String writes the set for regexp2.
func (s set) String() string {
	if len(s) == 0 {
		return "(?!)"
	}
	var b strings.Builder
	for _, r := range s.merged() {
		fmt.Fprintf(&b, `\x{%x}-\x{%x}`, r[0], r[1])
	}
	return "[" + b.String() + "]"
}
