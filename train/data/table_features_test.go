package data

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pdev/pdev/internal/data/order"
	"github.com/pdev/pdev/internal/testing/expect"
)

// made returns a table of so many rows, each from its index and a seeded source.
func made(header string, rows int, row func(i int, r *rand.Rand) string) string {
	var b strings.Builder
	r := rand.New(rand.NewPCG(1, 2))
	b.WriteString(header + "\n")
	for i := range rows {
		b.WriteString(row(i, r) + "\n")
	}
	return b.String()
}

func features(t *testing.T, text string, opts Options) *Bundle {
	t.Helper()
	opts.Features = true
	b, err := openBytes(text, opts)
	if err != nil {
		t.Fatal(err)
	}
	var stored Encoding // what a model's file gives back
	if err := json.Unmarshal(expect.Must(json.Marshal(b.Encoding)), &stored); err != nil {
		t.Fatal(err)
	}
	b.Encoding = &stored
	return b
}

// inputsOf returns the inputs of each row to predict.
func inputsOf(t *testing.T, e *Encoding, text string) [][]float32 {
	t.Helper()
	b, err := openBytes(text, Options{Purpose: Predicting, Encoding: e})
	if err != nil {
		t.Fatal(err)
	}
	return slices.Collect(slices.Chunk(contents(b.Test)[0], e.Shape[0]))
}

func pick(r *rand.Rand, words string) string {
	all := strings.Fields(words)
	return all[r.IntN(len(all))]
}

func day(i int, layout string) string {
	return time.Date(2023, 1, 1+i, 0, 0, 0, 0, time.UTC).Format(layout)
}

func TestWhatEachColumnBecomes(t *testing.T) {
	const leftOut = ""
	f := fmt.Sprintf
	for _, c := range []struct {
		name, want string
		cell       func(i int, r *rand.Rand) string
	}{
		{"a", "number", func(_ int, r *rand.Rand) string { return f("%d", r.IntN(1e9)) }},
		{"paid", "number", func(_ int, r *rand.Rand) string { return f("%d", 20_000+r.IntN(30_000)) }},
		{"a", "category", func(_ int, r *rand.Rand) string { return pick(r, "red green blue") }},
		{"a", "category", func(_ int, r *rand.Rand) string { return pick(r, "1.2.10 1.3.11 2.1.12") }},
		{"a", "category", func(_ int, r *rand.Rand) string {
			return "did not " + pick(r, "like see buy") + " it at all"
		}},
		{"store_id", "category", func(_ int, r *rand.Rand) string { return f("%d", r.IntN(9)) }},
		{"ZipCode", "code", func(_ int, r *rand.Rand) string { return f("%05d", 900*r.IntN(100)) }},
		{"a", "code", func(_ int, r *rand.Rand) string { return f("SKU-%d", r.IntN(100)) }},
		{"a", "code", func(_ int, r *rand.Rand) string { return f("%s%d", pick(r, "1 2 3 PC"), 1000+r.IntN(30)) }},
		{"a", "code", func(i int, _ *rand.Rand) string {
			return f("%s%d", []string{"", "C"}[1-min(i%40, 1)], 536000+i/3)
		}},
		{"a", leftOut, func(i int, _ *rand.Rand) string { return f("%d", i+1) }},
		{"a", "code", func(_ int, r *rand.Rand) string { return f("Q1%d", 1900+r.IntN(100)) }},
		{"identifier", leftOut, func(i int, _ *rand.Rand) string { return f("%d", 3*i) }},
		{"PassengerId", leftOut, func(i int, _ *rand.Rand) string { return f("%d", i*7919%10007) }},
		{"a", leftOut, func(_ int, r *rand.Rand) string {
			return f("%08x-%04x-%012x", r.Uint32(), r.IntN(9), r.Uint32())
		}},
		{"a", leftOut, func(i int, r *rand.Rand) string { return f("user%d@%s.example", i, pick(r, "a b c")) }},
		{"a", leftOut, func(i int, _ *rand.Rand) string { return f("Customer no %d", i) }},
		{"a", "words", func(i int, r *rand.Rand) string {
			return f("%s %s w%d", pick(r, "good bad poor"), pick(r, "case phone"), i)
		}},
		{"a", "words", func(_ int, r *rand.Rand) string {
			return pick(r, "很好 不好 一般 太差 还行") + pick(r, "手机 电池 屏幕 外壳 价格") + pick(r, "啊 呀 吧 呢 了")
		}},
		{"a", "date", func(i int, _ *rand.Rand) string { return day(i, `"Mon, January 2, 2006"`) }},
		{"a", "date", func(i int, _ *rand.Rand) string { return day(i, "20060102") }},
		{"a", "date", func(i int, _ *rand.Rand) string { return day(31*i, "2006-01") }},
		{"a", "date", func(i int, _ *rand.Rand) string { return f("%d:%02d PM", 1+i%12, i%60) }},
		{"a", "date", func(i int, _ *rand.Rand) string {
			return []string{day(i, time.RFC3339), "TBD"}[1-min(i%50, 1)]
		}},
		{"order date", "date", func(i int, _ *rand.Rand) string { return f("%d", 45000+i) }},
	} {
		text := made(c.name+",x,y", 400, func(i int, r *rand.Rand) string {
			return f("%s,%.2f,%d", c.cell(i, r), r.Float64(), r.IntN(2))
		})
		b, got := features(t, text, Options{}), leftOut
		if inputs := b.Encoding.Table.Inputs; len(inputs) == 2 {
			got = inputs[0].Kind
		}
		if said := strings.Join(append(b.Columns, b.Notes...), "\n"); got != c.want ||
			!strings.Contains(said, `"`+c.name+`"`) {
			t.Errorf("%.80q became %q, want %q; the notes:\n%s", text, got, c.want, said)
		}
		// Another file is read as the training file was.
		scored := expect.Must(openBytes(text, Options{Purpose: Scoring, Encoding: b.Encoding}))
		wantEqual(t, text[:40], contents(scored.Test), contents(b.Test))
	}
}

func TestOptionsOverrideTheKinds(t *testing.T) {
	text := made("id,n,tag,when,y", 100, func(i int, _ *rand.Rand) string {
		return fmt.Sprintf("%d,%d,t%d,%d,%d", i, i%3, i, 1.7e9+i*9999, i%2)
	})
	b := features(t, text, Options{
		Numeric: []string{"id"}, Categorical: []string{"n"}, Text: []string{"tag"}, Dates: []string{"when"},
	})
	var kinds []string
	for _, c := range b.Encoding.Table.Inputs {
		kinds = append(kinds, c.Kind)
	}
	wantEqual(t, "kinds", kinds, []string{"number", "category", "words", "date"})
	_, err := openBytes(text, Options{Features: true, Dates: []string{"tag"}})
	expect.Error(t, err, `line 2, column 3 ("tag"): "t0" is not a date`)
	_, err = openBytes(text, Options{Features: true, Dates: []string{"n"}, Text: []string{"n"}})
	expect.Error(t, err, `"n" is listed both`)
	_, err = openBytes(text, Options{Text: []string{"tag"}})
	expect.Error(t, err, "features")
	year := made("t,x,y", 100, func(i int, r *rand.Rand) string {
		return fmt.Sprint(1900+i, ",", r.IntN(9), ",", float64(i)+r.Float64())
	})
	wantEqual(t, "inputs, with a counter that the label follows",
		len(features(t, year, Options{}).Encoding.Table.Inputs), 2)
}

func TestWholeNumbersAreAmountsOrClasses(t *testing.T) {
	for name, c := range map[string]struct {
		want Task
		row  func(r *rand.Rand) (x float64, y int)
	}{
		"prices": {Regression, func(r *rand.Rand) (float64, int) { return r.Float64(), 100 * (500 + r.IntN(900)) }},
		"ages":   {Regression, func(r *rand.Rand) (float64, int) { return r.Float64(), 18 + r.IntN(50) }},
		"percent": {Regression, func(r *rand.Rand) (float64, int) {
			y := r.IntN(101)
			return float64(y) + 30*r.NormFloat64(), y
		}},
		"rings": {Regression, func(r *rand.Rand) (float64, int) {
			y := 1 + r.IntN(15)
			return float64(y) + 4*r.NormFloat64(), y
		}},
		"visits": {Regression, func(r *rand.Rand) (float64, int) { return r.Float64(), int(2.5 * r.ExpFloat64()) }},
		"digits": {Classification, func(r *rand.Rand) (float64, int) { y := r.IntN(10); return float64(y), y }},
		"letters": {Classification, func(r *rand.Rand) (float64, int) {
			y := r.IntN(26)
			return float64(y*11%26) + r.NormFloat64(), y
		}},
		"100 kinds": {Classification, func(r *rand.Rand) (float64, int) { return r.Float64(), r.IntN(100) }},
		"statuses": {Classification, func(r *rand.Rand) (float64, int) {
			return r.Float64(), []int{200, 404, 500}[r.IntN(3)]
		}},
	} {
		text := made("x,y", 2000, func(_ int, r *rand.Rand) string {
			x, y := c.row(r)
			return fmt.Sprintf("%.2f,%d", x, y)
		})
		if got := features(t, text, Options{}).Encoding.Task; got != c.want {
			t.Errorf("%s: %s", name, got)
		}
		if got := expect.Must(openBytes(text, Options{})).Encoding.Task; got != c.want {
			t.Errorf("%s, without features: %s", name, got)
		}
	}
}

func TestAMissingValueHasAnInputOfItsOwn(t *testing.T) {
	text := "n,c,y\n" + strings.Repeat("1,a,0\n3,b,1\n,NA,0\n", 20)
	b := features(t, text, Options{})
	n := b.Encoding.Table.Inputs[0]
	wantEqual(t, "rows", inputsOf(t, b.Encoding, "n,c\n3,a\nNA,\n?,new\n"),
		[][]float32{{float32((3 - n.Mean) / n.Scale), 0, 1, 0, 0}, {0, 1, 0, 0, 1}, {0, 1, 0, 0, 0}})
	wantEqual(t, "imputed", b.Imputed, 0)

	regions := features(t, "r,y\n"+strings.Repeat("EU,EU\nNA,NA\nSA,SA\n,EU\n", 20), Options{})
	wantEqual(t, "classes", regions.Encoding.Classes, []string{"EU", "NA", "SA"})
	wantEqual(t, "regions", inputsOf(t, regions.Encoding, "r,z\nNA,1\n,1\n"), [][]float32{{0, 1, 0, 0}, {0, 0, 0, 1}})
}

func TestNumbersAreScaledSafely(t *testing.T) {
	for _, noise := range []string{"0.3 0.30000000000000004", "0.3 0.30000001", "0 5.5e-17 -1.1e-16", "7"} {
		b := features(t, made("a,y", 100, func(i int, r *rand.Rand) string {
			return fmt.Sprint(pick(r, noise), ",", i%2)
		}), Options{})
		wantEqual(t, noise, inputsOf(t, b.Encoding, "a\n0.31\n-1e30\n"), [][]float32{{0}, {0}})
	}
	// The second input of a log-normal number is its logarithm.
	b := features(t, made("a,y", 5000, func(i int, r *rand.Rand) string {
		return fmt.Sprint(math.Exp(2*r.NormFloat64()), ",", i%2)
	}), Options{})
	for z := -1.5; z <= 1.5; z += 0.5 {
		// Four standard errors of the sample's quantile.
		if got := inputsOf(t, b.Encoding, fmt.Sprint("a\n", math.Exp(2*z)))[0][1]; !(math.Abs(float64(got)-z) < 0.2) {
			t.Errorf("exp(2*%v) gives %v", z, got)
		}
	}
}

func TestDatesBecomeTheCalendar(t *testing.T) {
	in := func(layout string) string {
		return made("d,y", 200, func(i int, _ *rand.Rand) string { return fmt.Sprintf("%q,%d", day(3*i, layout), i%2) })
	}
	iso := features(t, in(time.DateOnly), Options{})
	for _, layout := range []string{"2/1/2006", "01/02/06", "2.1.2006", "02-Jan-06", "2 January 2006", "Jan 2, 2006",
		"2006/1/2", "20060102", time.RFC3339, time.RFC1123, "1/2/2006 3:04 PM"} {
		wantEqual(t, layout, contents(features(t, in(layout), Options{}).Train), contents(iso.Train))
		wantEqual(t, layout, contents(expect.Must(openBytes(in(layout),
			Options{Purpose: Scoring, Encoding: iso.Encoding})).Test), contents(iso.Test))
	}
	// 1 March 2024 was a Friday, and the year's 61st day.
	wantEqual(t, "parts", iso.Encoding.Table.Inputs[0].Calendar, []string{"day", "month", "season", "weekday"})
	rows := inputsOf(t, iso.Encoding, "d\n2024-03-01\n\"March 1st, 2024\"\n45352\n")
	sin, cos := math.Sincos(2 * math.Pi * 60 / 365.25)
	wantEqual(t, "calendar", slices.Concat(rows[0][1:17], rows[0][19:]), []float32{
		0, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, float32(sin), float32(cos), 0, 0, 0, 0, 0, 1, 0,
	})
	wantEqual(t, "other spellings", rows[1:], [][]float32{rows[0], rows[0]})
	wantEqual(t, "quarters", inputsOf(t, iso.Encoding, "'d'\n2024Q1\n2024-Q2\nQ4 2023\n"),
		inputsOf(t, iso.Encoding, "d\n2024-01-01\n2024-04-01\n2023-10-01\n"))

	// A date in doubt follows the training file, or else the option.
	doubtful := Options{Purpose: Predicting, Encoding: iso.Encoding}
	_, err := openBytes("d\n3/1/2024\n", doubtful)
	expect.Error(t, err, `line 2, column 1 ("d"): "3/1/2024" is ambiguous`, "date order")
	doubtful.DateOrder = "mdy"
	wantEqual(t, "mdy", contents(expect.Must(openBytes("d\n3/1/2024\n", doubtful)).Test)[0], rows[0])
	american := features(t, in("1/2/2006"), Options{}).Encoding
	wantEqual(t, "as in training", inputsOf(t, american, "d\n3/1/2024\n")[0], rows[0])
	served := expect.Must(expect.Must(NewEncoder(american)).Rows([]Row{{"d": "3/1/2024"}, {"d": "13/1/2024"},
		{"d": time.Date(2024, 3, 1, 0, 0, 0, 0, time.Local)}}))
	all := slices.Collect(slices.Chunk(contents(served)[0], len(rows[0])))
	wantEqual(t, "whatever rows are beside it", [][]float32{all[0], all[2]}, rows[:2])
	monthly := features(t, made("d,y", 30, func(i int, _ *rand.Rand) string {
		return fmt.Sprintf("%d/1/%d,%d", 1+i%12, 2020+i/12, i%2)
	}), Options{})
	if monthly.Encoding.Table.Inputs[0].DateOrder != "mdy" {
		t.Errorf("the firsts of months: %+v", monthly.Encoding.Table.Inputs[0])
	}
	_, err = openBytes("d,y\n1/2/2024,a\n1/3/2024,b\n", Options{Features: true})
	expect.Error(t, err, `"1/2/2024" is ambiguous`, "date order")
}

func TestCodesAndWordsBecomeIDs(t *testing.T) {
	b := features(t, made("code,x,text,y", 36_000, func(i int, r *rand.Rand) string {
		return fmt.Sprintf("K%d,%d,%s %s %s,%d", i%12_000, i%2, pick(r, "a b c d e"), pick(r, "f g h i j"),
			pick(r, "k l m n"), i%2)
	}), Options{})
	codes := b.Encoding.Table.Inputs[0].Values
	wantEqual(t, "lookups", b.Encoding.Lookups(), []Lookup{{Slots: 1, Size: len(codes) + 1}, {Slots: 64, Size: 4097}})
	if _, expands := b.Train.(*gathered); len(codes) <= 10_000 || !expands {
		t.Errorf("%d codes, in a %T", len(codes), b.Train)
	}
	rows := inputsOf(t, b.Encoding, "code,x,text\n"+strings.ToLower(codes[7])+",0,\"A, a... foobar!\"\nother,0,\n")
	// The published FNV-1a hashes of "a" and "foobar".
	wantEqual(t, "ids", rows[0][1:5], []float32{
		8, float32(1 + order.Mix(0xaf63dc4c8601ec8c)%4096), float32(1 + order.Mix(0x85944171f73967e8)%4096), 0,
	})
	wantEqual(t, "nothing", rows[1][1:], make([]float32, 65))

	hashed := &Encoding{Version: 2, Task: Classification, Shape: []int{1}, Outputs: 1, Classes: []string{"y"},
		Table: &TableEncoding{Inputs: []Column{{Name: "c", Kind: "code", Buckets: 1000, Missing: true}}}}
	wantEqual(t, "hashed codes", inputsOf(t, hashed, "c\nFooBar\nNA\n"), [][]float32{
		{float32(1 + order.Mix(0x85944171f73967e8)%1000)}, {1001},
	})
	wantEqual(t, "their lookup", hashed.Lookups(), []Lookup{{Slots: 1, Size: 1002}})
}

func TestADamagedEncodingOfFeaturesIsRefused(t *testing.T) {
	text := string(expect.Must(json.Marshal(features(t, fruit, Options{Text: []string{"colour"}}).Encoding)))
	for _, damage := range [][]string{
		{`"version":3`, `"version":1`}, {`"number"`, `"amount"`}, {`"weekday"`, `"moon"`},
		{`"buckets":4096`, `"buckets":0`},
		{`"slots":64`, `"slots":63`}, {`"high":`, `"high":-9`}, {`"kind":"words"`, `"kind":"words","numeric":true`},
	} {
		expect.Error(t, json.Unmarshal([]byte(replace(text, damage...)), new(Encoding)),
			"the data's encoding is damaged")
	}
}

func FuzzFeatures(f *testing.F) {
	f.Add(fruit, "size,weight,colour,picked\n,,,\n1,2,red,3/4/24 1:00\nTotal,2,,\n")
	f.Add(`{"id":1,"t":"a b c d e f","d":"1 May 2020","y":1.5}`, `[{"id":null,"t":"é","d":45000}]`)
	f.Fuzz(func(t *testing.T, training, other string) {
		b, err := openBytes(training, Options{Features: true})
		if err != nil || b.Encoding.Table == nil {
			return
		}
		if err := b.Encoding.Validate(); err != nil {
			t.Fatal(err)
		}
		sets := []Dataset{b.Train}
		if rows, err := openBytes(other, Options{Purpose: Predicting, Encoding: b.Encoding}); err == nil {
			sets = append(sets, rows.Test)
		}
		for _, set := range sets {
			if slices.ContainsFunc(contents(set)[0], func(v float32) bool { return v-v != 0 }) {
				t.Fatal("an input is not finite")
			}
		}
	})
}
