package picture

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"image"
	"image/color"
	"image/jpeg"
	"image/png"
	"io"
	"slices"

	"github.com/jsummers/gobmp"
	"golang.org/x/image/tiff"

	"github.com/pdev/pdev/internal/message"
)

const (
	// MaxPixels is the most that an image may have. A phone's largest photos have 200 million.
	MaxPixels = 250_000_000
	// headSize is how much of a file its checksum covers. Models keep that.
	headSize = 128 << 10
)

// Header is what a file tells of its image.
type Header struct {
	Width, Height int    // of the upright image
	Grey          bool   // its mode has no colours
	Deep          bool   // it has 16 bits a channel
	Checksum      uint32 // of the file's start, to tell files apart
}

// File is an image that has been read, and not yet decoded.
type File struct {
	Header
	codec         *codec
	content       []byte
	config        image.Config
	orientation   orientation
	bytesPerPixel int64
}

// Open reads a file of up to so many bytes, and refuses an image of more than [MaxPixels].
func Open(r io.Reader, most int64) (_ *File, err error) {
	head, err := io.ReadAll(io.LimitReader(r, headSize))
	f := &File{codec: codecOf(head), content: head, bytesPerPixel: 4}
	switch {
	case err != nil:
		return nil, err
	case len(head) == 0:
		return nil, errors.New("the file is empty")
	case f.codec == nil:
		return nil, unknownFormat(head)
	}
	defer f.catch(&err)
	if len(head) == headSize {
		if err := f.readRest(r, most); err != nil {
			return nil, err
		}
	}
	if f.config, err = f.codec.config(f.content); err != nil {
		return nil, f.explain(err)
	}
	if err := CheckSize(f.config.Width, f.config.Height); err != nil {
		return nil, err
	}
	f.Grey, f.Deep, f.Checksum = isGrey(f.config.ColorModel), isDeep(f.config.ColorModel), crc32.ChecksumIEEE(head)
	if f.Deep {
		f.bytesPerPixel *= 2
	}
	f.codec.inspect(f)
	f.Width, f.Height = f.config.Width, f.config.Height
	if f.orientation.transposed {
		f.Width, f.Height = f.Height, f.Width
	}
	return f, nil
}

// readRest reads on after the head, unless that shows an enormous image. The size and the EXIF
// data may come last.
func (f *File) readRest(r io.Reader, most int64) error {
	if config, err := f.codec.config(f.content); err == nil {
		if err := CheckSize(config.Width, config.Height); err != nil {
			return err
		}
	}
	content := bytes.NewBuffer(f.content)
	if _, err := content.ReadFrom(io.LimitReader(r, most-headSize+1)); err != nil {
		return err
	}
	f.content = content.Bytes()
	if int64(len(f.content)) > most {
		return fmt.Errorf("the file exceeds the limit here of %s", message.Bytes(most))
	}
	return nil
}

// CheckSize refuses an image with no pixels, or with more than [MaxPixels].
func CheckSize(width, height int) error {
	switch {
	case width < 1 || height < 1:
		return errors.New("the image has no pixels")
	case width > MaxPixels/height:
		return fmt.Errorf("the image of %dx%d exceeds the limit of 250 million pixels", width, height)
	}
	return nil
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

// Decode writes the upright image's pixels to dst, as [Convert] does.
func (f *File) Decode(dst []uint16, to Format) (err error) {
	defer f.catch(&err)
	img, err := f.codec.decode(f)
	if err != nil {
		return f.explain(err)
	}
	if err := CheckSize(img.Bounds().Dx(), img.Bounds().Dy()); err != nil {
		return err
	}
	if to.Fit == nil {
		convert(dst, to, img, f.orientation)
		return nil
	}
	fitted, err := to.Fit(upright(img, f.orientation))
	if err == nil {
		Convert(dst, to, fitted)
	}
	return err
}

// catch keeps a fault in a decoder from ending a program that serves uploads.
func (f *File) catch(err *error) {
	if p := recover(); p != nil {
		*err = f.explain(fmt.Errorf("%v", p))
	}
}

// unsupported is what a sound file has that its decoder does not read.
type unsupported string

func (u unsupported) Error() string { return string(u) }

func (f *File) explain(err error) error {
	switch err.(type) { //nolint:errorlint // the decoders return them as they are
	case unsupported, jpeg.UnsupportedError, png.UnsupportedError, tiff.UnsupportedError, gobmp.UnsupportedError:
		return fmt.Errorf("the %s image is of a kind that pdev does not read (%w); convert it to PNG",
			f.codec.name, err)
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("the %s image is truncated", f.codec.name)
	}
	return fmt.Errorf("the %s image is damaged (%w)", f.codec.name, err)
}
