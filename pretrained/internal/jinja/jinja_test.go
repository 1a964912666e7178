package jinja

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/pdev/pdev/internal/testing/expect"
)

func render(source string, variables []byte) (Result, error) {
	t, err := Parse(source)
	if err != nil {
		return Result{}, err
	}
	return t.Render(variables, time.Date(2024, 7, 6, 15, 4, 9, 0, time.UTC))
}

type stored struct {
	Variables json.RawMessage
	Cases     []struct {
		Template string
		Text     *string
	}
}

func readCases(t testing.TB) (c stored) {
	if err := json.Unmarshal(expect.Must(os.ReadFile("testdata/cases.json")), &c); err != nil {
		t.Fatal(err)
	}
	return c
}

func TestAgreesWithJinja(t *testing.T) {
	all := readCases(t)
	for _, c := range all.Cases {
		got, err := render(c.Template, all.Variables)
		if c.Text == nil && err == nil {
			t.Errorf("%q gives %q; want an error", c.Template, got.Text)
		} else if c.Text != nil && (err != nil || got.Text != *c.Text) {
			t.Errorf("%q gives\n%q, %v; want\n%q", c.Template, got.Text, err, *c.Text)
		}
	}
}

func TestTime(t *testing.T) {
	got, err := render("{{ strftime_now('%d %b %Y, 1 %A %-d %H:%M %%') }}", []byte("{}"))
	if want := "06 Jul 2024, 1 Saturday 6 15:04 %"; got.Text != want || err != nil {
		t.Errorf("got %q, %v; want %q", got.Text, err, want)
	}
}

func TestGenerationBlocks(t *testing.T) {
	const block = "{% generation %}é{% endgeneration %}"
	for source, want := range map[string][]Span{
		"{% for i in 'ab' %}{{ i }}" + block + "{% endfor %}":         {{1, 3}, {4, 6}},
		block + "{% macro m() %}" + block + "{% endmacro %}{{ m() }}": nil,
	} {
		if got, err := render(source, []byte("{}")); err != nil || !slices.Equal(got.Generated, want) {
			t.Errorf("%s gives %v, %v; want %v", source, got.Generated, err, want)
		}
	}
}

func TestRefusals(t *testing.T) {
	const (
		spent = "too much time or memory"
		deep  = "nests too deeply"
	)
	again := func(start, step, end string) string {
		return "{% set n = namespace(x=" + start + ") %}{% for i in range(2000) %}{% set n.x = " + step +
			" %}{% endfor %}" + end
	}
	for _, test := range [][2]string{
		{strings.Repeat("{% for i in range(9999) %}", 3) + strings.Repeat("{% endfor %}", 3), spent},
		{"{% macro m(n) %}{{ m(n - 1) ~ m(n - 1) if n }}{% endmacro %}{{ m(60) }}", spent},
		{"{{ 'ab' * 9000000000000000000 }}", spent},
		{"{{ [1] * 1000000000 }}", spent},
		{"{{ [1] | tojson(indent=1000000000) }}", spent},
		{again("'a'", "n.x + n.x", ""), spent},
		{again("'a'", "n.x.replace('a', n.x ~ 'a')", ""), spent},
		{again("1", "[n.x, n.x] if i < 60 else n.x", "{{ n.x == n.x }}"), spent},
		{again("1", "[n.x]", "{{ n.x }}"), deep},
		{"{{ " + strings.Repeat("(", 5000) + " }}", deep},
		{"{{ 1" + strings.Repeat("+1", 5000) + " }}", deep},
		{strings.Repeat("a", maxSourceBytes+1), "the limit is"},
		{"\n\n{{ raise_exception('not\nso') }}", `line 3: it refuses the conversation: "not\nso"`},
		{"{{ 'a' | wordwrap }}", "the filter wordwrap is not supported"},
		{"{{ 'a'.zfill(3) }}", "zfill"},
		{"{% include 'x' %}", "the tag include is not supported"},
		{"{{ '%5s' % 1 }}", "is not supported"},
	} {
		_, err := render(test[0], []byte("{}"))
		expect.Error(t, err, test[1])
	}
}

func FuzzRender(f *testing.F) {
	all := readCases(f)
	for _, c := range all.Cases {
		f.Add(c.Template)
	}
	f.Fuzz(func(t *testing.T, source string) {
		if !utf8.ValidString(source) {
			return
		}
		if got, _ := render(source, all.Variables); !utf8.ValidString(got.Text) {
			t.Errorf("%q gives %q", source, got.Text)
		}
	})
}
