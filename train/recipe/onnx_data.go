package recipe

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/models"
	"github.com/pdev/pdev/train/onnx"
)

// graphFile is an ONNX model that is to be given rows.
type graphFile struct {
	*onnx.Model
	path     string
	encoding *data.Encoding // nil unless pdev wrote the file
	classes  []string       // nil unless the file names them
	// classesFirst is set if the logits of each pixel lie on the axis after the batch.
	classesFirst bool
	// mask is the shape of a row's labels, if the graph gives a lone logit for each.
	mask []int
	// retargets is set if the graph may get a new last layer, for other targets than its encoding has.
	retargets bool
}

func openGraph(path string, options ...onnx.Option) (*graphFile, error) {
	model, err := onnx.Load(path, options...)
	if err == nil {
		model, err = model.Unscaled() // the encoding gives a table's regression its units
	}
	if err != nil {
		return nil, Advise(err)
	}
	g := &graphFile{Model: model, path: path, classes: classesIn(model.Metadata)}
	p, err := models.FromONNX(model, nil)
	if err == nil {
		g.encoding, g.classes = p.Encoding(), p.Encoding().Classes
	} else if !errors.Is(err, models.ErrNoDescription) {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return g, nil
}

// fixedBatch returns the batch size that the graph was exported for, or 0 if it takes any.
func (g *graphFile) fixedBatch() int {
	if shape := g.Inputs()[0].Shape; len(shape) > 0 {
		return max(shape[0], 0)
	}
	return 0
}

// defaultBatch returns a fixed batch size that is worth keeping to, or 0.
func (g *graphFile) defaultBatch() int {
	if batch := g.fixedBatch(); batch > 1 {
		return batch
	}
	return 0
}

// hasWholeTargets reports whether the first output has logits or values for each token or pixel.
func (g *graphFile) hasWholeTargets() bool {
	shape := g.Outputs()[0].Shape
	return len(shape) > 2 && slices.ContainsFunc(shape[2:], func(size int) bool { return size != 1 })
}

// openData reads the rows, and gives images the scale that the graph expects.
func (g *graphFile) openData(s Source) (*data.Bundle, error) {
	if err := g.describeImages(&s); err != nil {
		return nil, err
	}
	unstated := s.Encoding == nil && s.Normalize == ""
	if unstated && s.ImageShape != nil && slices.ContainsFunc(s.Paths, isImageFolder) { // before they are decoded
		if err := g.settlePixels(&s); err != nil {
			return nil, err
		}
		if g.encoding != nil && g.encoding.Images != nil {
			s.Crop = cmp.Or(s.Crop, g.encoding.Images.Crop)
		}
		unstated = false
	}
	b, err := g.read(s)
	if err == nil && unstated && b.Encoding.Scaled {
		err = g.settlePixels(&s)
		if err == nil && s.Normalize != "" {
			b, err = g.read(s)
		}
	}
	if err != nil {
		return nil, err
	}
	if b.Encoding.Normalization != nil && !cmp.Or(g.Inputs()[0].DType, eager.Float32).IsFloat() {
		return nil, configErrorf("%s takes its pixels as integers: leave out --normalize", g.path)
	}
	s.report(b)
	return b, nil
}

// read reads the arrays of the graph's inputs or, for a lone input, any data of pdev train.
func (g *graphFile) read(s Source) (*data.Bundle, error) {
	named := data.Named{WholeTargets: g.hasWholeTargets()}
	for _, v := range g.Inputs() {
		named.Names, named.DTypes = append(named.Names, v.Name), append(named.DTypes, cmp.Or(v.DType, eager.Float32))
	}
	if len(s.Paths) == 0 && len(named.Names) > 1 {
		return nil, fmt.Errorf("%s takes the inputs %s; give their arrays as --data", g.path,
			message.QuoteList(named.Names))
	}
	if len(s.Paths) > 0 {
		b, err := g.readNamed(s, named)
		if !errors.Is(err, data.ErrNotNamed) || len(named.Names) > 1 {
			return b, Advise(err)
		}
	}
	if g.retargets {
		s.Logger = zap.NewNop() // openData reports the rows
		return s.openRetargeted()
	}
	return s.read()
}

func (g *graphFile) readNamed(s Source, named data.Named) (*data.Bundle, error) {
	options, err := s.options()
	if err != nil {
		return nil, err
	}
	b, err := data.OpenNamed(s.Paths[0], named, options)
	known := options.Encoding
	if err == nil || !g.retargets || known == nil || known.Table != nil {
		return b, err
	}
	options.Encoding = nil
	alone, errAlone := data.OpenNamed(s.Paths[0], named, options)
	if errAlone != nil {
		return nil, err
	}
	options.Encoding = withTarget(*known, alone.Encoding)
	return data.OpenNamed(s.Paths[0], named, options)
}

// describeImages makes a source read image files at the size and with the channels that the graph takes.
func (g *graphFile) describeImages(s *Source) error {
	want := g.imageShape()
	s.ImageShape = want
	if want == nil || s.ImageSize == 0 {
		return nil
	}
	if slices.ContainsFunc(want[:2], func(side int) bool { return side > 0 && side != s.ImageSize }) {
		return configErrorf("%s takes images of %dx%d: leave out --image-size", g.path, want[1], want[0])
	}
	return nil
}

// settlePixels gives a source the normalization that the file tells. A guess would cost most of a
// model's accuracy with no sign of it, so it is an error if the file tells none.
func (g *graphFile) settlePixels(s *Source) error {
	if g.encoding != nil && g.encoding.Scaled {
		s.Normalize = spell(g.encoding.Normalization)
		return nil
	}
	black, white, known := g.PixelRange()
	switch isFloat := cmp.Or(g.Inputs()[0].DType, eager.Float32).IsFloat(); {
	case !known:
		return configErrorf("%s does not say how its pixels are scaled; give what it was trained with: "+
			"--normalize imagenet, --normalize MEAN/STD, or --normalize none for pixels from 0 to 1", g.path)
	case isFloat && (black != 0 || white != 1):
		span := float32(white - black)
		s.Normalize = fmt.Sprint(float32(0-black)/span, "/", 1/span)
	}
	s.Logger.Info(fmt.Sprintf("the graph takes pixels from %v to %v; --normalize overrules that", black, white))
	return nil
}

// spell returns a normalization as --normalize takes it, and nil as "".
func spell(n *data.Normalization) string {
	if n == nil {
		return ""
	}
	return strings.NewReplacer(" ", ",", "[", "", "]", "").Replace(fmt.Sprintf("%v/%v", n.Mean, n.Std))
}

// imageShape returns the height, width and channels of the graph's images, with -1 for any size, or nil.
func (g *graphFile) imageShape() []int {
	switch shape := g.Inputs()[0].Shape; {
	case len(shape) != 4:
		return nil
	case shape[1] == 1 || shape[1] == 3:
		return []int{shape[2], shape[3], shape[1]}
	case shape[3] == 1 || shape[3] == 3:
		return shape[1:]
	}
	return nil
}

// isImageFolder reports a folder that has folders, and no arrays.
func isImageFolder(path string) bool {
	entries, _ := os.ReadDir(path) // the data's reader reports what cannot be listed
	return slices.ContainsFunc(entries, func(e os.DirEntry) bool { return !e.Type().IsRegular() }) &&
		len(dataFiles(path)) == 1
}
