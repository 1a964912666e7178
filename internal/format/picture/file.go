package picture

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"image"
	"image/color"
	"image/gif"
	"image/jpeg"
	"image/png"
	"io"
	"io/fs"
	"regexp"
	"slices"

	"golang.org/x/image/bmp"
	"golang.org/x/image/webp"
)

const (
	// MaxPixels is the most that an image may have. A phone's largest photos have 200 million.
	MaxPixels = 250_000_000
	// SignatureSize is how much of a file [Is] looks at.
	SignatureSize = 16
	// headSize holds the EXIF data, which is at most 64 KiB and comes early.
	headSize = 128 << 10
	// maxHeader bounds what may precede an image's size, such as colour profiles and depth maps.
	maxHeader = 64 << 20
)

// codec is a file format. The decoders are called directly, and not through package
// image, so that what a program registers there changes nothing here.
type codec struct {
	name   string
	config func(io.Reader) (image.Config, error)
	decode func(io.Reader) (image.Image, error)
}

var (
	jpegCodec = &codec{"JPEG", jpeg.DecodeConfig, jpeg.Decode}
	pngCodec  = &codec{"PNG", png.DecodeConfig, png.Decode}
	gifCodec  = &codec{"GIF", gif.DecodeConfig, gif.Decode}
	bmpCodec  = &codec{"BMP", bmp.DecodeConfig, bmp.Decode}
	webpCodec = &codec{"WebP", webp.DecodeConfig, decodeWebP}
)

func codecOf(head []byte) *codec {
	has := func(at int, text string) bool { return len(head) >= at && bytes.HasPrefix(head[at:], []byte(text)) }
	switch {
	case has(0, "\xff\xd8\xff"):
		return jpegCodec
	case has(0, "\x89PNG"):
		return pngCodec
	case has(0, "GIF87a") || has(0, "GIF89a"):
		return gifCodec
	case has(0, "BM") && has(6, "\x00\x00\x00\x00"):
		return bmpCodec
	case has(0, "RIFF") && has(8, "WEBP"):
		return webpCodec
	}
	return nil
}

// Is reports whether a file that begins with head is an image in one of the formats.
func Is(head []byte) bool { return codecOf(head) != nil }

var extension = regexp.MustCompile(`(?i)\.(jpe?g|jpe|jfif|png|gif|bmp|webp)$`)

// IsName reports whether a file's name promises an image in one of the formats.
func IsName(name string) bool { return extension.MatchString(name) }

// Header is what the start of a file tells.
type Header struct {
	Width, Height int    // of the upright image
	Grey          bool   // its mode has no colours
	Checksum      uint32 // of its first 128 KiB, to tell files apart
}

// File is an image whose header has been read.
type File struct {
	Header
	codec         *codec
	orientation   orientation
	bytesPerPixel int64
	content       io.Reader // from the start
}

// Open reads the header, and refuses an image of more than [MaxPixels].
func Open(r io.Reader) (*File, error) {
	head, err := io.ReadAll(io.LimitReader(r, headSize))
	f := &File{codec: codecOf(head)}
	switch {
	case err != nil:
		return nil, err
	case len(head) == 0:
		return nil, errors.New("the file is empty")
	case f.codec == nil:
		return nil, errors.New("it is not a JPEG, PNG, GIF, BMP or WebP image")
	}
	var more bytes.Buffer
	config, err := f.codec.config(io.MultiReader(bytes.NewReader(head), io.TeeReader(io.LimitReader(r, maxHeader), &more)))
	switch {
	case err != nil:
		return nil, f.explain(err)
	case config.Width < 1 || config.Height < 1:
		return nil, errors.New("the image has no pixels")
	case config.Width > MaxPixels/config.Height:
		return nil, fmt.Errorf("the image of %dx%d exceeds the limit of 250 million pixels", config.Width, config.Height)
	}
	f.content = io.MultiReader(bytes.NewReader(head), &more, r)
	f.Header = Header{Width: config.Width, Height: config.Height, Grey: isGrey(config.ColorModel), Checksum: crc32.ChecksumIEEE(head)}
	f.bytesPerPixel = 4
	switch f.codec {
	case jpegCodec:
		f.readJPEG(head, config.ColorModel)
	case pngCodec:
		f.readPNG(head)
	case gifCodec:
		f.Grey = false // a frame may bring a palette of its own
	}
	if f.orientation.transposed {
		f.Width, f.Height = f.Height, f.Width
	}
	return f, nil
}

func isGrey(model color.Model) bool {
	if palette, ok := model.(color.Palette); ok {
		return !slices.ContainsFunc(palette, func(c color.Color) bool {
			r, g, b, _ := c.RGBA()
			return r != g || g != b
		})
	}
	return model == color.GrayModel || model == color.Gray16Model
}

// Memory returns about the most bytes that Decode takes.
func (f *File) Memory(l Layout) int64 {
	from, to := f.orientation.stored(f.Width, f.Height), f.orientation.stored(l.Width, l.Height)
	return int64(from.X)*int64(from.Y)*f.bytesPerPixel + resizeMemory(from, to)
}

// Decode reads the rest of the file, and writes its pixels to dst, which has l.Size() bytes.
// The layout has 1 or 3 channels.
func (f *File) Decode(dst []byte, l Layout) (err error) {
	defer func() {
		if p := recover(); p != nil { // a fault in a decoder must not end a program that serves uploads
			err = f.explain(fmt.Errorf("%v", p))
		}
	}()
	img, err := f.codec.decode(f.content)
	if err != nil {
		return f.explain(err)
	}
	if img.Bounds().Empty() {
		return errors.New("the image has no pixels")
	}
	convert(dst, l, img, f.orientation)
	return nil
}

func (f *File) explain(err error) error {
	if _, ok := errors.AsType[*fs.PathError](err); ok {
		return err
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("the %s image is truncated", f.codec.name)
	}
	return fmt.Errorf("the %s image is damaged, or of a rare kind (%w)", f.codec.name, err)
}
