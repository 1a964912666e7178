package safetensors_test

import (
	"bytes"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/elements"
	"github.com/pdev/pdev/internal/format/safetensors"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/testing/expect"
)

const side = 400

func filled(dtype eager.DType, v float64) *eager.Tensor {
	c := eager.NewContext()
	return c.Cast(c.Fill(eager.Float32, v, side, side), dtype)
}

// written returns a file with the tensor "w", which lies so many bytes past its usual place.
func written(w *eager.Tensor, shift int) []byte {
	var file bytes.Buffer
	_ = safetensors.Write(&file, []safetensors.Tensor{safetensors.FromArray("w", expect.Must(elements.Shared(w)))}, nil)
	data := slices.Insert(file.Bytes(), 8, bytes.Repeat([]byte{' '}, shift)...)
	data[0] += byte(shift)
	return data
}

func openArray(t *testing.T, data []byte) (a eager.Buffer, path string) {
	t.Helper()
	if runtime.GOOS != "linux" && runtime.GOOS != "darwin" {
		t.Skip("files are not mapped here")
	}
	path = filepath.Join(t.TempDir(), "w.safetensors")
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	if err := os.Chtimes(path, time.Time{}, time.Now().Add(-time.Hour)); err != nil { // The clock of files is coarse.
		t.Fatal(err)
	}
	file := expect.Must(os.Open(path))
	defer file.Close()
	return expect.Must(expect.Must(safetensors.Open(file, int64(len(data)))).Array("w")), path
}

func sumOf(v *eager.Variable) *eager.Function {
	return eager.NewFunction("sum", func(c *eager.Context, in []*eager.Tensor) ([]*eager.Tensor, error) {
		return []*eager.Tensor{c.MatMulT(in[0], c.Read(v), false, true)}, nil
	})
}

func TestVariablesShareAMappedFile(t *testing.T) {
	c := eager.NewContext()
	ones := c.Fill(eager.Float32, 1, 1, side)
	for _, dtype := range []eager.DType{eager.Float32, eager.Float16, eager.Bfloat16, eager.Qint8, eager.Qint4} {
		for shift := range 2 {
			a, path := openArray(t, written(filled(dtype, 2), shift))
			v := eager.NewVariable("w", eager.Borrow(a))
			mapped := array.SourceOf(expect.Must(elements.Shared(c.Read(v)))) != nil
			if aligned := shift%dtype.Size() == 0; mapped != aligned || v.DType() != dtype {
				t.Errorf("%v, %d bytes on: mapped is %v, and the dtype %v", dtype, shift, mapped, v.DType())
			}
			next := path + ".next"
			if os.WriteFile(next, written(filled(dtype, 3), 0), 0o600) != nil || os.Rename(next, path) != nil {
				t.Fatal("the file was not replaced")
			}
			runtime.GC()
			expect.Tensor(t, dtype.String(), expect.Must(c.Call(sumOf(v), ones))[0], c.Scale(ones, 2*side), 1e-3)
		}
	}
}

func TestAMappingIsNeverWrittenAndOutlivesItsVariable(t *testing.T) {
	c, data := eager.NewContext(), written(filled(eager.Float32, 2), 0)
	a, path := openArray(t, data)
	v := eager.NewVariable("w", eager.Borrow(a))
	view := c.Slice(c.Read(v), 0, 5, side)
	expect.Must(c.Call(eager.NewFunction("step", func(c *eager.Context, _ []*eager.Tensor) ([]*eager.Tensor, error) {
		return nil, c.Assign(v, c.AddScalar(c.Read(v), 1))
	})))
	for range 3 {
		runtime.GC()
		time.Sleep(time.Millisecond)
	}
	expect.Tensor(t, "assigned", c.Read(v), filled(eager.Float32, 3), 0)
	expect.Tensor(t, "view", view, c.Fill(eager.Float32, 2, side-5, side), 0)
	if !bytes.Equal(expect.Must(os.ReadFile(path)), data) {
		t.Error("the file has changed")
	}
}

func TestOverwritingAMappedFileIsAnError(t *testing.T) {
	c := eager.NewContext()
	ones := c.Fill(eager.Float32, 1, 1, side)
	for _, next := range [][]byte{written(filled(eager.Bfloat16, 3), 0), nil} {
		a, path := openArray(t, written(filled(eager.Bfloat16, 2), 0))
		v := eager.NewVariable("w", eager.Borrow(a))
		f, held := sumOf(v), c.Read(v)
		expect.Must(c.Call(f, ones))
		if err := os.WriteFile(path, next, 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := c.Call(f, ones)
		expect.ErrorIs(t, err, array.ErrChanged, path)
		expect.ErrorIs(t, c.Read(v).Err(), array.ErrChanged, path)
		if next == nil {
			expect.Error(t, c.MatMulT(ones, held, false, true).Err(), "truncated")
		}
	}
}

func TestWrongNotesOfQuantizingAreRefused(t *testing.T) {
	data := string(written(filled(eager.Qint4, 1), 0))
	for note, words := range map[string]string{
		"QINT8 400 400": "damaged", "QINT4 400 900": "damaged", "QINT4 -40 400": "damaged",
		"QINT2 400 400": "does not know", "QINT4 400,400": "does not know",
	} {
		_, err := safetensors.Open(strings.NewReader(strings.Replace(data, "QINT4 400 400", note, 1)), int64(len(data)))
		expect.Error(t, err, words)
	}
}
