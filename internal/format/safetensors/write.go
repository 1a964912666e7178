package safetensors

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"unicode/utf8"

	"github.com/pdev/pdev/internal/message"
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
	tensors = slices.Clone(tensors)
	slices.SortFunc(tensors, func(a, b Tensor) int {
		return cmp.Or(cmp.Compare(b.DType.Bits(), a.DType.Bits()), cmp.Compare(a.Name, b.Name))
	})
	header, err := encodeHeader(tensors, metadata)
	if err != nil {
		return err
	}
	if _, err := w.Write(header); err != nil {
		return err
	}
	for _, t := range tensors {
		if _, err := w.Write(t.Data); err != nil {
			return err
		}
	}
	return nil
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
	if len(metadata) > 0 {
		entries[metadataKey] = metadata
	}
	var end int64
	for _, t := range tensors {
		name := message.Quote(t.Name)
		size, err := t.DType.byteSize(t.Shape)
		switch {
		case err != nil:
			return nil, fmt.Errorf("tensor %s: %w", name, err)
		case t.Name == metadataKey || !utf8.ValidString(t.Name):
			return nil, fmt.Errorf("%s cannot be a tensor's name", name)
		case entries[t.Name] != nil:
			return nil, fmt.Errorf("two tensors are named %s", name)
		case size != int64(len(t.Data)):
			return nil, fmt.Errorf("tensor %s: %s %v takes %d bytes, not %d", name, t.DType, t.Shape, size, len(t.Data))
		}
		entries[t.Name] = entry{t.DType, append([]int{}, t.Shape...), [2]int64{end, end + size}}
		end += size
	}
	text, err := json.Marshal(entries)
	if err != nil {
		return nil, err
	}
	for len(text)%8 != 0 {
		text = append(text, ' ')
	}
	if len(text) > MaxHeader {
		return nil, fmt.Errorf("the header of %d bytes exceeds the limit of 100 MB", len(text))
	}
	return append(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text...), nil
}
