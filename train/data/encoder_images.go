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
	return e.encodeImages(len(pictures), func(i int, dst []byte, l picture.Layout) error {
		if iface.IsNil(pictures[i]) || pictures[i].Bounds().Empty() {
			return errNoImage
		}
		if size := pictures[i].Bounds().Size(); size.X > picture.MaxPixels/size.Y {
			return fmt.Errorf("its size of %dx%d exceeds the limit of 250 million pixels", size.X, size.Y)
		}
		picture.Convert(dst, l, pictures[i])
		return nil
	})
}

// ImageFiles is [Encoder.Images] for the contents of files, such as uploads. Unlike
// image.Decode, it turns a photo as its EXIF data says, and refuses an enormous one unread.
func (e *Encoder) ImageFiles(files []io.Reader) (Dataset, error) {
	return e.encodeImages(len(files), func(i int, dst []byte, l picture.Layout) error {
		if iface.IsNil(files[i]) {
			return errNoImage
		}
		f, err := picture.Open(files[i])
		if err != nil {
			return err
		}
		return e.decoders.Decode(dst, l, f)
	})
}

var errNoImage = errors.New("it is nil or empty")

func (e *Encoder) encodeImages(count int, convert func(i int, dst []byte, l picture.Layout) error) (Dataset, error) {
	if e == nil || e.encoding == nil {
		return nil, errNoEncoder
	}
	l, err := e.encoding.imageLayout()
	if err != nil {
		return nil, err
	}
	pixels, values := make([]byte, l.Size()), make(slice[float32], count*l.Size())
	for i := range count {
		if err := convert(i, pixels, l); err != nil {
			return nil, fmt.Errorf("image %d: %w", i+1, err)
		}
		images.ScalePixels(values[i*l.Size():], pixels)
	}
	return &memory{count, e.encoding.fields(Predicting), []elements{values}}, nil
}
