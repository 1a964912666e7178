package jinja

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

// text is Python's str.
func (s *state) text(value any) string {
	switch value := unmarked(value).(type) {
	case string:
		return value
	case undefined:
		return ""
	}
	return s.capture(func() { s.writeRepr(value) })
}

func (s *state) writeRepr(value any) {
	s.enter()
	defer s.leave()
	all := func(opening string, items []any, closing string, write func(any)) {
		s.write(opening)
		for i, item := range items {
			if i > 0 {
				s.write(", ")
			}
			write(item)
		}
		s.write(closing)
	}
	switch value := value.(type) {
	case nil:
		s.write("None")
	case undefined:
		s.write("Undefined")
	case bool:
		s.write(map[bool]string{true: "True", false: "False"}[value])
	case int:
		s.write(strconv.Itoa(value))
	case hugeInteger:
		s.write(string(value))
	case float64:
		s.write(formatFloat(value))
	case string:
		s.writeQuoted(value)
	case []any:
		all("[", value, "]", s.writeRepr)
	case tuple:
		if len(value) == 1 {
			all("(", value, ",)", s.writeRepr)
		} else {
			all("(", value, ")", s.writeRepr)
		}
	case *dict:
		all("{", value.keys, "}", func(key any) {
			s.writeRepr(key)
			s.write(": ")
			s.writeRepr(value.values[key])
		})
	default:
		fail("printing %s is not supported", describe(value))
	}
}

func formatFloat(f float64) string {
	switch size := math.Abs(f); {
	case math.IsNaN(f) || math.IsInf(f, 0):
		return strings.ToLower(strings.TrimPrefix(fmt.Sprint(f), "+"))
	case size != 0 && (size < 1e-4 || size >= 1e16):
		return strconv.FormatFloat(f, 'e', -1, 64)
	case f == math.Trunc(f):
		return strconv.FormatFloat(f, 'f', 1, 64)
	}
	return strconv.FormatFloat(f, 'f', -1, 64)
}

func (s *state) writeQuoted(text string) {
	quote := "'"
	if strings.Contains(text, "'") && !strings.Contains(text, `"`) {
		quote = `"`
	}
	s.write(quote)
	for _, c := range text {
		switch i := strings.IndexRune("\\\n\r\t"+quote, c); {
		case i >= 0:
			s.write(`\` + (`\nrt` + quote)[i:i+1])
		case unicode.IsPrint(c):
			s.write(string(c))
		case c < 0x100:
			s.write(fmt.Sprintf(`\x%02x`, c))
		case c < 0x10000:
			s.write(fmt.Sprintf(`\u%04x`, c))
		default:
			s.write(fmt.Sprintf(`\U%08x`, c))
		}
	}
	s.write(quote)
}

var (
	percentField = regexp.MustCompile(`(?s)%-?.?`)
	braceField   = regexp.MustCompile(`\{\{|\}\}|\{\w*\}|[{}]`)
)

// fill replaces each field of a format.
func (s *state) fill(fields *regexp.Regexp, format string, value func(field string) string) string {
	s.charge(len(format), stepCost)
	return fields.ReplaceAllStringFunc(format, func(field string) string {
		text := value(field)
		s.charge(len(text), 4)
		return text
	})
}

func (s *state) percentFormat(format string, values []any) string {
	text := s.fill(percentField, format, func(field string) string {
		if field == "%%" {
			return "%"
		}
		if len(values) == 0 {
			fail("a format has more fields than values")
		}
		value := values[0]
		values = values[1:]
		if field == "%d" {
			return strconv.Itoa(mustInt(value))
		}
		if field != "%s" {
			fail("the format %q is not supported", field)
		}
		return s.text(value)
	})
	if len(values) > 0 {
		fail("a format has more values than fields")
	}
	return text
}

func (s *state) braceFormat(format string, a arguments) string {
	values, next := map[string]any{}, 0
	for i, value := range a.positional {
		values[strconv.Itoa(i)] = value
	}
	for i, name := range a.names {
		values[name] = a.named[i]
	}
	return s.fill(braceField, format, func(field string) string {
		key := strings.Trim(field, "{}")
		switch field {
		case "{{", "}}":
			return field[:1]
		case "{}":
			key = strconv.Itoa(next)
			next++
		}
		value, ok := values[key]
		if !ok {
			fail("the format %.40q is not supported, or lacks a value", format)
		}
		return s.text(value)
	})
}

var timeLayouts = map[string]string{
	"%Y": "2006", "%y": "06", "%m": "01", "%-m": "1", "%B": "January", "%b": "Jan", "%d": "02", "%-d": "2",
	"%e": "_2", "%j": "002", "%A": "Monday", "%a": "Mon", "%H": "15", "%I": "03", "%-I": "3", "%p": "PM",
	"%M": "04", "%S": "05", "%F": "2006-01-02", "%T": "15:04:05", "%%": "%",
	// The time that transformers formats has no zone.
	"%Z": "", "%z": "",
}

func (s *state) formatTime(format string) string {
	return s.fill(percentField, format, func(field string) string {
		layout, ok := timeLayouts[field]
		if !ok {
			fail("the format %q of a time is not supported", field)
		}
		return s.now.Format(layout)
	})
}
