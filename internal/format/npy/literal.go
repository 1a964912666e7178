package npy

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/pdev/pdev/internal/format"
	"github.com/pdev/pdev/internal/format/dense"
	"github.com/pdev/pdev/internal/message"
)

// literal reads the little of Python's syntax that a header uses. It keeps its
// first error, after which it matches nothing.
type literal struct {
	rest string
	err  error
}

func parseHeader(text string) (dense.Header, error) {
	var h dense.Header
	l := &literal{rest: text}
	seen := map[string]bool{}
	l.list("{", "}", func() {
		key := l.quoted()
		l.expect(":")
		switch {
		case l.err != nil:
		case seen[key]:
			l.fail("no key twice")
		case key == "descr" && l.accept("["):
			l.err = errors.New("it is a structured array, with named fields; save a plain array of numbers")
		case key == "descr":
			if descr := l.quoted(); l.err == nil {
				h.Type, l.err = parseType(descr)
			}
		case key == "fortran_order":
			h.Fortran = l.accept("True")
			if !h.Fortran {
				l.expect("False")
			}
		case key == "shape":
			l.list("(", ")", func() { h.Shape = append(h.Shape, l.dimension(len(h.Shape))) })
		default:
			l.fail("only descr, fortran_order and shape")
		}
		seen[key] = true
	})
	if l.skipSpace(); l.rest != "" || len(seen) != 3 {
		l.fail("just descr, fortran_order and shape")
	}
	return h, l.err
}

func (l *literal) fail(want string) {
	if l.err == nil {
		l.err = fmt.Errorf("the npy header is damaged: expected %s at %s",
			want, message.Quote(strings.TrimSpace(l.rest)))
	}
}

func (l *literal) skipSpace() { l.rest = strings.TrimLeft(l.rest, " \t\r\n") }

func (l *literal) accept(token string) (ok bool) {
	if l.skipSpace(); l.err == nil {
		l.rest, ok = strings.CutPrefix(l.rest, token)
	}
	return ok
}

func (l *literal) expect(token string) {
	if !l.accept(token) {
		l.fail(strconv.Quote(token))
	}
}

// list reads items between brackets, with commas between them and perhaps after.
func (l *literal) list(opening, closing string, item func()) {
	l.expect(opening)
	for l.err == nil && !l.accept(closing) {
		if item(); !l.accept(",") {
			l.expect(closing)
			return
		}
	}
}

func (l *literal) quoted() string {
	l.accept("u") // Python 2
	for _, quote := range []string{"'", `"`} {
		if l.accept(quote) {
			if s, rest, ok := strings.Cut(l.rest, quote); ok {
				l.rest = rest
				return s
			}
		}
	}
	l.fail("a string")
	return ""
}

func (l *literal) dimension(axis int) int {
	l.skipSpace()
	rest := strings.TrimLeft(l.rest, "0123456789")
	n, err := strconv.Atoi(l.rest[:len(l.rest)-len(rest)])
	switch {
	case axis == format.MaxRank:
		l.err = fmt.Errorf("its rank exceeds the limit of %d", format.MaxRank)
	case errors.Is(err, strconv.ErrRange):
		l.err = errors.New("its shape is too large: a dimension overflows")
	case err != nil:
		l.fail("a dimension")
	}
	l.rest = strings.TrimPrefix(rest, "L") // Python 2
	return n
}
