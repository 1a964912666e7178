package data

import (
	"bytes"
	"compress/zlib"
	"encoding/hex"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/pdev/pdev/internal/testing/expect"
)

func TestPartsAreTheTableThatTheyWereWrittenFrom(t *testing.T) {
	var deflated bytes.Buffer
	z := zlib.NewWriter(&deflated)
	expect.Must(z.Write([]byte("y,x\nb,4\n")))
	z.Close()
	// By Python's bz2.compress(b"x,y\n5,a\n").
	bzipped := expect.Must(hex.DecodeString(
		"425a68393141592653598002b4b6000003598000100004020020000060200030c00869b28823278bb9229c284840015a5b00"))
	fsys := texts(
		"t/_SUCCESS", "", "t/README.md", "words", "t/_temporary/0/part-0.csv", "x\n",
		"t/year=2023/city=New%20York%2FNY/part-00000-c000.csv", "x,y\n1,a\n2,b\n",
		"t/year=2023/city=New%20York%2FNY/.part-00000-c000.csv.crc", "crc",
		"t/year=2023/city=New%20York%2FNY/part-00001-c000.csv", "",
		"t/year=2023/city=New%20York%2FNY/part-00002-c000.csv.gz", string(gzipped(nil)),
		"t/year=2023/city=__HIVE_DEFAULT_PARTITION__/data_0.csv.zst",
		string(expect.Must(zstd.NewWriter(nil)).EncodeAll([]byte("x,y\n3,a\n"), nil)),
		"t/year=2024/city=100%/part-0.csv.deflate", deflated.String(),
		"t/year=2024/city=NULL/data_0.csv.bz2", string(bzipped),
		"t/year=2025/city=Rome/data_0.csv.gz", string(gzipped([]byte("x,city,y\n6,Rome,b\n"))),
	)
	opts := Options{Label: "y", Features: true, Test: TestNone}
	want := expect.Must(openBytes("x,y,year,city\n1,a,2023,New York/NY\n2,b,2023,New York/NY\n3,a,2023,\n"+
		"4,b,2024,100%\n5,a,2024,\n6,b,2025,Rome\n", opts))
	for _, name := range []string{"t", "t/*", "t/*/*/*.csv*", "t/**", "t/**/*.csv*", "*/year=202[345]"} {
		got, err := Open(fsys, name, opts)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		wantEqual(t, name, got.Encoding, want.Encoding)
		wantEqual(t, name, contents(got.Train), contents(want.Train))
		wantEqual(t, name+" has parts", len(got.Parts), 5)
	}
	predicted := expect.Must(Open(fsys, "t", Options{Purpose: Predicting, Encoding: want.Encoding}))
	wantEqual(t, "to predict", contents(predicted.Test)[0], contents(want.Train)[0])
}

func TestTheNamesOfPartsGiveTheSplits(t *testing.T) {
	part := func(rows int) string { return strings.Repeat(`{"x":1,"y":"a"}`+"\n"+`{"x":2,"y":"b"}`+"\n", rows/2) }
	length := func(d Dataset) int {
		if d == nil {
			return 0
		}
		return d.Len()
	}
	hub := []string{"README.md", "data/train-00000-of-00002.jsonl", "data/train-00001-of-00002.jsonl",
		"data/validation-00000-of-00001.jsonl", "data/test-00000-of-00001.jsonl"}
	for _, c := range []struct {
		names      []string // the first has 10 rows, the next 20, and so on
		path, test string
		want       [3]int
	}{
		{hub, ".", "", [3]int{50, 40, 50}},
		{hub, ".", TestNone, [3]int{50, 40, 0}},
		{hub, ".", TestLast, [3]int{40, 40, 10}},
		{hub, "data/train-*", "data/val*", [3]int{50, 0, 40}},
		{hub, "data/test-*", "", [3]int{40, 0, 10}},
		{[]string{"train/0.jsonl", "dev/0.jsonl", "unsupervised-0.jsonl"}, ".", "", [3]int{10, 0, 20}},
		{[]string{"load.py", "plain_text/train-0.json", "plain_text/test-0.json"}, ".", "", [3]int{20, 0, 30}},
		{[]string{"latest.json", "contest.json", "split=test/values.json"}, "*.json", "", [3]int{24, 0, 6}},
	} {
		fsys := texts()
		for i, name := range c.names {
			fsys[name] = texts("f", part(10*(i+1)))["f"]
		}
		b := expect.Must(Open(fsys, c.path, Options{Test: c.test}))
		wantEqual(t, c.path+" "+c.test, [3]int{length(b.Train), length(b.Validation), length(b.Test)}, c.want)
		if c.test == "" {
			scored := expect.Must(Open(fsys, c.path, Options{Purpose: Scoring, Encoding: b.Encoding}))
			wantEqual(t, c.path+" scored", contents(scored.Test), contents(b.Test))
		}
	}
}

func TestPartsThatAreRefusedAreNamed(t *testing.T) {
	const a = "x,y\n1,p\n2,q\n"
	for want, files := range map[string][]string{
		`b.csv has the column "z", and a.csv has not`: {"a.csv", a, "b.csv", "x,z,y\n1,2,p\n"},
		`k=1/a.csv has the column "k", and z.csv has`: {"k=1/a.csv", a, "z.csv", a},
		"b.csv.gz: the file is truncated":             {"a.csv", a, "b.csv.gz", string(gzipped([]byte(a))[:25])},
		"b.parquet: the Parquet file is damaged":      {"b.parquet", a},
		"b.parquet: the file is empty":                {"b.parquet", ""},
		`"b.jsonl" lies among`:                        {"a.csv", a, "b.jsonl", "{}"},
		`the folder "de" is named for no split`:       {"de/train.csv", a, "en/train.csv", a},
		"named for validation or testing":             {"val.csv", a, "test.csv", a},
	} {
		_, err := Open(texts(files...), ".", Options{})
		expect.Error(t, err, want)
	}
	fsys := texts("a.csv", a, "b.csv", a)
	_, err := Open(fsys, "*.tsv", Options{})
	expect.Error(t, err, "no file matches")
	_, err = Open(fsys, ".", Options{Test: "b.csv"})
	expect.Error(t, err, "b.csv", "given twice")
}
