package npy

import (
	"archive/zip"
	"encoding/binary"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/array"
)

// Write writes an array as an npy file of version 1, in this machine's byte order.
func Write(w io.Writer, a array.Array) error { return write(w, a, "") }

// narrowed returns NumPy's type for a narrow one, with the elements in it. For a type that NumPy lacks, or that the
// array's dtype does not stand for, it returns "".
func narrowed(a array.Array, name string) (descr string, elements []byte) {
	descr = map[string]string{
		"float16": "<f2", "int16": "<i2", "uint16": "<u2",
		"int8": "|i1", "int4": "|i1", "int2": "|i1", "uint4": "|u1", "uint2": "|u1",
	}[name]
	switch {
	case name == "float16" && a.DType == array.Float32:
		elements = make([]byte, 2*a.Size())
		kernels.ToHalves(elements, array.Data[float32](a), kernels.Float16)
	case name != "float16" && descr != "" && a.DType == array.Int32:
		for _, v := range array.Data[int32](a) {
			elements = append(elements, []byte{byte(v), byte(v >> 8)}[:descr[2]-'0']...)
		}
	default:
		return "", nil
	}
	return descr, elements
}

func write(w io.Writer, a array.Array, narrow string) error {
	kinds := map[array.DType]string{
		array.Float32: "f", array.Float64: "f", array.Int32: "i", array.Int64: "i", array.Uint8: "u", array.Bool: "b",
	}
	order, shape := "<", ""
	if binary.NativeEndian.Uint16([]byte{0, 1}) == 1 {
		order = ">"
	}
	for _, size := range a.Shape {
		shape += fmt.Sprint(size, ",")
	}
	const preamble, alignment = "\x93NUMPY\x01\x00", 64
	descr, elements := narrowed(a, narrow)
	if descr == "" {
		descr, elements = fmt.Sprint(order, kinds[a.DType], a.DType.Size()), array.Bytes(a)
	}
	header := fmt.Sprintf("{'descr': '%s', 'fortran_order': False, 'shape': (%s), }", descr, shape)
	header += strings.Repeat(" ", alignment-1-(len(preamble)+2+len(header))%alignment) + "\n"
	start := binary.LittleEndian.AppendUint16([]byte(preamble), uint16(len(header)))
	if _, err := w.Write(append(start, header...)); err != nil {
		return err
	}
	_, err := w.Write(elements)
	return err
}

// WriteArchive writes arrays as an npz file, without compression, as np.savez does.
func WriteArchive(w io.Writer, arrays map[string]array.Array) error {
	return WriteArchiveAs(w, arrays, nil)
}

// WriteArchiveAs is [WriteArchive] with a narrower type for some arrays: "float16" for one of float32, or a name
// such as "int8" for one of int32.
func WriteArchiveAs(w io.Writer, arrays map[string]array.Array, types map[string]string) error {
	archive := zip.NewWriter(w)
	for _, name := range slices.Sorted(maps.Keys(arrays)) {
		member, err := archive.CreateHeader(&zip.FileHeader{Name: name + ".npy", Method: zip.Store})
		if err == nil {
			err = write(member, arrays[name], types[name])
		}
		if err != nil {
			return err
		}
	}
	return archive.Close()
}
