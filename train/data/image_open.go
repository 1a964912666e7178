package data

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"

	"github.com/pdev/pdev/internal/data/images"
	"github.com/pdev/pdev/internal/data/order"
	"github.com/pdev/pdev/internal/format/picture"
	"github.com/pdev/pdev/internal/format/source"
)

const (
	maxImageSize = 4096
	// Images that all have one size keep it, up to largestOwnSize. Others get defaultImageSize,
	// at which a few cores train on thousands in minutes.
	largestOwnSize   = 128
	defaultImageSize = 64
)

// ImageEncoding is the part of an [Encoding] that only folders of images have.
// The size and the channels are in [Encoding.Shape].
type ImageEncoding struct {
	// Fingerprint and Seed identify the images that were trained on, and those
	// held out of them. They are empty if the folder had a test split.
	Fingerprint string `json:"fingerprint,omitempty"`
	Seed        uint64 `json:"seed,string"`
}

// imageLayout returns how a model of images takes them. One of uint8 arrays may be that too.
func (e *Encoding) imageLayout() (picture.Layout, error) {
	l, ok := picture.LayoutOf(e.Shape)
	switch {
	case e.Table != nil || e.Task == NextToken:
		return l, errors.New("the model was trained on a table or a text, not on images")
	case !ok || !e.Scaled || l.Channels != 1 && l.Channels != 3:
		return l, fmt.Errorf("the model was not trained on images of bytes with 1 or 3 channels, but on rows of %v", e.Shape)
	case max(l.Height, l.Width) > maxImageSize:
		return l, fmt.Errorf("the model's images of %dx%d exceed the limit of %d a side", l.Width, l.Height, maxImageSize)
	}
	return l, nil
}

// imageOpening is one call of Open on images.
type imageOpening struct {
	Options
	bundle *Bundle
	reader *images.Reader
	budget *source.Budget
}

func newImageOpening(fsys fs.FS, top string, opts Options, budget *source.Budget) (*imageOpening, error) {
	o := &imageOpening{opts, &Bundle{Encoding: opts.Encoding}, &images.Reader{FS: fsys, Top: top}, budget}
	o.reader.Decoders = images.NewDecoders(budget.Left() / 2)
	if opts.Encoding != nil {
		var err error
		if o.reader.Layout, err = opts.Encoding.imageLayout(); err != nil {
			return nil, err
		}
	}
	if opts.Purpose != Predicting && opts.Task != "" && opts.Task != Classification {
		return nil, fmt.Errorf("it holds images, whose folders name classes; for %s, give arrays or a text", opts.Task)
	}
	return o, opts.refuseTableOptions("images")
}

// openImage reads one image, to predict its class.
func openImage(f *source.File, opts Options) (*Bundle, error) {
	if opts.Purpose != Predicting {
		return nil, errors.New("it is one image, with no class; give a folder that has a subfolder of images for each class")
	}
	e, err := NewEncoder(opts.Encoding)
	if err != nil {
		return nil, err
	}
	rows, err := e.ImageFiles([]io.Reader{f})
	if err != nil {
		return nil, cmp.Or(errors.Unwrap(err), err) // without the image's number
	}
	return &Bundle{Test: rows, Encoding: opts.Encoding, AllRows: true}, nil
}

// openImageFolder returns no bundle and no error if there is no image below the folder.
func openImageFolder(fsys fs.FS, name string, opts Options, budget *source.Budget) (*Bundle, error) {
	search := &images.Search{FS: fsys, Top: name, Budget: budget}
	top, err := search.List(".", 0)
	if err != nil || len(top.Images)+len(top.Folders) == 0 {
		return nil, err
	}
	o, err := newImageOpening(fsys, name, opts, budget)
	if err != nil {
		return nil, err
	}
	b := o.bundle
	search.Report(b.note)
	if opts.Purpose == Predicting {
		all := &images.Set{Files: top.All(nil)}
		for _, file := range all.Files {
			b.Files = append(b.Files, path.Join(name, file))
		}
		b.AllRows = true
		if _, err = o.reader.Survey(all); err == nil {
			err = o.decode(all)
			b.Test = o.rows(all)
		}
	} else {
		err = o.openClasses(top)
	}
	if err != nil {
		return nil, err
	}
	return b, nil
}

func (o *imageOpening) openClasses(top *images.Folder) error {
	if len(top.Folders) == 0 {
		return errors.New("its images lie in no subfolder; put those of each class in a subfolder of that name")
	}
	b := o.bundle
	var classes map[string]int
	if e := o.Encoding; e != nil {
		classes = map[string]int{}
		for class := range e.Outputs {
			classes[e.ClassName(class)] = class
		}
	}
	splits := images.FindSplits(top, classes, b.note)
	if o.Purpose == Scoring && splits.Test != nil {
		splits = images.Splits{Test: splits.Test}
	} else if splits.Train == nil {
		return errors.New("it has no folder named train")
	}
	if o.Encoding == nil {
		names, err := splits.Classes(b.note)
		if err != nil {
			return err
		}
		b.Encoding = &Encoding{Version: encodingVersion, Task: Classification, Outputs: len(names), Classes: names, Scaled: true}
		classes = indexOf(names)
	}
	var sets [3]*images.Set
	for i, split := range []*images.Folder{splits.Train, splits.Validation, splits.Test} {
		files, targets, err := images.Labelled(cmp.Or(split, &images.Folder{}), classes)
		if err != nil {
			return err
		}
		sets[i] = &images.Set{Files: files, Classes: targets}
	}
	train, validation, test := sets[0], sets[1], sets[2]
	survey, err := o.reader.Survey(sets[:]...)
	if err != nil {
		return err
	}
	record := ImageEncoding{}
	if splits.Test == nil {
		if record, err = o.holdOut(train, test, survey.Fingerprint); err != nil {
			return err
		}
	}
	if o.Purpose == Scoring {
		err := o.decode(test)
		b.Test = o.rows(test)
		return err
	}
	o.fitLayout(survey, record)
	err = o.decode(train, validation, test)
	if b.Train, b.Test = o.rows(train), o.rows(test); validation.Len() > 0 {
		b.Validation = o.rows(validation)
	}
	return err
}

// holdOut moves a fifth of the training images to the test set. For scoring,
// that is the fifth that the model has not seen, or else all of them.
func (o *imageOpening) holdOut(train, test *images.Set, fingerprint string) (ImageEncoding, error) {
	record := ImageEncoding{fingerprint, o.Seed}
	switch e := o.Encoding; {
	case e != nil && e.Images != nil && e.Images.Fingerprint == fingerprint:
		record = *e.Images
	case o.Purpose == Scoring:
		*test, o.bundle.AllRows = *train, true
		return record, nil
	}
	if train.Len() < 2 {
		return record, errors.New("it has one image, and training needs at least two")
	}
	all := *train
	rest, held := order.Choose(all.Len(), max(all.Len()/5, 1), record.Seed, order.TestStream)
	for set, rows := range map[*images.Set][]int{train: rest, test: held} {
		*set = images.Set{}
		for _, row := range rows {
			set.Files, set.Classes = append(set.Files, all.Files[row]), append(set.Classes, all.Classes[row])
		}
	}
	return record, nil
}

// fitLayout settles the size and the channels, and completes the encoding with them.
func (o *imageOpening) fitLayout(survey images.Survey, record ImageEncoding) {
	l, e := &o.reader.Layout, *o.bundle.Encoding
	if o.Encoding == nil {
		first := survey.Headers[0]
		*l = picture.Layout{Height: first.Height, Width: first.Width, Channels: 1}
		oneSize, longest := true, 0
		for _, h := range survey.Headers {
			if !h.Grey {
				l.Channels = 3
			}
			oneSize, longest = oneSize && h.Width == first.Width && h.Height == first.Height, max(longest, h.Width, h.Height)
		}
		if o.ImageSize == 0 && (!oneSize || longest > largestOwnSize) {
			l.Height, l.Width = min(longest, defaultImageSize), min(longest, defaultImageSize)
			o.bundle.note("the images are resized to %dx%[1]d; the image size option chooses another size", l.Height)
		}
	}
	if o.ImageSize > 0 {
		*l = picture.Layout{Height: o.ImageSize, Width: o.ImageSize, Channels: l.Channels}
	}
	if e.Images = &record; o.Encoding == nil || o.ImageSize > 0 {
		e.Shape = []int{l.Height, l.Width, l.Channels}
	}
	o.bundle.Encoding = &e
}

// decode keeps the pixels of the sets in turn, in half of the budget. The other half is the decoders'.
func (o *imageOpening) decode(sets ...*images.Set) error {
	left, later := max(o.budget.Left()-o.reader.Decoders.Memory, 0), 0
	for _, s := range sets {
		taken, err := s.Keep(o.reader, left)
		if err != nil {
			return err
		}
		left, later = left-taken, later+s.Left()
	}
	if later > 0 && o.Purpose == Training {
		o.bundle.note("%d images do not fit in memory, so they are decoded again in each epoch", later)
	}
	return nil
}

// rows returns images that have been decoded as a data set.
func (o *imageOpening) rows(s *images.Set) Dataset {
	return &gathered{s.Len(), o.bundle.Encoding.fields(o.Purpose), s.Gather, slice[int32](s.Classes), s.Left() == 0}
}
