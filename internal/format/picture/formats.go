package picture

import (
	"bytes"
	"fmt"
	"image"
	"image/gif"
	"image/png"
	"io"

	"github.com/jsummers/gobmp"
	"golang.org/x/image/tiff"
	"golang.org/x/image/webp"
)

// SignatureSize is how much of a file [Is] looks at.
const SignatureSize = 16

// codec is a file format. The decoders are called directly, and not through package
// image, so that what a program registers there changes nothing here.
type codec struct {
	name    string
	config  func([]byte) (image.Config, error)
	decode  func(*File) (image.Image, error)
	inspect func(*File) // reads what config does not report; damaged metadata is ignored, as viewers ignore it
}

func codecOf(head []byte) *codec {
	has := func(at int, text string) bool { return len(head) >= at && bytes.HasPrefix(head[at:], []byte(text)) }
	switch {
	case has(0, "\xff\xd8\xff"):
		return &codec{"JPEG", configOfJPEG, decodeJPEG, inspectJPEG}
	case has(0, "\x89PNG"):
		return &codec{"PNG", configWith(png.DecodeConfig), decodeWith(png.Decode), inspectPNG}
	case has(0, "GIF87a") || has(0, "GIF89a"):
		return &codec{"GIF", configWith(gif.DecodeConfig), decodeGIF, inspectGIF}
	case has(0, "BM") && has(6, "\x00\x00\x00\x00"):
		return &codec{"BMP", configWith(gobmp.DecodeConfig), decodeWith(gobmp.Decode), func(*File) {}}
	case has(0, "RIFF") && has(8, "WEBP"):
		return &codec{"WebP", configWith(webp.DecodeConfig), decodeWebP, inspectWebP}
	case has(0, "II*\x00") || has(0, "MM\x00*"):
		return &codec{"TIFF", configWith(tiff.DecodeConfig), decodeTIFF, inspectTIFF}
	}
	return nil
}

func configWith(config func(io.Reader) (image.Config, error)) func([]byte) (image.Config, error) {
	return func(content []byte) (image.Config, error) { return config(bytes.NewReader(content)) }
}

func decodeWith(decode func(io.Reader) (image.Image, error)) func(*File) (image.Image, error) {
	return func(f *File) (image.Image, error) { return decode(bytes.NewReader(f.content)) }
}

// otherFormat names the format of an image that has no decoder here, if its signature is known.
func otherFormat(head []byte) string {
	for _, known := range [...]struct {
		at              int
		signature, name string
	}{
		{4, "ftyphei", "HEIC"}, {4, "ftypmif1", "HEIF"}, {4, "ftypavi", "AVIF"},
		{0, "\x00\x00\x00\x0cJXL ", "JPEG XL"}, {0, "\x00\x00\x00\x0cjP  ", "JPEG 2000"},
		{0, "II+\x00", "BigTIFF"}, {0, "MM\x00+", "BigTIFF"}, {0, "8BPS\x00", "Photoshop"},
		{0, "P5\n", "PGM"}, {0, "P6\n", "PPM"},
	} {
		if len(head) >= known.at && bytes.HasPrefix(head[known.at:], []byte(known.signature)) {
			return known.name
		}
	}
	return ""
}

func unknownFormat(head []byte) error {
	const formats = "JPEG, PNG, GIF, BMP, WebP or TIFF"
	if name := otherFormat(head); name != "" {
		return fmt.Errorf("its format is %s, which pdev does not read; convert it to %s", name, formats)
	}
	return fmt.Errorf("it is not a %s image", formats)
}

// Is reports whether a file that begins with head is an image, even one that [Open] refuses.
func Is(head []byte) bool { return codecOf(head) != nil || otherFormat(head) != "" }
