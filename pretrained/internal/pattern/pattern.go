// Package pattern finds what a tokenizer splits at or replaces: a string, a class of characters, or a regular
// expression in Oniguruma's syntax.
package pattern

import (
	"bytes"
	"errors"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/dlclark/regexp2/v2"
)

// A Span is a range of bytes.
type Span struct{ Start, End int32 }

// A Pattern appends its matches in a valid UTF-8 text to found. Only a regular expression can fail.
type Pattern func(found []Span, text []byte, clock *Clock) ([]Span, error)

// A Clock limits the time that regular expressions take on one text, over all of its pieces.
type Clock struct{ spent, earned time.Duration }

const (
	// The patterns of published models take under a hundredth of this time for a byte.
	timePerByte = 20 * time.Microsecond
	// This much is allowed for a text of any length, and for any one match.
	timeLimit = 3 * time.Second

	maxLength = 10_000
)

// Literal matches a string.
func Literal(s string) Pattern {
	literal := []byte(s)
	return func(found []Span, text []byte, _ *Clock) ([]Span, error) {
		if s == "" {
			for i := range string(text) + " " {
				found = append(found, Span{int32(i), int32(i)})
			}
			return found, nil
		}
		for at := 0; ; {
			i := bytes.Index(text[at:], literal)
			if i < 0 {
				return found, nil
			}
			at += i + len(s)
			found = append(found, Span{int32(at - len(s)), int32(at)})
		}
	}
}

// Each matches the wanted characters one by one.
func Each(wanted func(rune) bool) Pattern {
	var ascii [utf8.RuneSelf]bool
	for r := range ascii {
		ascii[r] = wanted(rune(r))
	}
	return func(found []Span, text []byte, _ *Clock) ([]Span, error) {
		for i := 0; i < len(text); {
			r, size := utf8.DecodeRune(text[i:])
			if r < utf8.RuneSelf && ascii[r] || r >= utf8.RuneSelf && wanted(r) {
				found = append(found, Span{int32(i), int32(i + size)})
			}
			i += size
		}
		return found, nil
	}
}

// Compile reads a regular expression. It refuses the syntax that it cannot match as Oniguruma would.
func Compile(expression string) (Pattern, error) {
	if word := handWritten(expression); word != nil {
		return Words(word), nil
	}
	return compile(expression, timeLimit)
}

func compile(expression string, oneMatch time.Duration) (Pattern, error) {
	if len(expression) > maxLength {
		return nil, fmt.Errorf("a pattern has %d bytes, and the limit is %d", len(expression), maxLength)
	}
	translated, err := translate(expression)
	if err != nil {
		return nil, fmt.Errorf("the pattern %.80q %w", expression, err)
	}
	re, err := regexp2.Compile(translated, regexp2.Multiline, regexp2.OptionMaxBacktrackingStackSize(4_000_000))
	if err != nil {
		// The message would quote the translation, which the user has never seen.
		return nil, fmt.Errorf("the pattern %.80q is not valid", expression)
	}
	re.MatchTimeout = oneMatch
	return func(found []Span, text []byte, clock *Clock) ([]Span, error) {
		found, err := findAll(re, found, text, clock)
		if err != nil {
			return found, fmt.Errorf("the pattern %.80q takes too much time or memory on this text", expression)
		}
		return found, nil
	}, nil
}

func findAll(re *regexp2.Regexp, found []Span, text []byte, clock *Clock) ([]Span, error) {
	began := time.Now()
	clock.earned += time.Duration(len(text)) * timePerByte
	allowed := timeLimit + clock.earned - clock.spent
	runes := bytes.Runes(text)
	passed, offset, lastEnd := 0, 0, -1
	advance := func(to int) int32 {
		for ; passed < to; passed++ {
			offset += utf8.RuneLen(runes[passed])
		}
		return int32(offset)
	}
	err := re.FindRunesMatches(runes, -1, func(match regexp2.MatchView) bool {
		start, length, _ := match.GroupRange(0)
		// Oniguruma passes over an empty match right after another.
		if length > 0 || start != lastEnd {
			found = append(found, Span{advance(start), advance(start + length)})
		}
		lastEnd = start + length
		return time.Since(began) <= allowed
	})
	took := time.Since(began)
	clock.spent += took
	if err == nil && took > allowed {
		err = errors.New("out of time")
	}
	return found, err
}
