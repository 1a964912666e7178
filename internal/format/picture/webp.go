package picture

import (
	"image"
	"io"
	"math"

	"golang.org/x/image/webp"
)

// decodeWebP corrects the decoder's result for a lossy image. Its planes have video's range
// of 16 to 235 or 240, and package image would read them as JPEG's, from 0 to 255.
func decodeWebP(r io.Reader) (image.Image, error) {
	img, err := webp.Decode(r)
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
