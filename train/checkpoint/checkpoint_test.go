package checkpoint_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/format/safetensors"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/train/checkpoint"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/nn"
)

func read(content []byte) (*checkpoint.File, error) {
	return checkpoint.Read(bytes.NewReader(content), int64(len(content)))
}

func fileOf(metadata map[string]string, tensors ...safetensors.Tensor) []byte {
	var b bytes.Buffer
	expect.Must(0, safetensors.Write(&b, tensors, metadata))
	return b.Bytes()
}

// sample returns what the files in testdata hold, times a factor.
func sample(factor float32) checkpoint.Checkpoint {
	return checkpoint.Checkpoint{
		Model: nn.Sequential{&nn.Linear{
			Weight: nn.NewParameter("weight", eager.FromSlice([]float32{factor, -2 * factor}, 1, 2)),
			Bias:   nn.NewParameter("bias", eager.FromSlice([]float32{factor / 2})),
		}},
		About: checkpoint.About{
			Description: []byte(`{"note":"\"pdev.checksum\":\"é"}`),
			Encoding:    &data.Encoding{Version: 1, Task: data.Regression, Shape: []int{2}, Outputs: 1},
		},
		State: map[string]*eager.Variable{
			"count": eager.NewVariable("", eager.Scalar(int64(factor)*(1<<60+1))),
			"rate":  eager.NewVariable("", eager.Scalar(0.1*float64(factor))),
			"empty": eager.NewVariable("", eager.FromSlice([]int32{}, 0, 3)),
			"bytes": eager.NewVariable("", eager.FromSlice([]uint8{uint8(factor)})),
			"flags": eager.NewVariable("", eager.FromSlice([]bool{factor == 1, false})),
		},
		Progress: []byte(`{"step":3}`),
	}
}

// wantEqual compares two things that hold variables.
func wantEqual(t *testing.T, got, want any) {
	t.Helper()
	c, state := eager.NewContext(), expect.Must(nn.StateDict(got))
	for name, v := range expect.Must(nn.StateDict(want)) {
		if err := c.Assert(c.Equal(c.Read(state[name]), c.Read(v)), name+" is as expected"); err != nil {
			t.Error(err)
		}
	}
}

func TestVersion3FilesOpenAndAreWhatIsWritten(t *testing.T) {
	adapted := func(factor float32) checkpoint.Checkpoint {
		c := sample(factor)
		c.Encoding = nil // which has versions of its own
		c.Model.(nn.Sequential)[0].(*nn.Linear).LoRA = &nn.LoRA{
			A: nn.NewParameter("a", eager.FromSlice([]float32{factor, 0, 0, factor}, 2, 2)),
			B: nn.NewParameter("b", eager.FromSlice([]float32{factor, 3}, 1, 2)), Scale: 4,
		}
		return c
	}
	want, folder := adapted(1), t.TempDir()
	model, run := "model-v3.safetensors", "checkpoint-v3.safetensors"
	expect.Must(0, checkpoint.SaveModel(checkpoint.Path(filepath.Join(folder, model)), want.Model, want.About))
	expect.Must(0, checkpoint.Save(checkpoint.Path(filepath.Join(folder, run)), want))
	for _, name := range []string{model, run} {
		stored := expect.Must(os.ReadFile("testdata/" + name))
		if !bytes.Equal(expect.Must(os.ReadFile(filepath.Join(folder, name))), stored) {
			t.Errorf("%s is written differently now; that needs a new version", name)
		}
		file, got := expect.Must(read(stored)), adapted(0)
		if file.Version != 3 || file.Metadata["pdev.lora_alpha"] != `{"0.lora":8}` {
			t.Errorf("%s is %+v", name, file.Summary)
		}
		expect.Must(0, file.LoadModel(got.Model))
		wantEqual(t, got.Model, want.Model)
	}
}

func TestVersion1FilesOpen(t *testing.T) {
	want := sample(1)
	for kind, tensors := range map[checkpoint.Kind]int{checkpoint.KindModel: 2, checkpoint.KindCheckpoint: 7} {
		name := string(kind) + "-v1.safetensors"
		file, got := expect.Must(checkpoint.OpenFS(os.DirFS("testdata"), name)), sample(0)
		if file.Kind != kind || file.Version != 1 || len(file.Tensors) != tensors ||
			!bytes.Equal(file.Description, want.Description) || file.Encoding.Task != data.Regression {
			t.Errorf("%s is %+v", name, file.Summary)
		}
		if summary := expect.Must(checkpoint.Inspect(checkpoint.Path("testdata/" + name))); !reflect.DeepEqual(*summary,
			file.Summary) {
			t.Errorf("Inspect gives %+v, and Open %+v", summary, file.Summary)
		}
		expect.Must(0, file.LoadModel(got.Model))
		wantEqual(t, got.Model, want.Model)
		if err := file.Restore(got.Model, got.State); kind == checkpoint.KindModel {
			expect.ErrorIs(t, err, checkpoint.ErrMismatch, "not a checkpoint")
		} else {
			wantEqual(t, got.State, want.State)
		}
	}
}

func TestEveryFlippedBitAndEveryCutIsRefused(t *testing.T) {
	content := expect.Must(os.ReadFile("testdata/checkpoint-v1.safetensors"))
	refused := func(content []byte) bool {
		_, err := read(content)
		return errors.Is(err, checkpoint.ErrDamaged) || errors.Is(err, checkpoint.ErrNewer)
	}
	for i := range content {
		for bit := range 8 {
			content[i] ^= 1 << bit
			if !refused(content) {
				t.Fatalf("bit %d of byte %d went unnoticed", bit, i)
			}
			content[i] ^= 1 << bit
		}
		if !refused(content[:i]) {
			t.Fatalf("a cut after %d bytes went unnoticed", i)
		}
	}
	if refused(content) || !refused(append(content, 0)) {
		t.Error("the whole file was refused, or a longer one was not")
	}
}

func TestANewerFormatSaysSo(t *testing.T) {
	_, err := read(fileOf(map[string]string{"pdev.version": "99", "pdev.kind": "future", "pdev.checksum": "other"}))
	expect.ErrorIs(t, err, checkpoint.ErrNewer, "version 99")
}

func TestOtherProgramsFloatsLoad(t *testing.T) {
	halves := func(name string, dtype safetensors.DType, shape []int, bits ...uint16) safetensors.Tensor {
		return safetensors.Tensor{
			Name: name, DType: dtype, Shape: shape, Data: expect.Must(binary.Append(nil, binary.LittleEndian, bits)),
		}
	}
	for _, tensors := range [][]safetensors.Tensor{
		{halves("0.weight", safetensors.F16, []int{1, 2}, 0x3c00, 0xc000),
			halves("0.bias", safetensors.BF16, []int{1}, 0x3f00)},
		{safetensors.New("0.weight", []float64{1, -2}, []int{1, 2}),
			safetensors.New("0.bias", []float32{0.5}, []int{1})},
	} {
		file, single := expect.Must(read(fileOf(nil, tensors...))), sample(0).Model
		expect.Must(0, file.LoadModel(single))
		wantEqual(t, single, sample(1).Model)

		init := nn.NewInitializer(1)
		init.DType = eager.Float64
		double := nn.NewLinear(init, 2, 1)
		expect.Must(0, file.LoadModel(nn.Sequential{double}))
		if bias := expect.Must(eager.NewContext().Read(double.Bias.Variable).Item()); bias != 0.5 ||
			file.Kind != checkpoint.KindWeights {
			t.Errorf("a float64 bias is %v, from a file of kind %q", bias, file.Kind)
		}
	}
}

func TestAMismatchNamesTheTensorAndChangesNothing(t *testing.T) {
	weight, bias := safetensors.New("0.weight", []float32{7, 7}, []int{1, 2}), safetensors.New("0.bias",
		[]float32{7}, []int{1})
	for want, tensors := range map[string][]safetensors.Tensor{
		`missing tensors "0.bias"`:       {weight},
		`extra tensors "1.\x1b"`:         {weight, bias, safetensors.New("1.\x1b", []float32{1}, nil)},
		`extra tensors "pdev/x"`:         {weight, bias, safetensors.New("pdev/x", []float32{1}, nil)},
		`"0.weight": it is [2 1], and`:   {bias, safetensors.New("0.weight", []float32{7, 7}, []int{2, 1})},
		`"0.weight": it holds I32`:       {bias, safetensors.New("0.weight", []int32{7, 7}, []int{1, 2})},
		`"0.bias"; extra tensors "bias"`: {weight, safetensors.New("bias", []float32{7}, []int{1})},
	} {
		model := sample(1).Model
		expect.ErrorIs(t, expect.Must(read(fileOf(nil, tensors...))).LoadModel(model), checkpoint.ErrMismatch, want)
		wantEqual(t, model, sample(1).Model)
	}
}

func TestATiedParameterNeedsOneValue(t *testing.T) {
	w := nn.NewParameter("w", eager.Scalar[float32](0))
	model := struct{ A, B *nn.Parameter }{w, w}
	a, b := safetensors.New("a", []float32{1}, nil), safetensors.New("b", []float32{2}, nil)
	expect.ErrorIs(t, expect.Must(read(fileOf(nil, a, b))).LoadModel(model), checkpoint.ErrMismatch, `differs from "a"`)
	expect.Must(0, expect.Must(read(fileOf(nil, b))).LoadModel(model))
	wantEqual(t, w, nn.NewParameter("w", eager.Scalar[float32](2)))
}

func TestAMissingFileIsErrNotExist(t *testing.T) {
	_, err := checkpoint.Open(checkpoint.Path(filepath.Join(t.TempDir(), "none")))
	expect.ErrorIs(t, err, fs.ErrNotExist, "none")
}

func FuzzRead(f *testing.F) {
	f.Add(expect.Must(os.ReadFile("testdata/model-v1.safetensors")))
	f.Add(expect.Must(os.ReadFile("testdata/checkpoint-v1.safetensors")))
	f.Fuzz(func(t *testing.T, content []byte) {
		file, err := read(content)
		if c := sample(1); err == nil && file.LoadModel(c.Model) != nil {
			wantEqual(t, c.Model, sample(1).Model)
		}
	})
}
