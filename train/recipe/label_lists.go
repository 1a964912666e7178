package recipe

import (
	"encoding/json"
	"regexp"
	"strconv"
	"strings"
)

var (
	// bracketed matches a list, a tuple or a set, but not names such as "(a) late; rude (very)".
	bracketed = regexp.MustCompile(`(?s)^(?:\[(\s*["'].*|[^\]]*)\]|\((\s*["'].*|[^)]*)\)|\{(\s*["'].*|[^}]*)\})$`)
	// listItem matches a name in either kind of quotes, after which NumPy puts only a space, or one with none.
	listItem = regexp.MustCompile(`(?s)(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)')(?:[,;|\s]|$)|([^,;|\s][^,;|]*)`)
	// spacedNumbers matches numbers as NumPy prints them.
	spacedNumbers = regexp.MustCompile(`^(?:(?:\d+(?:\.\d*)?|True|False)(?:\s+|$))+$`)
	escaped       = regexp.MustCompile(`(?s)(?:\\u[[:xdigit:]]{4})+|\\x[[:xdigit:]]{2}|\\.`)
)

// listed returns the names in a cell such as "a, b" or "a|b", or in a list as JSON, Python, NumPy or SQL prints it.
func listed(cell string) (names []string) {
	cell = strings.TrimSpace(cell)
	if bracketed.MatchString(cell) {
		cell = strings.TrimSpace(cell[1 : len(cell)-1])
	}
	if spacedNumbers.MatchString(cell) {
		return strings.Fields(cell)
	}
	for _, item := range listItem.FindAllStringSubmatch(cell, -1) {
		name := strings.TrimSpace(escaped.ReplaceAllStringFunc(item[1]+item[2], unescape) + item[3])
		if name != "" {
			names = append(names, name)
		}
	}
	return names
}

// unescape reads an escape of JSON, in which a character may take two, or of Python.
func unescape(escape string) (text string) {
	if json.Unmarshal([]byte(`"`+escape+`"`), &text) == nil {
		return text
	}
	if r, _, _, err := strconv.UnquoteChar(escape, '\''); err == nil {
		return string(r)
	}
	return escape
}
