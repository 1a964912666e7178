package jinja

import (
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

func (s *state) filter(name string, value any, a arguments) any {
	s.enter()
	defer s.leave()
	switch name {
	case "default", "d":
		args := a.bind(s, name, "default_value", "boolean")
		if _, missing := value.(undefined); missing || truth(given(args[1], false)) && !truth(value) {
			return given(args[0], "")
		}
		return value
	case "length", "count":
		return s.length(value)
	case "tojson":
		return s.toJSON(value, a)
	case "int", "float":
		return s.number(value, name, a.bind(s, name, "default")[0])
	case "abs":
		if s.compare("<", value, 0) {
			return s.operate("-", 0, value)
		}
		return value
	case "round":
		return round(value, mustInt(given(a.bind(s, name, "precision")[0], 0)))
	case "items", "dictsort":
		return s.dictFilter(name, value, a)
	case "string", "safe", "escape", "e", "trim", "lower", "upper", "capitalize", "title",
		"replace", "indent", "format":
		return s.textFilter(name, s.text(value), a)
	case "map", "select", "reject", "selectattr", "rejectattr":
		// These make nothing of a value that is false, such as None.
		if !truth(value) {
			return generator{}
		}
		if name == "map" {
			return s.mapFilter(s.items(value), a)
		}
		return s.selectFilter(name, s.items(value), a)
	case "reverse":
		if text, ok := value.(string); ok {
			return s.reversed(text)
		}
		return generator(sliceOf(s.items(value), []any{nil, nil, -1}))
	case "list", "first", "last", "join", "sum", "sort", "min", "max", "unique":
		return s.listFilter(name, s.items(value), a)
	}
	fail("the filter %.40s is not supported", name)
	return nil
}

func (s *state) number(value any, kind string, otherwise any) any {
	if _, missing := value.(undefined); missing {
		fail("%s is not a number", describe(value))
	}
	if n, ok := value.(int); ok && kind == "int" {
		return n
	}
	f, ok := asFloat(value)
	if text, isText := value.(string); isText {
		s.charge(len(text), 4)
		parsed, err := strconv.ParseFloat(strings.TrimFunc(text, isSpace), 64)
		f, ok = parsed, err == nil
	}
	switch {
	case !ok && kind == "int":
		return given(otherwise, 0)
	case !ok:
		return given(otherwise, 0.0)
	case kind == "float":
		return f
	case math.Abs(f) < 1<<53:
		return int(f)
	}
	fail("an integer of over 53 bits is not supported")
	return nil
}

func round(value any, digits int) any {
	if digits < 0 || digits > 300 {
		fail("rounding to %d digits is not supported", digits)
	}
	f, ok := value.(float64)
	if !ok {
		return mustInt(value)
	}
	f, _ = strconv.ParseFloat(strconv.FormatFloat(f, 'f', digits, 64), 64)
	return f
}

var titleWord = regexp.MustCompile(`[^-\s({\[<]+`)

func (s *state) textFilter(name, text string, a arguments) any {
	s.charge(len(text), 4)
	switch name {
	case "string":
		return text
	case "safe":
		return markup(text)
	case "escape", "e":
		return s.escape(text)
	case "trim":
		return s.strip(text, "strip", given(a.bind(s, name, "chars")[0], nil))
	case "title":
		return s.fill(titleWord, text, func(word string) string { return s.changeCase(word, "capitalize") })
	case "replace":
		args := a.bind(s, name, "old", "new", "count")
		return s.replace(text, s.text(args[0]), s.text(args[1]), mustInt(given(args[2], -1)))
	case "format":
		return s.percentFormat(text, a.positional)
	case "indent":
		args := a.bind(s, name, "width", "first", "blank")
		indent, lines := s.indentation(given(args[0], 4)), s.lines(text+"\n")
		for i, line := range lines {
			if i == 0 && truth(given(args[1], false)) || i > 0 && (line != "" || truth(given(args[2], false))) {
				lines[i] = s.concatenate(indent, line.(string))
			}
		}
		return s.join(lines, "\n", mustString)
	}
	return s.changeCase(text, name)
}

func (s *state) dictFilter(name string, value any, a arguments) any {
	if _, missing := value.(undefined); missing && name == "items" {
		return generator{}
	}
	d, ok := value.(*dict)
	if !ok {
		fail("%s is where %s needs a dict", describe(value), name)
	}
	if name == "items" {
		return generator(s.pairs(d))
	}
	args := a.bind(s, name, "case_sensitive", "by", "reverse")
	by := slices.Index([]string{"key", "value"}, mustString(given(args[1], "key")))
	return s.sorted(s.pairs(d), s.sortKey(by, args[0]), args[2])
}

func (s *state) mapped(items []any, f func(any) any) []any {
	s.charge(len(items), stepCost)
	results := make([]any, len(items))
	for i, item := range items {
		results[i] = unmarked(f(item))
	}
	return results
}

// follow returns the part of a value at a path such as "function.name", or the value if there is no path.
func (s *state) follow(value, path any) any {
	text, ok := path.(string)
	switch {
	case given(path, nil) == nil:
		return value
	case !ok:
		return s.item(value, path)
	}
	s.charge(len(text), stepCost)
	for key := range strings.SplitSeq(text, ".") {
		if index, err := strconv.Atoi(key); err == nil {
			value = s.item(value, index)
		} else {
			value = s.item(value, key)
		}
	}
	return value
}

func (s *state) mapFilter(items []any, a arguments) generator {
	if len(a.positional) > 0 {
		name := mustString(a.positional[0])
		a.positional = a.positional[1:]
		return s.mapped(items, func(item any) any { return s.filter(name, item, a) })
	}
	args := a.bind(s, "map", "attribute", "default")
	return s.mapped(items, func(item any) any {
		value := s.follow(item, args[0])
		if _, missing := value.(undefined); missing && given(args[1], nil) != nil {
			return args[1]
		}
		return value
	})
}

func (s *state) selectFilter(name string, items []any, a arguments) generator {
	var path any
	if strings.HasSuffix(name, "attr") {
		if len(a.positional) == 0 {
			fail("%s lacks the name of an attribute", name)
		}
		path, a.positional = a.positional[0], a.positional[1:]
	}
	passes := truth
	if len(a.positional) > 0 {
		test := mustString(a.positional[0])
		a.positional = a.positional[1:]
		passes = func(value any) bool { return s.test(test, value, a) }
	}
	return slices.DeleteFunc(slices.Clone(items), func(item any) bool {
		return passes(s.follow(item, path)) == strings.HasPrefix(name, "reject")
	})
}

func (s *state) sortKey(path, caseSensitive any) func(any) any {
	return func(item any) any {
		key := s.follow(item, path)
		if text, ok := key.(string); ok && !truth(given(caseSensitive, false)) {
			return s.textFilter("lower", text, arguments{})
		}
		return key
	}
}

func (s *state) sorted(items []any, key func(any) any, reverse any) []any {
	return slices.SortedStableFunc(slices.Values(items), func(a, b any) int {
		if truth(given(reverse, false)) {
			a, b = b, a
		}
		return s.order(key(a), key(b))
	})
}

func (s *state) listFilter(name string, items []any, a arguments) any {
	switch name {
	case "list":
		return items
	case "first":
		return s.item(items, 0)
	case "last":
		return s.item(items, -1)
	case "join":
		args := a.bind(s, name, "d", "attribute")
		text := func(item any) string { return s.text(s.follow(item, args[1])) }
		return s.join(items, s.text(given(args[0], "")), text)
	case "sum":
		args := a.bind(s, name, "attribute", "start")
		sum := given(args[1], 0)
		for _, item := range items {
			sum = s.operate("+", sum, s.follow(item, args[0]))
		}
		return sum
	case "sort":
		args := a.bind(s, name, "reverse", "case_sensitive", "attribute")
		return s.sorted(items, s.sortKey(args[2], args[1]), args[0])
	}
	args := a.bind(s, name, "case_sensitive", "attribute")
	key := s.sortKey(args[1], args[0])
	if name != "unique" {
		return s.item(s.sorted(items, key, name == "max"), 0)
	}
	seen := s.newDict()
	return generator(slices.DeleteFunc(slices.Clone(items), func(item any) bool {
		before := len(seen.keys)
		s.put(seen, key(item), nil)
		return len(seen.keys) == before
	}))
}

var comparisons = map[string]string{
	"==": "==", "eq": "==", "equalto": "==", "!=": "!=", "ne": "!=", "in": "in",
	"<": "<", "lt": "<", "lessthan": "<", "<=": "<=", "le": "<=",
	">": ">", "gt": ">", "greaterthan": ">", ">=": ">=", "ge": ">=",
}

func isA[T any](value any) bool {
	_, ok := value.(T)
	return ok
}

// test is "value is name".
func (s *state) test(name string, value any, a arguments) bool {
	other := a.bind(s, name, "")[0]
	if operator, ok := comparisons[name]; ok {
		return s.compare(operator, value, other)
	}
	_, isSequence := asSequence(value)
	isSequence = isSequence || isA[string](value) || isA[*dict](value) || isA[undefined](value)
	switch name {
	case "defined", "undefined":
		return isA[undefined](value) == (name == "undefined")
	case "none":
		return value == nil
	case "true", "false":
		return value == (name == "true")
	case "boolean":
		return isA[bool](value)
	case "integer":
		return isA[int](value) || isA[hugeInteger](value)
	case "float":
		return isA[float64](value)
	case "number":
		_, ok := asFloat(value)
		return ok || isA[hugeInteger](value)
	case "string":
		return isA[string](value)
	case "mapping":
		return isA[*dict](value)
	case "sequence":
		return isSequence
	case "iterable":
		return isSequence || isA[generator](value)
	case "callable":
		return isA[function](value) || isA[undefined](value)
	case "odd", "even":
		return s.equal(s.operate("%", value, 2), name == "odd")
	case "divisibleby":
		return s.equal(s.operate("%", value, other), 0)
	case "sameas":
		if other == nil || isA[bool](other) || isA[*dict](other) {
			return value == other
		}
	}
	fail("the test %.40s is not supported", name)
	return false
}
