package table

import (
	"iter"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// clean gives one spelling to texts that look the same: accents are composed,
// and any run of spaces or line breaks is one space.
func clean(s string) string {
	if isPlain(s) {
		return s
	}
	return strings.Join(strings.Fields(norm.NFC.String(s)), " ")
}

// isPlain reports printable ASCII with single spaces inside it, as most text is.
func isPlain(s string) bool {
	for i := range len(s) {
		if c := s[i]; c < ' ' || c > '~' || c == ' ' && (i == 0 || i == len(s)-1 || s[i-1] == ' ') {
			return false
		}
	}
	return true
}

// Words yields a text's words in lower case: its runs of letters and digits, and each
// symbol, such as an emoji, and each character of a script that has no spaces. Models
// keep hashes of them, so this may never give another result.
func Words(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		if !isPlain(text) {
			text = strings.ToUpper(norm.NFKC.String(text))
		}
		text = strings.ToLower(text)
		start := -1
		for at, r := range text + " " {
			alone := r > unicode.MaxASCII &&
				unicode.In(r, unicode.So, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Thai)
			inWord := !alone && (unicode.IsLetter(r) || unicode.IsDigit(r) || unicode.IsMark(r))
			if inWord && start < 0 {
				start = at
			} else if !inWord && start >= 0 {
				if !yield(text[start:at]) {
					return
				}
				start = -1
			}
			if alone && !yield(string(r)) {
				return
			}
		}
	}
}

// Key returns what is left of a name without its letter case, spaces, the marks that
// stand for spaces, and single quotes around it. Names with one key probably mean the same.
func Key(name string) string {
	if last := len(name) - 1; last > 1 && name[0] == '\'' && name[last] == '\'' {
		name = name[1:last]
	}
	return strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || r == '_' || r == '-' || r == '.' {
			return -1
		}
		return unicode.ToLower(unicode.ToUpper(r))
	}, norm.NFKC.String(name))
}

// Fold returns a value without its letter case and its spaces, except those that
// keep digits apart.
func Fold(value string) string {
	if !isPlain(value) {
		value = strings.ToUpper(norm.NFKC.String(value))
	}
	folded := make([]byte, 0, len(value))
	for word := range strings.FieldsSeq(strings.ToLower(value)) {
		if len(folded) > 0 && isDigit(folded[len(folded)-1]) && isDigit(word[0]) {
			folded = append(folded, ' ')
		}
		folded = append(folded, word...)
	}
	return string(folded)
}

// Identity returns what tells a value from others: itself, except that
// spreadsheets change the letter case of true and false.
func Identity(value string) string {
	for _, truth := range [...]string{"true", "false"} {
		if strings.EqualFold(value, truth) {
			return truth
		}
	}
	return value
}

// isMissing reports a cell that holds no value, in any column.
func isMissing(cell string) bool {
	switch cell {
	case "", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", `\N`:
		return true
	}
	return false
}

// isBlank reports a cell that holds no value if it stands among numbers. Among
// words it is a word: "None" and "Na" are categories.
func isBlank(cell string) bool {
	if cell == "" || len(cell) > len("missing") || strings.IndexByte("nNmM?-.\xe2", cell[0]) < 0 {
		return false
	}
	for _, name := range [...]string{"na", "n/a", "n.a.", "nan", "-nan", "null", "none", "missing", "?", "-", "--", ".",
		"–", "—"} {
		if strings.EqualFold(cell, name) {
			return true
		}
	}
	return false
}
