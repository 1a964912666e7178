package checkpoint_test

import (
	"io"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/format/safetensors"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/train/checkpoint"
	"github.com/pdev/pdev/train/nn"
)

func number(name string, v float32) safetensors.Tensor {
	return safetensors.New(name, []float32{v}, nil)
}

func numbers(values map[string]float32) map[string]*nn.Parameter {
	model := map[string]*nn.Parameter{}
	for name, v := range values {
		model[name] = nn.NewParameter(name, eager.Scalar(v))
	}
	return model
}

func TestAPartLoadsWithAReport(t *testing.T) {
	file := expect.Must(read(fileOf(nil, number("net.body", 1), number("net.old", 2),
		number("skipped", 3), safetensors.New("net.head", []float32{4, 4}, []int{2}))))
	before := map[string]float32{"body": 0, "head": 0, "skipped": 0}
	model := numbers(before)
	_, err := file.LoadPart(model, func(string) string { return "body" })
	expect.ErrorIs(t, err, checkpoint.ErrMismatch, "both renamed")
	_, err = file.LoadPart(model, strings.ToUpper)
	expect.ErrorIs(t, err, checkpoint.ErrMismatch, "loaded 0 tensors", `"net.body"`)
	wantEqual(t, model, numbers(before))

	report := expect.Must(file.LoadPart(model, strings.NewReplacer("net.", "", "skipped", "").Replace))
	want := checkpoint.Report{
		Loaded: []string{"body"}, Missing: []string{"skipped"}, Misshapen: []string{"head"},
		Unused: []string{"net.old", "skipped"},
	}
	if !reflect.DeepEqual(report, want) {
		t.Errorf("got %v, want %v", report, want)
	}
	wantEqual(t, model, numbers(map[string]float32{"body": 1, "head": 0, "skipped": 0}))
}

func TestWhatPyTorchLeavesOutLoads(t *testing.T) {
	var tensors []safetensors.Tensor
	for _, name := range strings.Fields("weight bias running_mean running_var") {
		tensors = append(tensors, safetensors.New("0."+name, []float32{7}, []int{1}))
	}
	norm := nn.NewBatchNorm(nn.NewInitializer(1), 1)
	expect.Must(0, expect.Must(read(fileOf(nil, tensors...))).LoadModel(nn.Sequential{norm}))
	wantEqual(t, norm.RunningVar, eager.NewVariable("", eager.FromSlice([]float32{7})))
	expect.ErrorIs(t, expect.Must(read(fileOf(nil, tensors[:3]...))).LoadModel(nn.Sequential{norm}),
		checkpoint.ErrMismatch, "running_var")

	// As safetensors' save_model writes a tied weight. The model may tie it, copy it, or have only the other name.
	file, tied := expect.Must(read(fileOf(map[string]string{"head": "token", "format": "pt"}, number("token", 5)))),
		nn.NewParameter("w", eager.Scalar[float32](0))
	for _, model := range []map[string]*nn.Parameter{
		{"head": tied, "token": tied}, numbers(map[string]float32{"head": 0, "token": 0}),
		numbers(map[string]float32{"head": 0}),
	} {
		expect.Must(0, file.LoadModel(model))
		wantEqual(t, model, numbers(map[string]float32{"head": 5}))
		if report := expect.Must(file.LoadPart(model, nil)); len(report.Loaded) != len(model) {
			t.Error(report)
		}
	}
}

func TestShardsOpenAsOneFile(t *testing.T) {
	const index = "m/model.safetensors.index.json"
	folder := func(text string) fstest.MapFS {
		return fstest.MapFS{
			index: {Data: []byte(text)}, "m/1": {Data: fileOf(nil, number("a", 1), number("b", 9))},
			"m/2": {Data: fileOf(nil, number("b", 2))},
		}
	}
	dir := t.TempDir()
	expect.Must(0, os.CopyFS(dir, folder(`{"weight_map": {"a": "1", "b": "2"}}`)))
	store, model := checkpoint.Path(filepath.Join(dir, index)), numbers(map[string]float32{"a": 0, "b": 0})
	expect.Must(0, expect.Must(checkpoint.Open(store)).LoadModel(model))
	wantEqual(t, model, numbers(map[string]float32{"a": 1, "b": 2}))
	if summary := expect.Must(checkpoint.Inspect(store)); len(summary.Tensors) != 2 ||
		summary.Kind != checkpoint.KindWeights {
		t.Errorf("got %+v", summary)
	}
	for want, text := range map[string]string{
		"weight_map":             `{"a": "1"}`,
		`shard "3" is missing`:   `{"weight_map": {"a": "3"}}`,
		`lacks the tensor "a"`:   `{"weight_map": {"a": "2"}}`,
		"the index's folder":     `{"weight_map": {"a": "../m/1"}}`,
		"not a safetensors file": `{"weight_map": {"a": "model.safetensors.index.json"}}`,
	} {
		_, err := checkpoint.OpenFS(folder(text), index)
		expect.ErrorIs(t, err, checkpoint.ErrDamaged, want)
	}
}

func FuzzIndex(f *testing.F) {
	f.Add([]byte(`{"weight_map": {"a": "1"}}`))
	f.Fuzz(func(t *testing.T, index []byte) {
		file, err := checkpoint.OpenFS(fstest.MapFS{"m.index.json": {Data: index},
			"1": {Data: fileOf(nil, number("a", 1))}}, "m.index.json")
		if err == nil && len(file.Tensors) != 1 {
			t.Errorf("got %v", file.Tensors)
		}
	})
}

func TestAVersion2CheckpointVerifiesWhatItOmits(t *testing.T) {
	want, path := sample(1), filepath.Join(t.TempDir(), "checkpoint")
	want.Omit = []string{"0.weight"}
	expect.Must(0, checkpoint.Save(checkpoint.Path(path), want))
	file, got := expect.Must(checkpoint.Open(checkpoint.Path("testdata/checkpoint-v2.safetensors"))), sample(0)
	if now := expect.Must(checkpoint.Inspect(checkpoint.Path(path))); !reflect.DeepEqual(now.Omitted, file.Omitted) {
		t.Errorf("the digests are now %v, and were %v", now.Omitted, file.Omitted)
	}
	expect.ErrorIs(t, file.Restore(got.Model, got.State), checkpoint.ErrMismatch, `frozen tensor "0.weight"`)
	wantEqual(t, got.Model, sample(0).Model)

	got.Model.(nn.Sequential)[0].(*nn.Linear).Weight = sample(1).Model.(nn.Sequential)[0].(*nn.Linear).Weight
	expect.Must(0, file.Restore(got.Model, got.State))
	wantEqual(t, got.Model, want.Model)
	wantEqual(t, got.State, want.State)

	want.Omit = []string{"1.weight"}
	expect.Error(t, checkpoint.Save(checkpoint.Path(path), want), `no tensor "1.weight"`)
}

func TestOneWriterLeavesAnothersTemporaryFileAlone(t *testing.T) {
	path := filepath.Join(t.TempDir(), "model")
	expect.Must(0, checkpoint.Path(path).Replace(func(w io.Writer) error {
		expect.Must(io.WriteString(w, "last"))
		return put(checkpoint.Path(path), "first", nil)
	}))
	wantFolder(t, path, "last", 1)
}
