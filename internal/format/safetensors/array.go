package safetensors

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/internal/runtime/array"
)

// arrayTypes has the dtype in a file of each that an array can have.
var arrayTypes = [...]DType{
	array.Float32: F32, array.Float64: F64, array.Int32: I32, array.Int64: I64, array.Uint8: U8, array.Bool: Bool,
	array.Float16: F16, array.Bfloat16: BF16, array.Qint8: Q8, array.Qint4: Q4,
}

// Array returns the dtype of an array that holds such elements, or 0 if there is none.
func (d DType) Array() array.DType { return array.DType(max(slices.Index(arrayTypes[:], d), 0)) }

// Spec describes the array that [File.Array] would return.
func (f *File) Spec(name string) (array.Spec, error) {
	info, ok := f.Lookup(name)
	switch {
	case !ok:
		return array.Spec{}, fmt.Errorf("the file has no tensor %s", message.Quote(name))
	case info.DType.Array() == 0:
		return array.Spec{}, fmt.Errorf("%w: tensor %s is %s, which pdev cannot hold",
			array.ErrDType, message.Quote(name), info.DType)
	}
	return array.Spec{DType: info.DType.Array(), Shape: info.Shape}, nil
}

// Array returns a tensor in its own dtype, as a sealed array, which a variable shares without a copy. If
// the file was opened on an *os.File, that is the file's own memory where possible, and stays valid after
// the file is closed.
func (f *File) Array(name string) (array.Array, error) {
	spec, err := f.Spec(name)
	if err != nil {
		return array.Array{}, err
	}
	info, _ := f.Lookup(name)
	a, err := f.source().Take(info.Offset, spec)
	if err != nil {
		return array.Array{}, fmt.Errorf("tensor %s: %w", message.Quote(name), err)
	}
	return adopted(a), nil
}

// Array returns a copy of the elements of a tensor that was read from a file.
func (t Tensor) Array() (array.Array, error) {
	spec := array.Spec{DType: t.DType.Array(), Shape: t.Shape}
	if spec.DType == 0 {
		return array.Array{}, fmt.Errorf("%w: no tensor holds %s", array.ErrDType, t.DType)
	}
	if err := array.CheckKnown(spec); err != nil {
		return array.Array{}, err
	}
	if len(t.Data) != array.ByteSize(spec) {
		return array.Array{}, fmt.Errorf("%w: %d bytes are not %v", array.ErrShape, len(t.Data), spec)
	}
	a := array.New(spec)
	copy(array.Bytes(a), t.Data)
	return adopted(a), nil
}

// adopted returns the array that a file's bytes stand for. Go's bools are only 0 and 1.
func adopted(a array.Array) array.Array {
	if a.DType == array.Bool && slices.ContainsFunc(array.Bytes(a), func(b byte) bool { return b > 1 }) {
		a = array.Clone(a)
		for i, b := range array.Bytes(a) {
			array.Bytes(a)[i] = min(b, 1)
		}
	}
	return inOtherOrder(a)
}

// FromArray returns a tensor on the memory of a.
func FromArray(name string, a array.Array) Tensor {
	a = inOtherOrder(a)
	return Tensor{Name: name, DType: arrayTypes[a.DType], Shape: a.Shape, Data: array.Bytes(a), holder: a}
}

// inOtherOrder converts between the byte order of files and that of this processor. Stored dtypes have
// that of files everywhere.
func inOtherOrder(a array.Array) array.Array {
	if a.DType.IsStored() || binary.NativeEndian.Uint16([]byte{1, 0}) == 1 {
		return a
	}
	a = array.Clone(a)
	for element := range slices.Chunk(array.Bytes(a), a.DType.Size()) {
		slices.Reverse(element)
	}
	return a
}
