package jinja

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/language"
)

// The sandbox's own limit.
const maxRange = 100_000

func global(name string) function {
	switch name {
	case "range":
		return rangeOf
	case "dict":
		return func(s *state, a arguments) any { return s.dictOf(a) }
	case "namespace":
		return func(s *state, a arguments) any { return namespace{s.dictOf(a)} }
	case "raise_exception":
		return func(s *state, a arguments) any {
			fail("it refuses the conversation: %.300q", s.text(a.bind(s, name, "message")[0]))
			return nil
		}
	case "strftime_now":
		return func(s *state, a arguments) any { return s.formatTime(mustString(a.bind(s, name, "format")[0])) }
	}
	return nil
}

func rangeOf(s *state, a arguments) any {
	args := a.bind(s, "range", "", "", "")
	if len(a.positional) == 1 {
		args[0], args[1] = 0, args[0]
	}
	stop, step := mustInt(args[1]), mustInt(given(args[2], 1))
	if step == 0 {
		fail("a range has a step of 0")
	}
	items := []any{}
	for i := mustInt(args[0]); step > 0 && i < stop || step < 0 && i > stop; i += step {
		if len(items) == maxRange {
			fail("a range has over %d items", maxRange)
		}
		s.charge(2, stepCost)
		items = append(items, i)
	}
	return items
}

func (s *state) dictOf(a arguments) *dict {
	d := s.newDict()
	for _, source := range a.positional {
		if other, ok := source.(*dict); ok {
			source = s.pairs(other)
		}
		for _, pair := range s.items(source) {
			s.put(d, s.item(pair, 0), s.item(pair, 1))
		}
	}
	for i, name := range a.names {
		s.put(d, name, a.named[i])
	}
	return d
}

// member returns a method, or nil if the owner has none of that name.
func (s *state) member(owner any, name string) any {
	var f function
	switch owner := owner.(type) {
	case string:
		f = stringMethod(owner, name)
	case *dict:
		// The sandbox hides the methods that change a dict, and with them any keys of the same names.
		if slices.Contains([]string{"clear", "pop", "popitem", "setdefault", "update"}, name) {
			return undefined{name}
		}
		f = dictMethod(owner, name)
	case []any:
		f = listMethod(owner, name)
	case tuple:
		f = listMethod(owner, name)
	}
	if f == nil {
		return nil
	}
	return f
}

func dictMethod(d *dict, name string) function {
	switch name {
	case "items":
		return func(s *state, _ arguments) any { return s.pairs(d) }
	case "keys":
		return func(*state, arguments) any { return d.keys }
	case "values":
		return func(s *state, _ arguments) any {
			return s.mapped(s.pairs(d), func(pair any) any { return pair.(tuple)[1] })
		}
	case "copy":
		return func(*state, arguments) any { return d }
	case "get":
		return func(s *state, a arguments) any {
			args := a.bind(s, name, "", "")
			if value, ok := s.get(d, args[0]); ok {
				return value
			}
			return given(args[1], nil)
		}
	}
	return nil
}

func listMethod(items []any, name string) function {
	if name != "index" && name != "count" {
		return nil
	}
	return func(s *state, a arguments) any {
		sought, count := a.bind(s, name, "")[0], 0
		for i, item := range items {
			if s.equal(item, sought) {
				if name == "index" {
					return i
				}
				count++
			}
		}
		if name == "index" {
			fail("the list does not have the item")
		}
		return count
	}
}

func stringMethod(text, name string) function {
	method := func(f func(s *state, args []any) any, parameters ...string) function {
		return func(s *state, a arguments) any {
			s.charge(len(text), 4)
			return f(s, a.bind(s, name, parameters...))
		}
	}
	switch name {
	case "strip", "lstrip", "rstrip":
		return method(func(s *state, args []any) any { return s.strip(text, name, given(args[0], nil)) }, "chars")
	case "lower", "upper", "title", "capitalize":
		return method(func(s *state, _ []any) any { return s.changeCase(text, name) })
	case "startswith", "endswith":
		has := map[string]func(string, string) bool{"startswith": strings.HasPrefix, "endswith": strings.HasSuffix}
		return method(func(s *state, args []any) any {
			choices, ok := args[0].(tuple)
			if !ok {
				choices = args
			}
			s.charge(len(choices), len(text)+stepCost)
			return slices.ContainsFunc(choices, func(end any) bool { return has[name](text, mustString(end)) })
		}, "")
	case "removeprefix":
		return method(func(_ *state, args []any) any { return strings.TrimPrefix(text, mustString(args[0])) }, "")
	case "removesuffix":
		return method(func(_ *state, args []any) any { return strings.TrimSuffix(text, mustString(args[0])) }, "")
	case "split", "rsplit":
		return method(func(s *state, args []any) any {
			return s.split(text, given(args[0], nil), mustInt(given(args[1], -1)), name == "rsplit")
		}, "sep", "maxsplit")
	case "splitlines":
		return method(func(s *state, _ []any) any { return s.lines(text) })
	case "replace":
		return method(func(s *state, args []any) any {
			return s.replace(text, mustString(args[0]), mustString(args[1]), mustInt(given(args[2], -1)))
		}, "old", "new", "count")
	case "count":
		return method(func(_ *state, args []any) any { return strings.Count(text, mustString(args[0])) }, "")
	case "find", "rfind", "index":
		return method(func(_ *state, args []any) any { return find(text, mustString(args[0]), name) }, "")
	case "join":
		return method(func(s *state, args []any) any { return s.join(s.items(args[0]), text, mustString) }, "")
	case "isspace", "isdigit", "isalpha":
		is := map[string]func(rune) bool{"isspace": isSpace, "isdigit": unicode.IsDigit, "isalpha": unicode.IsLetter}
		return method(func(*state, []any) any { return text != "" && strings.TrimFunc(text, is[name]) == "" })
	case "format":
		return func(s *state, a arguments) any { return s.braceFormat(text, a) }
	}
	return nil
}

func (s *state) strip(text, method string, characters any) string {
	strips := isSpace
	if characters != nil {
		set := mustString(characters)
		strips = func(c rune) bool {
			s.charge(len(set), 1)
			return strings.ContainsRune(set, c)
		}
	}
	if method != "rstrip" {
		text = strings.TrimLeftFunc(text, strips)
	}
	if method != "lstrip" {
		text = strings.TrimRightFunc(text, strips)
	}
	return text
}

func (s *state) changeCase(text, method string) string {
	s.charge(len(text)+4*stepCost, 8)
	switch method {
	case "lower":
		return cases.Lower(language.Und).String(text)
	case "upper":
		return cases.Upper(language.Und).String(text)
	case "capitalize":
		_, first := utf8.DecodeRuneInString(text)
		return cases.Title(language.Und).String(text[:first]) + s.changeCase(text[first:], "lower")
	}
	return casedWord.ReplaceAllStringFunc(text, func(word string) string { return s.changeCase(word, "capitalize") })
}

var casedWord = regexp.MustCompile(`[\p{Lu}\p{Ll}\p{Lt}]+`)

func find(text, part, method string) int {
	at := strings.Index(text, part)
	if method == "rfind" {
		at = strings.LastIndex(text, part)
	}
	if at >= 0 {
		return utf8.RuneCountInString(text[:at])
	}
	if method == "index" {
		fail("the string does not have the part")
	}
	return -1
}

// split cuts at a separator, or at runs of space if that is None, at most limit times unless that is negative.
func (s *state) split(text string, separator any, limit int, fromRight bool) []any {
	if fromRight {
		if separator != nil {
			separator = s.reversed(mustString(separator))
		}
		parts := s.split(s.reversed(text), separator, limit, false)
		slices.Reverse(parts)
		return s.mapped(parts, func(part any) any { return s.reversed(part.(string)) })
	}
	if separator == "" {
		fail("the separator is empty")
	}
	parts := []any{}
	for {
		s.charge(4, stepCost)
		at, size := 0, 0
		if separator == nil {
			text = strings.TrimLeftFunc(text, isSpace)
			if text == "" {
				return parts
			}
			at = strings.IndexFunc(text, isSpace)
		} else {
			at, size = strings.Index(text, mustString(separator)), len(mustString(separator))
		}
		if at < 0 || len(parts) == limit {
			return append(parts, text)
		}
		parts, text = append(parts, text[:at]), text[at+size:]
	}
}

func (s *state) reversed(text string) string {
	runes := s.runes(text)
	slices.Reverse(runes)
	return string(runes)
}

func (s *state) lines(text string) []any {
	lines := []any{}
	for text != "" {
		s.charge(4, stepCost)
		at := strings.IndexAny(text, "\n\r\v\f\x1c\x1d\x1e\u0085\u2028\u2029")
		if at < 0 {
			return append(lines, text)
		}
		_, size := utf8.DecodeRuneInString(text[at:])
		if strings.HasPrefix(text[at:], "\r\n") {
			size++
		}
		lines, text = append(lines, text[:at]), text[at+size:]
	}
	return lines
}

func (s *state) replace(text, old, with string, count int) string {
	s.charge(strings.Count(text, old), len(with)+1)
	return strings.Replace(text, old, with, count)
}

func (s *state) join(items []any, separator string, text func(any) string) string {
	return s.capture(func() {
		for i, item := range items {
			if i > 0 {
				s.write(separator)
			}
			s.write(text(item))
		}
	})
}
