package picture

import (
	"bytes"
	"encoding/binary"
	"image"
	"image/color"
)

// This file reads what Go's decoders do not report. Damaged metadata is ignored, as viewers ignore it.

// readJPEG goes through the segments before the frame. Each is 0xff, a marker, and a length that counts itself.
func (f *File) readJPEG(head []byte, model color.Model) {
	const (
		baseline, extended, progressive = 0xc0, 0xc1, 0xc2
		exif                            = 0xe1
	)
	if model == color.CMYKModel || model == color.RGBAModel {
		f.bytesPerPixel = 8 // the planes, and then the pixels made of them
	}
	oriented := false
	for rest := head[2:]; len(rest) >= 4; {
		marker := rest[1]
		if rest[0] != 0xff || marker == 0xff || marker == 0 { // padding
			rest = rest[1:]
			continue
		}
		if marker == baseline || marker == extended {
			return
		}
		end := 2 + int(binary.BigEndian.Uint16(rest[2:]))
		if marker == progressive || end < 4 || end > len(rest) {
			break
		}
		if tiff, ok := bytes.CutPrefix(rest[4:end], []byte("Exif\x00\x00")); ok && marker == exif && !oriented {
			f.orientation, oriented = readOrientation(tiff), true
		}
		rest = rest[end:]
	}
	f.bytesPerPixel += 12 // a progressive decoder keeps every coefficient, as an int32
}

// readPNG goes through the chunks. Each is a length, a type, the data and a checksum.
func (f *File) readPNG(head []byte) {
	const greyWithAlpha = 4
	for rest := head[8:]; len(rest) >= 12; {
		size := binary.BigEndian.Uint32(rest)
		if int64(size) > int64(len(rest)-12) {
			return
		}
		switch kind, data := string(rest[4:8]), rest[8:8+size]; {
		case kind == "IHDR" && size == 13 && len(rest) == len(head)-8:
			depth, mode, interlaced := data[8], data[9], data[12] != 0
			f.Grey = f.Grey || mode == greyWithAlpha
			if depth == 16 {
				f.bytesPerPixel *= 2
			}
			if interlaced {
				f.bytesPerPixel *= 2 // each pass is decoded apart
			}
		case kind == "eXIf":
			f.orientation = readOrientation(data)
		}
		rest = rest[12+size:]
	}
}

// orientation says where the upright image's pixel (x, y) is stored: mirror x and y
// as it says, and then swap them if it is transposed.
type orientation struct{ mirrorX, mirrorY, transposed bool }

// orientations is indexed by the value of the EXIF tag.
var orientations = [...]orientation{
	2: {mirrorX: true},
	3: {mirrorX: true, mirrorY: true},
	4: {mirrorY: true},
	5: {transposed: true},
	6: {transposed: true, mirrorX: true},
	7: {transposed: true, mirrorX: true, mirrorY: true},
	8: {transposed: true, mirrorY: true},
}

// stored returns the size in the file of an upright image.
func (o orientation) stored(width, height int) image.Point {
	if o.transposed {
		return image.Pt(height, width)
	}
	return image.Pt(width, height)
}

// readOrientation finds the tag in EXIF data: a TIFF header, whose last field is the offset
// of a directory, which is a count and that many entries of a tag, a type, a count and a value.
func readOrientation(tiff []byte) orientation {
	const headerSize, entrySize, tag, long = 8, 12, 0x0112, 4
	if len(tiff) < headerSize {
		return orientation{}
	}
	var order binary.ByteOrder = binary.BigEndian
	if tiff[0] == 'I' {
		order = binary.LittleEndian
	}
	offset := order.Uint32(tiff[4:])
	if int64(offset) > int64(len(tiff)-2) {
		return orientation{}
	}
	entries := tiff[offset+2:]
	for n := order.Uint16(tiff[offset:]); n > 0 && len(entries) >= entrySize; n, entries = n-1, entries[entrySize:] {
		value := uint32(order.Uint16(entries[8:]))
		if order.Uint16(entries[2:]) == long {
			value = order.Uint32(entries[8:])
		}
		if order.Uint16(entries) == tag && value < uint32(len(orientations)) {
			return orientations[value]
		}
	}
	return orientation{}
}
