package format

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// ValidText returns a name as UTF-8, which JSON needs. Any other byte is spelled as in \xe9,
// so that different names stay different.
func ValidText(name string) string {
	if utf8.ValidString(name) {
		return name
	}
	var b strings.Builder
	for name != "" {
		r, n := utf8.DecodeRuneInString(name)
		if r == utf8.RuneError && n == 1 {
			fmt.Fprintf(&b, `\x%02x`, name[0])
		} else {
			b.WriteString(name[:n])
		}
		name = name[n:]
	}
	return b.String()
}
