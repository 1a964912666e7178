package jinja

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode/utf16"
)

// parseJSON keeps the order of keys, and tells integers from floats, as Python does.
func (s *state) parseJSON(data []byte) any {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return s.parseValue(decoder)
}

func (s *state) parseValue(decoder *json.Decoder) any {
	s.enter()
	defer s.leave()
	next := func() json.Token {
		token, err := decoder.Token()
		if err != nil {
			fail("the variables are not JSON: %v", err)
		}
		return token
	}
	token := next()
	switch token {
	case json.Delim('['):
		items := []any{}
		for decoder.More() {
			items = append(items, s.parseValue(decoder))
		}
		next()
		return items
	case json.Delim('{'):
		d := s.newDict()
		for decoder.More() {
			s.put(d, next(), s.parseValue(decoder))
		}
		next()
		return d
	}
	if number, ok := token.(json.Number); ok {
		return parseNumber(string(number))
	}
	return token
}

// A jsonWriter is Python's json.dumps.
type jsonWriter struct {
	*state
	ascii, sorted, indented bool
	indent, comma, colon    string
}

func (s *state) toJSON(value any, a arguments) any {
	args := a.bind(s, "tojson", "ensure_ascii", "indent", "separators", "sort_keys")
	w := jsonWriter{state: s, comma: ", ", colon: ": "}
	w.ascii, w.sorted = truth(given(args[0], false)), truth(given(args[3], false))
	if indent := given(args[1], nil); indent != nil {
		w.indented, w.indent, w.comma = true, s.indentation(indent), ","
	}
	if separators := given(args[2], nil); separators != nil {
		w.comma, w.colon = mustString(s.item(separators, 0)), mustString(s.item(separators, 1))
	}
	return s.capture(func() { w.value(value, 0) })
}

// indentation takes a string, or a number of spaces.
func (s *state) indentation(width any) string {
	if text, ok := width.(string); ok {
		return text
	}
	return s.repeat(" ", mustInt(width)).(string)
}

func (w jsonWriter) value(value any, level int) {
	w.enter()
	defer w.leave()
	items, isSequence := asSequence(value)
	switch value := value.(type) {
	case nil:
		w.write("null")
	case bool:
		w.write(fmt.Sprint(value))
	case int, hugeInteger, float64:
		w.write(strings.Replace(strings.Replace(w.text(value), "inf", "Infinity", 1), "nan", "NaN", 1))
	case string:
		w.quoted(value)
	case *dict:
		keys := value.keys
		if w.sorted {
			keys = slices.SortedFunc(slices.Values(keys), w.order)
		}
		w.all("{}", keys, level, func(key any) {
			name, ok := key.(string)
			if !ok {
				name = w.capture(func() { w.value(key, 0) })
			}
			w.quoted(name)
			w.write(w.colon)
			w.value(value.values[key], level+1)
		})
	default:
		if !isSequence {
			fail("%s cannot be written as JSON", describe(value))
		}
		w.all("[]", items, level, func(item any) { w.value(item, level+1) })
	}
}

func (w jsonWriter) all(brackets string, items []any, level int, write func(any)) {
	newLine := func(level int) {
		if w.indented && len(items) > 0 {
			w.write("\n" + w.repeat(w.indent, level).(string))
		}
	}
	w.write(brackets[:1])
	for i, item := range items {
		if i > 0 {
			w.write(w.comma)
		}
		newLine(level + 1)
		write(item)
	}
	newLine(level)
	w.write(brackets[1:])
}

func (w jsonWriter) quoted(text string) {
	w.write(`"`)
	for _, c := range text {
		switch i := strings.IndexRune("\"\\\n\r\t\b\f", c); {
		case i >= 0:
			w.write(`\` + `"\nrtbf`[i:i+1])
		case c < ' ' || w.ascii && c > '~':
			for _, unit := range utf16.AppendRune(nil, c) {
				w.write(fmt.Sprintf(`\u%04x`, unit))
			}
		default:
			w.write(string(c))
		}
	}
	w.write(`"`)
}
