package data_test

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/data/parquet"
)

// Each file has an encoding that the release in its name fitted with seed 5, and the fingerprints
// of the rows that the release made with it.
func TestStoredEncodingsGiveTheirReleasesBits(t *testing.T) {
	inputs := expect.Must(zip.OpenReader("testdata/stored/inputs.zip"))
	defer inputs.Close()
	files := expect.Must(filepath.Glob("testdata/stored/*.json"))
	if len(files) != 5 {
		t.Fatalf("the files are %v", files)
	}
	for _, file := range files {
		var stored struct {
			Data, Train, Test, Predict string
			Encoding                   *data.Encoding
		}
		expect.Must(0, json.Unmarshal(expect.Must(os.ReadFile(file)), &stored))
		e := stored.Encoding
		for _, when := range []string{"as stored", "as saved again", "as saved by a run that went on"} {
			open := func(purpose data.Purpose) *data.Bundle {
				opts := data.Options{Purpose: purpose, Encoding: e, Seed: 6, Parquet: parquet.Read}
				return expect.Must(data.Open(inputs, stored.Data, opts))
			}
			training := open(data.Training)
			var got []string
			for _, d := range []data.Dataset{training.Train, training.Test, open(data.Scoring).Test,
				open(data.Predicting).Test} {
				got = append(got, expect.Must(data.Fingerprint(d)))
			}
			if want := []string{stored.Train, stored.Test, stored.Test, stored.Predict}; !slices.Equal(got, want) {
				t.Errorf("%s, %s: the rows are %v, want %v", file, when, got, want)
			}
			if when != "as stored" {
				e = training.Encoding
			}
			text := expect.Must(json.Marshal(e))
			if !bytes.HasPrefix(text, []byte(`{"version":3,`)) {
				t.Errorf("%s is written as %.20s", file, text)
			}
			e = new(data.Encoding)
			expect.Must(0, json.Unmarshal(text, e))
		}
	}
}

// A program that fits its encoding anew each time can resume only if it gets the same rows.
func TestFittingAgainGivesTheReleasesBits(t *testing.T) {
	inputs := expect.Must(zip.OpenReader("testdata/stored/inputs.zip"))
	defer inputs.Close()
	for file, features := range map[string]bool{"c1f02f1-table": false, "322bf27-features": true} {
		var stored struct{ Train string }
		expect.Must(0, json.Unmarshal(expect.Must(os.ReadFile("testdata/stored/"+file+".json")), &stored))
		b := expect.Must(data.Open(inputs, "table.csv",
			data.Options{Seed: 5, Test: data.TestRandom, Features: features}))
		if got := expect.Must(data.Fingerprint(b.Train)); got != stored.Train {
			t.Errorf("%s: the rows are %s, want %s", file, got, stored.Train)
		}
	}
}
