package safetensors

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/internal/runtime/array"
)

type entry struct {
	DType   DType    `json:"dtype"`
	Shape   []int    `json:"shape"`
	Offsets [2]int64 `json:"data_offsets"`
}

// Write writes a file of the tensors and the metadata, which may be nil. The
// widest dtypes come first, so that each tensor is aligned, and then the names
// decide. Nothing is written if a tensor is invalid.
func Write(w io.Writer, tensors []Tensor, metadata map[string]string) error {
	tensors = inFileOrder(tensors)
	if err := WriteHeader(w, tensors, metadata); err != nil {
		return err
	}
	for _, t := range tensors {
		if err := t.WriteData(w); err != nil {
			return err
		}
	}
	return nil
}

// WriteHeader writes what [Write] puts before the data.
func WriteHeader(w io.Writer, tensors []Tensor, metadata map[string]string) error {
	header, err := encodeHeader(inFileOrder(tensors), metadata)
	if err == nil {
		_, err = w.Write(header)
	}
	return err
}

func inFileOrder(tensors []Tensor) []Tensor {
	return slices.SortedFunc(slices.Values(tensors), func(a, b Tensor) int {
		return cmp.Or(cmp.Compare(b.DType.alignment(), a.DType.alignment()), cmp.Compare(a.Name, b.Name))
	})
}

// Streamed returns a tensor whose bytes are made only as the file is written.
func Streamed(name string, spec array.Spec, write func(io.Writer) error) Tensor {
	return Tensor{Name: name, DType: arrayTypes[spec.DType], Shape: spec.Shape, write: write}
}

// WriteData writes the tensor's bytes.
func (t Tensor) WriteData(w io.Writer) error {
	if t.write != nil {
		return t.write(w)
	}
	_, err := w.Write(t.Data)
	return cmp.Or(err, array.Intact(t.holder))
}

// alignment returns in bits where a tensor is best placed. It divides the tensor's size.
func (d DType) alignment() int {
	if d.quantized() {
		return 8 * array.CacheLine
	}
	return d.Bits()
}

// encodeHeader returns all that precedes the data.
func encodeHeader(tensors []Tensor, metadata map[string]string) ([]byte, error) {
	entries := make(map[string]any, len(tensors)+1)
	for key, value := range metadata {
		// encoding/json would silently replace such bytes.
		if !utf8.ValidString(key) || !utf8.ValidString(value) {
			return nil, fmt.Errorf("metadata %s is not UTF-8", message.Quote(key))
		}
	}
	notes, alignment := map[string]string{}, 8
	maps.Copy(notes, metadata)
	var end int64
	for _, t := range tensors {
		name := message.Quote(t.Name)
		size, err := t.DType.byteSize(t.Shape)
		if t.DType.quantized() {
			size, err = t.DType.quantizedSize(t.Shape)
		}
		err = cmp.Or(err, array.Intact(t.holder))
		switch {
		case err != nil:
			return nil, fmt.Errorf("tensor %s: %w", name, err)
		case t.Name == metadataKey || !utf8.ValidString(t.Name):
			return nil, fmt.Errorf("%s cannot be a tensor's name", name)
		case entries[t.Name] != nil:
			return nil, fmt.Errorf("two tensors are named %s", name)
		case t.write == nil && size != int64(len(t.Data)):
			return nil, fmt.Errorf("tensor %s: %s %v takes %d bytes, not %d", name, t.DType, t.Shape, size, len(t.Data))
		}
		if t.DType.quantized() {
			notes[quantizedPrefix+t.Name] = fmt.Sprintf(quantizedForm, t.DType, t.Shape[0], t.Shape[1])
			t.DType, t.Shape, alignment = U8, []int{int(size)}, array.CacheLine
		}
		entries[t.Name] = entry{t.DType, append([]int{}, t.Shape...), [2]int64{end, end + size}}
		end += size
	}
	if len(notes) > 0 {
		entries[metadataKey] = notes
	}
	text, err := json.Marshal(entries)
	if err != nil {
		return nil, err
	}
	for (8+len(text))%alignment != 0 {
		text = append(text, ' ')
	}
	if len(text) > MaxHeader {
		return nil, fmt.Errorf("the header of %d bytes exceeds the limit of 100 MB", len(text))
	}
	return append(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text...), nil
}
