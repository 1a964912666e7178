package jinja

import (
	"slices"
	"unicode"
	"unicode/utf8"
)

// A parser turns tokens straight into the functions that run them.
type parser struct {
	tokens      []token
	line, depth int
	inLoop      bool
}

func (p *parser) peek(ahead int) token {
	if ahead >= len(p.tokens) {
		return token{line: p.line}
	}
	return p.tokens[ahead]
}

func (p *parser) take() token {
	t := p.peek(0)
	p.tokens, p.line = p.tokens[min(1, len(p.tokens)):], t.line
	return t
}

func (t token) is(words ...string) bool { return t.kind == wordToken && slices.Contains(words, t.text) }

func (t token) isName() bool {
	first, _ := utf8.DecodeRuneInString(t.text)
	return t.kind == wordToken && (first == '_' || unicode.IsLetter(first))
}

func (p *parser) accept(word string) bool {
	if !p.peek(0).is(word) {
		return false
	}
	p.take()
	return true
}

func (p *parser) unexpected(wanted string) {
	t := p.take()
	if t.kind == endOfSource {
		fail("it ends where %s should be", wanted)
	}
	fail("%.20q is where %s should be", t.text, wanted)
}

func (p *parser) expect(word string) {
	if !p.accept(word) {
		p.unexpected(word)
	}
}

func (p *parser) name() string {
	if !p.peek(0).isName() {
		p.unexpected("a name")
	}
	return p.take().text
}

// list reads items with commas between them, and the closing word.
func (p *parser) list(closing string, item func()) {
	for !p.accept(closing) {
		item()
		if !p.accept(",") {
			p.expect(closing)
			return
		}
	}
}

func (p *parser) enter() (leave func()) {
	p.depth++
	if p.depth > maxDepth {
		fail("it nests too deeply")
	}
	return func() { p.depth-- }
}
