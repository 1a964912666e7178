package pattern

import (
	"bytes"
	"unicode/utf8"

	"github.com/pdev/pdev/pretrained/internal/chars"
)

// The expressions by which most published models find words. These are matched by hand, in linear time.
const (
	GPT2   = `'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`
	Qwen2  = beforeNumber + `\p{N}` + afterNumber
	llama3 = beforeNumber + `\p{N}{1,3}` + afterNumber

	beforeNumber = `(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|`
	afterNumber  = `| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`
)

func handWritten(expression string) func([]byte) int {
	switch expression {
	case GPT2:
		return gpt2Word
	case Qwen2:
		return func(text []byte) int { return llamaWord(text, 1) }
	case llama3:
		return func(text []byte) int { return llamaWord(text, 3) }
	}
	return nil
}

// Words matches all of a text, word after word. The function returns the length of the word that a text begins with.
func Words(word func(text []byte) int) Pattern {
	return func(found []Span, text []byte, _ *Clock) ([]Span, error) {
		for at := 0; at < len(text); {
			n := word(text[at:])
			found = append(found, Span{int32(at), int32(at + n)})
			at += n
		}
		return found, nil
	}
}

type kind byte

const (
	end kind = iota
	letter
	number
	space
	other
)

// kindAt returns the kind and the size of the character at i.
func kindAt(text []byte, i int) (kind, int) {
	if i == len(text) {
		return end, 0
	}
	r, size := utf8.DecodeRune(text[i:])
	switch class := chars.Of(r); {
	case class.Major() == 'L':
		return letter, size
	case class.Major() == 'N':
		return number, size
	case class.Has(chars.Space):
		return space, size
	}
	return other, size
}

// skip returns where the run of one kind from i on ends.
func skip(text []byte, i int, of kind) int {
	for {
		k, size := kindAt(text, i)
		if k != of {
			return i
		}
		i += size
	}
}

// contraction returns the length of the 's, 'll or the like that the text begins with, or 0.
func contraction(text []byte, equal func(a, b []byte) bool) int {
	if text[0] != '\'' {
		return 0
	}
	for _, ending := range contractions {
		n := 1
		for range ending {
			_, size := utf8.DecodeRune(text[n:])
			n += size
		}
		if equal(text[1:n], ending) {
			return n
		}
	}
	return 0
}

var contractions = bytes.Fields([]byte("s t re ve m ll d"))

// spaces matches \s+(?!\S)|\s+ on a run of n bytes of space: the last of several is left for the word that follows.
func spaces(text []byte, n int) int {
	if _, last := utf8.DecodeLastRune(text[:n]); n < len(text) && n > last {
		return n - last
	}
	return n
}

func gpt2Word(text []byte) int {
	if n := contraction(text, bytes.Equal); n > 0 {
		return n
	}
	start := 0
	if text[0] == ' ' {
		start = 1
	}
	if k, size := kindAt(text, start); k != space && k != end {
		return skip(text, start+size, k)
	}
	return spaces(text, skip(text, 0, space))
}

func llamaWord(text []byte, digits int) int {
	if n := contraction(text, bytes.EqualFold); n > 0 {
		return n
	}
	isBreak := func(i int) bool { return i < len(text) && (text[i] == '\r' || text[i] == '\n') }
	first, n := kindAt(text, 0)
	second, _ := kindAt(text, n)
	switch {
	case first == number:
		for range digits - 1 {
			if k, size := kindAt(text, n); k == number {
				n += size
			}
		}
		return n
	case first == letter, second == letter && !isBreak(0):
		return skip(text, n, letter)
	case first == other, second == other && text[0] == ' ':
		n = skip(text, n, other)
		for isBreak(n) {
			n++
		}
		return n
	}
	n = skip(text, n, space)
	if i := bytes.LastIndexAny(text[:n], "\r\n"); i >= 0 {
		return i + 1
	}
	return spaces(text, n)
}
