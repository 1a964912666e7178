package eager_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/format/safetensors"
)

// savedParts returns the graph and the tensors of a file.
func savedParts(t testing.TB, content []byte) (graph string, tensors []safetensors.Tensor) {
	file, err := safetensors.Open(bytes.NewReader(content), int64(len(content)))
	if err != nil {
		t.Fatal(err)
	}
	for _, info := range file.Tensors {
		tensor, err := file.Read(info.Name)
		if err != nil {
			t.Fatal(err)
		}
		tensors = append(tensors, tensor)
	}
	return file.Metadata["pdev.function.graph"], tensors
}

// savedByTheManual writes a file as docs/functions.md describes it.
func savedByTheManual(t testing.TB, graph string, tensors []safetensors.Tensor) []byte {
	number := func(to []byte, n int) []byte { return binary.LittleEndian.AppendUint64(to, uint64(n)) }
	text := func(to []byte, s string) []byte { return append(number(to, len(s)), s...) }
	summed := text(nil, graph)
	byName := func(a, b safetensors.Tensor) int { return strings.Compare(a.Name, b.Name) }
	for _, x := range slices.SortedFunc(slices.Values(tensors), byName) {
		summed = number(text(text(summed, x.Name), string(x.DType)), len(x.Shape))
		for _, n := range x.Shape {
			summed = number(summed, n)
		}
		summed = text(summed, string(x.Data))
	}
	var file bytes.Buffer
	if err := safetensors.Write(&file, tensors, map[string]string{
		"pdev.function.version": "1", "pdev.function.graph": graph,
		"pdev.function.sha256": fmt.Sprintf("%x", sha256.Sum256(summed)),
	}); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

// savedWithGraph returns the version 1 file with an edited graph and a valid checksum.
func savedWithGraph(t *testing.T, old, edited string) []byte {
	graph, tensors := savedParts(t, savedVersion1(t))
	return savedByTheManual(t, strings.Replace(graph, old, edited, 1), tensors)
}

func TestLoadFunctionNamesWhatIsWrongWithAFile(t *testing.T) {
	file := savedVersion1(t)
	var weights bytes.Buffer
	w := safetensors.New("w", []float32{1}, nil)
	if err := safetensors.Write(&weights, []safetensors.Tensor{w}, nil); err != nil {
		t.Fatal(err)
	}
	for cause, content := range map[string][]byte{
		"not a safetensors file":     []byte("a,b\n1,2\n3,4\n5,6\n"),
		"only 0 bytes":               nil,
		"no saved function":          weights.Bytes(),
		"format version 2":           bytes.Replace(file, []byte(`version":"1"`), []byte(`version":"2"`), 1),
		"checksum":                   bytes.Replace(file, []byte("Relu"), []byte("Silu"), 1),
		"truncated":                  file[:len(file)/2],
		`"Rule", which this version`: savedWithGraph(t, "Relu", "Rule"),
		`unknown field "swapA"`:      savedWithGraph(t, "transposeA", "swapA"),
		"value 99 is used":           savedWithGraph(t, `"in":[0]`, `"in":[99]`),
		"takes 1 inputs, not 0":      savedWithGraph(t, `"in":[0]`, `"in":[]`),
		"has 1 outputs, not 2":       savedWithGraph(t, `"outputs":1`, `"outputs":2`),
		`tensor "w" is missing`:      savedWithGraph(t, `"tensor":"calls"`, `"tensor":"w"`),
	} {
		_, _, err := eager.LoadFunction(bytes.NewReader(content), savedScale{})
		if err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got %v", cause, err)
		}
	}
	for _, ops := range [][]eager.Op{nil, {nil}, {(*savedScale)(nil)}, {savedScale{}, savedTwin{}}} {
		_, _, err := eager.LoadFunction(bytes.NewReader(file), ops...)
		if err == nil || ops == nil && !strings.Contains(err.Error(), `"SavedScale"`) {
			t.Errorf("with the ops %#v: got %v", ops, err)
		}
	}
	for i := range file {
		flipped := bytes.Clone(file)
		flipped[i] ^= 1 << (i % 8)
		for _, damaged := range [][]byte{flipped, file[:i]} {
			if _, _, err := eager.LoadFunction(bytes.NewReader(damaged), savedScale{}); err == nil {
				t.Fatalf("damage at byte %d went unnoticed", i)
			}
		}
	}
}

// FuzzLoadFunction takes its input as a file, and as a graph behind a valid checksum.
func FuzzLoadFunction(f *testing.F) {
	graph, tensors := savedParts(f, savedVersion1(f))
	f.Add(savedVersion1(f))
	f.Add([]byte(graph))
	for _, d := range denseCases(2, 3) {
		var file bytes.Buffer
		in := d.inputs(1)
		if err := eager.NewFunction("", func(c *eager.Context, in []*eager.Tensor) ([]*eager.Tensor, error) {
			return []*eager.Tensor{d.apply(c, in)}, nil
		}).Save(&file, in...); err != nil {
			f.Fatal(err)
		}
		graph, _ := savedParts(f, file.Bytes())
		f.Add([]byte(graph))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, file := range [][]byte{data, savedByTheManual(t, strings.ToValidUTF8(string(data), ""), tensors)} {
			loaded, _, err := eager.LoadFunction(bytes.NewReader(file), savedScale{})
			if err == nil {
				_, err = loaded.Infer(eager.Spec{DType: eager.Float64, Shape: []int{3, 2}})
			}
			if errors.Is(err, eager.ErrPanic) {
				t.Fatal(err)
			}
		}
	})
}
