package table

import (
	"math"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/width"
)

// kind is what a cell holds.
type kind uint8

const (
	missing kind = iota
	blank        // missing among numbers, and otherwise a word
	word
	whole   // a number with neither point nor comma: 12, 1 234, 1e3
	point   // one that needs a decimal point: 1.5, 1,234.5, 1,234,567
	comma   // one that needs a decimal comma: 1,5 or 1.234,5
	dotted  // 1.234, which is ambiguous
	commaed // 1,234, likewise
	kindCount
)

func (k kind) isNumber() bool { return k >= whole }

func classify(cell string) kind {
	if _, mark, decimals := plainNumber(cell); decimals >= 0 && decimals != 3 {
		switch mark {
		case '.':
			return point
		case ',':
			return comma
		}
		return whole
	}
	if k := numberKind(cell); k != word {
		return k
	}
	switch {
	case isMissing(cell):
		return missing
	case isBlank(cell):
		return blank
	}
	if bare := undress(cell); bare != cell {
		return numberKind(bare)
	}
	return word
}

// plainNumber is the quick way through most cells. It reads a minus sign and up
// to 15 digits, which a float64 holds exactly, with at most one mark among them.
// decimals counts the digits after the mark, and is -1 for any other text.
func plainNumber(s string) (digits int64, mark byte, decimals int) {
	s, negative := strings.CutPrefix(s, "-")
	if s == "" || len(s) > 15 {
		return 0, 0, -1
	}
	for i := range len(s) {
		switch c := s[i]; {
		case isDigit(c):
			digits = 10*digits + int64(c-'0')
		case (c == '.' || c == ',') && mark == 0 && len(s) > 1:
			mark, decimals = c, len(s)-1-i
		default:
			return 0, 0, -1
		}
	}
	if negative {
		digits = -digits
	}
	return digits, mark, decimals
}

func isDigit(b byte) bool { return b-'0' < 10 }

func isDigits(s string) bool {
	for i := range len(s) {
		if !isDigit(s[i]) {
			return false
		}
	}
	return s != ""
}

func unsigned(s string) string {
	if s != "" && (s[0] == '-' || s[0] == '+') {
		return s[1:]
	}
	return s
}

// numberKind classifies a sign, digits and their separators, and an exponent.
func numberKind(s string) kind {
	s = unsigned(s)
	if s == "" || !isDigit(s[0]) && s[0] != '.' && s[0] != ',' {
		return word
	}
	exponent := false
	for i := len(s) - 1; i > 0 && i >= len(s)-6; i-- {
		if s[i]|0x20 == 'e' {
			if !isDigits(unsigned(s[i+1:])) {
				return word
			}
			s, exponent = s[:i], true
			break
		}
	}
	switch p, c := isDecimal(s, '.', ','), isDecimal(s, ',', '.'); {
	case p && c && strings.Contains(s, "."):
		if exponent {
			return point
		}
		return dotted
	case p && c && strings.Contains(s, ","):
		if exponent {
			return comma
		}
		return commaed
	case p && c:
		return whole
	case p:
		return point
	case c:
		return comma
	}
	return word
}

// isDecimal reports whether s is a number with this decimal mark, whose
// thousands may be set off by group, spaces or apostrophes.
func isDecimal(s string, mark, group byte) bool {
	if i := strings.IndexByte(s, mark); i >= 0 {
		fraction := s[i+1:]
		s = s[:i]
		if s == "" || fraction != "" && !isDigits(fraction) {
			return s == "" && isDigits(fraction)
		}
	}
	first := 0
	for first < len(s) && isDigit(s[first]) {
		first++
	}
	if first == len(s) {
		return first > 0
	}
	separator := s[first]
	if first == 0 || first > 3 || s[0] == '0' || separator != group && separator != ' ' && separator != '\'' {
		return false
	}
	for s = s[first:]; len(s) >= 4 && s[0] == separator; {
		switch {
		case isDigits(s[1:4]):
			s = s[4:]
		case separator == ',' && isDigits(s[1:3]) && s[3] == ',': // lakhs: 12,34,567
			s = s[3:]
		default:
			return false
		}
	}
	return s == ""
}

// undress turns what a spreadsheet shows into a plain number: it drops a
// currency sign, and rewrites percentages, the minus signs of typesetters and
// accountants, wide digits and thin spaces. Other text stays a word.
func undress(s string) string {
	plain := true
	for i := range len(s) {
		if c := s[i] | 0x20; c >= 'a' && c <= 'z' && c != 'e' {
			return asSeconds(s)
		}
		plain = plain && s[i] < utf8.RuneSelf
	}
	if !plain {
		s = strings.Map(func(r rune) rune {
			switch {
			case r == '−' || r == '–':
				return '-'
			case r == '’':
				return '\''
			case unicode.IsSpace(r):
				return ' '
			}
			return r
		}, width.Fold.String(s))
	}
	sign := ""
	switch n := len(s); {
	case n > 2 && s[0] == '(' && s[n-1] == ')':
		sign, s = "-", s[1:n-1]
	case n > 1 && s[0] == '-':
		sign, s = "-", s[1:]
	case n > 1 && s[n-1] == '-':
		sign, s = "-", s[:n-1]
	}
	s = strings.TrimFunc(s, func(r rune) bool { return r == ' ' || unicode.Is(unicode.Sc, r) })
	if rest, ok := strings.CutSuffix(s, "%"); ok {
		s = strings.TrimRight(rest, " ") + "e-2"
	}
	return sign + s
}

// duration is how pandas and Python write one: 1 days 02:30:00, -1 days +23:00:00 or 1 day, 2:30:00.5.
var duration = regexp.MustCompile(`\A(-?\d{1,6}) days?,? \+?(\d\d?):(\d\d):(\d\d(?:\.\d+)?)\z`)

// asSeconds rewrites a duration as a number with no decimal mark, and returns other text as it is.
func asSeconds(s string) string {
	if !isDigit(s[len(s)-1]) || !strings.Contains(s, " day") {
		return s
	}
	parts := duration.FindStringSubmatch(s)
	if parts == nil {
		return s
	}
	var seconds float64
	for i, unit := range [...]float64{secondsPerDay, 3600, 60, 1} {
		seconds += float64(unit * value(parts[i+1], false))
	}
	return strconv.FormatFloat(seconds*1e6, 'f', 0, 64) + "e-6"
}

// value returns the number in a cell, which classify has found to be one. It is
// infinite if the number is out of range.
func value(cell string, decimalComma bool) float64 {
	if digits, mark, decimals := plainNumber(cell); decimals >= 0 && (mark == ',') == decimalComma {
		return float64(digits) / math.Pow10(decimals) // both exact, so rounded once
	}
	if numberKind(cell) == word {
		cell = undress(cell)
	}
	mark := byte('.')
	if decimalComma {
		mark = ','
	}
	plain := make([]byte, 0, 32)
	for i := range len(cell) {
		switch c := cell[i]; c {
		case mark:
			plain = append(plain, '.')
		case '.', ',', ' ', '\'':
		default:
			plain = append(plain, c)
		}
	}
	v, _ := strconv.ParseFloat(string(plain), 64)
	if v == 0 {
		return 0 // not -0, which a spreadsheet would not keep
	}
	return v
}

// unitOf returns the text that follows the number in a cell, as in "39.1 mm".
func unitOf(cell string) (unit string, ok bool) {
	end := strings.LastIndexAny(cell, "0123456789") + 1
	if before, after, found := strings.Cut(cell, " "); found && classify(before).isNumber() && classify(after) == word {
		return after, true
	}
	if end == 0 || end == len(cell) || !classify(cell[:end]).isNumber() {
		return "", false
	}
	return trim(cell[end:]), true
}
