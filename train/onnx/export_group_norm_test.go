package onnx_test

import (
	"bytes"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/onnx"
)

// The export traces lengths on both sides of the one at which GroupNorm takes other ops.
func TestExportedGroupNormHoldsForFewPixelsAndMany(t *testing.T) {
	layer := nn.NewGroupNorm(nn.NewInitializer(1), 2, 6)
	var file bytes.Buffer
	if err := onnx.ExportModel(&file, layer, freeRowsAndLength, random(1, 2, 33, 6)); err != nil {
		t.Fatal(err)
	}
	for _, length := range []int{3, 50} {
		x := random(2, 3, length, 6)
		wantExport(t, file.Bytes(), x, layer.Forward(nn.Evaluation(eager.NewContext()), x))
	}
}
