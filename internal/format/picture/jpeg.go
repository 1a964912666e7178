package picture

import (
	"bytes"
	"encoding/binary"
	"errors"
	"image"
	"image/color"
	"image/jpeg"
	"io"
	"iter"
	"slices"

	anysampling "github.com/kovidgoyal/imaging/jpeg"
)

// The markers of a JPEG file's segments.
const (
	progressiveFrame = 0xc2
	huffmanTables    = 0xc4
	firstArithmetic  = 0xc9
	lastFrame        = 0xcf
	scan             = 0xda
	restartInterval  = 0xdd
	exifData         = 0xe1
)

// segments yields the marker and the bytes of each segment before the first scan. Each is 0xff,
// a marker, and a length that counts itself.
func segments(content []byte) iter.Seq2[byte, []byte] {
	return func(yield func(byte, []byte) bool) {
		for rest := content[2:]; len(rest) >= 4; {
			marker := rest[1]
			if rest[0] != 0xff || marker == 0xff || marker == 0 { // padding
				rest = rest[1:]
				continue
			}
			end := 2 + int(binary.BigEndian.Uint16(rest[2:]))
			if marker == scan || end < 4 || end > len(rest) || !yield(marker, rest[:end]) {
				return
			}
			rest = rest[end:]
		}
	}
}

// findSegment returns the first segment with a marker whose data begins so, or nil.
func findSegment(content []byte, marker byte, start string) []byte {
	for m, segment := range segments(content) {
		if m == marker && bytes.HasPrefix(segment[4:], []byte(start)) {
			return segment
		}
	}
	return nil
}

func inspectJPEG(f *File) {
	if model := f.config.ColorModel; model == color.CMYKModel || model == color.RGBAModel {
		f.bytesPerPixel = 8 // the planes, and then the pixels made of them
	}
	if findSegment(f.content, progressiveFrame, "") != nil {
		f.bytesPerPixel += 12 // the decoder keeps every coefficient, as an int32
	}
	if exif := findSegment(f.content, exifData, exifMark); exif != nil {
		f.orientation = readOrientation(exif[4:])
	}
}

// withEither calls Go's decoder, which models were trained with. A file that it does not support
// goes to a fork of it, which reads more ways of subsampling the colours.
func withEither[T any](content []byte, usual, fork func(io.Reader) (T, error)) (T, error) {
	result, err := usual(bytes.NewReader(content))
	if _, ok := errors.AsType[jpeg.UnsupportedError](err); !ok {
		return result, err
	}
	for marker := range segments(content) {
		if marker >= firstArithmetic && marker <= lastFrame {
			return result, unsupported("arithmetic coding")
		}
	}
	if result, forkErr := fork(bytes.NewReader(content)); forkErr == nil {
		return result, nil
	}
	return result, err
}

func configOfJPEG(content []byte) (image.Config, error) {
	return withEither(content, jpeg.DecodeConfig, anysampling.DecodeConfig)
}

func decodeJPEG(f *File) (image.Image, error) {
	content := f.content
	if findSegment(content, huffmanTables, "") == nil {
		content = slices.Concat(content[:2], standardTables(), content[2:])
	}
	img, err := withEither(content, jpeg.Decode, anysampling.Decode)
	// In a scan of one component, Go's decoder counts the interval in the units of all three.
	if _, ok := errors.AsType[jpeg.FormatError](err); ok && findSegment(content, progressiveFrame, "") != nil &&
		findSegment(content, restartInterval, "") != nil && bytes.Contains(content, []byte("\xff\xd9")) {
		return nil, unsupported("progressive, with restart markers and subsampled colours")
	}
	return img, err
}

// standardTables returns the Huffman tables of the standard's annex K, which Go's encoder writes,
// and which a frame of a webcam's video leaves out.
func standardTables() []byte {
	var b bytes.Buffer
	_ = jpeg.Encode(&b, image.NewRGBA(image.Rect(0, 0, 1, 1)), nil) // a buffer takes any bytes
	return findSegment(b.Bytes(), huffmanTables, "")
}
