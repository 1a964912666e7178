package models_test

import (
	"encoding/json"
	"testing"

	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/train/models"
)

func TestACNNKeepsItsOrderOfFeaturesHoweverItsDescriptionIsWritten(t *testing.T) {
	for given, want := range map[string]string{"": "nchw", "nchw": "nchw", "nhwc": "nhwc"} {
		d := models.Description{Kind: models.CNN, Flatten: given}
		for _, text := range [][]byte{d.JSON(), expect.Must(json.Marshal(d))} {
			var read models.Description
			expect.Must(0, json.Unmarshal(text, &read))
			for _, got := range []models.Description{read, expect.Must(models.Parse(text))} {
				if got.Complete().Flatten != want {
					t.Errorf("%q was written as %s, and read as %q", given, text, got.Flatten)
				}
			}
		}
	}
}
