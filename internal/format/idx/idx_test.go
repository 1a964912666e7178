package idx

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
)

var headers = map[string]string{
	"\x00\x00\x08\x02\x00\x00\xea\x60\x00\x00\x00\x1c": "uint8 false [60000 28]",
	"\x00\x00\x09\x00":     "int8 false []",
	"\x00\x00\x0b\x00":     "int16 true []",
	"\x00\x00\x0c\x00":     "int32 true []",
	"\x00\x00\x0d\x00":     "float32 true []",
	"\x00\x00\x0e\x00":     "float64 true []",
	"\x00\x00\x0a\x00":     "not an IDX file",
	"\x00\x00\x08\x21":     "limit of 32",
	"\x00\x00\x08\x01\x00": "truncated",
	"\x00\x00\x08\x03" + strings.Repeat("\xff", 12): "overflows",
}

func TestReadHeader(t *testing.T) {
	for data, want := range headers {
		h, err := ReadHeader(strings.NewReader(data))
		got := fmt.Sprint(h.Type, h.Type.BigEndian, h.Shape)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%q: got %s, want %s", data, got, want)
		}
	}
}

func FuzzReadHeader(f *testing.F) {
	for data := range headers {
		f.Add([]byte(data))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		r := bytes.NewReader(data)
		h, err := ReadHeader(r)
		if size, _ := h.Size(); err == nil && (size < 0 || len(data)-r.Len() != 4+4*len(h.Shape)) {
			t.Fatalf("accepted %+v", h)
		}
	})
}
