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
				got.Encoding.Holdout.Fingerprint != want.Encoding.Holdout.Fingerprint || !reflect.DeepEqual(got.Columns, want.Columns) {
				t.Errorf("%s gives\n%+v, and the CSV\n%+v", name, got.Encoding.Table, want.Encoding.Table)
			}
			rows := expect.Must(data.OpenPath("testdata/"+name+".parquet", data.Options{Parquet: parquet.Read, Purpose: data.Predicting, Encoding: want.Encoding}))
			if rows.Test.Len() != 30 {
				t.Errorf("%s has %d rows to predict", name, rows.Test.Len())
			}
		}
	}
	_, err := data.OpenPath("testdata/zstd.parquet", data.Options{})
	expect.Error(t, err, "Parquet option")
}

func TestAColumnThatCannotBeReadIsNamedUnlessItIsIgnored(t *testing.T) {
	causes := map[string]string{"list": "nested", "struct": "nested", "bytes": "not text", "fixed": "FIXED_LEN_BYTE_ARRAY", "json": "JSON"}
	all := []string{"list", "struct", "bytes", "fixed", "json"}
	for i, name := range all {
		_, err := data.OpenPath("testdata/unsupported.parquet", data.Options{Parquet: parquet.Read, Ignore: slices.Delete(slices.Clone(all), i, i+1)})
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
	for _, name := range []string{"snappy", "zstd", "unsupported"} {
		f.Add(expect.Must(os.ReadFile("testdata/" + name + ".parquet")))
	}
	f.Fuzz(func(_ *testing.T, file []byte) { _ = open(file) }) // it must neither panic nor hang
}
