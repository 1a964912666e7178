package recipe

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/pdev/pdev/internal/testing/expect"
)

func TestListsOfClassesAreReadAsTheyWerePrinted(t *testing.T) {
	for cell, want := range map[string][]string{
		``: nil, `[]`: nil, `[""]`: nil, `a, b c;d|e`: {"a", "b c", "d", "e"},
		`["Food, drink","b"]`:           {"Food, drink", "b"},
		`["caf\u00e9", "\ud83d\ude00"]`: {"café", "😀"},
		`['a|b', "kids'", 'it\'s']`:     {"a|b", "kids'", "it's"},
		"['a' 'b c'\n 'd]']":            {"a", "b c", "d]"},
		`[ 8 20]`:                       {"8", "20"},
		`('a',)`:                        {"a"},
		`{a,"b, c"}`:                    {"a", "b, c"},
		`'90s, '80s, 10 cents`:          {"'90s", "'80s", "10 cents"},
		`(a) late; rude (very)`:         {"(a) late", "rude (very)"},
	} {
		if got := listed(cell); !slices.Equal(got, want) {
			t.Errorf("%s lists %q, want %q", cell, got, want)
		}
	}
}

func TestANumberForEachClassIsNotTakenForAList(t *testing.T) {
	columns, outputs := []string{"tags"}, []string{"0", "1", "2"}
	for _, cell := range []string{"[0, 1, 0]", "[1.0, 1.0]", "[0. 0. 1.]", "[False  True False]", "0;0;1"} {
		_, err := targetsOf([]string{cell}, columns, outputs)
		expect.Error(t, err, "a number for each class")
	}
	if got := expect.Must(targetsOf([]string{"[0, 1]"}, columns, outputs)); !slices.Equal(got, []float32{1, 1, 0}) {
		t.Errorf("got %v", got)
	}
}

func FuzzListed(f *testing.F) {
	f.Add(`a", 'b`, `\]`)
	f.Fuzz(func(t *testing.T, a, b string) {
		listed(a)
		want := []string{strings.TrimSpace(a), strings.TrimSpace(b)}
		if slices.Contains(want, "") || !utf8.ValidString(a) || !utf8.ValidString(b) {
			return
		}
		if cell := string(expect.Must(json.Marshal(want))); !slices.Equal(listed(cell), want) {
			t.Errorf("%s lists %q", cell, listed(cell))
		}
	})
}
