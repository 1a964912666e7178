package checkpoint_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/train/checkpoint"
)

func TestAFileOfAnotherFormatIsNamedAndNotCalledDamaged(t *testing.T) {
	path := filepath.Join(t.TempDir(), "model")
	for content, words := range map[string]string{
		"PK\x03\x04\x00\x00\x08\x08\x00\x00":                                    "torch.save",
		"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20":                              "pickle",
		"GGUF\x03\x00\x00\x00\x10\x01":                                          "GGUF",
		"version https://git-lfs.github.com/spec/v1\n":                          "git lfs pull",
		"\x89HDF\r\n\x1a\n\x00":                                                 "HDF5",
		string(expect.Must(os.ReadFile("../../examples/onnx/pretrained.onnx"))): "an ONNX model",
	} {
		expect.Must(0, os.WriteFile(path, []byte(content), 0o600))
		_, err := checkpoint.Open(checkpoint.Path(path))
		expect.ErrorIs(t, err, checkpoint.ErrDamaged, words)
		if err != nil && strings.Contains(err.Error(), "damaged") {
			t.Errorf("%v", err)
		}
	}
}
