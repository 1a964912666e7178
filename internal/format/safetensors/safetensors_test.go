package safetensors_test

import (
	"bytes"
	"encoding/binary"
	"os"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/pdev/pdev/internal/format/safetensors"
)

func open(data []byte) (*safetensors.File, error) {
	return safetensors.Open(bytes.NewReader(data), int64(len(data)))
}

func file(header string, data int) []byte {
	b := append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header...)
	return append(b, make([]byte, data)...)
}

// Python's safetensors wrote the file, from PyTorch tensors.
func TestReadsWhatPythonWrote(t *testing.T) {
	data, err := os.ReadFile("testdata/python.safetensors")
	if err != nil {
		t.Fatal(err)
	}
	f, err := open(data)
	if err != nil {
		t.Fatal(err)
	}
	if f.Metadata["note"] != "é\n" || len(f.Tensors) != 7 {
		t.Errorf("metadata %q, %d tensors", f.Metadata, len(f.Tensors))
	}
	for _, name := range []string{"F16", "BF16", "F32", "F64"} {
		tensor, err := f.Read(name)
		if err != nil {
			t.Fatal(err)
		}
		got, err := tensor.Float32()
		want := []float32{0, 1, -2.5, 0x1p-24, 0x1p-14, 49152}
		if err != nil || !slices.Equal(got, want) || !slices.Equal(tensor.Shape, []int{2, 3}) ||
			string(tensor.DType) != name {
			t.Errorf("%s: %v %v, %v", name, tensor.Shape, got, err)
		}
	}
	count, _ := f.Read("count")
	if got, err := safetensors.Values[int64](count); err != nil || !slices.Equal(got, []int64{-7}) ||
		len(count.Shape) != 0 {
		t.Errorf("count: %v, %v", got, err)
	}
	if _, err := count.Float32(); err == nil {
		t.Error("an integer tensor was converted")
	}
	if _, err := f.Read("absent"); err == nil {
		t.Error("an absent tensor was read")
	}
	for n := range len(data) {
		if _, err := open(data[:n]); err == nil {
			t.Fatalf("the first %d bytes were accepted", n)
		}
	}
}

func TestWriteFollowsTheSpecification(t *testing.T) {
	tensors := []safetensors.Tensor{
		safetensors.New("a", []bool{true}, nil), safetensors.New("b", []float32{1}, []int{1, 1}),
	}
	header := `{"__metadata__":{"k":"v"},"a":{"dtype":"BOOL","shape":[],"data_offsets":[4,5]},` +
		`"b":{"dtype":"F32","shape":[1,1],"data_offsets":[0,4]}}`
	want := append(file(header+strings.Repeat(" ", -len(header)&7), 0), 0, 0, 0x80, 0x3f, 1)
	for range 2 {
		var b bytes.Buffer
		err := safetensors.Write(&b, tensors, map[string]string{"k": "v"})
		if err != nil || !bytes.Equal(b.Bytes(), want) {
			t.Errorf("wrote %q, %v; want %q", b.Bytes(), err, want)
		}
		slices.Reverse(tensors)
	}
}

func TestWriteRefuses(t *testing.T) {
	one := safetensors.New("a", []int32{1}, nil)
	for _, tensors := range [][]safetensors.Tensor{
		{one, one},
		{safetensors.New("a", []int32{1}, []int{2})},
		{safetensors.New("__metadata__", []int32{1}, nil)},
		{safetensors.New("\xff", []int32{1}, nil)},
		{{Name: "a", DType: "F31"}},
	} {
		var b bytes.Buffer
		if err := safetensors.Write(&b, tensors, nil); err == nil || b.Len() > 0 {
			t.Errorf("%v: wrote %d bytes, %v", tensors, b.Len(), err)
		}
	}
}

func tensor(name, shape, offsets string) string {
	return `"` + name + `":{"dtype":"F32","shape":[` + shape + `],"data_offsets":[` + offsets + `]}`
}

var damaged = []struct {
	data []byte
	want string
}{
	{nil, "not a safetensors file"},
	{[]byte("name,age,height\n"), "not a safetensors file"},
	{[]byte("PK\x03\x04\x00\x00\x08\x08\x00\x00"), "torch.save"},
	{append(binary.LittleEndian.AppendUint64(nil, safetensors.MaxHeader+1), '{'), "100 MB"},
	{file("{", 0), "damaged header"},
	{file("{}x", 0), "follows"},
	{file("{\"\xff\":1}", 0), "UTF-8"},
	{file("{}", 1), "1 bytes follow"},
	{file(`{"__metadata__":{"a":1}}`, 0), "string"},
	{file(`{"a":null}`, 0), "null"},
	{file(`{"a":{"dtype":"F32","data_offsets":[0,4]}}`, 4), "needs a dtype, a shape"},
	{file(`{"\u001b":{"dtype":"\u0007","shape":[],"data_offsets":[0,4]}}`, 4), `tensor "\x1b": unknown dtype "\a"`},
	{file("{"+tensor("a", "1", "0,4")+","+tensor("a", "1", "4,8")+"}", 8), "twice"},
	{file("{"+tensor("a", "1", "0,4")+","+tensor("b", "1", "0,4")+"}", 4), "overlaps"},
	{file("{"+tensor("a", "1", "4,8")+"}", 8), "gap"},
	{file("{"+tensor("a", "2", "0,4")+"}", 4), "takes 8 bytes"},
	{file("{"+tensor("a", "-1", "0,4")+"}", 4), "not a size"},
	{file("{"+tensor("a", "1.5", "0,4")+"}", 4), "not a size"},
	{file("{"+tensor("a", "4294967296,4294967296", "0,0")+"}", 0), "overflows"},
	{file("{"+tensor("a", "1000000000000", "0,4000000000000")+"}", 4), "truncated"},
	{file("{"+tensor("a", strings.Repeat("1,", 32)+"1", "0,4")+"}", 4), "limit of 32"},
}

func TestOpenRefuses(t *testing.T) {
	for _, c := range damaged {
		if _, err := open(c.data); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q: got %v, want %q", c.data, err, c.want)
		}
	}
}

func TestReadRefusesWhatExceedsMemory(t *testing.T) {
	header := file("{"+tensor("a", "1125899906842624", "0,4503599627370496")+"}", 0)
	f, err := safetensors.Open(bytes.NewReader(header), int64(len(header))+1<<52) // as a sparse file can claim
	if err != nil {
		t.Fatal(err)
	}
	if _, err := f.Read("a"); err == nil || !strings.Contains(err.Error(), "memory") {
		t.Errorf("got %v", err)
	}
}

func FuzzOpen(f *testing.F) {
	for _, c := range damaged {
		f.Add(c.data)
	}
	f.Add(file(`{"__metadata__":null,`+tensor("a", "2", "0,8")+","+tensor("b", "0,3", "8,8")+"} ", 8))
	f.Fuzz(func(t *testing.T, data []byte) {
		parsed, err := open(data)
		if err != nil {
			if strings.ContainsFunc(err.Error(), unicode.IsControl) {
				t.Fatalf("control character in %q", err)
			}
			return
		}
		var tensors []safetensors.Tensor
		for _, info := range parsed.Tensors {
			tensor, err := parsed.Read(info.Name)
			if err != nil {
				t.Fatal(err)
			}
			tensors = append(tensors, tensor)
		}
		var b bytes.Buffer
		if err := safetensors.Write(&b, tensors, parsed.Metadata); err != nil {
			t.Fatal(err)
		}
		again, err := open(b.Bytes())
		if err != nil {
			t.Fatal(err)
		}
		for _, want := range tensors {
			got, err := again.Read(want.Name)
			if err != nil || got.DType != want.DType || !slices.Equal(got.Shape, want.Shape) ||
				!bytes.Equal(got.Data, want.Data) {
				t.Fatalf("got %v, %v; want %v", got, err, want)
			}
		}
	})
}
