package onnxfile

import (
	"encoding/binary"
	"fmt"
	"io"
	"iter"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/pdev/pdev/internal/format"
	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/internal/runtime/array"
)

// source is where a tensor's elements lie: as bytes in the model's file or in another,
// or as a list of numbers in the tensor's message.
type source struct {
	file io.ReaderAt
	raw  span

	elsewhere bool
	external  []Entry

	lists   *decoder
	message span
}

// Zeros returns a tensor that is in no file, and reads as zeros.
func Zeros(t Type, shape ...int) *Tensor { return &Tensor{Type: t, Shape: shape} }

// Spec returns the dtype that the tensor is read as, which is 0 if there is none for its type, and its shape.
func (t *Tensor) Spec() array.Spec { return array.Spec{DType: t.Type.Held(), Shape: t.Shape} }

// check reports a tensor whose elements do not fill its shape, before any memory is taken for them.
func (t *Tensor) check() error {
	want, err := format.Elements(t.Shape)
	if err != nil || t.Type.Bits() == 0 { // a type that is not supported is named with all else that is not
		return err
	}
	size := t.Type.bytes(want)
	if t.source.file != nil {
		if have := t.source.raw.size(); have != size {
			return fmt.Errorf("it has %d bytes, and %v%v needs %d", have, t.Type, t.Shape, size)
		}
		return nil
	}
	if t.Type.Bits() < 8 { // an item of the list is then a byte of them
		want = int(size)
	}
	have := 0
	for range t.listed() {
		have++
	}
	if d := t.source.lists; d != nil && d.err != nil {
		return d.err
	}
	if have != want {
		return fmt.Errorf("it has %d elements, and %v%v needs %d", have, t.Type, t.Shape, want)
	}
	return nil
}

// listed walks the bits of the elements in the list for the tensor's type.
func (t *Tensor) listed() iter.Seq[uint64] {
	var number protowire.Number
	wire := protowire.VarintType
	switch dtypes[t.Type] {
	case array.Float32:
		number, wire = tensorFloats, protowire.Fixed32Type
	case array.Float64:
		number, wire = tensorDoubles, protowire.Fixed64Type
	case array.Int64:
		number = tensorInt64s
	default:
		number = tensorInt32s
	}
	return func(yield func(uint64) bool) {
		d := t.source.lists
		if d == nil {
			return
		}
		for f := range d.fields(t.source.message) {
			if f.number != number {
				continue
			}
			for bits := range d.numbers(f, wire) {
				if !yield(bits) {
					return
				}
			}
		}
	}
}

// Read fills an array of the tensor's [Tensor.Spec], while the tensor's [File] is open. Halves
// can also be read as they are, into their [Type.Stored] dtype.
func (t *Tensor) Read(dst array.Array) (err error) {
	memory, size := array.Bytes(dst), max(t.Type.Bits()/8, 1)
	memory = memory[int64(len(memory))-t.Type.bytes(dst.Size()):]
	if t.source.file != nil {
		err = readAt(t.source.file, memory, t.source.raw.start)
	} else if t.source.lists != nil {
		rest := memory
		for bits := range t.listed() {
			var element [8]byte
			binary.LittleEndian.PutUint64(element[:], bits)
			rest = rest[copy(rest, element[:size]):]
		}
		err = t.source.lists.err
	} else {
		clear(memory)
	}
	if err != nil {
		return fmt.Errorf("the tensor %s: %w", message.Quote(t.Name), err)
	}
	if t.Type.IsNarrow() && !dst.DType.IsStored() {
		t.Type.widen(dst, memory)
		return nil
	}
	if dst.DType == array.Bool {
		for i, b := range memory {
			memory[i] = min(b, 1)
		}
	}
	if !dst.DType.IsStored() { // which is little-endian everywhere
		reorder(memory, size)
	}
	return nil
}

// HasRuns reports whether [Tensor.ReadRuns] can read the tensor: its elements are bytes, and lie side by side.
func (t *Tensor) HasRuns() bool { return t.source.file != nil && (t.Type == Uint8 || t.Type == Int8) }

// ReadRuns is [Tensor.Read] for runs of elements of this length, which start at first and lie stride apart.
func (t *Tensor) ReadRuns(dst []byte, first, length, stride int) error {
	for run := range slices.Chunk(dst, length) {
		if err := readAt(t.source.file, run, t.source.raw.start+int64(first)); err != nil {
			return fmt.Errorf("the tensor %s: %w", message.Quote(t.Name), err)
		}
		first += stride
	}
	if t.Type.IsNarrow() {
		t.Type.widen(array.In(dst, array.Spec{DType: array.Uint8, Shape: []int{len(dst)}}), dst)
	}
	return nil
}

// reorder turns elements from little-endian to this machine's order, or back.
func reorder(memory []byte, size int) {
	if binary.NativeEndian.Uint16([]byte{1, 0}) != 1 {
		for element := range slices.Chunk(memory, size) {
			slices.Reverse(element)
		}
	}
}
