package onnx_test

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"testing"
	"testing/fstest"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/internal/testing/rehearse"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/onnx"
)

// differing lists the cases of ONNX 1.20 whose stored results pdev does not give, with those outputs.
var differing = map[string][]string{
	// The specification now caps the scores before it masks them, and numbers the stages in that order.
	"test_attention_3d_with_past_and_present_qk_matmul_softcap":             {"Y", "qk_matmul_output"},
	"test_attention_4d_with_qk_matmul_softcap":                              {"Y", "qk_matmul_output"},
	"test_attention_3d_with_past_and_present_qk_matmul_bias":                {"qk_matmul_output"},
	"test_attention_4d_with_past_and_present_qk_matmul_bias":                {"qk_matmul_output"},
	"test_attention_4d_with_past_and_present_qk_matmul_bias_3d_mask":        {"qk_matmul_output"},
	"test_attention_4d_with_past_and_present_qk_matmul_bias_3d_mask_causal": {"qk_matmul_output"},
	"test_attention_4d_with_past_and_present_qk_matmul_bias_4d_mask":        {"qk_matmul_output"},
	"test_attention_4d_with_past_and_present_qk_matmul_bias_4d_mask_causal": {"qk_matmul_output"},
	"test_attention_4d_with_qk_matmul_bias":                                 {"qk_matmul_output"},
	// PyTorch and ONNX Runtime give zeros for zeros, and align the corners by the output's whole size.
	"test_l2normalization_axis_0":                        {"y"},
	"test_resize_downsample_scales_cubic_align_corners":  {"Y"},
	"test_resize_downsample_scales_linear_align_corners": {"Y"},
}

// TestNodeCases runs ONNX's own test cases, from a tar.gz of their folders.
func TestNodeCases(t *testing.T) {
	archive := os.Getenv("PDEV_ONNX_CASES")
	if archive == "" {
		t.Skip("PDEV_ONNX_CASES does not name an archive of ONNX's node cases")
	}
	files, passed := untar(t, archive), 0
	dev := newDevice(t, 3)
	for _, model := range expect.Must(files.Glob("*/model.onnx")) {
		t.Run(path.Dir(model), func(t *testing.T) {
			m, err := onnx.LoadFS(files, model)
			if errors.Is(err, errors.ErrUnsupported) {
				t.Skip(err)
			} else if err != nil {
				t.Fatal(err)
			}
			stored := func(kind string, i int) *eager.Tensor {
				return storedTensor(t, files[fmt.Sprintf("%s/test_data_set_0/%s_%d.pb", path.Dir(model), kind, i)].Data)
			}
			named, listed := map[string]*eager.Tensor{}, []*eager.Tensor{}
			for i, v := range m.Inputs() {
				listed = append(listed, stored("input", i))
				named[v.Name] = listed[i]
			}
			traced, err := m.Run(dev.Context(), named)
			opByOp, errOpByOp := m.Apply(nn.Evaluation(eager.NewContext()), listed...)
			if err := errors.Join(err, errOpByOp); err != nil {
				t.Fatal(err)
			}
			for i, v := range m.Outputs() {
				if slices.Contains(differing[path.Dir(model)], v.Name) {
					continue
				}
				wantClose(t, v.Name+", traced", traced[v.Name], stored("output", i), 1e-3, 1e-5)
				wantClose(t, v.Name+", op by op", opByOp[i], stored("output", i), 1e-3, 1e-5)
			}
			if err := rehearse.Check(running(m, named), rehearse.Options{TileBytes: 16, Fine: true}); err != nil {
				t.Fatal(err)
			}
			if differing[path.Dir(model)] == nil {
				passed++
			}
		})
	}
	const asOnnxRuntime = 1105
	t.Logf("%d cases passed", passed)
	if passed < asOnnxRuntime {
		t.Errorf("%d cases passed, and ONNX Runtime passes %d", passed, asOnnxRuntime)
	}
}

// running returns the program that runs a model, and gives its outputs in order.
func running(m *onnx.Model, inputs tensors) rehearse.Program {
	return func(dev *parallel.Device, options ...eager.Option) (rehearse.Step, error) {
		return func() (list []*tensor, err error) {
			outputs, err := m.Run(dev.Context(options...), inputs)
			for _, v := range m.Outputs() {
				list = append(list, outputs[v.Name])
			}
			return list, err
		}, nil
	}
}

func untar(t *testing.T, name string) fstest.MapFS {
	file, err := os.Open(name)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	files := fstest.MapFS{}
	for archive := tar.NewReader(expect.Must(gzip.NewReader(file))); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return files
		} else if err != nil {
			t.Fatal(err)
		}
		if header.Typeflag == tar.TypeReg {
			files[path.Clean(header.Name)] = &fstest.MapFile{Data: expect.Must(io.ReadAll(archive))}
		}
	}
}

// storedTensor reads a TensorProto.
func storedTensor(t *testing.T, proto []byte) *eager.Tensor {
	m, err := loadBytes(modelOfTensor(proto))
	if err != nil {
		t.Fatal(err)
	}
	return expect.Must(m.Apply(nn.Evaluation(eager.NewContext())))[0]
}
