package picture

import (
	"bytes"
	"encoding/binary"
	"image"
	"slices"

	"golang.org/x/image/tiff"
)

// tiffTag returns a tag's value, or 0, in a TIFF file or in EXIF data. Their header ends in the offset
// of a directory, which is a count and that many entries of a tag, a type, a count and a value.
func tiffTag(data []byte, tag uint16) uint32 {
	const headerSize, entrySize, long = 8, 12, 4
	if len(data) < headerSize {
		return 0
	}
	var order binary.ByteOrder = binary.BigEndian
	if data[0] == 'I' {
		order = binary.LittleEndian
	}
	offset := order.Uint32(data[4:])
	if int64(offset) > int64(len(data)-2) {
		return 0
	}
	entries := data[offset+2:]
	for n := order.Uint16(data[offset:]); n > 0 && len(entries) >= entrySize; n, entries = n-1, entries[entrySize:] {
		switch {
		case order.Uint16(entries) != tag:
		case order.Uint16(entries[2:]) == long:
			return order.Uint32(entries[8:])
		default:
			return uint32(order.Uint16(entries[8:]))
		}
	}
	return 0
}

func inspectTIFF(f *File) {
	f.orientation = readOrientation(f.content)
	f.bytesPerPixel *= 2 // one strip may hold the whole image
}

func decodeTIFF(f *File) (image.Image, error) {
	const (
		compression, group3, group4 = 259, 3, 4
		photometric, blackIsZero    = 262, 1
		planar, separate            = 284, 2
	)
	if tiffTag(f.content, planar) == separate && !f.Grey {
		return nil, unsupported("a plane for each colour")
	}
	img, err := tiff.Decode(bytes.NewReader(f.content))
	// The decoder takes a fax's zeros for white, whatever the file says.
	isFax := slices.Contains([]uint32{group3, group4}, tiffTag(f.content, compression))
	if grey, ok := img.(*image.Gray); ok && isFax && tiffTag(f.content, photometric) == blackIsZero {
		for i := range grey.Pix {
			grey.Pix[i] ^= 0xff
		}
	}
	return img, err
}
