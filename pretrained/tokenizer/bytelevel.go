package tokenizer

import (
	"unicode/utf8"

	"github.com/pdev/pdev/pretrained/internal/pattern"
)

// A byte-level vocabulary spells each byte with a visible character. A byte that is one in Latin-1 stands for itself,
// and the others take the characters from U+0100 on, in order. byteOf has -1 for a character that spells none.
var spellingOf, byteOf = func() (spellingOf [256]rune, byteOf [256 + 68]int16) {
	next := rune(256)
	for b := range spellingOf {
		spellingOf[b], byteOf[b] = rune(b), -1
		if b <= ' ' || 0x7f <= b && b <= 0xa0 || b == 0xad {
			spellingOf[b] = next
			next++
		}
		byteOf[spellingOf[b]] = int16(b)
	}
	return spellingOf, byteOf
}()

func byteLevel(c *component) (steps []step, err error) {
	if or(c.AddPrefixSpace, true) {
		steps = append(steps, unless(func(p piece) bool { return p.text[0] == ' ' }, prepend(" ")))
	}
	if or(c.UseRegex, true) {
		words, err := pattern.Compile(pattern.GPT2)
		if err != nil {
			return nil, err
		}
		steps = append(steps, split(words, isolated))
	}
	return append(steps, rewriting(spellBytes)), nil
}

func spellBytes(w *writer, text []byte) {
	for _, b := range text {
		w.text = utf8.AppendRune(w.text, spellingOf[b])
		if utf8.RuneStart(b) {
			w.note(replaced, 1)
		} else {
			w.note(inserted, 1)
		}
	}
}

// appendSpelled appends the bytes that a token spells. A token with any other character is taken as it is.
func appendSpelled(text, token []byte) []byte {
	start := len(text)
	for _, c := range string(token) {
		if int(c) >= len(byteOf) || byteOf[c] < 0 {
			return append(text[:start], token...)
		}
		text = append(text, byte(byteOf[c]))
	}
	return text
}
