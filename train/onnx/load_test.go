package onnx_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/format/onnxfile"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/train/onnx"
)

// field and varint encode fields by hand, with the numbers of onnx.proto.
func field(number protowire.Number, content ...[]byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), slices.Concat(content...))
}

func varint(number protowire.Number, v int64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(nil, number, protowire.VarintType), uint64(v))
}

// modelOfTensor has a TensorProto's fields as its one initializer and output, "t".
func modelOfTensor(fields ...[]byte) []byte {
	name := []byte("t")
	return slices.Concat(field(7, field(5, slices.Concat(fields...), field(8, name)), field(12, field(1, name))),
		field(8, varint(2, 20)))
}

func littleEndian(v any) []byte { return expect.Must(binary.Append(nil, binary.LittleEndian, v)) }

func TestTensorsAreReadFromEveryField(t *testing.T) {
	const dims, dataType = 1, 2
	two := varint(dims, 2)
	for i, k := range []struct {
		file []byte
		want *tensor
	}{
		{modelOfTensor(two, varint(dataType, 1), field(4, littleEndian([]float32{1.5, -2}))), floats(1.5, -2)},
		{modelOfTensor(field(dims, []byte{2}), varint(dataType, 11), field(10, littleEndian([]float64{1.5, -2}))),
			eager.FromSlice([]float64{1.5, -2})},
		{modelOfTensor(two, varint(dataType, 7), varint(7, -3), varint(7, 1<<40)), ints(-3, 1<<40)},
		{modelOfTensor(two, varint(dataType, 6), varint(5, -3), varint(5, 300)), eager.FromSlice([]int32{-3, 300})},
		{modelOfTensor(two, varint(dataType, 2), varint(5, 200), varint(5, 1)), eager.FromSlice([]uint8{200, 1})},
		{modelOfTensor(two, varint(dataType, 9), field(9, []byte{0, 7})), eager.FromSlice([]bool{false, true})},
		{modelOfTensor(varint(dims, 0), varint(dataType, 1)), floats()},
	} {
		wantNear(t, fmt.Sprint("tensor ", i), run(t, expect.Must(loadBytes(k.file)), eager.NewContext(), nil)["t"],
			k.want)
	}
}

func TestSavingKeepsFieldsThatAreNotRead(t *testing.T) {
	file := append(classifier().bytes(), field(6, []byte("what the model is for"))...)
	var saved bytes.Buffer
	expect.Must(0, expect.Must(loadBytes(file)).Save(&saved))
	if !bytes.Equal(saved.Bytes(), file) {
		t.Error("the file has changed")
	}
}

func TestAllThatIsNotSupportedIsNamedAtOnce(t *testing.T) {
	g := newGraph().input("x", eager.Float32, 2).output("y").
		nodes("a = RegexFullMatch x; b = Fancy a; c = CumSum b b").node("d = Relu c", attrs{"leak": 0.5}).
		node("e = Cast d", attrs{"to": 17}).
		node("f = Pad e", attrs{"mode": "mirror"}).
		node("y = If f",
			attrs{"then_branch": newGraph().node("t = Det x").output("t"), "else_branch": newGraph().output("x")})
	g.opset, g.Nodes[1].Domain, g.Inputs[0].Type = 10, "com.example", 14
	want := []string{
		"attribute leak of Relu", "attribute mode=mirror of Pad", "dtype complex64", "dtype float8e4m3fn",
		"op CumSum at opset 10 (it needs 11)", "op Det", "op RegexFullMatch", "op com.example.Fancy",
	}
	_, err := loadBytes(g.bytes())
	expect.ErrorIs(t, err, errors.ErrUnsupported, want...)
	path := filepath.Join(t.TempDir(), "m.onnx")
	expect.Must(0, os.WriteFile(path, g.bytes(), 0o600))
	if got := expect.Must(onnx.Inspect(path)).Unsupported; !slices.Equal(got, want) {
		t.Errorf("Inspect lists %q", got)
	}
	g.opset = 26
	_, err = loadBytes(g.bytes())
	expect.ErrorIs(t, err, errors.ErrUnsupported, "opset 26", "op RegexFullMatch")
}

func TestBadFilesAreRefusedInLittleMemory(t *testing.T) {
	with := func(nodes string) []byte {
		return newGraph().input("x", eager.Float32, 2).output("y").nodes(nodes).bytes()
	}
	nested := newGraph().output("x")
	for range onnxfile.MaxNesting + 1 {
		nested = newGraph().node("y = If x", attrs{"then_branch": nested}).output("y")
	}
	opset := field(8, varint(2, 20))
	for want, file := range map[string][]byte{
		"is empty": nil,
		"Git LFS pointer": []byte(
			"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"),
		"but safetensors":          []byte("\x02\x00\x00\x00\x00\x00\x00\x00{}"),
		".ort format":              []byte("\x14\x00\x00\x00ORTM\x00\x00"),
		"torch.onnx.export":        []byte("PK\x03\x04archive/data.pkl"),
		"not an ONNX model":        []byte("<!DOCTYPE html><html>"),
		`cycle through "a"`:        with("a = Add x y; y = Relu a"),
		`reads "z", which nothing`: with("y = Add x z"),
		`defines "y" twice`:        with("y = Relu x; y = Neg x"),
		"(Add): it lacks input 2":  with("y = Add x"),
		"lacks the attribute axis": with("y = Concat x x"),
		"axis is of the wrong type": newGraph().input("x", eager.Float32, 2).output("y").
			node("y = Softmax x", attrs{"axis": 0.5}).bytes(),
		"nested over 32 deep":         nested.bytes(),
		"over 200000 nodes":           slices.Concat(field(7, bytes.Repeat(field(1), onnxfile.MaxNodes+1)), opset),
		"over 256 MB":                 slices.Concat(field(7, bytes.Repeat(field(13), 1<<21)), opset),
		"over 32 axes":                modelOfTensor(bytes.Repeat(varint(1, 1), 33)),
		"has 4 bytes, and float32[10": modelOfTensor(varint(1, 1e12), varint(2, 1), field(9, make([]byte, 4))),
		"has 0 elements":              modelOfTensor(varint(1, 1e9), varint(2, 1)),
		"overflows":                   modelOfTensor(varint(1, 1<<40), varint(1, 1<<40), varint(2, 1)),
		"negative":                    modelOfTensor(varint(1, -1), varint(2, 1)),
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := loadBytes(file)
		runtime.ReadMemStats(&after)
		expect.Error(t, err, "m.onnx", want)
		if after.TotalAlloc-before.TotalAlloc > onnxfile.MaxStructure {
			t.Errorf("%s: it took %d bytes", want, after.TotalAlloc-before.TotalAlloc)
		}
	}
}

func TestEveryTruncationIsRefused(t *testing.T) {
	file := classifier().bytes()
	unused := len(field(8, field(1, []byte("unused")), varint(2, 1))) // the last field, without which the file is whole
	for size := 1; size < len(file); size++ {
		if _, err := loadBytes(file[:size]); size != len(file)-unused {
			expect.Error(t, err, "not an ONNX model")
		}
	}
}

func TestExternalDataMustLieInTheModelsFolder(t *testing.T) {
	root := t.TempDir()
	weights := littleEndian([]float32{9, 1, 2})
	for name, content := range map[string][]byte{"secret": weights, "model/sub/data": weights,
		"model/lfs": []byte("version https://git-lfs.github.com/spec/v1\n")} {
		expect.Must(0, errors.Join(os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o700),
			os.WriteFile(filepath.Join(root, name), content, 0o600)))
	}
	path := filepath.Join(root, "model", "m.onnx")
	load := func(location, offset string) (byPath, byFS error) {
		entry := func(key, value string) []byte { return field(13, field(1, []byte(key)), field(2, []byte(value))) }
		expect.Must(0, os.WriteFile(path, modelOfTensor(varint(1, 2), varint(2, 1), varint(14, 1),
			entry("location", location), entry("offset", offset)), 0o600))
		m, byPath := onnx.Load(path)
		_, byFS = onnx.LoadFS(os.DirFS(root), "model/m.onnx")
		if byPath == nil {
			wantNear(t, "the external tensor", run(t, m, eager.NewContext(), nil)["t"], floats(1, 2))
		}
		return byPath, byFS
	}
	if err := errors.Join(load("./sub/data", "4")); err != nil {
		t.Error(err)
	}
	refusals := [][3]string{
		{"../secret", "4", "outside the model's folder"},
		{filepath.Join(root, "secret"), "4", "outside the model's folder"},
		{`sub\..\..\secret`, "4", "outside the model's folder"}, {"gone", "4", "keep it beside the model"},
		{"sub", "4", "not a regular file"},
		{"sub/data", "8", "truncated"}, {"sub/data", "-4", `offset is "-4"`}, {"lfs", "0", "Git LFS pointer"},
	}
	// Windows may not allow it.
	if os.Symlink(filepath.Join(root, "secret"), filepath.Join(root, "model", "link")) == nil {
		refusals = append(refusals, [3]string{"link", "4", "outside the model's folder"})
	}
	for _, k := range refusals {
		byPath, byFS := load(k[0], k[1])
		expect.Error(t, byPath, k[2])
		expect.Error(t, byFS, k[2])
	}
}

// FuzzLoad also checks that whatever loads is saved as a file that loads.
func FuzzLoad(f *testing.F) {
	f.Add(classifier().bytes())
	f.Add(modelOfTensor(varint(1, 2), varint(2, 7), varint(7, -3), varint(7, 5)))
	f.Add(newGraph().input("x", eager.Bool).output("y").
		node("y = If x", attrs{"then_branch": newGraph().output("x"), "else_branch": newGraph().output("x")}).bytes())
	for _, name := range []string{"language-new", "language-old", "recurrent-old", "residual-new", "buffers-old"} {
		f.Add(expect.Must(os.ReadFile("testdata/pytorch/" + name + ".onnx")))
	}
	f.Add(untar(f, "testdata/runtime_cases.tar.gz")["functions_0/model.onnx"].Data)
	for _, name := range []string{"exact", "floats"} {
		f.Add(expect.Must(os.ReadFile("testdata/quantized/" + name + "/model.onnx")))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		m, err := loadBytes(file)
		if err != nil {
			return
		}
		edit(t, m)
		var saved bytes.Buffer
		if err := m.Save(&saved); err != nil {
			t.Fatal(err)
		}
		if _, err := loadBytes(saved.Bytes()); err != nil {
			t.Fatal(err)
		}
	})
}
