package terminal

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/pdev/pdev/internal/message"
)

// EscapeJSON returns a line of JSON with the same meaning, in which everything
// prints. Encoders leave DEL, the C1 controls and the direction overrides as they are.
func EscapeJSON(line []byte) []byte {
	escaped := make([]byte, 0, len(line)+1)
	for _, r := range string(line) {
		if strconv.IsPrint(r) {
			escaped = utf8.AppendRune(escaped, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			escaped = fmt.Appendf(escaped, `\u%04x`, unit)
		}
	}
	return escaped
}

// Prose returns a user's text with its lines and tabs, and all else that does not print escaped.
func Prose(text string) string {
	var b strings.Builder
	text = strings.ReplaceAll(text, "\r\n", "\n")
	for {
		i := strings.IndexAny(text, "\n\t")
		if i < 0 {
			return b.String() + message.Printable(text)
		}
		b.WriteString(message.Printable(text[:i]) + text[i:i+1])
		text = text[i+1:]
	}
}

// Count returns n with its thousands separated, as in 61,000.
func Count(n int) string { return humanize.Comma(int64(n)) }

// Plural returns a count with its noun, as in "1 device" or "2 devices".
func Plural(n int, noun string) string { return Count(n) + " " + english.PluralWord(n, noun, "") }

// Bytes returns a size in powers of ten, as in 1.5 MB.
func Bytes(n int64) string { return humanize.Bytes(uint64(n)) }

// Ranges returns ascending numbers with their runs joined, as in 0-3,8.
func Ranges(numbers []int) string {
	var runs []string
	for len(numbers) > 0 {
		n := 1
		for n < len(numbers) && numbers[n] == numbers[0]+n {
			n++
		}
		run := strconv.Itoa(numbers[0])
		if n > 1 {
			run += "-" + strconv.Itoa(numbers[n-1])
		}
		runs, numbers = append(runs, run), numbers[n:]
	}
	return strings.Join(runs, ",")
}

// Number returns a loss or a score in a few characters, whatever its magnitude.
func Number(x float64) string {
	if size := math.Abs(x); size != 0 && (size < 1e-3 || size >= 9999) {
		return fmt.Sprintf("%.1e", x)
	}
	return fmt.Sprintf("%.4f", x)
}
