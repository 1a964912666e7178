package tokenizer

import (
	"cmp"
	"slices"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/pdev/pdev/pretrained/internal/chars"
)

// normalForm takes its data from package norm but not its algorithm, which tells no offsets, inserts a joiner into
// long runs of marks, and changes characters that are too recent for the tokenizers library.
func normalForm(form norm.Form) step {
	decomposed, composes := norm.NFD, form == norm.NFC || form == norm.NFKC
	if form == norm.NFKC || form == norm.NFKD {
		decomposed = norm.NFKD
	}
	isNormal := func(p piece) bool { return form.QuickSpan(p.text) == len(p.text) }
	return unless(isNormal, rewriting(func(w *writer, text []byte) {
		c := cluster{w: w, composes: composes, parts: make([]part, 0, 8)}
		var buffer []byte
		for i, r := range string(text) {
			if !chars.Of(r).Has(chars.Normalizes) {
				c.add(part{r, 0, 1})
				continue
			}
			buffer = decomposed.Append(buffer[:0], text[i:i+utf8.RuneLen(r)]...)
			old := int8(1)
			for j, r := range string(buffer) {
				c.add(part{r, norm.NFD.Properties(buffer[j:]).CCC(), old})
				old = 0
			}
		}
		c.settle()
		c.flush()
	}))
}

// A part is a character with its combining class, and the number of old characters that it stands for.
type part struct {
	char  rune
	class uint8
	old   int8
}

// A cluster gathers a character of class 0 and the marks after it.
type cluster struct {
	w        *writer
	composes bool
	parts    []part
}

func (c *cluster) add(p part) {
	if p.class == 0 {
		c.settle()
		if c.composes && len(c.parts) == 1 && c.parts[0].absorb(p) {
			return
		}
		c.flush()
	}
	c.parts = append(c.parts, p)
}

// settle puts the marks in order, and composes with the first character each that no other blocks.
func (c *cluster) settle() {
	if len(c.parts) < 2 {
		return
	}
	slices.SortStableFunc(c.parts, func(a, b part) int { return cmp.Compare(a.class, b.class) })
	if !c.composes {
		return
	}
	kept := c.parts[:1]
	for _, mark := range c.parts[1:] {
		if kept[len(kept)-1].class == mark.class || !kept[0].absorb(mark) {
			kept = append(kept, mark)
		}
	}
	c.parts = kept
}

func (c *cluster) flush() {
	for _, p := range c.parts {
		if p.old == 0 {
			c.w.put(p.char, inserted)
		} else {
			c.w.put(p.char, replaced)
			c.w.note(dropped, int(p.old)-1)
		}
	}
	c.parts = c.parts[:0]
}

// absorb composes p with the next part, if Unicode has one character for the two.
func (p *part) absorb(next part) bool {
	// Nothing before the combining accents composes with what precedes it.
	if p.class != 0 || next.char < 0x300 || norm.NFC.PropertiesString(string(next.char)).BoundaryBefore() {
		return false
	}
	pair := string(p.char) + string(next.char)
	composed := norm.NFC.String(pair)
	r, size := utf8.DecodeRuneInString(composed)
	// Package norm looks a pair up by the low 16 bits of each, so its answer is checked.
	if size != len(composed) || !chars.Of(r).Has(chars.Normalizes) ||
		norm.NFD.String(composed) != norm.NFD.String(pair) {
		return false
	}
	p.char, p.old = r, p.old+next.old
	return true
}
