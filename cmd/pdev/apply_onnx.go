package main

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/pdev/pdev/train/data"
)

// openGraph is [application.open] for an ONNX file.
func (p *application) openGraph(a *app, path string) error {
	g, err := openGraph(path)
	if err != nil {
		return err
	}
	if p.data.Purpose == data.Predicting && g.hasWholeTargets() {
		return fmt.Errorf("the first output of %s is %v, and not one result for a row; use pdev run", path, g.Outputs()[0])
	}
	p.data.Encoding = g.encoding
	if p.bundle, err = g.openData(a, p.path, p.data); err != nil {
		return err
	}
	if g.encoding == nil && p.data.Purpose == data.Predicting {
		if err := g.assumeTask(p.bundle); err != nil {
			return err
		}
	}
	if p.model, err = g.fitTo(a, p.bundle); err != nil {
		return err
	}
	g.configure(&p.config, p.model)
	p.batch = cmp.Or(p.batch, g.defaultBatch(), largestBatch(p.model.Description().Kind))
	return nil
}

// assumeEncoding returns an encoding for a graph that pdev did not write, and data that is not its
// named arrays. Classes are numbered as training would number them, which for a folder of
// images is also PyTorch's way.
func (g *graphFile) assumeEncoding(path string, opts data.Options) (*data.Encoding, error) {
	e := &data.Encoding{Version: 1, Task: data.Classification, Shape: []int{1}, Outputs: 1}
	if image := g.imageShape(); image != nil {
		const usualSide = 224
		e.Shape, e.Scaled = []int{cmp.Or(max(image[0], 0), usualSide), cmp.Or(max(image[1], 0), usualSide), image[2]}, true
	} else if shape := g.Inputs()[0].Shape; len(shape) > 1 && !slices.Contains(shape[1:], -1) {
		e.Shape = shape[1:]
	}
	if opts.Purpose == data.Predicting {
		return e, nil
	}
	opts.Purpose = data.Training
	b, err := data.OpenPath(path, opts)
	switch {
	case err != nil:
		return nil, advise(err)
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
	if b.Encoding = &e; err == nil && y.Shape()[1] > 1 {
		e.Task = data.Classification
	}
	return err
}
