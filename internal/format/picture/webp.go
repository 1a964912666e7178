package picture

import (
	"bytes"
	"encoding/binary"
	"errors"
	"image"
	"image/draw"
	"math"
	"slices"

	"golang.org/x/image/webp"
)

// findChunk returns the data of a WebP file's first chunk of a kind, or nil. A chunk is a kind, a
// length, and the data, padded to an even size.
func findChunk(content []byte, kind string) []byte {
	for rest := content[12:]; len(rest) >= 8; {
		size := int64(binary.LittleEndian.Uint32(rest[4:]))
		if size > int64(len(rest)-8) {
			break
		} else if string(rest[:4]) == kind {
			return rest[8:][:size]
		}
		rest = rest[min(8+size+size%2, int64(len(rest))):]
	}
	return nil
}

func inspectWebP(f *File) { f.orientation = readOrientation(findChunk(f.content, "EXIF")) }

// decodeWebP returns a still image, or an animation's first frame on its canvas. The decoder reads
// only the first, so a frame becomes a file of its own: it is a place, a size, a duration, and chunks.
func decodeWebP(f *File) (image.Image, error) {
	frame := findChunk(f.content, "ANMF")
	if len(frame) < 20 {
		return decodeStill(f.content)
	}
	at := func(i int) int { return int(binary.LittleEndian.Uint32(frame[3*i:]) & 0xffffff) }
	whole := image.Rect(0, 0, f.config.Width, f.config.Height)
	place := image.Rect(0, 0, at(2)+1, at(3)+1).Add(image.Pt(2*at(0), 2*at(1)))
	if !place.In(whole) {
		return nil, errors.New("a frame lies outside the canvas")
	}
	flags := []byte{0, 0, 0, 0}
	if string(frame[16:20]) == "ALPH" {
		flags[0] = 0x10
	}
	body := slices.Concat([]byte("WEBPVP8X\x0a\x00\x00\x00"), flags, frame[6:12], frame[16:])
	img, err := decodeStill(append(binary.LittleEndian.AppendUint32([]byte("RIFF"), uint32(len(body))), body...))
	if err != nil || place == whole {
		return img, err
	}
	canvas := image.NewRGBA(whole)
	draw.Draw(canvas, place, img, image.Point{}, draw.Src)
	return canvas, nil
}

// decodeStill corrects the decoder's result for a lossy image. Its planes have video's range
// of 16 to 235 or 240, and package image would read them as JPEG's, from 0 to 255.
func decodeStill(content []byte) (image.Image, error) {
	img, err := webp.Decode(bytes.NewReader(content))
	planes, _ := img.(*image.YCbCr)
	if withAlpha, ok := img.(*image.NYCbCrA); ok {
		planes = &withAlpha.YCbCr
	}
	if err == nil && planes != nil {
		stretch(planes.Y, 16, 0, 255.0/219)
		stretch(planes.Cb, 128, 128, 255.0/224)
		stretch(planes.Cr, 128, 128, 255.0/224)
	}
	return img, err
}

// stretch maps each x to (x - from)·factor + to.
func stretch(plane []byte, from, to, factor float64) {
	var table [256]byte
	for x := range table {
		table[x] = byte(min(max(math.Round((float64(x)-from)*factor+to), 0), 255))
	}
	for i, x := range plane {
		plane[i] = table[x]
	}
}
