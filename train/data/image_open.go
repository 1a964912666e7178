package data

import (
	"cmp"
	"errors"
	"fmt"
	"image"
	"math"
	"slices"

	"github.com/pdev/pdev/internal/data/images"
	"github.com/pdev/pdev/internal/data/trail"
	"github.com/pdev/pdev/internal/format/picture"
	"github.com/pdev/pdev/internal/format/source"
	"github.com/pdev/pdev/internal/format/spill"
	"github.com/pdev/pdev/internal/message"
)

const maxImageSize = 4096

// ImageEncoding is the part of an [Encoding] that only image files have.
// The size and the channels are in [Encoding.Shape].
type ImageEncoding struct {
	// Crop is as in [Options]. With 0 the whole image is stretched.
	Crop float64 `json:"crop,omitempty"`
	// Fit, if set, resizes and crops an image in place of pdev's own way, as a published model's settings do.
	// It is not stored.
	Fit func(image.Image) (*image.RGBA, error) `json:"-"`
}

func validCrop(crop float64) bool { return crop == 0 || crop >= 0.01 && crop <= 1 }

// imageFormat returns how a model of images takes them. One of uint8 arrays may be that too.
func (e *Encoding) imageFormat() (picture.Format, error) {
	l, ok := picture.LayoutOf(e.Shape)
	files := cmp.Or(e.Images, &ImageEncoding{})
	f := picture.Format{Layout: l, Crop: files.Crop, Fit: files.Fit, OldReading: e.OldReading}
	switch {
	case e.Table != nil || e.Task == NextToken:
		return f, errors.New("the model was trained on a table or a text, not on images")
	case !ok || !e.Scaled || l.Channels != 1 && l.Channels != 3:
		return f, fmt.Errorf("the model was not trained on images of bytes with 1 or 3 channels, but on rows of %v",
			e.Shape)
	case max(l.Height, l.Width) > maxImageSize:
		return f, fmt.Errorf("the model's images of %dx%d exceed the limit of %d a side",
			l.Width, l.Height, maxImageSize)
	}
	return f, nil
}

// imageOpening is one call of Open on images.
type imageOpening struct {
	Options
	bundle *Bundle
	reader *images.Reader
}

func openImages(o opener, inputs []*input, opts Options) (*Bundle, error) {
	var paths []string
	for _, in := range inputs {
		if in.file != nil && opts.Purpose != Predicting {
			return nil, source.InFile(in.name, errors.New("it is one image, with no class; "+
				"give a folder that has a subfolder of images for each class"))
		}
		paths = append(paths, in.path)
	}
	if opts.Encoding != nil && opts.Crop > 0 {
		opts.Encoding.Images = &ImageEncoding{Crop: opts.Crop}
	}
	if len(inputs) == 1 && inputs[0].file != nil && opts.Encoding != nil {
		return openImage(inputs[0].entries[0], opts, o.budget)
	}
	search := images.NewSearch(o.fsys, paths, o.budget)
	tops, err := search.List()
	if err != nil {
		return nil, err
	}
	for i, top := range tops {
		if len(top.Images)+len(top.Folders) == 0 {
			_, err := findArrays(inputs[i].entries, opts.Purpose) // whose error lists what there is
			return nil, source.InFile(inputs[i].name, err)
		}
	}
	if err := opts.checkForImages(); err != nil {
		return nil, err
	}
	fitted := &Encoding{
		Version: EncodingVersion, Task: Classification, Outputs: max(len(opts.Classes), 1), Classes: opts.Classes,
		Scaled: true, Images: &ImageEncoding{Crop: opts.Crop},
	}
	opening := &imageOpening{opts, &Bundle{Encoding: cmp.Or(opts.Encoding, fitted)}, images.NewReader(search)}
	search.Report(opening.bundle.note)
	if opts.Purpose == Predicting {
		return opening.bundle, opening.openAll(search, tops)
	}
	splits, err := opening.findSplits(inputs, tops)
	if err != nil {
		return nil, err
	}
	return opening.bundle, opening.openClasses(splits)
}

func (o *Options) checkForImages() error {
	if o.Encoding != nil {
		if _, err := o.Encoding.imageFormat(); err != nil {
			return err
		}
	}
	if o.Purpose != Predicting && o.Task != "" && o.Task != Classification {
		return fmt.Errorf("it holds images, whose folders name classes; for %s, give arrays or a text", o.Task)
	}
	return o.refuseTableOptions("images")
}

// openImage reads one image to predict. Its file may be a pipe, which can be read only once.
func openImage(file source.Entry, opts Options, budget *source.Budget) (*Bundle, error) {
	format, err := opts.Encoding.imageFormat()
	if err != nil {
		return nil, err
	}
	f, err := file.Open()
	if err != nil {
		return nil, err
	}
	pixels, err := images.NewDecoders(budget.Left()/2).Decode(f, format)
	if err != nil {
		return nil, err
	}
	values := make(slice[float32], len(pixels))
	images.ScalePixels(values, pixels)
	row := &memory{length: 1, fields: opts.Encoding.fields(Predicting), columns: []elements{values}}
	return &Bundle{Test: row, Encoding: opts.Encoding, AllRows: true}, nil
}

// openAll reads every image, to predict it.
func (o *imageOpening) openAll(search *images.Search, tops []*images.Folder) (err error) {
	b, all := o.bundle, &images.Set{}
	for _, top := range tops {
		all.Files = top.All(all.Files)
	}
	for _, file := range all.Files {
		b.Files = append(b.Files, search.Path(file))
	}
	if _, err := o.survey(all); err != nil {
		return err
	}
	b.AllRows = true
	return o.decode([]*images.Set{all}, &b.Test)
}

// findSplits joins the splits of all folders, fits the classes if they are not known, and returns
// those that the purpose needs.
func (o *imageOpening) findSplits(inputs []*input, tops []*images.Folder) (splits images.Splits, err error) {
	e, fit := o.bundle.Encoding, o.Encoding == nil && o.Classes == nil
	var known images.ClassOf
	if !fit {
		known = e.classFinder()
	} else if o.Purpose == Scoring {
		known = func(string) (int, bool) { return 0, false } // so that a test split needs no train beside it
	}
	var untested []string
	for i, top := range tops {
		if len(top.Folders) == 0 {
			return splits, source.InFile(inputs[i].name, errNoClasses)
		}
		found := images.FindSplits(top, known, o.bundle.note)
		splits.Add(found)
		if found.Test == nil {
			untested = append(untested, inputs[i].name)
		}
	}
	if fit {
		if e.Classes, err = splits.Classes(o.Purpose == Training, o.bundle.note); err != nil {
			return splits, err
		}
		e.Outputs = len(e.Classes)
	}
	switch {
	case o.Purpose == Scoring && splits.Test != nil:
		o.bundle.noteUntested(untested)
		return images.Splits{Test: splits.Test}, nil
	case splits.Train == nil:
		return splits, errors.New("it has no folder named train")
	case o.Test != "":
		return splits.WithoutTest(), nil
	}
	return splits, nil
}

// noteUntested names the inputs that are not scored, because others have a test split and they have none.
func (b *Bundle) noteUntested(names []string) {
	if len(names) > 0 {
		b.note("only the test splits are scored, and there is none in %s", message.QuoteList(names))
	}
}

func (o *imageOpening) openClasses(splits images.Splits) error {
	b := o.bundle
	var sets []*images.Set
	for _, split := range []*images.Folder{splits.Train, splits.Validation, splits.Test} {
		set, err := images.Labelled(split, b.Encoding.classFinder())
		if err != nil {
			return err
		}
		sets = append(sets, set)
	}
	train, validation, test := sets[0], sets[1], sets[2]
	survey, err := o.survey(sets...)
	if err != nil {
		return err
	}
	var h *Holdout
	if splits.Test == nil {
		hashesOf := func(s *images.Set) (hashes []uint32) {
			for _, name := range s.Files {
				hashes = append(hashes, survey.Checksums[name])
			}
			return hashes
		}
		all := spill.NewArray[uint32](spill.NewStore(math.MaxInt64))
		copy(all.Grow(len(train.Files)), hashesOf(train))
		h, err = o.holdout(survey.Fingerprint, TestRandom)
		if err == nil {
			err = o.followCopy(h, all, nil)
		}
		if err == nil {
			train, test, err = holdOutImages(train, h)
		}
		if err != nil {
			return err
		}
		if rows := b.untrainedRows(&o.Options, h, all); rows != nil {
			test = train.Part(slices.Collect(rows.All()))
		}
		b.Untrained = o.unseen(h, slices.Values(hashesOf(train)))
		h.Trail = o.newTrail(all, nil, trail.SampleOf(hashesOf(train)))
	}
	if o.Purpose == Scoring {
		b.AllRows = len(test.Files) == 0
		if b.AllRows {
			test = train
		}
		return o.decode([]*images.Set{test}, &b.Test)
	}
	b.Encoding.Validated = nil
	b.Encoding.Holdout, b.Encoding.Images = h, cmp.Or(b.Encoding.Images, &ImageEncoding{})
	return o.decode([]*images.Set{train, validation, test}, &b.Train, &b.Validation, &b.Test)
}

// holdOutImages takes a fifth of the images. They are sorted by class, so the last are those of each.
func holdOutImages(all *images.Set, h *Holdout) (train, test *images.Set, err error) {
	n := len(all.Files)
	if n < 2 && h.Rows != TestNone {
		return nil, nil, errors.New("it has one image, and training needs at least two")
	}
	rest, held := h.split(n, max(n/5, 1))
	if h.Rows == TestLast {
		sizes, seen := map[int32]int{}, map[int32]int{}
		for _, class := range all.Classes {
			sizes[class]++
		}
		rest, held = nil, nil
		for row, class := range all.Classes {
			seen[class]++
			if seen[class] > sizes[class]-sizes[class]/5 {
				held = append(held, row)
			} else {
				rest = append(rest, row)
			}
		}
	}
	return all.Part(rest), all.Part(held), nil
}

// survey reads the headers, and settles the size and the channels.
func (o *imageOpening) survey(sets ...*images.Set) (images.Survey, error) {
	survey, err := o.reader.Survey(sets...)
	if err != nil || o.Encoding != nil && o.ImageSize == 0 {
		return survey, err
	}
	l := survey.Layout
	if o.Encoding != nil {
		l, _ = picture.LayoutOf(o.Encoding.Shape) // checkForImages has checked it
	} else if o.Normalization != nil && len(o.Normalization.Mean) == 3 {
		l.Channels = 3
	}
	shape, chosen := []int{cmp.Or(o.ImageSize, l.Height), cmp.Or(o.ImageSize, l.Width), l.Channels}, o.ImageSize == 0
	for i, size := range o.ImageShape {
		if size > 0 && o.Encoding == nil {
			shape[i], chosen = size, chosen && i == 2
		}
	}
	if chosen && survey.Resized {
		o.bundle.note("the images are resized to %dx%[1]d; the image size option chooses another size", l.Height)
	}
	o.bundle.Encoding.Shape = shape
	return survey, nil
}

// decode keeps the pixels of the sets in turn, and makes a split of each that has images.
func (o *imageOpening) decode(sets []*images.Set, splits ...*Dataset) (err error) {
	e := o.bundle.Encoding
	if o.reader.Format, err = e.imageFormat(); err != nil {
		return err
	}
	later := 0
	for i, s := range sets {
		if err := o.reader.Keep(s); err != nil {
			return err
		}
		later += s.Left()
		if len(s.Files) > 0 {
			*splits[i] = &gathered{
				length: len(s.Files), fields: e.fields(o.Purpose),
				inputs: s.Gather, targets: slice[int32](s.Classes), resident: s.Left() == 0,
			}
		}
	}
	if later > 0 && o.Purpose == Training {
		o.bundle.note("%d images do not fit in memory, so they are decoded again in each epoch", later)
	}
	return nil
}
