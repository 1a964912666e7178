package safetensors

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"unicode/utf8"

	"github.com/pdev/pdev/internal/format"
	"github.com/pdev/pdev/internal/message"
)

// parse fills f from its header, with offsets from the start of the data. It
// walks the tokens, since json.Unmarshal would accept a key twice or in another
// letter case, and would store a shape of any length.
func (f *File) parse(header []byte) error {
	if !utf8.Valid(header) {
		return errors.New("it is not UTF-8")
	}
	d := json.NewDecoder(bytes.NewReader(bytes.Trim(header, " \t\r\n")))
	d.UseNumber()
	err := members(d, func(name string) error {
		if name == metadataKey {
			return f.parseMetadata(d)
		}
		info, err := parseTensor(d)
		if err != nil {
			return fmt.Errorf("tensor %s: %w", message.Quote(name), err)
		}
		info.Name = name
		f.Tensors = append(f.Tensors, info)
		return nil
	})
	if err != nil {
		return err
	}
	if _, err := d.Token(); !errors.Is(err, io.EOF) {
		return errors.New("something follows its JSON object")
	}
	return nil
}

var errNull = errors.New("null where a JSON object should be")

// members calls value with each key of an object, to read what follows it.
func members(d *json.Decoder, value func(key string) error) error {
	switch token, err := d.Token(); {
	case err != nil:
		return err
	case token == nil:
		return errNull
	case token != json.Delim('{'):
		return errors.New("a JSON object is expected")
	}
	seen := map[string]bool{}
	for d.More() {
		key, err := text(d)
		if err != nil {
			return err
		}
		if seen[key] {
			return fmt.Errorf("%s appears twice", message.Quote(key))
		}
		seen[key] = true
		if err := value(key); err != nil {
			return err
		}
	}
	_, err := d.Token()
	return err
}

func text(d *json.Decoder) (string, error) {
	token, err := d.Token()
	s, ok := token.(string)
	if err == nil && !ok {
		err = errors.New("a string is expected")
	}
	return s, err
}

// sizes reads a list of non-negative integers.
func sizes(d *json.Decoder) ([]int, error) {
	if token, err := d.Token(); token != json.Delim('[') {
		return nil, cmp.Or(err, errors.New("a list is expected"))
	}
	list := []int{}
	for d.More() {
		token, err := d.Token()
		if err != nil {
			return nil, err
		}
		number, _ := token.(json.Number)
		n, err := number.Int64()
		if err != nil || n < 0 {
			return nil, fmt.Errorf("%s is not a size, or overflows", message.Quote(fmt.Sprint(token)))
		}
		if len(list) == format.MaxRank {
			return nil, fmt.Errorf("its rank exceeds the limit of %d", format.MaxRank)
		}
		list = append(list, int(n))
	}
	_, err := d.Token()
	return list, err
}

func (f *File) parseMetadata(d *json.Decoder) error {
	err := members(d, func(key string) (err error) {
		f.Metadata[key], err = text(d)
		return err
	})
	if err != nil && !errors.Is(err, errNull) {
		return fmt.Errorf("%s: %w", metadataKey, err)
	}
	return nil
}

func parseTensor(d *json.Decoder) (Info, error) {
	var dtype string
	var shape, offsets []int
	err := members(d, func(key string) (err error) {
		switch key {
		case "dtype":
			dtype, err = text(d)
		case "shape":
			shape, err = sizes(d)
		case "data_offsets":
			offsets, err = sizes(d)
		default:
			err = d.Decode(new(json.RawMessage))
		}
		return err
	})
	if err != nil {
		return Info{}, err
	}
	if dtype == "" || shape == nil || len(offsets) != 2 {
		return Info{}, errors.New("it needs a dtype, a shape and two data_offsets")
	}
	size, err := DType(dtype).byteSize(shape)
	if err != nil {
		return Info{}, err
	}
	if int64(offsets[1]-offsets[0]) != size {
		return Info{}, fmt.Errorf("%s %v takes %d bytes, but its data_offsets are %v", dtype, shape, size, offsets)
	}
	return Info{DType: DType(dtype), Shape: shape, Offset: int64(offsets[0]), Size: size}, nil
}

// locate checks that the tensors cover the bytes from start to size exactly,
// and makes their offsets absolute.
func (f *File) locate(start, size int64) error {
	slices.SortStableFunc(f.Tensors, func(a, b Info) int {
		return cmp.Or(cmp.Compare(a.Offset, b.Offset), cmp.Compare(a.Size, b.Size))
	})
	f.index = make(map[string]int, len(f.Tensors))
	end := start
	for i := range f.Tensors {
		t := &f.Tensors[i]
		if t.Offset != end-start {
			return fmt.Errorf("damaged header: tensor %s overlaps another or follows a gap", message.Quote(t.Name))
		}
		if t.Size > size-end {
			return fmt.Errorf("the file is truncated: tensor %s needs %d bytes, and %d remain",
				message.Quote(t.Name), t.Size, size-end)
		}
		t.Offset = end
		end += t.Size
		f.index[t.Name] = i
	}
	if end != size {
		return fmt.Errorf("the file is damaged: %d bytes follow its last tensor", size-end)
	}
	return nil
}
