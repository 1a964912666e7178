package data

import (
	"errors"
	"fmt"
	"image"
	"io"

	"github.com/pdev/pdev/internal/data/images"
	"github.com/pdev/pdev/internal/format/picture"
	"github.com/pdev/pdev/internal/iface"
)

// Images encodes images for a model that was trained on a folder of them, or on uint8 arrays
// of 1 or 3 channels. They may have any size and mode, and are converted as files are.
func (e *Encoder) Images(pictures []image.Image) (Dataset, error) {
	return e.encodeImages(len(pictures), func(i int, to picture.Format) ([]uint16, error) {
		if iface.IsNil(pictures[i]) || pictures[i].Bounds().Empty() {
			return nil, errNoImage
		}
		if err := picture.CheckSize(pictures[i].Bounds().Dx(), pictures[i].Bounds().Dy()); err != nil {
			return nil, err
		}
		pixels := make([]uint16, to.Size())
		picture.Convert(pixels, to, pictures[i])
		return pixels, nil
	})
}

// ImageFiles is [Encoder.Images] for the contents of files, such as uploads. Unlike
// image.Decode, it turns a photo as its EXIF data says, and refuses an enormous one unread.
func (e *Encoder) ImageFiles(files []io.Reader) (Dataset, error) {
	return e.encodeImages(len(files), func(i int, to picture.Format) ([]uint16, error) {
		if iface.IsNil(files[i]) {
			return nil, errNoImage
		}
		return e.decoders.Decode(files[i], to)
	})
}

var errNoImage = errors.New("it is nil or empty")

func (e *Encoder) encodeImages(count int, pixelsOf func(i int, to picture.Format) ([]uint16, error)) (Dataset, error) {
	to, err := e.encoding.imageFormat()
	if err != nil {
		return nil, err
	}
	values := make([]float32, count*to.Size())
	for i := range count {
		pixels, err := pixelsOf(i, to)
		if err != nil {
			return nil, fmt.Errorf("image %d: %w", i+1, err)
		}
		images.ScalePixels(values[i*to.Size():], pixels)
	}
	return e.rowsOf(count, values)
}
