package data

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/pdev/pdev/internal/testing/expect"
)

func TestEveryRowOfDataIsPredicted(t *testing.T) {
	const header = "brand,region,spend\n"
	training := "brand,region,spend,plan\n" + strings.Repeat("Alba,EU,1,a\nTotal,US,2,b\n", 10)
	for _, opts := range []Options{{}, {Features: true}} {
		e := expect.Must(openBytes(training, opts)).Encoding
		for rows, want := range map[string]int{
			"Alba,EU,10\n,,\nAlba,US,40\n":                    3,
			",,\nAlba,EU,10\n":                                2,
			"Alba,EU,10\n,,\n":                                2,
			",,\n":                                            1,
			"NA,NA,NA\n,,\n,,\nAlba,,\n":                      4,
			"Alba,EU,10\n\n  \nAlba,EU,10\n\n\n":              2,
			"Alba,EU,10\n,,\n,,\n":                            3,
			"Alba,EU,10\n,,\nSource: the shop,,\n":            3,
			"Alba,EU,10\nAlba,EU,40\nTotal,EU,90\n":           3,
			"Alba,EU,10\nAlba,EU,40\nTotal,EU,50\n":           3,
			"Alba,EU,10\nAlba,EU,40\nTotal,,90\n,,\n,,\n":     5,
			"Alba,EU,10\nAlba,EU,40\nTotal,,\n":               3,
			"Alba,EU,10\nAlba,EU,40\nTotal,,50\n":             3,
			"Total,EU,10\nAlba,EU,40\n,,\nTotal,All,50\n,,\n": 5,
			"Alba,EU,0\n,,\nTotal,,0\n":                       3,
			"Alba,EU,10\n\nSource: the shop\n":                1,
			"#1,EU,10\nAlba,EU,40\n":                          2,
		} {
			for _, text := range []string{header + rows, replace("Shops\n\n"+header+rows, ",", ";", "\n", "\r\n")} {
				b, err := openBytes(text, Options{Purpose: Predicting, Encoding: e})
				if err != nil {
					t.Errorf("%q: %v", text, err)
				} else if b.Test.Len() != want {
					t.Errorf("%q has %d rows, want %d", text, b.Test.Len(), want)
				}
			}
		}
	}
}

func TestALoneColumnIsPredictedWhole(t *testing.T) {
	const rows = "good, very good\n\"\"\n10 Apr 2024\n\"Big Night\" was dull\n"
	for header, named := range map[string]string{"text\ty\n": "text\n", "": ""} {
		e := features(t, header+strings.Repeat("good, very good\t1\ndull\t0\n", 10), Options{}).Encoding
		wantEqual(t, header, inputsOf(t, e, named+rows), [][]float32{{0, 1}, {0, 0}, {0, 0}, {0, 0}})
	}
}

func TestJSONGivesTheCSVsResult(t *testing.T) {
	const lines = `{"size": 1.5, "weight": 1200, "colour": "caf\u00e9", "picked": "2024-01-13", "ripe": true}
{"size": 2.25, "weight": 9.5e2, "colour": "red", "picked": "2024-01-13", "ripe": false}
{"size": -3.5, "weight": NaN, "colour": "red", "picked": "2024-02-01", "ripe": true}
{"size": 4.75, "weight": "2400.5", "picked": "2024-02-01", "ripe": false}
{"size": 5.5, "weight": 1100, "colour": "café", "picked": "2024-01-13", "ripe": null}
{"ripe": true, "picked": "2024-01-13", "colour": "green", "weight": 1300, "size": 6.5}
`
	csv := strings.Join(strings.SplitAfter(fruit, "\n")[:7], "")
	for _, opts := range []Options{{}, {Features: true}} {
		want := expect.Must(openBytes(csv, opts))
		for name, saved := range map[string]string{
			"lines":       lines,
			"BOM, CRLF":   "\uFEFF" + replace(lines, "\n", "\r\n\r\n"),
			"gzip":        string(gzipped([]byte(lines))),
			"an array":    "[\n" + replace(strings.TrimSpace(lines), "\n", ",\n", ", ", ",\n  ") + "\n]",
			"code fence":  "```json\n" + lines + "```\n",
			"with nested": replace(lines, `"size"`, `"tags": [{"a": "]"}], "size"`),
		} {
			with := opts
			if name == "with nested" {
				with.Ignore = []string{"tags"}
			}
			got, err := openBytes(saved, with)
			if err != nil {
				t.Fatal(name, err)
			}
			wantEqual(t, name, got.Encoding, want.Encoding)
			wantEqual(t, name, contents(got.Train), contents(want.Train))
		}
	}
	late := expect.Must(openBytes(`{"a": 1, "y": "p"}`+"\n"+`{"a": 2, "b": 1.234, "y": "q"}`+"\n{}", Options{}))
	wantEqual(t, "a name that the first row lacks",
		fmt.Sprint(late.Encoding.Table.Label.Name, late.Encoding.Table.Inputs[1].Mean), "y1.234")
}

func TestOtherFormatsAndBadJSONAreNamed(t *testing.T) {
	const row = `{"a": 1, "y": 2}` + "\n"
	for text, want := range map[string]string{
		row + `{"a": {"b": 1}, "y": 2}`:   `line 2, column "a": the value is a nested JSON`,
		row + "\n" + `{"a": 1, "y": [2]}`: `line 3, column "y": the value is a nested JSON`,
		row + `{"a": 1, "a": 2}`:          `line 2: the row has "a" twice`,
		row + `{"a": one}`: `line 2: it is not valid JSON Lines: "one}" stands in place of a ` +
			`value`,
		row + `{"a": 1,5, "y": 2}`:                 "line 2: it is not valid JSON",
		row + `{"a": 1, "y": "2`:                   "ends inside",
		row + "[1, 2]":                             "line 2: it is not valid JSON",
		"[" + row:                                  "never closed",
		"1 1:0.5 7:1\n-1 3:2e-3\n0\n":              "LIBSVM",
		"2 qid:1 1:0.5 2:1 # a\r\n":                "LIBSVM",
		"% a, b\n\n@RELATION r\n@data\n1,2\n":      "ARFF",
		"<!DOCTYPE html>\n<html>a,b\n1,2\n</html>": "HTML",
	} {
		_, err := openBytes(text, Options{})
		expect.Error(t, err, want)
	}
}

// The reader's own scanner must agree with encoding/json.
func FuzzJSON(f *testing.F) {
	f.Add("a\"\\\n\u2028😀", 1e-7)
	f.Fuzz(func(t *testing.T, text string, number float64) {
		line, err := json.Marshal(Row{"t": "x" + text, "n": number, "y": 1})
		var row Row
		if err != nil || json.Unmarshal(line, &row) != nil {
			return
		}
		b, err := openBytes(string(line), Options{Label: "y", Text: []string{"t"}, Features: true})
		if err != nil {
			return // the number may be too large
		}
		wantEqual(t, "inputs", contents(b.Train)[0],
			contents(expect.Must(expect.Must(NewEncoder(b.Encoding)).Rows([]Row{row})))[0])
		wantEqual(t, "the number", b.Encoding.Table.Inputs[0].Mean, number)
	})
}

func BenchmarkOpenTable(b *testing.B) {
	for _, rows := range []int{60_000, 600_000} {
		text := made("id,code,day,a,b,c,d,e,f,colour,shape,y", rows, func(i int, r *rand.Rand) string {
			return fmt.Sprintf("R%d,K%d,%s,%.3f,%.2f,%.2f,%d,%d,%.4f,%s,%s,%d",
				i, r.IntN(5000), day(r.IntN(900), "2006-01-02"), r.NormFloat64(),
				100*r.ExpFloat64(), r.Float64(), r.IntN(90), r.IntN(5), r.Float64(), pick(r, "red green blue NA"),
				pick(r, "round flat"), r.IntN(2))
		})
		for name, opts := range map[string]Options{"plain": {Ignore: []string{"id"}},
			"features": {Ignore: []string{"id"}, Features: true}, "identifiers": {Features: true}} {
			b.Run(fmt.Sprint(name, "/", rows), func(b *testing.B) {
				for b.Loop() {
					expect.Must(openBytes(text, opts))
				}
			})
		}
	}
}

func TestTheStringsOfJSONStayText(t *testing.T) {
	const lines = `{"code": "007", "y": "1.10"} {"code": "7", "y": "1.1"} {"code": "NA", "y": "NA"} {"code": null, ` +
		`"y": "1.1"}`
	b := features(t, lines, Options{})
	wantEqual(t, "classes", b.Encoding.Classes, []string{"1.1", "1.10", "NA"})
	want := [][]float32{{1, 0, 0, 0}, {0, 1, 0, 0}, {0, 0, 1, 0}, {0, 0, 0, 1}}
	wantEqual(t, "rows", inputsOf(t, b.Encoding, lines), want)
	wantEqual(t, "the same rows as CSV", inputsOf(t, b.Encoding, "code,z\n007,1\n7,1\nNA,1\n,1\n"), want)
	wantEqual(t, "as numbers", features(t, lines, Options{Numeric: []string{"code"}}).Encoding.Table.Inputs[0].Mean, 7)
}

func TestARowOfTotalsIsSkippedOnlyIfItCannotBePredicted(t *testing.T) {
	e := expect.Must(openBytes("n,m,y\n1,2,a\n3,4,b\n", Options{})).Encoding
	wantEqual(t, "rows", inputsOf(t, e, "n,m\n1,2\n3,4\nTotal,6\n"), [][]float32{{-1, -1}, {1, 1}})
}

func TestCharacterSets(t *testing.T) {
	late := "x,y\n" + strings.Repeat("1,a\n", 2000) + "2,"
	for _, c := range []struct{ text, charset, class, refusal string }{
		{text: late + "é", class: "é"},
		{text: late + "\xe9", class: "é"},
		{text: late + "\x8c\xa2\x94\x4c", charset: "Shift_JIS", class: "犬猫"},
		{text: late + "\xea\xee\xf2", charset: "windows-1251", class: "кот"},
		{text: "x\x00,\x00y\x00\n\x001\x00,\x00a\x00\n\x002\x00,\x00\xe9\x00", charset: "utf-16le", class: "é"},
		{text: "\uFEFF" + late + "é", charset: "windows-1251", class: "é"},
		{text: "x\x00,\x00y\x00\n\x001\x00,\x00a\x00", refusal: "encoding option"},
		{text: late + "\xe9\n3,é", refusal: "line 2003 is not in Windows-1252"},
		{text: late + "\xe9", charset: "utf-8", refusal: "line 2002"},
		{text: late, charset: "klingon", refusal: "unknown encoding"},
	} {
		b, err := openBytes(c.text, Options{Charset: c.charset})
		if c.refusal != "" {
			expect.Error(t, err, c.refusal)
		} else {
			wantEqual(t, c.charset, expect.Must(b, err).Encoding.Classes, []string{"a", c.class})
		}
	}
}
