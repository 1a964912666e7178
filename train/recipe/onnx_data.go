package recipe

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"

	"go.uber.org/zap"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/train"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/models"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/onnx"
)

// graphFile is an ONNX model that is to be given rows.
type graphFile struct {
	*onnx.Model
	path     string
	encoding *data.Encoding // nil unless pdev wrote the file
	// classesFirst is set if the logits of each pixel lie on the axis after the batch.
	classesFirst bool
}

func openGraph(path string) (*graphFile, error) {
	model, err := onnx.Load(path)
	if err != nil {
		return nil, Advise(err)
	}
	g := &graphFile{Model: model, path: path}
	if p, err := models.FromONNX(model, nil); err == nil {
		g.encoding = p.Encoding()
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

// openData reads the arrays of the graph's inputs or, for a lone input, any data of pdev train.
func (g *graphFile) openData(s Source) (*data.Bundle, error) {
	named := data.Named{WholeTargets: g.hasWholeTargets()}
	for _, v := range g.Inputs() {
		named.Names, named.DTypes = append(named.Names, v.Name), append(named.DTypes, cmp.Or(v.DType, eager.Float32))
	}
	if len(s.Paths) == 1 {
		b, err := data.OpenNamed(s.Paths[0], named, s.Options)
		if err == nil {
			s.report(b)
		}
		if !errors.Is(err, data.ErrNotNamed) || len(named.Names) > 1 {
			return b, Advise(err)
		}
	} else if len(named.Names) > 1 {
		return nil, fmt.Errorf("%s takes the inputs %s; give their arrays as --data", g.path, message.QuoteList(named.Names))
	}
	if len(s.Paths) > 0 && s.Encoding == nil && s.Purpose != data.Training {
		var err error
		if s.Encoding, err = g.assumeEncoding(s); err != nil {
			return nil, err
		}
	}
	if image := g.imageShape(); image != nil && s.Encoding == nil && slices.ContainsFunc(s.Paths, isImageFolder) {
		return g.openImages(s, image)
	}
	return s.Open()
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
	return slices.ContainsFunc(entries, func(e os.DirEntry) bool { return !e.Type().IsRegular() }) && len(dataFiles(path)) == 1
}

// openImages reads a folder at the size and with the channels that the graph takes.
func (g *graphFile) openImages(s Source, want []int) (*data.Bundle, error) {
	if want[0] > 0 && s.ImageSize > 0 && (s.ImageSize != want[0] || s.ImageSize != want[1]) {
		return nil, configErrorf("%s takes images of %dx%d: leave out --image-size", g.path, want[1], want[0])
	}
	s.ImageSize = max(s.ImageSize, want[0])
	b, err := s.Open()
	if err != nil || b.Encoding.Images == nil {
		return b, err
	}
	e := *b.Encoding
	e.Shape = []int{e.Shape[0], cmp.Or(max(want[1], 0), e.Shape[1]), want[2]}
	if (eager.Spec{Shape: e.Shape}).Size() == (eager.Spec{Shape: b.Encoding.Shape}).Size() {
		return b, nil
	}
	s.ImageSize, s.Encoding = 0, &e
	return s.read() // there is nothing new to report
}

// firstOutput runs the graph on copies of the first row, to see what it gives.
func (g *graphFile) firstOutput(e *data.Encoding, rows data.Dataset) (*eager.Tensor, error) {
	const count = 2 // since a graph may squeeze an axis of size 1
	buffers, fields := make([]eager.Buffer, len(rows.Fields())), make([]*eager.Tensor, len(rows.Fields()))
	for i, field := range rows.Fields() {
		var err error
		if buffers[i], err = eager.NewBuffer(eager.Spec{DType: field.DType, Shape: append([]int{count}, field.Shape...)}); err != nil {
			return nil, err
		}
		fields[i] = eager.Borrow(buffers[i])
	}
	if err := rows.Read(make([]int, count), buffers); err != nil {
		return nil, err
	}
	p, err := models.FromONNX(g.Model, e)
	if err != nil {
		return nil, err
	}
	y := p.Forward(nn.Evaluation(eager.NewContext()), fields)
	if y.Err() != nil {
		return nil, fmt.Errorf("%s: %w", g.path, y.Err())
	}
	return y, nil
}

// areProbabilities reports numbers that are not negative, and add up to 1 along the last axis.
func areProbabilities(y *eager.Tensor) bool {
	c := eager.NewContext()
	off := c.Add(c.Abs(c.AddScalar(c.Sum(y, -1), -1)), c.Sum(c.Relu(c.Neg(y)), -1))
	mean, err := c.Mean(off).Item()
	return err == nil && mean < 1e-5
}

// fitTo returns a predictor for the data, whose encoding it widens to the graph's classes.
func (g *graphFile) fitTo(log *zap.Logger, b *data.Bundle) (*models.Predictor, error) {
	e := *b.Encoding
	rows := cmp.Or(b.Train, b.Test)
	y, err := g.firstOutput(&e, rows)
	if err != nil {
		return nil, err
	}
	row := y.Shape()[1:]
	if e.Task == data.Classification && areProbabilities(y) {
		log.Warn("the graph's first output looks like probabilities, and is taken for logits; export it without its last softmax, for true losses and probabilities")
	}
	if batch := g.fixedBatch(); batch > 0 {
		log.Warn(fmt.Sprintf("the graph has a fixed batch size of %d; export it with a dynamic first axis, to run faster on other batches", batch))
	}
	switch {
	case len(row) > 1 && e.Task == data.Classification:
		target := rows.Fields()[len(rows.Fields())-1].Shape
		last := len(row) - 1
		if e.Outputs, g.classesFirst = row[last], !slices.Equal(row[:last], target) && slices.Equal(row[1:], target); g.classesFirst {
			e.Outputs = row[0]
		}
	case len(row) > 1:
	case e.Task == data.Regression && row[0] != e.Outputs:
		return nil, fmt.Errorf("%s gives %d numbers a row, and the data has %d targets; for classes, add --task classification", g.path, row[0], e.Outputs)
	case row[0] < e.Outputs:
		return nil, fmt.Errorf("%s has logits for %d classes, and the data has %d; export it with a larger head or, for amounts, add --task regression", g.path, row[0], e.Outputs)
	case row[0] > e.Outputs:
		for e.Classes = slices.Clone(e.Classes); len(e.Classes) > 0 && len(e.Classes) < row[0]; {
			e.Classes = append(e.Classes, fmt.Sprintf("(unused %d)", len(e.Classes)))
		}
		e.Outputs = row[0]
	}
	b.Encoding = &e
	return models.FromONNX(g.Model, &e)
}

// configure makes a trainer give the graph all its inputs, and pass over PyTorch's label for "no label".
func (g *graphFile) configure(cfg *train.Config, model *models.Predictor) {
	cfg.Forward = func(p *nn.Pass, fields []*eager.Tensor) *eager.Tensor {
		y := model.Forward(p, fields)
		if !g.classesFirst || y.Err() != nil {
			return y
		}
		perm := []int{0}
		for axis := 2; axis < y.Rank(); axis++ {
			perm = append(perm, axis)
		}
		return p.Transpose(y, append(perm, 1)...)
	}
	if g.hasWholeTargets() && model.Encoding().Task == data.Classification {
		cfg.IgnoreLabels = []int{-100}
	}
}
