package jinja

import (
	"cmp"
	"math"
	"slices"
	"strings"
)

var escapeHTML = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", `"`, "&#34;", "'", "&#39;")

func (s *state) escape(value any) markup {
	if m, ok := value.(markup); ok {
		return m
	}
	text := s.text(value)
	s.charge(len(text), 5)
	return markup(escapeHTML.Replace(text))
}

func (s *state) operate(operator string, markedLeft, markedRight any) any {
	left, right := unmarked(markedLeft), unmarked(markedRight)
	x, leftIsNumber := asFloat(left)
	y, rightIsNumber := asFloat(right)
	a, leftIsText := left.(string)
	b, rightIsText := right.(string)
	items, leftIsSequence := asSequence(left)
	more, _ := asSequence(right)
	switch {
	case operator == "~":
		return s.concatenate(s.text(left), s.text(right))
	case leftIsNumber && rightIsNumber:
		m, leftIsInt := asInt(left)
		n, rightIsInt := asInt(right)
		f := arithmetic(operator, x, y)
		if !leftIsInt || !rightIsInt || operator == "/" || operator == "**" && n < 0 {
			return f
		}
		if max(math.Abs(f), math.Abs(float64(m)), math.Abs(float64(n))) >= 1<<53 {
			fail("arithmetic on integers of over 53 bits is not supported")
		}
		return int(f)
	case operator == "+" && leftIsText && rightIsText:
		_, leftIsMarked := markedLeft.(markup)
		_, rightIsMarked := markedRight.(markup)
		if leftIsMarked || rightIsMarked {
			return markup(s.concatenate(string(s.escape(markedLeft)), string(s.escape(markedRight))))
		}
		return s.concatenate(a, b)
	case operator == "+" && leftIsSequence && describe(left) == describe(right):
		s.charge(len(items)+len(more), stepCost)
		return sameKind(left, slices.Concat(items, more))
	case operator == "*" && leftIsNumber:
		return s.repeat(right, mustInt(left))
	case operator == "*" && rightIsNumber:
		return s.repeat(left, mustInt(right))
	case operator == "%" && leftIsText:
		if values, ok := right.(tuple); ok {
			return s.percentFormat(a, values)
		}
		return s.percentFormat(a, []any{right})
	}
	fail("%s %s %s has no meaning", describe(left), operator, describe(right))
	return nil
}

func (s *state) concatenate(a, b string) string {
	s.charge(len(a)+len(b), 1)
	return a + b
}

func (s *state) repeat(value any, times int) any {
	times = max(times, 0)
	if text, ok := value.(string); ok {
		s.charge(times, len(text))
		return strings.Repeat(text, times)
	}
	items, ok := asSequence(value)
	if !ok {
		fail("%s cannot be repeated", describe(value))
	}
	s.charge(times, len(items)*stepCost)
	return sameKind(value, slices.Repeat(items, times))
}

func arithmetic(operator string, x, y float64) float64 {
	switch operator {
	case "+":
		return x + y
	case "-":
		return x - y
	case "*":
		return x * y
	case "**":
		return math.Pow(x, y)
	}
	if y == 0 {
		fail("it divides by zero")
	}
	// Python's remainder has the sign of the divisor.
	remainder := math.Mod(x, y)
	if remainder != 0 && remainder < 0 != (y < 0) {
		remainder += y
	}
	switch operator {
	case "%":
		return remainder
	case "//":
		return math.Round((x - remainder) / y)
	}
	return x / y
}

func (s *state) compare(operator string, a, b any) bool {
	switch operator {
	case "==":
		return s.equal(a, b)
	case "!=":
		return !s.equal(a, b)
	case "in":
		return s.contains(b, a)
	case "not in":
		return !s.contains(b, a)
	}
	order := s.order(a, b)
	return order < 0 && operator[0] == '<' || order > 0 && operator[0] == '>' || order == 0 && len(operator) == 2
}

func (s *state) contains(container, value any) bool {
	switch container := container.(type) {
	case string:
		s.charge(len(container), 1)
		return strings.Contains(container, mustString(value))
	case *dict:
		_, ok := s.get(container, value)
		return ok
	}
	return slices.ContainsFunc(s.items(container), func(item any) bool { return s.equal(item, value) })
}

func (s *state) equal(a, b any) bool {
	s.enter()
	defer s.leave()
	if x, ok := asFloat(a); ok {
		y, ok := asFloat(b)
		return ok && x == y
	}
	switch a := a.(type) {
	case string:
		b, ok := b.(string)
		s.charge(min(len(a), len(b)), 1)
		return ok && a == b
	case undefined:
		_, ok := b.(undefined)
		return ok
	case []any:
		b, ok := b.([]any)
		return ok && slices.EqualFunc(a, b, s.equal)
	case tuple:
		b, ok := b.(tuple)
		return ok && slices.EqualFunc(a, b, s.equal)
	case *dict:
		b, ok := b.(*dict)
		return ok && len(a.keys) == len(b.keys) && !slices.ContainsFunc(a.keys, func(key any) bool {
			other, ok := s.get(b, key)
			return !ok || !s.equal(a.values[key], other)
		})
	case generator, function:
		return false
	}
	return a == b
}

func (s *state) order(a, b any) int {
	s.enter()
	defer s.leave()
	if kind := describe(a); kind == describe(b) {
		if x, ok := asFloat(a); ok {
			y, _ := asFloat(b)
			return cmp.Compare(x, y)
		}
		if x, ok := a.(string); ok {
			s.charge(len(x), 1)
			return cmp.Compare(x, s.text(b))
		}
		if x, ok := asSequence(a); ok {
			y, _ := asSequence(b)
			return slices.CompareFunc(x, y, s.order)
		}
	}
	fail("%s and %s have no order", describe(a), describe(b))
	return 0
}
