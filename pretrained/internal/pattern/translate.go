package pattern

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/pdev/pdev/pretrained/internal/chars"
)

// A translator rewrites Oniguruma's syntax as regexp2's. The two look alike and differ in many details, so every
// class becomes explicit ranges, and nothing is passed on unread.
type translator struct {
	rest  string
	depth int
	// work counts the ranges made so far.
	work int
	err  error
}

// The largest patterns of published models make under 20,000 ranges, and regexp2 is slow to read them.
const maxRanges = 60_000

const maxDepth = 50

type flags struct{ ignoreCase, dotAll bool }

func translate(expression string) (string, error) {
	t := translator{rest: expression}
	translated := t.alternatives(flags{})
	if t.rest != "" {
		t.fail(errInvalid)
	}
	return translated, t.err
}

var (
	errInvalid  = errors.New("is not valid")
	errTooLarge = errors.New("is too large")

	groupStart = regexp.MustCompile(`^\?(?:[:=!>]|<[=!]|<\w+>|([im]*)(?:-([im]*))?([:)]))`)
	interval   = regexp.MustCompile(`^\{(?:(\d+)|(\d+),(\d*)|,(\d+))\}`)
	codePoint  = regexp.MustCompile(`^(?:x\{([[:xdigit:]]{1,6})\}|x([0-7][[:xdigit:]])|u([[:xdigit:]]{4}))`)
)

// fail ends the translation, by leaving nothing to read.
func (t *translator) fail(err error) {
	if t.err == nil {
		t.err = err
	}
	t.rest = ""
}

func (t *translator) refuse(syntax string) {
	t.fail(fmt.Errorf("has %.12q, which is not supported", syntax))
}

func (t *translator) accept(s string) (ok bool) {
	t.rest, ok = strings.CutPrefix(t.rest, s)
	return ok
}

func (t *translator) match(re *regexp.Regexp) []string {
	found := re.FindStringSubmatch(t.rest)
	if found != nil {
		t.accept(found[0])
	}
	return found
}

func (t *translator) enter() (leave func()) {
	t.depth++
	if t.depth > maxDepth {
		t.fail(errTooLarge)
	}
	return func() { t.depth-- }
}

func (t *translator) counted(s set) set {
	t.work += len(s)
	if t.work > maxRanges {
		t.fail(errTooLarge)
	}
	return s
}

func (t *translator) alternatives(f flags) string {
	defer t.enter()()
	var b strings.Builder
	for t.rest != "" && t.rest[0] != ')' {
		if t.accept("|") {
			b.WriteString("|")
		} else {
			b.WriteString(t.repeated(t.atom(f)))
		}
	}
	return b.String()
}

func (t *translator) repeated(atom string) string {
	for range 4 {
		switch bounds := t.match(interval); {
		case bounds != nil && bounds[1] != "":
			// After a count, ? means optional and not lazy.
			atom = "(?:" + atom + bounds[0] + ")"
		case bounds != nil:
			// After a range, + repeats and is not possessive.
			atom += strings.Replace(bounds[0], "{,", "{0,", 1)
			if t.accept("?") {
				atom += "?"
			}
			atom = "(?:" + atom + ")"
		case t.rest != "" && strings.Contains("*+?", t.rest[:1]):
			atom += t.rest[:1]
			t.rest = t.rest[1:]
			switch {
			case t.accept("+"):
				atom = "(?>" + atom + ")"
			case t.accept("?"):
				atom = "(?:" + atom + "?)"
			default:
				atom = "(?:" + atom + ")"
			}
		default:
			return atom
		}
	}
	t.fail(errTooLarge)
	return ""
}

func (t *translator) atom(f flags) string {
	switch {
	case t.accept("("):
		return t.group(f)
	case t.accept("["):
		return t.counted(t.class(f)).String()
	case t.accept("."):
		if f.dotAll {
			return set{}.complement().String()
		}
		return `[^\n]`
	case t.accept("^"):
		// No line begins at the end of the text.
		return `(?:\A|(?<=\n)(?!\z))`
	case t.accept("$"):
		return "(?:$)"
	case strings.Contains("*+?", t.rest[:1]) || interval.MatchString(t.rest):
		t.fail(errInvalid)
		return ""
	}
	for _, anchor := range []string{`\A`, `\z`, `\Z`} {
		if t.accept(anchor) {
			return "(?:" + anchor + ")"
		}
	}
	for escape, form := range map[string]string{
		`\b`: "(?:(?<=W)(?!W)|(?<!W)(?=W))",
		`\B`: "(?:(?<=W)(?=W)|(?<!W)(?!W))",
	} {
		if t.accept(escape) {
			t.work += 3000
			return strings.ReplaceAll(form, "W", t.counted(withFlag(chars.PatternWord)).String())
		}
	}
	s, single := t.element()
	if single && f.ignoreCase {
		s = s.withOtherCases()
	}
	return s.String()
}

func (t *translator) group(f flags) string {
	opening := "(?:"
	start := t.match(groupStart)
	switch {
	case start == nil && strings.HasPrefix(t.rest, "?"):
		t.refuse("(" + t.rest)
	case start == nil:
	case start[3] != "":
		on := func(flag string, was bool) bool {
			return (was || strings.Contains(start[1], flag)) && !strings.Contains(start[2], flag)
		}
		f = flags{on("i", f.ignoreCase), on("m", f.dotAll)}
		if start[3] == ")" {
			// Flags that stand alone make a group of all the rest, its alternatives too.
			return opening + t.alternatives(f) + ")"
		}
	case len(start[0]) <= len("?<="):
		opening = "(" + start[0]
	}
	inside := t.alternatives(f)
	if !t.accept(")") {
		t.fail(errInvalid)
	}
	return opening + inside + ")"
}

// class reads what follows a [.
func (t *translator) class(f flags) set {
	defer t.enter()()
	negated := t.accept("^")
	var members set
	within := set{}.complement()
	for first := true; first || !t.accept("]"); first = false {
		switch {
		case t.rest == "":
			t.fail(errInvalid)
			return nil
		case strings.HasPrefix(t.rest, "[:"):
			t.refuse(t.rest)
		case t.accept("["):
			members = append(members, t.counted(t.class(flags{}))...)
		case t.accept("&&"):
			within, members = t.counted(within.intersect(members)), nil
		default:
			members = append(members, t.member()...)
		}
	}
	members = within.intersect(members)
	if f.ignoreCase {
		members = t.counted(members.withOtherCases())
	}
	if negated {
		return members.complement()
	}
	return members
}

// member reads an element of a class, or a range.
func (t *translator) member() set {
	from, single := t.element()
	if !single || t.rest == "-" || strings.HasPrefix(t.rest, "-]") || !t.accept("-") {
		return from
	}
	to, single := t.element()
	if !single || to[0][0] < from[0][0] {
		t.fail(errInvalid)
		return nil
	}
	return set{{from[0][0], to[0][0]}}
}

// element reads a character or an escape, and reports whether it stands for a single character.
func (t *translator) element() (s set, single bool) {
	escape := t.rest
	escaped := t.accept(`\`)
	if code := codePoint.FindStringSubmatch(t.rest); escaped && code != nil {
		t.accept(code[0])
		r, _ := strconv.ParseInt(code[1]+code[2]+code[3], 16, 32)
		if r > unicode.MaxRune {
			t.fail(errInvalid)
			return nil, false
		}
		return set{{rune(r), rune(r)}}, true
	}
	r, size := utf8.DecodeRuneInString(t.rest)
	t.rest = t.rest[size:]
	switch control := strings.IndexRune("tnvfrae", r); {
	case size == 0:
		t.fail(errInvalid)
		return nil, false
	case !escaped || r >= utf8.RuneSelf || !unicode.IsLetter(r) && !unicode.IsDigit(r):
		return set{{r, r}}, true
	case control >= 0:
		r = rune("\t\n\v\f\r\a\x1b"[control])
		return set{{r, r}}, true
	}
	negated := unicode.IsUpper(r)
	switch unicode.ToLower(r) {
	case 's':
		s = withFlag(chars.Space)
	case 'w':
		s = withFlag(chars.PatternWord)
	case 'd':
		s = property("Nd")
	case 'h':
		s = set{{'0', '9'}, {'A', 'F'}, {'a', 'f'}}
	case 'p':
		if t.accept("{") {
			negated = negated != t.accept("^")
			var name string
			name, t.rest, _ = strings.Cut(t.rest, "}")
			s = property(name)
		}
	}
	if s == nil {
		t.refuse(escape[:len(escape)-len(t.rest)])
	}
	if negated {
		s = s.complement()
	}
	return t.counted(s), false
}
