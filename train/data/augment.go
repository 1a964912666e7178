package data

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/data/order"
	"github.com/pdev/pdev/internal/format/picture"
)

// Image is one row's input, for a transform to change in place. Channel c of the
// pixel in row y and column x is Pixels[(y*Width+x)*Channels+c].
type Image struct {
	Height, Width, Channels int
	Pixels                  []float32
}

// Transform changes an image at random. It draws from random alone, and keeps neither
// argument. It may be called from several goroutines at once.
type Transform func(img Image, random *rand.Rand) error

// Augment returns d with its images transformed anew in each epoch of training. Scoring
// and predicting get them as they are. A row's draws depend only on the seed, the epoch
// and the row, so a run resumes exactly, on any number of devices.
//
// The images are the first field, which is float32 of shape [height, width] or [height,
// width, channels]. Channels may also come first, and a square grey image may be flat.
func Augment(d Dataset, transforms ...Transform) (Dataset, error) {
	if slices.ContainsFunc(transforms, func(t Transform) bool { return t == nil }) {
		return nil, errors.New("data: a transform is nil")
	}
	t, err := newTransformed(d, slices.Clone(transforms), true)
	if err != nil {
		return nil, err
	}
	return t, nil
}

// MapImages returns d with every image changed by f, in training and in scoring alike.
// A model that was trained on the result needs f applied to what it predicts, too. So if d is
// a [Bundle]'s, its encoding becomes Mapped, and an [Encoder] refuses images that lack f.
func MapImages(d Dataset, f func(img Image) error) (Dataset, error) {
	if f == nil {
		return nil, errors.New("data: the function is nil")
	}
	t, err := newTransformed(d, []Transform{func(img Image, _ *rand.Rand) error { return f(img) }}, false)
	if err != nil {
		return nil, err
	}
	if from := originOf(d); from.training {
		from.encoding.Mapped = true
	}
	return t, nil
}

// RandomFlip mirrors half of the images from left to right.
func RandomFlip() Transform {
	return func(img Image, random *rand.Rand) error {
		if random.IntN(2) == 0 {
			return nil
		}
		for line := range slices.Chunk(img.Pixels, img.Width*img.Channels) {
			for left := 0; 2*left+img.Channels < len(line); left += img.Channels {
				right := len(line) - img.Channels - left
				for c := range img.Channels {
					line[left+c], line[right+c] = line[right+c], line[left+c]
				}
			}
		}
		return nil
	}
}

// RandomCrop surrounds an image with so many pixels of zeros, and cuts out a
// random part of the first size. That moves it by up to padding pixels each way.
func RandomCrop(padding int) Transform {
	return func(img Image, random *rand.Rand) error {
		if padding < 0 || padding >= min(img.Height, img.Width) {
			return fmt.Errorf("a crop's padding must be from 0 to %d for images of %dx%d, not %d",
				min(img.Height, img.Width)-1, img.Width, img.Height, padding)
		}
		down, right := random.IntN(2*padding+1)-padding, random.IntN(2*padding+1)-padding
		shift(img.Pixels, down*img.Width*img.Channels)
		for line := range slices.Chunk(img.Pixels, img.Width*img.Channels) {
			shift(line, right*img.Channels)
		}
		return nil
	}
}

// shift moves the values by n places towards the end, and fills the gap with zeros.
func shift(values []float32, n int) {
	if n >= 0 {
		copy(values[n:], values)
		clear(values[:n])
	} else {
		clear(values[copy(values, values[-n:]):])
	}
}

// transformed is a data set whose images are changed as they are read.
type transformed struct {
	Dataset
	layout     picture.Layout
	transforms []Transform
	random     bool // the transforms are for training only
	depth      int  // how many other transformed sets lie beneath, which must draw other numbers
	encoded    bool // it is the encoding's normalization, and not a transform of the user's

	inEpoch bool // ForEpoch made it
	stream  uint64
}

func newTransformed(d Dataset, transforms []Transform, random bool) (*transformed, error) {
	_, fields, err := describe(d)
	if err != nil {
		return nil, err
	}
	layout, ok := picture.LayoutOf(fields[0].Shape)
	if !ok || fields[0].DType != eager.Float32 {
		return nil, fmt.Errorf("data: images are float32 of shape [height, width] or [height, width, channels], "+
			"and a row's input is %v", fields[0])
	}
	t := &transformed{Dataset: d, layout: layout, transforms: transforms, random: random}
	inner, _ := unwrap(d)
	t.depth = len(inner)
	return t, nil
}

// unwrap returns the transformed sets that d consists of, from the outermost, and the rows beneath them.
func unwrap(d Dataset) (layers []*transformed, rows Dataset) {
	for {
		switch inner := d.(type) {
		case *transformed:
			layers, d = append(layers, inner), inner.Dataset
		case *subset:
			d = inner.Dataset
		default:
			return layers, d
		}
	}
}

// ForEpoch implements [Varying].
func (t *transformed) ForEpoch(seed uint64, epoch int) Dataset {
	varied := *t
	if inner, ok := t.Dataset.(Varying); ok {
		varied.Dataset = inner.ForEpoch(seed, epoch)
	}
	varied.inEpoch = true
	varied.stream = order.Mix(order.Mix(order.Mix(seed+order.Golden)+uint64(epoch)) + uint64(t.depth))
	return &varied
}

func (t *transformed) Read(rows []int, dst []eager.Buffer) error {
	if err := checkRead(rows, dst, t.Len(), t.Fields()); err != nil {
		return err
	}
	if err := t.Dataset.Read(rows, dst); err != nil || t.random && !t.inEpoch {
		return err
	}
	l, size := t.layout, t.layout.Size()
	source := rand.NewPCG(0, 0)
	random, img := rand.New(source), Image{Height: l.Height, Width: l.Width, Channels: l.Channels}
	if l.ChannelsFirst {
		img.Pixels = make([]float32, size)
	}
	for i, row := range rows {
		values := eager.Data[float32](dst[0])[i*size:][:size:size]
		if l.ChannelsFirst {
			transpose(img.Pixels, values, l.Channels)
		} else {
			img.Pixels = values
		}
		source.Seed(t.stream, order.Mix(t.stream+order.Golden*uint64(row)))
		for _, transform := range t.transforms {
			if err := transform(img, random); err != nil {
				return fmt.Errorf("data: transforming row %d: %w", row, err)
			}
		}
		if l.ChannelsFirst {
			transpose(values, img.Pixels, size/l.Channels)
		}
	}
	return nil
}

// transpose writes a matrix of so many rows to dst by columns.
func transpose(dst, src []float32, rows int) {
	columns := len(src) / rows
	for r := range rows {
		for c, v := range src[r*columns:][:columns] {
			dst[c*rows+r] = v
		}
	}
}
