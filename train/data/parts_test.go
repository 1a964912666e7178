package data

import (
	"bytes"
	"compress/zlib"
	"encoding/hex"
	"fmt"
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
		{[]string{"blood_test_train.json", "blood_test_test.json"}, ".", "", [3]int{10, 0, 20}},
		{[]string{"training_data/train.json", "training_data/test2.json"}, ".", "", [3]int{10, 0, 20}},
		{[]string{"LICENSE", "LICENSE_PLATES.json", "b.json"}, ".", "", [3]int{40, 0, 10}},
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

func TestPartsAreInTheOrderOfTheirNumbers(t *testing.T) {
	names := []string{
		"m=2/data_0.csv", "m=2/data_2.csv", "m=2/data_010.csv", "m=2/data_11.csv", "m=2/data_11a.csv",
		"m=2/data_100000000000000000000.csv", "m=2/data_a.csv", "m=10/data_1.csv",
	}
	fsys := texts()
	for i, name := range names {
		fsys[name] = texts("f", fmt.Sprintf("day,y\n2024-01-%02d,a\n2024-01-%02d,b\n", 2*i+1, 2*i+2))["f"]
	}
	for _, path := range []string{".", "*/*.csv"} {
		b := expect.Must(Open(fsys, path, Options{Label: "y", Features: true}))
		for i, part := range b.Parts {
			wantEqual(t, path, part.Name, names[i])
		}
		wantEqual(t, "the latest rows are tested on", b.InOrder, true)
	}
}

func TestFilesThatAreNotTheirTablesRowsAreRefused(t *testing.T) {
	const a = "x,y\n1,p\n2,q\n"
	for _, c := range []struct{ want, files, refused, read string }{
		{"Delta", "t/_delta_log/0.json t/k=1/a.csv u/a.csv", "t t/k=1 t/*/*.csv **/*.csv", "u t/k=1/a.csv"},
		{"Iceberg", "t/metadata/v1.metadata.json t/data/k=1/a.csv", "t t/data t/data/k=1 t/**/*.csv", ""},
		{"Hudi", "t/2024/.hoodie_partition_metadata t/2024/a.csv", "t t/2024", ""},
		{"Spark stream", "_spark_metadata/0 a.csv", ". *.csv", ""},
		{"no _SUCCESS", "t/_temporary/0/part-1.csv t/part-0.csv", "t .", "t/*.csv"},
		{"one of 3 parts, and the folder has 2", "t/a-00-of-03.csv t/a-02-of-03.csv u/a-1-of-1.csv", "t", "t/a-* u"},
		{"Databricks", "t/_committed_2 t/-tid-1-.csv t/-tid-2-.csv u/_committed_2 u/-tid-2-.csv", "t", "u t/*-2-*"},
		{"Databricks", "t/_started_1 t/p-tid-1-0.csv u/_started_1 u/_committed_1 u/p-tid-1-0.csv", "t", "u"},
		{"copies", "a.csv a.csv.gz b.csv", ". *.csv*", "*.csv"},
		{"copies", "part-0.csv part-0.csv.bak", ".", "*.csv"},
		{"copies", "part-0.csv part-0.jsonl", ".", "*.csv"},
	} {
		fsys := texts()
		for name := range strings.FieldsSeq(c.files) {
			fsys[name] = texts("f", a)["f"]
		}
		for path := range strings.FieldsSeq(c.refused) {
			_, err := Open(fsys, path, Options{})
			expect.Error(t, err, c.want)
		}
		for path := range strings.FieldsSeq(c.read) {
			if _, err := Open(fsys, path, Options{Label: "y"}); err != nil {
				t.Errorf("%s of %s: %v", path, c.files, err)
			}
		}
	}
}

func TestASmallPartIsReadAsTheOthersAre(t *testing.T) {
	const rows = "red,1,p\nblue,2,q\n"
	for _, first := range []string{rows, "c,x,y\n" + rows} {
		_, err := Open(texts("part-0", first, "part-1", "red,,p\n"), ".", Options{})
		expect.Error(t, err, "part-1", "may be a row")
	}
	opts := Options{Test: TestNone}
	got := expect.Must(Open(texts("0.tsv", "x\ty\n1.234,5\tp\n2,5\tq\n", "1.tsv", "x\ty\n1.250\tp\n",
		"2.tsv", "y\tx\n"), ".", opts))
	want := expect.Must(openBytes("x,y\n1234.5,p\n2.5,q\n1250,p\n", opts))
	wantEqual(t, "rows", contents(got.Train), contents(want.Train))
}

func TestAColumnOfAnotherTypeInOnePartIsRefused(t *testing.T) {
	_, err := Open(texts("0.json", `{"x":1,"y":0}{"x":2,"y":1}`, "1.json", `{"x":3,"y":true}{"x":4,"y":false}`),
		".", Options{})
	expect.Error(t, err, "1.json", "0.json has numbers")
}

func TestALoneFileThatIsFingerprintedByASampleHasAChecksum(t *testing.T) {
	var rows strings.Builder
	for i := range 9000 { // of 9,000 inputs each, which is over 256 MB
		fmt.Fprintf(&rows, "c%d,%d\n", i, i%2)
	}
	parts := func(last string) []Part {
		return expect.Must(Open(texts("t.csv", "c,y\n"+rows.String()+last), "t.csv", Options{Test: TestNone})).Parts
	}
	was, respelled, changed := parts("c7,0\n"), parts("\"c7\",0.0\n"), parts("c7,1\n")
	if len(was) != 1 || was[0].Name != "t.csv" || was[0] != respelled[0] || was[0] == changed[0] {
		t.Errorf("got %v, %v and %v", was, respelled, changed)
	}
}
