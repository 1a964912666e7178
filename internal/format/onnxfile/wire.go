package onnxfile

import (
	"errors"
	"fmt"
	"io"
	"iter"

	"google.golang.org/protobuf/encoding/protowire"
)

// span is a run of a file's bytes.
type span struct{ start, end int64 }

func (s span) size() int64 { return s.end - s.start }

// field is one field of a message.
type field struct {
	number protowire.Number
	wire   protowire.Type
	value  uint64 // of a number
	body   span   // of a string or a message
	whole  span   // with the tag
}

// decoder walks the messages of a file through a small window. After its first
// error, every walk ends at once.
type decoder struct {
	file   io.ReaderAt
	size   int64
	window []byte
	offset int64 // of the window
	spent  int64 // of MaxStructure
	nodes  int
	err    error
}

const (
	windowSize = 16 << 10
	// What a decoded message and a string's header take in memory, at most.
	messageCost, stringCost = 320, 32
)

var errMalformed = errors.New("the file is damaged, or is not an ONNX model")

func (d *decoder) fail(err error) {
	if d.err == nil {
		d.err = err
	}
}

func (d *decoder) malformed(at int64) { d.fail(fmt.Errorf("%w (at byte %d)", errMalformed, at)) }

// spend accounts for memory before it is allocated.
func (d *decoder) spend(bytes int64) bool {
	d.spent += bytes
	if d.spent > MaxStructure {
		d.fail(fmt.Errorf("the graph takes over %d MB apart from its weights, which is the limit",
			MaxStructure/1_000_000))
	}
	return d.err == nil
}

// peek returns the first bytes of s: at most n, which fit in the window.
func (d *decoder) peek(s span, n int64) []byte {
	n = min(n, s.size())
	if s.start < d.offset || s.start+n > d.offset+int64(len(d.window)) {
		if d.window == nil {
			d.window = make([]byte, windowSize)
		}
		d.offset, d.window = s.start, d.window[:min(windowSize, d.size-s.start)]
		d.fail(readAt(d.file, d.window, s.start))
	}
	return d.window[s.start-d.offset:][:n]
}

func readAt(file io.ReaderAt, dst []byte, offset int64) error {
	n, err := file.ReadAt(dst, offset)
	switch {
	case n == len(dst):
		return nil
	case errors.Is(err, io.EOF):
		return errors.New("the file became shorter while it was read")
	}
	return err
}

// consume takes one number of a wire type from the start of b. Its size is negative if there is none.
func consume(b []byte, wire protowire.Type) (value uint64, size int) {
	switch wire {
	case protowire.VarintType, protowire.BytesType:
		return protowire.ConsumeVarint(b)
	case protowire.Fixed32Type:
		v, n := protowire.ConsumeFixed32(b)
		return uint64(v), n
	case protowire.Fixed64Type:
		return protowire.ConsumeFixed64(b)
	}
	return 0, -1
}

const longestVarint = 10

// fields walks a message.
func (d *decoder) fields(s span) iter.Seq[field] {
	return func(yield func(field) bool) {
		for s.size() > 0 && d.err == nil {
			head := d.peek(s, 2*longestVarint)
			number, wire, tagSize := protowire.ConsumeTag(head)
			if tagSize < 0 {
				d.malformed(s.start)
				return
			}
			value, size := consume(head[tagSize:], wire)
			if size < 0 {
				d.malformed(s.start)
				return
			}
			end := s.start + int64(tagSize+size)
			f := field{number: number, wire: wire, value: value, body: span{end, end}}
			if wire == protowire.BytesType {
				if value > uint64(s.end-end) {
					d.overrun(s, f)
					return
				}
				f.body.end += int64(value)
			}
			f.whole, s.start = span{s.start, f.body.end}, f.body.end
			if d.err != nil || !yield(f) {
				return
			}
		}
	}
}

func (d *decoder) overrun(s span, f field) {
	if s.end < d.size || f.value > MaxFileSize {
		d.malformed(s.start)
		return
	}
	d.fail(fmt.Errorf("the file is truncated, or is not an ONNX model: it has %d bytes, and needs at least %d", d.size,
		f.body.start+int64(f.value)))
}

func (d *decoder) expect(f field, wire protowire.Type) bool {
	if f.wire != wire {
		d.malformed(f.whole.start)
	}
	return d.err == nil
}

// message walks a field that is a message, and accounts for its struct.
func (d *decoder) message(f field) iter.Seq[field] {
	d.expect(f, protowire.BytesType)
	d.spend(messageCost)
	return d.fields(f.body)
}

func (d *decoder) integer(f field) int64 {
	d.expect(f, protowire.VarintType)
	return int64(f.value)
}

func (d *decoder) text(f field) string {
	if !d.expect(f, protowire.BytesType) || !d.spend(stringCost) {
		return ""
	}
	return string(d.appendBytes(nil, f.body))
}

// keep adds a field that the schema lacks to those that will be written back.
func (d *decoder) keep(other *[]byte, f field) {
	d.spend(stringCost) // so that a file of tiny fields also ends soon
	*other = d.appendBytes(*other, f.whole)
}

func (d *decoder) appendBytes(dst []byte, s span) []byte {
	if !d.spend(2 * s.size()) { // a copy is made on the way
		return dst
	}
	if s.size() <= windowSize {
		return append(dst, d.peek(s, s.size())...)
	}
	dst = append(dst, make([]byte, s.size())...)
	d.fail(readAt(d.file, dst[len(dst)-int(s.size()):], s.start))
	return dst
}

// numbers walks a repeated field of one wire type, packed or not.
func (d *decoder) numbers(f field, wire protowire.Type) iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		if f.wire != protowire.BytesType {
			if d.expect(f, wire) {
				yield(f.value)
			}
			return
		}
		for s := f.body; s.size() > 0 && d.err == nil; {
			value, size := consume(d.peek(s, longestVarint), wire)
			if size < 0 {
				d.malformed(s.start)
				return
			}
			s.start += int64(size)
			if !yield(value) {
				return
			}
		}
	}
}
