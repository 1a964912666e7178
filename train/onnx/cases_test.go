package onnx_test

import (
	"archive/tar"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/format/onnxfile"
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
	// PyTorch and ONNX Runtime take the indices for places in the larger result.
	"test_maxunpool_export_with_output_shape": {"y"},
	// These wrap around where the specification and ONNX Runtime saturate.
	"test_qlinearmatmul_2D_int8_float16": {"y"}, "test_qlinearmatmul_2D_int8_float32": {"y"},
	"test_qlinearmatmul_3D_int8_float16": {"y"}, "test_qlinearmatmul_3D_int8_float32": {"y"},
	// These hold NumPy's random numbers.
	"test_bernoulli": {"y"}, "test_bernoulli_double": {"y"}, "test_bernoulli_seed": {"y"},
	"test_bernoulli_expanded": {"y"}, "test_bernoulli_double_expanded": {"y"}, "test_bernoulli_seed_expanded": {"y"},
	"test_training_dropout": {"y"}, "test_training_dropout_default": {"y"},
	"test_training_dropout_mask": {"y", "z"}, "test_training_dropout_default_mask": {"y", "z"},
}

// leftOut gives the reason for each thing that one of ONNX's cases is refused for.
var leftOut = []struct{ pattern, reason string }{
	{`^dtype string|^op (String|Regex|TfIdf|ImageDecoder|ai\.onnx\.ml\.)`, "it is about text, files or trees"},
	{`^op ai\.onnx\.preview\.training\.`, "pdev has its own gradients and optimizers"},
	{`^type |^op (Optional|SequenceMap)`, "a model takes and gives only tensors"},
	{`^dtype (float[48]e|uint32|uint64|complex)|^attribute output_dtype=float[48]e`, "pdev has no such dtype"},
	{`^op (Bit|Det$)`, "networks hardly use bits and determinants"},
	{`opset [1-6]\b|^attribute (broadcast|axis|is_test|consumed_inputs) `, tooOld},
}

const tooOld = "it is older than opset 7"

// TestNodeCases runs ONNX's own test cases: the folder backend/test/data of its Python package, or an archive of cases.
// It counts those that are refused, by reason:
//
//	PDEV_ONNX_CASES=onnx/backend/test/data go test ./train/onnx -run NodeCases -v
func TestNodeCases(t *testing.T) {
	place := os.Getenv("PDEV_ONNX_CASES")
	if place == "" {
		t.Skip("PDEV_ONNX_CASES does not name ONNX's test cases")
	}
	files := os.DirFS(place)
	if strings.HasSuffix(place, ".tar.gz") {
		files = untar(t, place)
	}
	models := slices.Concat(expect.Must(fs.Glob(files, "*/model.onnx")), expect.Must(fs.Glob(files, "*/*/model.onnx")))
	dev, counts := newDevice(t, 3), map[string]int{}
	for _, model := range models {
		t.Run(path.Base(path.Dir(model)), func(t *testing.T) {
			m, err := onnx.LoadFS(files, model)
			if errors.Is(err, errors.ErrUnsupported) {
				counts["left out: "+reasonFor(t, err, isOld(files, model))]++
				return
			} else if err != nil {
				t.Fatal(err)
			}
			unlike := differing[path.Base(path.Dir(model))]
			checkCase(t, m, dev, files, path.Dir(model), unlike, 1e-3)
			counts[map[bool]string{true: "passed", false: "differ"}[unlike == nil]]++
		})
	}
	for _, outcome := range slices.Sorted(maps.Keys(counts)) {
		t.Logf("%4d %s", counts[outcome], outcome)
	}
	if len(models) == 0 {
		t.Errorf("%s has no case", place)
	}
}

func isOld(files fs.FS, model string) bool {
	file := expect.Must(onnxfile.OpenFS(files, model))
	defer file.Close()
	return slices.ContainsFunc(file.Opsets, func(o onnxfile.Opset) bool { return o.Domain == "" && o.Version < 7 })
}

// reasonFor fails unless all that a case is refused for has a reason, and returns the first.
func reasonFor(t *testing.T, refusal error, old bool) (first string) {
	_, list, _ := strings.Cut(refusal.Error(), "not supported: ")
	for what := range strings.SplitSeq(list, ", ") {
		reason := ""
		for _, out := range leftOut {
			if regexp.MustCompile(out.pattern).MatchString(what) && (old || out.reason != tooOld) {
				reason = cmp.Or(reason, out.reason)
			}
		}
		if reason == "" {
			t.Fatal(refusal)
		}
		first = cmp.Or(first, reason)
	}
	return first
}

// The cases of testdata/runtime_cases.py are small enough to be checked more closely.
func TestCasesGiveONNXRuntimesResults(t *testing.T) {
	files, dev := untar(t, "testdata/runtime_cases.tar.gz"), newDevice(t, 2)
	for _, model := range expect.Must(files.Glob("*/model.onnx")) {
		t.Run(path.Dir(model), func(t *testing.T) {
			m, err := onnx.LoadFS(files, model)
			if err != nil {
				t.Fatal(err)
			}
			checkCase(t, reloaded(m), dev, files, path.Dir(model), nil, 1e-4)
		})
	}
}

// checkCase runs a case as plans and op by op, and rehearses the plans.
func checkCase(
	t *testing.T, m *onnx.Model, dev *parallel.Device, files fs.FS, folder string, unlike []string, tolerance float64,
) {
	stored := func(kind string, i int) *eager.Tensor {
		name := fmt.Sprintf("%s/test_data_set_0/%s_%d.pb", folder, kind, i)
		return storedTensor(t, expect.Must(fs.ReadFile(files, name)))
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
		if !slices.Contains(unlike, v.Name) {
			wantClose(t, v.Name+", traced", traced[v.Name], stored("output", i), tolerance, 1e-5)
			wantClose(t, v.Name+", op by op", opByOp[i], stored("output", i), tolerance, 1e-5)
		}
	}
	if unlike != nil {
		return
	}
	if err := rehearse.Check(running(m, named), rehearse.Options{TileBytes: 16, Fine: true}); err != nil {
		t.Fatal(err)
	}
}

// testdata/kinds has a small file of each kind that hubs hold, with ONNX Runtime's result.
func TestPublishedKindsOfFiles(t *testing.T) {
	for _, model := range expect.Must(filepath.Glob("testdata/kinds/*/model.onnx")) {
		folder := filepath.Dir(model)
		t.Run(filepath.Base(folder), func(t *testing.T) {
			got := run(t, expect.Must(onnx.Load(model)), eager.NewContext(), arrays(folder, "inputs.npz"))
			for name, want := range arrays(folder, "outputs.npz") {
				wantNear(t, name, got[name], want)
			}
		})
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

func untar(t testing.TB, name string) fstest.MapFS {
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
