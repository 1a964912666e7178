package parquet_test

import (
	"os"
	"reflect"
	"slices"
	"testing"
	"testing/fstest"

	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/data/parquet"
)

// testdata/make_tables.py writes the files.

func TestParquetGivesTheCSVsResult(t *testing.T) {
	for _, features := range []bool{false, true} {
		opts := data.Options{Parquet: parquet.Read, Features: features}
		want := expect.Must(data.OpenPath("testdata/table.csv", opts))
		for _, name := range []string{"snappy", "zstd", "spark"} {
			got, err := data.OpenPath("testdata/"+name+".parquet", opts)
			if err != nil {
				t.Fatal(err)
			}
			if expect.Must(data.Fingerprint(got.Train)) != expect.Must(data.Fingerprint(want.Train)) ||
				got.Encoding.Holdout.Fingerprint != want.Encoding.Holdout.Fingerprint ||
				!reflect.DeepEqual(got.Columns, want.Columns) {
				t.Errorf("%s gives\n%+v, and the CSV\n%+v", name, got.Encoding.Table, want.Encoding.Table)
			}
			rows := expect.Must(data.OpenPath("testdata/"+name+".parquet",
				data.Options{Parquet: parquet.Read, Purpose: data.Predicting, Encoding: want.Encoding}))
			if rows.Test.Len() != 30 {
				t.Errorf("%s has %d rows to predict", name, rows.Test.Len())
			}
		}
	}
	_, err := data.OpenPath("testdata/zstd.parquet", data.Options{})
	expect.Error(t, err, "Parquet option")
}

func TestAColumnThatCannotBeReadIsNamedUnlessItIsIgnored(t *testing.T) {
	causes := map[string]string{
		"list": "nested", "struct": "nested", "bytes": "not text", "fixed": "FIXED_LEN_BYTE_ARRAY", "json": "JSON",
	}
	all := []string{"list", "struct", "bytes", "fixed", "json"}
	for i, name := range all {
		_, err := data.OpenPath("testdata/unsupported.parquet", data.Options{
			Parquet: parquet.Read, Ignore: slices.Delete(slices.Clone(all), i, i+1),
		})
		expect.Error(t, err, `column "`+name+`"`, causes[name], "ignore")
	}
	b := expect.Must(data.OpenPath("testdata/unsupported.parquet", data.Options{Parquet: parquet.Read, Ignore: all}))
	if x := b.Encoding.Table.Inputs[0]; x.Mean != 2 || !slices.Equal(b.Encoding.Classes, []string{"a", "b"}) {
		t.Errorf("got %+v and %v", x, b.Encoding.Classes)
	}
}

func open(file []byte) error {
	_, err := data.Open(fstest.MapFS{"t": {Data: file}}, "t", data.Options{Parquet: parquet.Read, Features: true})
	return err
}

func TestATruncatedFileIsRefused(t *testing.T) {
	file := expect.Must(os.ReadFile("testdata/snappy.parquet"))
	for size := 5; size < len(file); size += 499 {
		expect.Error(t, open(file[:size]), "Parquet file is truncated")
	}
}

func FuzzRead(f *testing.F) {
	for _, name := range []string{"snappy", "zstd", "unsupported", "times"} {
		f.Add(expect.Must(os.ReadFile("testdata/" + name + ".parquet")))
	}
	f.Fuzz(func(_ *testing.T, file []byte) { _ = open(file) }) // it must neither panic nor hang
}

// testdata/make_frames.py writes the first files. Those in writers are as other programs leave them.
func TestWhatOtherProgramsWriteGivesTheCSVsResult(t *testing.T) {
	for name, csv := range map[string]string{
		"times":                       "times",
		"dated":                       "dated",
		"writers/lz4-legacy":          "writers/expected",
		"writers/parts":               "writers/expected",
		"writers/v2-null-page-snappy": "writers/expected",
	} {
		opts := data.Options{Parquet: parquet.Read, Features: true}
		want := expect.Must(data.OpenPath("testdata/"+csv+".csv", opts))
		got, err := data.OpenPath("testdata/"+name+".parquet", opts)
		if err != nil {
			t.Error(err)
		} else if !reflect.DeepEqual(got.Encoding, want.Encoding) || got.Encoding.Table.Label.Name != "y" {
			t.Errorf("%s gives\n%+v, and the CSV\n%+v", name, got.Encoding.Table, want.Encoding.Table)
		}
	}
}

func TestStringsStayText(t *testing.T) {
	e := expect.Must(data.OpenPath("testdata/text.parquet", data.Options{Parquet: parquet.Read})).Encoding
	got := slices.Concat(e.Table.Inputs[0].Values, e.Classes)
	if want := []string{"007", "7", "NA", "1.1", "1.10", "NA"}; !slices.Equal(got, want) {
		t.Errorf("the values and classes are %q, want %q", got, want)
	}
}

func TestADamagedPartIsNamed(t *testing.T) {
	file := expect.Must(os.ReadFile("testdata/snappy.parquet"))
	zeroed := slices.Clone(file)
	clear(zeroed[10:300])
	for _, damaged := range [][]byte{file[:len(file)/2], zeroed, file[2:]} {
		fsys := fstest.MapFS{"part-0.parquet": {Data: file}, "part-1.parquet": {Data: damaged}}
		_, err := data.Open(fsys, ".", data.Options{Parquet: parquet.Read})
		expect.Error(t, err, "part-1.parquet", "damaged")
	}
}
