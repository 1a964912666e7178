package tokenizer

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/pdev/pdev/pretrained/internal/chars"
	"github.com/pdev/pdev/pretrained/internal/pattern"
)

func preTokenizer(c *component) ([]step, error) {
	switch c.Type {
	case "Sequence":
		return sequence(c.PreTokenizers, preTokenizer)
	case "BertPreTokenizer":
		return []step{split(each(chars.Space), removed), split(each(chars.Punctuation), isolated)}, nil
	case "WhitespaceSplit":
		return []step{split(each(chars.Space), removed)}, nil
	case "Whitespace":
		return []step{split(each(chars.Space), removed), split(each(chars.Word), contiguous)}, nil
	case "Digits":
		if c.IndividualDigits {
			return []step{split(each(chars.Numeric), isolated)}, nil
		}
		return []step{split(each(chars.Numeric), contiguous)}, nil
	case "Punctuation":
		b, err := parseBehavior(cmp.Or(c.Behavior, "Isolated"))
		return []step{split(each(chars.Punctuation), b)}, err
	case "CharDelimiterSplit":
		return []step{split(pattern.Literal(c.Delimiter), removed)}, oneCharacter("delimiter", c.Delimiter)
	case "Split":
		find, err := c.Pattern.compile()
		if err != nil {
			return nil, err
		}
		b, err := parseBehavior(c.Behavior)
		b.invert = c.Invert
		return []step{split(find, b)}, err
	case "FixedLength":
		return fixedLength(or(c.Length, 5))
	case "UnicodeScripts":
		return []step{splitScripts}, nil
	case "Metaspace":
		return metaspace(c)
	case "ByteLevel":
		return byteLevel(c)
	}
	return nil, unsupported("pre-tokenizer", c.Type)
}

func each(flag chars.Class) pattern.Pattern {
	return pattern.Each(func(c rune) bool { return chars.Of(c).Has(flag) })
}

// A behavior says what becomes of a pattern's matches and of the text between them.
type behavior struct {
	// joins reports whether a part stays with the one before it, given which of them are matches.
	joins           func(before, this bool) bool
	removes, invert bool
}

var (
	isolated           = behavior{joins: func(_, _ bool) bool { return false }}
	removed            = behavior{joins: isolated.joins, removes: true}
	contiguous         = behavior{joins: func(before, this bool) bool { return before == this }}
	mergedWithPrevious = behavior{joins: func(before, this bool) bool { return !before && this }}
	mergedWithNext     = behavior{joins: func(before, this bool) bool { return before && !this }}
)

func parseBehavior(name string) (behavior, error) {
	b, ok := map[string]behavior{
		"Isolated": isolated, "Removed": removed, "Contiguous": contiguous,
		"MergedWithPrevious": mergedWithPrevious, "MergedWithNext": mergedWithNext,
	}[name]
	if !ok {
		return b, unsupported("behavior", name)
	}
	return b, nil
}

func split(find pattern.Pattern, b behavior) step {
	return func(r *run, depth int, p piece) {
		// The piece in the making is from start to end, and wasMatch is of its last part.
		start, end, wasMatch := 0, 0, false
		finish := func() {
			if !b.removes || !wasMatch {
				r.pass(depth+1, p.slice(start, end))
			}
			start = end
		}
		add := func(until int, isMatch bool) {
			if !b.joins(wasMatch, isMatch) {
				finish()
			}
			end, wasMatch = until, isMatch
		}
		for _, m := range r.find(depth, find, p.text) {
			if int(m.Start) > end {
				add(int(m.Start), b.invert)
			}
			add(int(m.End), !b.invert)
			if r.stopped() {
				return
			}
		}
		if len(p.text) > end {
			add(len(p.text), b.invert)
		}
		finish()
	}
}

func fixedLength(length int) ([]step, error) {
	if length < 1 {
		return nil, fmt.Errorf("FixedLength has a length of %d", length)
	}
	word := func(text []byte) (n int) {
		for i := 0; i < length && n < len(text); i++ {
			_, size := utf8.DecodeRune(text[n:])
			n += size
		}
		return n
	}
	return []step{split(pattern.Words(word), isolated)}, nil
}

// splitScripts begins a piece where the script changes. As in the library, what comes before the first character
// with a script is lost.
func splitScripts(r *run, depth int, p piece) {
	start, current := len(p.text), 0
	for i, c := range string(p.text) {
		if script := chars.Of(c).Script(); script != 0 && script != current {
			r.pass(depth+1, p.slice(min(start, i), i))
			start, current = i, script
		}
	}
	r.pass(depth+1, p.slice(start, len(p.text)))
}

func (c *component) prependScheme() (string, error) {
	scheme := cmp.Or(c.PrependScheme, "always")
	switch {
	case !or(c.AddPrefixSpace, true) && c.PrependScheme == "":
		scheme = "never"
	case !or(c.AddPrefixSpace, true) && scheme != "never":
		return "", errors.New("add_prefix_space contradicts prepend_scheme")
	case scheme != "always" && scheme != "first" && scheme != "never":
		return "", unsupported("prepend_scheme", scheme)
	}
	return scheme, oneCharacter("replacement", c.Replacement)
}

func metaspace(c *component) ([]step, error) {
	scheme, err := c.prependScheme()
	mark := []byte(c.Replacement)
	steps := []step{replace(pattern.Literal(" "), c.Replacement)}
	if scheme != "never" {
		needless := func(p piece) bool {
			return bytes.HasPrefix(p.text, mark) || scheme == "first" && p.from[0].Start > 0
		}
		steps = append(steps, unless(needless, prepend(c.Replacement)))
	}
	if or(c.Split, true) {
		steps = append(steps, split(pattern.Literal(c.Replacement), mergedWithNext))
	}
	return steps, err
}

// needsOffsets reports whether a pre-tokenizer asks where in the original a piece is.
func (c *component) needsOffsets() bool {
	for _, part := range c.PreTokenizers {
		if part.needsOffsets() {
			return true
		}
	}
	return c.PrependScheme == "first"
}
