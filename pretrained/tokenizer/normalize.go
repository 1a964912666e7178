package tokenizer

import (
	"bytes"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/pdev/pdev/pretrained/internal/chars"
	"github.com/pdev/pdev/pretrained/internal/pattern"
)

func normalizer(c *component) ([]step, error) {
	switch c.Type {
	case "Sequence":
		return sequence(c.Normalizers, normalizer)
	case "BertNormalizer":
		return bertNormalizer(c), nil
	case "NFC":
		return []step{normalForm(norm.NFC)}, nil
	case "NFD":
		return []step{normalForm(norm.NFD)}, nil
	case "NFKC":
		return []step{normalForm(norm.NFKC)}, nil
	case "NFKD":
		return []step{normalForm(norm.NFKD)}, nil
	case "Lowercase":
		return lowercase(), nil
	case "StripAccents":
		return []step{dropping(chars.Mark)}, nil
	case "Nmt":
		return []step{mapping(nmt)}, nil
	case "Strip":
		return []step{strip(c.StripLeft, c.StripRight)}, nil
	case "Prepend":
		return []step{prepend(c.Prepend)}, nil
	case "ByteLevel":
		return []step{rewriting(spellBytes)}, nil
	case "Replace":
		find, err := c.Pattern.compile()
		return []step{replace(find, c.Content)}, err
	case "Precompiled":
		if len(c.PrecompiledCharsmap) == 0 {
			return nil, nil
		}
		table, err := parseCharsmap(c.PrecompiledCharsmap)
		return []step{table.normalize}, err
	}
	return nil, unsupported("normalizer", c.Type)
}

func bertNormalizer(c *component) (steps []step) {
	if or(c.CleanText, true) {
		steps = append(steps, mapping(func(c rune) rune {
			switch class := chars.Of(c); {
			case class.Has(chars.Control):
				return -1
			case class.Has(chars.Space):
				return ' '
			}
			return c
		}))
	}
	if or(c.HandleChineseChars, true) {
		steps = append(steps, unless(isASCII, rewriting(spaceIdeographs)))
	}
	lower := or(c.Lowercase, true)
	if or(c.StripAccents, lower) {
		steps = append(steps, normalForm(norm.NFD), dropping(chars.Accent))
	}
	if lower {
		steps = append(steps, lowercase()...)
	}
	return steps
}

func isASCII(p piece) bool {
	var all byte
	for _, b := range p.text {
		all |= b
	}
	return all < utf8.RuneSelf
}

// mapping replaces each character by another, or drops it if that is negative.
func mapping(f func(rune) rune) step {
	var ascii [utf8.RuneSelf]rune
	for c := range ascii {
		ascii[c] = f(rune(c))
	}
	return rewriting(func(w *writer, text []byte) {
		for _, c := range string(text) {
			if c < utf8.RuneSelf {
				c = ascii[c]
			} else {
				c = f(c)
			}
			if c < 0 {
				w.note(dropped, 1)
			} else {
				w.text = utf8.AppendRune(w.text, c)
				w.note(replaced, 1)
			}
		}
	})
}

func dropping(marks chars.Class) step {
	return unless(isASCII, mapping(func(c rune) rune {
		if chars.Of(c).Has(marks) {
			return -1
		}
		return c
	}))
}

func lowercase() []step {
	// This is the one capital whose small form is two characters.
	dotted := []byte("İ")
	plain := func(p piece) bool { return !bytes.Contains(p.text, dotted) }
	return []step{unless(plain, replace(pattern.Literal(string(dotted)), "i\u0307")), mapping(chars.Lower)}
}

// ideographs are those that BERT sets apart. The gap before U+2B920 is the library's.
var ideographs = &unicode.RangeTable{
	R16: []unicode.Range16{
		{Lo: 0x3400, Hi: 0x4dbf, Stride: 1}, {Lo: 0x4e00, Hi: 0x9fff, Stride: 1}, {Lo: 0xf900, Hi: 0xfaff, Stride: 1},
	},
	R32: []unicode.Range32{
		{Lo: 0x20000, Hi: 0x2a6df, Stride: 1}, {Lo: 0x2a700, Hi: 0x2b81f, Stride: 1},
		{Lo: 0x2b920, Hi: 0x2ceaf, Stride: 1}, {Lo: 0x2f800, Hi: 0x2fa1f, Stride: 1},
	},
}

func spaceIdeographs(w *writer, text []byte) {
	for _, c := range string(text) {
		if c >= 0x3400 && unicode.Is(ideographs, c) {
			w.put(' ', replaced)
			w.put(c, inserted)
			w.put(' ', inserted)
		} else {
			w.put(c, replaced)
		}
	}
}

func nmt(c rune) rune {
	switch c {
	case '\t', '\n', '\f', '\r', 0x1680, 0x200b, 0x200c, 0x200d, 0x200e, 0x200f, 0x2028, 0x2029, 0x2581, 0xfeff, 0xfffd:
		return ' '
	case 0x7f, 0x8f, 0x9f:
		return -1
	}
	if 0 < c && c < ' ' {
		return -1
	}
	return c
}

func isSpace(c rune) bool { return chars.Of(c).Has(chars.Space) }

func strip(left, right bool) step {
	return func(r *run, depth int, p piece) {
		if right {
			p = p.slice(0, len(bytes.TrimRightFunc(p.text, isSpace)))
		}
		if left {
			p = p.slice(len(p.text)-len(bytes.TrimLeftFunc(p.text, isSpace)), len(p.text))
		}
		r.pass(depth+1, p)
	}
}

// prepend gives the prefix the offsets of the first character.
func prepend(s string) step {
	prefix := []byte(s)
	added := utf8.RuneCount(prefix)
	return rewriting(func(w *writer, text []byte) {
		_, first := utf8.DecodeRune(text)
		w.text = append(append(w.text, prefix...), text[:first]...)
		w.note(replaced, 1)
		w.note(inserted, added)
		w.putAll(text[first:], replaced)
	})
}

// replace gives the content the offsets of the match's last character.
func replace(find pattern.Pattern, s string) step {
	content := []byte(s)
	return func(r *run, depth int, p piece) {
		matches := r.find(depth, find, p.text)
		if len(matches) == 0 {
			r.pass(depth+1, p)
			return
		}
		if !r.mayGrow(len(matches) * len(content)) {
			return
		}
		w, at := r.write(depth, p), int32(0)
		for _, m := range matches {
			w.putAll(p.text[at:m.Start], replaced)
			w.note(dropped, utf8.RuneCount(p.text[m.Start:m.End]))
			w.putAll(content, inserted)
			at = m.End
		}
		w.putAll(p.text[at:], replaced)
		r.passWritten(depth, p)
	}
}
