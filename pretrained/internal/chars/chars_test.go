package chars

import (
	"testing"
	"unicode"
)

// The tables are of other versions of Unicode than Go's, but a character seldom changes once it is assigned.
func TestAgreesWithGo(t *testing.T) {
	for name, table := range unicode.Categories {
		if len(name) != 2 || name == "Cn" || name == "Cs" || name == "LC" {
			continue
		}
		var changed []rune
		check := func(first, last, stride rune) {
			for r := first; r <= last; r += stride {
				if Of(r).Category() != name {
					changed = append(changed, r)
				}
				if Of(r).Has(Space) != unicode.IsSpace(r) || r != 'İ' && unicode.ToLower(r) != Lower(r) {
					t.Errorf("%U has the class %#x and the small form %U", r, Of(r), Lower(r))
				}
			}
		}
		for _, r := range table.R16 {
			check(rune(r.Lo), rune(r.Hi), rune(r.Stride))
		}
		for _, r := range table.R32 {
			check(rune(r.Lo), rune(r.Hi), rune(r.Stride))
		}
		if len(changed) > 1 {
			t.Errorf("%U are not of the category %s", changed, name)
		}
	}
}

func TestRanges(t *testing.T) {
	next := rune(0)
	for first, last := range Ranges(func(c Class) bool { return c.Major() != 'L' }) {
		for ; next <= last; next++ {
			if (Of(next).Major() != 'L') != (next >= first) {
				t.Fatalf("%U is on the wrong side of the range from %U", next, first)
			}
		}
	}
	if next != unicode.MaxRune+1 {
		t.Errorf("the ranges end before %U", next)
	}
}
