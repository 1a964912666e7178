package recipe

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/pdev/pdev/train/data"
)

// openGraph is [Open] for an ONNX file.
func (in *Inference) openGraph(path string, s Source) error {
	g, err := openGraph(path)
	if err != nil {
		return err
	}
	if s.Purpose == data.Predicting && g.hasWholeTargets() {
		return fmt.Errorf("the first output of %s is %v, and not one result for a row; use pdev run", path, g.Outputs()[0])
	}
	s.Encoding = g.encoding
	if in.Rows, err = g.openData(s); err != nil {
		return err
	}
	if g.encoding == nil && s.Purpose == data.Predicting {
		if err := g.assumeTask(in.Rows); err != nil {
			return err
		}
	}
	if in.Model, err = g.fitTo(s.Logger, in.Rows); err != nil {
		return err
	}
	g.configure(&in.Scorer, in.Model)
	in.Batch = cmp.Or(in.Batch, g.defaultBatch())
	return nil
}

// assumeEncoding returns an encoding for a graph that pdev did not write, and data that is not its
// named arrays. Classes are numbered as training would number them, which for a folder of
// images is also PyTorch's way.
func (g *graphFile) assumeEncoding(s Source) (*data.Encoding, error) {
	e := &data.Encoding{Version: 1, Task: data.Classification, Shape: []int{1}, Outputs: 1}
	if image := g.imageShape(); image != nil {
		const usualSide = 224
		e.Shape, e.Scaled = []int{cmp.Or(max(image[0], 0), usualSide), cmp.Or(max(image[1], 0), usualSide), image[2]}, true
	} else if shape := g.Inputs()[0].Shape; len(shape) > 1 && !slices.Contains(shape[1:], -1) {
		e.Shape = shape[1:]
	}
	if s.Purpose == data.Predicting {
		return e, nil
	}
	s.Purpose = data.Training
	b, err := s.read()
	switch {
	case err != nil:
		return nil, err
	case b.Encoding.Table != nil:
		return nil, fmt.Errorf("pdev did not write %s, so it does not say how a table's columns are encoded; give its input as an array", g.path)
	case b.Encoding.Images != nil && e.Scaled:
		b.Encoding.Shape, b.Encoding.Images = e.Shape, &data.ImageEncoding{}
	}
	return b.Encoding, nil
}

// assumeTask takes several outputs for logits and one for a value, since there is no target to tell.
func (g *graphFile) assumeTask(b *data.Bundle) error {
	e := *b.Encoding
	e.Task, e.Outputs, e.Classes = data.Regression, 1, nil
	y, err := g.firstOutput(&e, b.Test)
	if b.Encoding = &e; err == nil && (y.Shape()[1] > 1 || g.Activation() != "") {
		e.Task = data.Classification
	}
	return err
}
