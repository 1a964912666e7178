// Package message formats the parts of errors that come from outside. It makes a user's text
// harmless, and keeps lists of ranks or tasks short when there are thousands.
package message

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

// Quote returns text from a user's file for a message: quoted, with whatever
// does not print escaped, and cut short if it is long.
func Quote(s string) string {
	const most = 60
	if len(s) <= most {
		return strconv.Quote(s)
	}
	cut := most
	for cut > most-utf8.UTFMax && !utf8.RuneStart(s[cut]) {
		cut--
	}
	return strconv.Quote(s[:cut]) + "..."
}

// QuoteList returns names for a message, quoted and separated by commas. A long
// list is cut short.
func QuoteList(names []string) string {
	const most = 40
	var quoted []string
	for _, name := range names[:min(len(names), most)] {
		quoted = append(quoted, Quote(name))
	}
	if len(names) > most {
		quoted = append(quoted, "and "+strconv.Itoa(len(names)-most)+" more")
	}
	return strings.Join(quoted, ", ")
}

// Printable returns s with whatever does not print escaped, and no quotes.
func Printable(s string) string {
	var b strings.Builder
	for len(s) > 0 {
		r, n := utf8.DecodeRuneInString(s)
		if strconv.IsPrint(r) && (r != utf8.RuneError || n > 1) {
			b.WriteString(s[:n])
		} else {
			quoted := strconv.Quote(s[:n])
			b.WriteString(quoted[1 : len(quoted)-1])
		}
		s = s[n:]
	}
	return b.String()
}
