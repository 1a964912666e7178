package main

import (
	"math"
	"path/filepath"
	"slices"
	"testing"
)

// In each version's folder, make.sh has the commands that wrote the files.
func TestStoredFilesPredictAndResumeAsTheyDid(t *testing.T) {
	for name, args := range map[string][]string{
		"v1/shops":   {small("shops.csv"), "--hidden", "4"},
		"v1/garages": {small("missing-means-none.csv"), "--hidden", "4", "--validation", "0.2", "--patience", "3", "--lr", "0.01"},
		"v1/prices":  {small("integer-prices.csv"), "--hidden", "2"},
		"v2/orders":  {"testdata/v2/orders.csv", "--model", "tabular", "--hidden", "4", "--ignore", "remark"},
		"v2/images":  {"testdata/v2/images", "--channels", "2,4", "--image-size", "6", "--augment", "--steps", "10"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			stored := filepath.Join("testdata", name)
			got := objects(t, succeed(t, "predict", stored+".safetensors", "--data", args[0], "--json"))
			for i, want := range objects(t, string(readFile(t, stored+".predictions"))) {
				expectAlike(t, got[i], want, 1e-5)
			}
			state := writeFile(t, "state", string(readFile(t, stored+".ckpt")))
			r := pdev(t, slices.Concat([]string{"train", "--json", "--log-every", "0", "--devices", "1", "--checkpoint", state, "--data"}, args)...)
			expectWords(t, r.stderr, "continuing from step")
			want := only(t, objects(t, string(readFile(t, stored+".done"))))
			delete(want, "seconds")
			expectAlike(t, only(t, events(t, r.stdout, "done")), want, 1e-3) // after hundreds of steps, on any processor
		})
	}
}

// expectAlike checks that got has the fields of want, its numbers within a relative tolerance.
func expectAlike(t *testing.T, got, want object, tolerance float64) {
	t.Helper()
	for field, value := range want {
		if v, ok := value.(float64); ok && !(math.Abs(got.number(t, field)-v) <= tolerance*math.Abs(v)) || !ok && got[field] != value {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}
