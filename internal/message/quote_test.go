package message

import (
	"strings"
	"testing"
)

func TestQuoting(t *testing.T) {
	for got, want := range map[string]string{
		Printable("é \"a\"\x1b[2J\u009b\u202e\xff\n"): `é "a"\x1b[2J\u009b\u202e\xff\n`,
		Quote("x" + strings.Repeat("é", 100)):         `"x` + strings.Repeat("é", 29) + `"...`,
		QuoteList(make([]string, 42)):                 strings.Repeat(`"", `, 40) + "and 2 more",
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
