package picture

import (
	"bytes"
	"image"
)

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

// readOrientation reads EXIF data, which some writers begin as in a JPEG file.
func readOrientation(exif []byte) orientation {
	const tag = 0x0112
	if value := tiffTag(bytes.TrimPrefix(exif, []byte(exifMark)), tag); value < uint32(len(orientations)) {
		return orientations[value]
	}
	return orientation{}
}

const exifMark = "Exif\x00\x00"
