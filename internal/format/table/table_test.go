package table

import (
	"encoding/csv"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode"

	"pgregory.net/rapid"

	"github.com/pdev/pdev/internal/format/source"
	"github.com/pdev/pdev/internal/format/spill"
)

// describe returns each column as its name and cells.
func describe(text string) (string, error) {
	contents, err := Load(strings.NewReader(text), nil, spill.NewStore(1<<26))
	if err != nil {
		return "", err
	}
	t, err := Parse(contents, Hints{}, source.NewBudget(1<<26))
	if err != nil {
		return "", err
	}
	_, columns, err := t.Read(slices.Repeat([]As{Detect}, len(t.Names)), 0, source.NewBudget(1<<26))
	if err != nil {
		return "", err
	}
	var parts []string
	for j, c := range columns {
		var cells []any
		for _, v := range c.Cells.All() {
			if c.Values == nil || math.IsNaN(v) {
				cells = append(cells, v)
			} else {
				cells = append(cells, c.Values[int(v)])
			}
		}
		parts = append(parts, fmt.Sprint(strings.TrimPrefix(t.Names[j], "column "), cells))
	}
	return strings.Join(parts, " "), nil
}

var readable = map[string]string{
	"1  2.5\t\"a b\"\n3  4.5\t\"c\"\n":          "1[1 3] 2[2.5 4.5] 3[a b c]",
	"1\t2 3\n4\t5 6\n7 8\t9\n":                  "1[1 4 7] 2[2 5 8] 3[3 6 9]",
	"1 234\tx y\n2 345\tx z\n":                  "1[1234 2345] 2[x y x z]",
	"a\tb\n\"x\" y\t1\n\"z\t2\n":                "a[\"x\" y \"z] b[1 2]",
	"a\tb\n\"x\t1\ny\t2\n5\"\t3\n":              "a[\"x y 5\"] b[1 2 3]",
	"a\tb\n\"x\ny\"\"\"\t1\n\"p\tq\"\t2\n":      "a[x y\" p q] b[1 2]",
	"a,b\nx,1\ny,2\nTotal,3\n":                  "a[x y] b[1 2]",
	"a,b\nx,1\ny,2\nTotal,4\n":                  "a[x y Total] b[1 2 4]",
	`{"a":1,"b":"x\u0041"}{"b":true}`:           "a[1 NaN] b[xA true]",
	"1,2,3\n4,5,6\n":                            "1[1 4] 2[2 5] 3[3 6]",
	"1,5;2,5\n3,5;4,5\n":                        "1[1.5 3.5] 2[2.5 4.5]",
	"1,,,\n2,3,4,5\n6,7,8,9\n":                  "1[1 2 6] 2[NaN 3 7] 3[NaN 4 8] 4[NaN 5 9]",
	"0,1,2\n5,3,1\n2,2,2\n":                     "0[5 2] 1[3 2] 2[1 2]",
	"0,1,kind\n5,3,a\n2,2,a\n":                  "0[5 2] 1[3 2] kind[a a]",
	"0,1,a\n5,3,b\n2,2,a\n":                     "1[0 5 2] 2[1 3 2] 3[a b a]",
	"land,2019,2020\nx,5,3\ny,2,2\n":            "land[x y] 2019[5 2] 2020[3 2]",
	"# a b\n1.0e+00 2.0e+00\n 3  4\n":           "a[1 3] b[2 4]",
	"#,name\n1,x\n2,y\n":                        "#[1 2] name[x y]",
	"\"a\",\"b\"\n\"1\",5,x\n\"2\",6,y\n":       "1[1 2] a[5 6] b[x y]",
	"a,b\nx,p\ny,q\n":                           "a[x y] b[p q]",
	"Title\n\na,b\nx,p\ny,q\n":                  "a[x y] b[p q]",
	"Report, 2024\n\na,b\nx,p\ny,q\nx,q\ny,p\n": "a[x y x y] b[p q q p]",
	"x,p\ny,q\nx,q\ny,p\n":                      "1[x y x y] 2[p q q p]",
	"Source:,Lab\n\na,b\n1,2\n3,4\n":            "a[1 3] b[2 4]",
	"Group,,Other\na,b,c\n1,2,3\n3,2,1\n":       "a[1 3] b[2 2] c[3 1]",
	"a;b\n1,234;x\n2,345;y\n":                   "a[1.234 2.345] b[x y]",
	"a;b\n1.234;0,5\n2.345;1\n":                 "a[1234 2345] b[0.5 1]",
	"a;b\n1.234;0.5\n2.345;1\n":                 "a[1.234 2.345] b[0.5 1]",
	"a,b\n1.234,x\n2.345,y\n":                   "a[1.234 2.345] b[x y]",
	"a,b\n\"1,234\",0.5\n\"12,34,567\",1\n":     "a[1234 1.234567e+06] b[0.5 1]",
	"a,b\n50%,−1\n.5,1'000\n?,２\n":              "a[0.5 0.5 NaN] b[-1 1000 2]",
	"a,b\nNone,1\nNa,2\nNA,3\n":                 "a[None Na NaN] b[1 2 3]",
	"a,b\n\"x\r\ny\",1\n5\" nail,2\n":           "a[x y 5\" nail] b[1 2]",
	"a,b\n01/02/2024,1\n02/01/2024,2\n":         "a[01/02/2024 02/01/2024] b[1 2]",
	"a,b\n2,1\n3,1\n4,1\n2,1\n5+,1\n5+,1\n5+,1": "a[2 3 4 2 5+ 5+ 5+] b[1 1 1 1 1 1 1]",
}

func TestLayoutsAndNumbers(t *testing.T) {
	for text, want := range readable {
		if got, err := describe(text); got != want {
			t.Errorf("%q: got %s, %v; want %s", text, got, err, want)
		}
	}
}

var refused = map[string]string{
	"a,b\n" + strings.Repeat("1,1\n2,1\n", 60) + "A1,1\nB2,1\nC3,1\n": `"A1" is not a number`,
	"a,b\n1,2\n3\n4,5\n":               `line 3, column 2 ("b"): the row ends after 1 of 2`,
	"a,b\n1,2\n3,4,5\n4,5\n":           "line 3, column 3: the row has 3 cells",
	"a,b\n1,5,2,5\n3,5,4,5\n":          "line 2, column 4: the row has 4 cells",
	"a,b\n\"x\ny\",1\n\"z,2\n":         "line 4, column 1: a quote is opened and never closed",
	"a,b\n1,2\n3,4\n5,6\n\"x\"y,1\n":   "line 5, column 1: text follows",
	"a,b\n\"1,234\",x\n\"2,345\",y\n":  `line 2, column 1 ("a"): "1,234" is ambiguous`,
	"a;b\n1,234;x\n2.345;y\n":          `line 3, column 1 ("a"): "2.345" is ambiguous`,
	"a;b\n1,5;x\n2,5;y\n3.5;y\n":       `line 4, column 1 ("a"): "3.5" has a decimal point`,
	"a,b\n1,2\n-inf,4\n5,6\n":          `line 3, column 1 ("a"): "-inf" is not a finite`,
	"a,b\n1,2\n1e99,4\n":               "too large for float32",
	"a,b\nmm,kg\n1,2\n3,4\n5,6\n":      `line 2, column 1 ("a"): "mm" is not a number`,
	"oops,1.5\n1,2\n3,4\n5,6\n":        `line 1, column 1 ("column 1"): "oops" is not a number`,
	"a,b\n" + strings.Repeat(",", 1e6): "limit of 1000000 columns",
	"a,b\n\x81,1\n":                    "line 2 has bytes that are no text",
	"a,b\n":                            "no rows",
	"a,b\n" + strings.ReplaceAll("1 2 3 4 5 6 7 8 9 ", " ", " kg,1\n"): "number with a unit",
	"Report, May\na,b\n1,2\n3,4\n": `line 2, column 1 ("Report"): "a" is not a ` +
		`number`,
}

func TestAmbiguitiesAreNamed(t *testing.T) {
	for text, want := range refused {
		if got, err := describe(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.50q: got %s, %v; want %s", text, got, err, want)
		}
	}
}

func TestScannerReadsWhatEncodingCSVWrites(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		cell := rapid.StringMatching(`([a",;é]([a",; \n]{0,5}[a",])?)?`)
		rows := rapid.SliceOfN(rapid.SliceOfN(cell, 2, 5), 1, 5).Draw(t, "rows")
		var b strings.Builder
		w := csv.NewWriter(&b)
		w.Comma = rapid.SampledFrom([]rune(",;\t")).Draw(t, "separator")
		if err := w.WriteAll(rows); err != nil {
			t.Fatal(err)
		}
		s := scanner{text: b.String(), separator: byte(w.Comma)}
		for _, want := range rows {
			if got, err := s.row(nil); err != nil || !slices.Equal(got, want) {
				t.Fatalf("got %q, %v; want %q", got, err, want)
			}
		}
	})
}

func TestNumbersAreRoundedAsStrconvDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		cell := rapid.StringMatching(`-?[0-9]{1,10}(\.[0-9]{0,10})?(e-?[0-9])?`).Draw(t, "cell")
		want, _ := strconv.ParseFloat(cell, 64)
		european := strings.Replace(cell, ".", ",", 1)
		if value(cell, false) != want || value(european, true) != want || classify(european) != numberKind(european) ||
			!classify(cell).isNumber() {
			t.Fatalf("got %v and %v, want %v", value(cell, false), value(european, true), want)
		}
	})
}

func FuzzRead(f *testing.F) {
	for text := range readable {
		f.Add(text)
	}
	f.Add("\xff\xfea\x00;\x00b\x00\r\x001\x00;\x002\x00")
	f.Add("sep=|\na|b|c\n1|2|3\nTotal|2|3\n\nnote")
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := describe(text); err != nil && strings.ContainsFunc(err.Error(), unicode.IsControl) {
			t.Fatalf("a control character in %q", err)
		}
	})
}
