package npy

import (
	"archive/zip"
	"encoding/binary"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/pdev/pdev/internal/runtime/array"
)

// Write writes an array as an npy file of version 1, in this machine's byte order.
func Write(w io.Writer, a array.Array) error {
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
	header := fmt.Sprintf("{'descr': '%s%s%d', 'fortran_order': False, 'shape': (%s), }",
		order, kinds[a.DType], a.DType.Size(), shape)
	header += strings.Repeat(" ", alignment-1-(len(preamble)+2+len(header))%alignment) + "\n"
	start := binary.LittleEndian.AppendUint16([]byte(preamble), uint16(len(header)))
	if _, err := w.Write(append(start, header...)); err != nil {
		return err
	}
	_, err := w.Write(array.Bytes(a))
	return err
}

// WriteArchive writes arrays as an npz file, without compression, as np.savez does.
func WriteArchive(w io.Writer, arrays map[string]array.Array) error {
	archive := zip.NewWriter(w)
	for _, name := range slices.Sorted(maps.Keys(arrays)) {
		member, err := archive.CreateHeader(&zip.FileHeader{Name: name + ".npy", Method: zip.Store})
		if err == nil {
			err = Write(member, arrays[name])
		}
		if err != nil {
			return err
		}
	}
	return archive.Close()
}
