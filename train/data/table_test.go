package data

import (
	"archive/zip"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"github.com/pdev/pdev/internal/testing/expect"
)

const fruit = `size,weight,colour,picked,ripe
1.5,1200,café,2024-01-13,true
2.25,950,red,2024-01-13,false
-3.5,NA,red,2024-02-01,true
4.75,2400.5,,2024-02-01,false
5.5,1100,café,2024-01-13,
6.5,1300,green,2024-01-13,true
7.5,1400,red,2024-02-01,false
8.5,1500,green,2024-01-13,true
9.5,1600,red,2024-02-01,false
10.5,1700,café,2024-01-13,true
11.5,1800,red,2024-02-01,false
`

func replace(s string, pairs ...string) string { return strings.NewReplacer(pairs...).Replace(s) }

func eachRow(s string, change func(row int, cells []string) []string) string {
	var b strings.Builder
	for i, line := range strings.Split(strings.TrimSpace(s), "\n") {
		b.WriteString(strings.Join(change(i, strings.Split(line, ",")), ",") + "\n")
	}
	return b.String()
}

func TestTableHoweverItWasSaved(t *testing.T) {
	clean := expect.Must(openBytes(fruit, Options{Seed: 7}))
	wantEqual(t, "counts", []int{clean.Train.Len(), clean.Test.Len(), clean.Imputed, clean.Dropped}, []int{8, 2, 2, 1})
	european := replace(fruit, ",", ";", ".", ",")
	header, body, _ := strings.Cut(fruit, "\n")
	for name, saved := range map[string]string{
		"BOM":              "\uFEFF" + fruit,
		"CRLF":             replace(fruit, "\n", "\r\n"),
		"CR":               replace(fruit, "\n", "\r"),
		"no last line end": strings.TrimSpace(fruit),
		"UTF-16LE tabs": expect.Must(unicode.UTF16(unicode.LittleEndian,
			unicode.UseBOM).NewEncoder().String(replace(fruit, ",", "\t"))),
		"UTF-16BE":     expect.Must(unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(fruit)),
		"Windows-1252": expect.Must(charmap.Windows1252.NewEncoder().String(fruit)),
		"decomposed":   strings.Replace(fruit, "é", "e\u0301", 1),
		"gzip":         string(gzipped([]byte(fruit))),
		"zip": string(zipped(zip.Deflate,
			fstest.MapFS{"a.csv": {Data: []byte(fruit)}, "__MACOSX/._a.csv": {}})),
		"semicolons":        replace(fruit, ",", ";"),
		"decimal commas":    european,
		"sep line":          "sep=;\r\n" + european,
		"thousands points":  replace(european, "1200", "1.200", "2400", "2.400"),
		"thousands spaces":  replace(european, "1200", "1\u00a0200"),
		"thousands commas":  replace(fruit, "1200", `"1,200"`, "2400.5", `"$2,400.50"`),
		"accountants":       replace(fruit, "-3.5", "(3.5)", "950", "9.5E+02"),
		"quotes and spaces": ` "` + replace(strings.TrimSpace(fruit), ",", `" , "`, "\n", "\"\n\"") + `"`,
		"title":             "Fruit, by size\n\n# exported: 2024\n" + fruit,
		"padded title":      "Fruit,,,,\nYear,2024,,,\n,,,,\n" + fruit + ",,,,\n,,,,\n\n",
		"comment header":    "# " + fruit,
		"blank rows":        "\n\n" + replace(fruit, "\n", "\n  \n"),
		"empty columns":     replace(fruit, "\n", ",,\n"),
		"data ends in ,":    header + "\n" + replace(body, "\n", ",\n"),
		"totals":            fruit + "Total,15000,,,\n",
		"footnote":          fruit + ",,,,\nSource: the orchard,,,,\n",
		"joined files":      strings.Replace(fruit, "7.5", "\uFEFF"+header+"\n7.5", 1),
		"letter case":       replace(fruit, "true", "TRUE", "size", "Size ", "NA", "#N/A"),
		"local dates":       replace(fruit, "2024-01-13", "1/13/2024", "2024-02-01", "2/1/2024"),
		"pandas index": eachRow(fruit, func(i int, cells []string) []string {
			return append([]string{replace(fmt.Sprint(i-1), "-1", "")}, cells...)
		}),
	} {
		t.Run(name, func(t *testing.T) {
			for _, label := range []string{"", "RIPE"} {
				b, err := openBytes(saved, Options{Seed: 7, Label: label})
				if err != nil {
					t.Fatal(err)
				}
				wantEqual(t, "train", contents(b.Train), contents(clean.Train))
			}
			scored := expect.Must(openBytes(saved, Options{Purpose: Scoring, Encoding: clean.Encoding}))
			wantEqual(t, "scored", contents(scored.Test), contents(clean.Test))
		})
	}
	headless := expect.Must(openBytes(body, Options{Seed: 7}))
	wantEqual(t, "no header", contents(headless.Train), contents(clean.Train))
	unlabelled := eachRow(body, func(_ int, cells []string) []string { return cells[:4] })
	wantEqual(t, "no header and no label",
		contents(expect.Must(openBytes(unlabelled, Options{Purpose: Predicting, Encoding: headless.Encoding})).Test),
		contents(expect.Must(openBytes(fruit, Options{Purpose: Predicting, Encoding: clean.Encoding})).Test))
}

func TestScoringKnowsTheTableThatWasTrainedOn(t *testing.T) {
	b := expect.Must(openBytes(fruit, Options{Seed: 1}))
	opts := Options{Purpose: Scoring, Encoding: b.Encoding}
	reversed := eachRow(fruit, func(_ int, cells []string) []string {
		slices.Reverse(cells)
		return append(cells, "extra")
	})
	wantEqual(t, "other column order", contents(expect.Must(openBytes(reversed, opts)).Test), contents(b.Test))
	for _, other := range []string{replace(fruit, "950", "951"), replace(fruit, "green", "lime"),
		fruit + "1,1,red,,true\n"} {
		if scored := expect.Must(openBytes(other, opts)); !scored.AllRows || scored.Test.Len() < 10 {
			t.Errorf("scored %d rows of another table", scored.Test.Len())
		}
	}
}

func TestEncodingIsFittedOnTrainingRows(t *testing.T) {
	text := "x,y\n"
	for i := range 50 {
		text += fmt.Sprintf("%d,%d.5\n", 1e9+i*i, 1000*i)
	}
	b := expect.Must(openBytes(text, Options{}))
	for _, field := range contents(b.Train) {
		var sum, squares float64
		for _, v := range field {
			sum, squares = sum+float64(v), squares+float64(v*v)
		}
		if !(math.Abs(sum/40) <= 1e-6) || !(math.Abs(squares/40-1) <= 1e-6) {
			t.Errorf("mean %g, variance %g", sum/40, squares/40)
		}
	}
	for _, target := range contents(b.Test)[1] {
		if v := b.Encoding.Value(target); !(math.Abs(math.Remainder(v-0.5, 1000)) <= 0.01) {
			t.Errorf("a target came back as %g", v)
		}
	}
	numbered := expect.Must(openBytes("x,y\n1,10\n2,9.0\n3,-1\n", Options{}))
	wantEqual(t, "classes", numbered.Encoding.Classes, []string{"-1", "9", "10"})
	wantEqual(t, "labels", contents(numbered.Train)[1], []float32{2, 1, 0})
}

func TestStoredEncoding(t *testing.T) {
	text := expect.Must(os.ReadFile("testdata/encoding-v1.json"))
	var e, again Encoding
	expect.Must(0, json.Unmarshal(text, &e))
	expect.Must(0, json.Unmarshal(expect.Must(json.Marshal(e)), &again))
	wantEqual(t, "round trip", again, e)
	opts := Options{Purpose: Predicting, Encoding: &e}
	b := expect.Must(openBytes("COLOUR,id,size\nblue,a,14\nNA,b,9\nmauve,c,\nRed,d,10\n", opts))
	wantEqual(t, "rows", contents(b.Test), [][]float32{{2, 1, 0, -0.5, 0, 1, 0, 0, 0, 0, 0, 1}})
	wantEqual(t, "counts", []int{b.Imputed, b.Unseen, len(b.Notes)}, []int{2, 1, 1})
	wantEqual(t, "one row", contents(expect.Must(openBytes("size,colour,ripe\n,blue,\n",
		opts)).Test), [][]float32{{0, 1, 0}})
	_, err := openBytes("size,ripe\n1,no\n", opts)
	expect.Error(t, err, `no column is named "colour"`)
	_, err = openBytes("size,colour,ripe\n1,red,rotten\n", Options{Purpose: Scoring, Encoding: &e})
	expect.Error(t, err, `line 2, column 3 ("ripe"): "rotten" is not one of`)

	for _, damage := range [][]string{
		{`"version": 1`, `"version": 2`}, {`"version": 1`, `"version": 4`}, {`[3]`, `[4]`}, {`[3]`, `[-3]`},
		{`"outputs": 2`, `"outputs": 3`},
		{`"scale": 2`, `"scale": 0`}, {`"mode": 1`, `"mode": 2`}, {`"classification"`, `"regression"`},
		{`"classification"`, `7`},
	} {
		expect.Error(t, json.Unmarshal([]byte(replace(string(text), damage...)), new(Encoding)), "the data's encoding")
	}
}

func TestTablesRefused(t *testing.T) {
	var ids strings.Builder
	for i := range 10_001 {
		fmt.Fprintf(&ids, "id%d,%d\n", i, i%2)
	}
	for _, c := range []struct {
		text string
		opts Options
		want string
	}{
		{fruit, Options{Label: "taste"}, `the columns are "size", "weight", "colour", "picked", "ripe"`},
		{fruit, Options{Task: Regression}, `line 2, column 5 ("ripe"): "true" is not a number`},
		{replace(fruit, "950", "\x1b[2J"), Options{}, `line 3, column 2 ("weight"): "\x1b[2J" is not a number`},
		{replace(fruit, "weight", "size"), Options{}, `columns 1 and 2 are both named "size"`},
		{"a;b\n1.234;x\n2.345;y\n", Options{}, `line 2, column 1 ("a"): "1.234" is ambiguous`},
		{"a,b\n1,\n2,NA\n", Options{}, "no row has a value"},
		{"a,b\n,1\nNA,2\n", Options{}, "no column but the label"},
		{"a\n1\n2\n", Options{}, "a label and another column"},
		{
			"id,y\n" + ids.String(), Options{},
			`line 10002, column 1 ("id"): the column has more than the limit of 10,000`,
		},
	} {
		_, err := openBytes(c.text, c.opts)
		expect.Error(t, err, c.want)
	}
}

func TestTableOptions(t *testing.T) {
	b := expect.Must(openBytes("id;zip;a;y\np;10;1.234;2.000\nq;20;2.345;3.500\n",
		Options{Ignore: []string{"ID"}, Categorical: []string{"zip"}, Decimal: ","}))
	wantEqual(t, "inputs", contents(b.Train)[0], []float32{1, 0, -1, 0, 1, 1})
	wantEqual(t, "classes", b.Encoding.Classes, []string{"2000", "3500"})
}
