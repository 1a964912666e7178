package data

import (
	"strings"
	"testing"

	"github.com/pdev/pdev/internal/testing/expect"
)

func TestValuesThatDifferInCaseOrSpacesAreOne(t *testing.T) {
	const header, rows = "town,sold\n", "New York,no\nOslo,yes\nNew York,yes\nOslo,no\n"
	clean := expect.Must(openBytes(header+rows+rows+rows, Options{}))
	typed := header + "new  york ,No\nOSLO, YES\nNewYork,yes\nＯｓｌｏ,NO\n" + rows + rows
	b := expect.Must(openBytes(typed, Options{}))
	wantEqual(t, "classes", b.Encoding.Classes, []string{"no", "yes"})
	wantEqual(t, "towns", b.Encoding.Table.Inputs[0].Values, []string{"New York", "Oslo"})
	wantEqual(t, "rows", contents(b.Train), contents(clean.Train))
	if len(b.Notes) != 2 || !strings.Contains(b.Notes[1], `line 2, column 2 ("sold"): "No" is read as "no"`) {
		t.Errorf("notes: %q", b.Notes)
	}
	scored := expect.Must(openBytes(typed, Options{Purpose: Scoring, Encoding: b.Encoding}))
	wantEqual(t, "scored", contents(scored.Test), contents(clean.Test))
}

func TestValuesThatStayApart(t *testing.T) {
	for _, c := range []struct {
		classes     []string
		categorical []string
	}{
		{[]string{"AA", "Aa", "aa"}, nil},
		{[]string{"AABB", "AaBb"}, []string{"y"}},
		{[]string{"bay 1 23", "bay 12 3"}, nil},
		{[]string{"type-1", "type1"}, nil},
	} {
		b := expect.Must(openBytes("x,y\n1,"+strings.Join(c.classes, "\n2,")+"\n", Options{Categorical: c.categorical}))
		wantEqual(t, "classes", b.Encoding.Classes, c.classes)
		if len(b.Notes) != 1 || !strings.Contains(b.Notes[0], "another value") {
			t.Errorf("notes on %q: %q", c.classes, b.Notes)
		}
	}
}
