package jinja

import (
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

type tokenKind byte

const (
	endOfSource tokenKind = iota
	// A text is what is outside the tags.
	textToken
	// A word is a name, an operator, or the start or end of a tag.
	wordToken
	stringToken
	numberToken
)

type token struct {
	kind tokenKind
	text string
	line int
}

var (
	tagStart = regexp.MustCompile(`\{[{%#][-+]?`)
	rawStart = regexp.MustCompile(`^\s*raw\s*(-?)%\}`)
	rawEnd   = regexp.MustCompile(`(\{%[-+]?)\s*endraw\s*([-+]?%\})`)
	tagEnd   = regexp.MustCompile(`^(?:[-+]?%\}|-?\}\})`)
	number   = regexp.MustCompile(`^\d+(?:_\d+)*(?:\.\d+)?(?:[eE][-+]?\d+)?`)
	word     = regexp.MustCompile(`^(?:[\pL_][\pL\pN_]*|\*\*|//|[=!<>]=|[-+*/%~<>=.:|,()\[\]{}])`)
	quoted   = regexp.MustCompile(`^(?s:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')`)
	escape   = regexp.MustCompile(`(?s)\\(?:x[[:xdigit:]]{2}|u[[:xdigit:]]{4}|U[[:xdigit:]]{8}|[0-7]{1,3}|.)`)
)

// isSpace is Python's, which also counts four separators of ASCII.
func isSpace(c rune) bool { return unicode.IsSpace(c) || 0x1c <= c && c <= 0x1f }

// A scanner cuts the source into the parser's tokens.
type scanner struct {
	*parser
	source string
	at     int
}

func (s *scanner) rest() string { return s.source[s.at:] }

func (s *scanner) skip(n int) {
	s.line += strings.Count(s.rest()[:n], "\n")
	s.at += n
}

func (s *scanner) skipSpace() { s.skip(len(s.rest()) - len(strings.TrimLeftFunc(s.rest(), isSpace))) }

func (s *scanner) add(kind tokenKind, text string) {
	s.tokens = append(s.tokens, token{kind, text, s.line})
}

func (p *parser) scan(source string) {
	source = strings.TrimSuffix(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(source), "\n")
	s := scanner{parser: p, source: source}
	for {
		found := tagStart.FindStringIndex(s.rest())
		if found == nil {
			s.add(textToken, s.rest())
			return
		}
		opening := s.rest()[found[0]:found[1]]
		s.text(found[0], opening)
		s.skip(len(opening))
		switch raw := rawStart.FindStringSubmatch(s.rest()); {
		case opening[1] == '#':
			s.comment()
		case opening[1] == '%' && raw != nil:
			s.skip(len(raw[0]))
			if raw[1] == "-" {
				s.skipSpace()
			}
			s.raw()
		default:
			s.tag(opening[:2])
		}
	}
}

// text takes n bytes, less the space that the opening of the next tag strips.
func (s *scanner) text(n int, opening string) {
	text := s.rest()[:n]
	line := strings.LastIndexByte(text, '\n') + 1
	beginsLine := line > 0 || s.at == 0 || s.source[s.at-1] == '\n'
	switch {
	case strings.HasSuffix(opening, "-"):
		text = strings.TrimRightFunc(text, isSpace)
	case (opening == "{%" || opening == "{#") && beginsLine && strings.TrimFunc(text[line:], isSpace) == "":
		text = text[:line]
	}
	if text != "" {
		s.add(textToken, text)
	}
	s.skip(n)
}

// after passes over the space that the closing of a tag strips.
func (s *scanner) after(closing string) {
	switch {
	case closing[0] == '-':
		s.skipSpace()
	case (closing == "%}" || closing == "#}") && strings.HasPrefix(s.rest(), "\n"):
		s.skip(1)
	}
}

func (s *scanner) comment() {
	inside, _, closed := strings.Cut(s.rest(), "#}")
	if !closed {
		fail("a comment does not end")
	}
	s.skip(len(inside) + 2)
	closing := "#}"
	if strings.HasSuffix(inside, "-") || strings.HasSuffix(inside, "+") {
		closing = inside[len(inside)-1:] + closing
	}
	s.after(closing)
}

func (s *scanner) raw() {
	end := rawEnd.FindStringSubmatch(s.rest())
	if end == nil {
		fail("raw has no endraw")
	}
	s.text(strings.Index(s.rest(), end[0]), end[1])
	s.skip(len(end[0]))
	s.after(end[2])
}

func (s *scanner) tag(opening string) {
	s.add(wordToken, opening)
	// Within a dict, }} is two braces.
	braces := 0
	for {
		s.skipSpace()
		if closing := tagEnd.FindString(s.rest()); closing != "" && braces == 0 {
			s.add(wordToken, closing[len(closing)-2:])
			s.skip(len(closing))
			s.after(closing)
			return
		}
		kind, text := s.next()
		s.skip(len(text))
		switch {
		case kind == stringToken:
			text = escape.ReplaceAllStringFunc(text[1:len(text)-1], unescape)
		case text == "{":
			braces++
		case text == "}":
			braces--
		}
		s.add(kind, text)
	}
}

func (s *scanner) next() (tokenKind, string) {
	for i, re := range []*regexp.Regexp{word, quoted, number} {
		if text := re.FindString(s.rest()); text != "" {
			return wordToken + tokenKind(i), text
		}
	}
	fail("a tag does not end, or has what it may not, at %.10q", s.rest())
	return endOfSource, ""
}

func unescape(sequence string) string {
	code, base := sequence[2:], 16
	switch c := sequence[1]; {
	case c == '\n':
		return ""
	case strings.IndexByte(`\'"abfnrtv`, c) >= 0:
		return string("\\'\"\a\b\f\n\r\t\v"[strings.IndexByte(`\'"abfnrtv`, c)])
	case '0' <= c && c <= '7':
		code, base = sequence[1:], 8
	case strings.IndexByte("xuUN", c) < 0:
		return sequence
	}
	r, err := strconv.ParseInt(code, base, 32)
	if err != nil {
		fail("the escape %s is not supported", sequence)
	}
	return string(rune(r))
}
