package recipe

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/onnx"
)

// openGraph is [Open] for an ONNX file.
func (in *Inference) openGraph(path string, s Source, weights eager.DType) error {
	g, err := openGraph(path, onnx.WithWeights(weights))
	if err != nil {
		return err
	}
	predicting, task := s.Purpose == data.Predicting, s.Task
	if predicting && g.hasWholeTargets() {
		return fmt.Errorf("the first output of %s is %v, and not one result for a row; use pdev run", path,
			g.Outputs()[0])
	}
	if predicting {
		s.Task = ""
	}
	s.Encoding = g.encoding
	in.Rows, err = g.openData(s)
	if errors.Is(err, data.ErrNoEncoding) {
		return fmt.Errorf("pdev did not write %s, so it does not say how a table or a text is encoded; "+
			"give its input as an array", path)
	} else if err != nil {
		return err
	}
	if len(s.Paths) == 1 && slices.Equal(in.Rows.Files, s.Paths) { // a lone image's result needs no name
		in.Rows.Files = nil
	}
	if predicting && (g.encoding == nil || task != "" && task != g.encoding.Task) {
		if err := g.chooseTask(in.Rows, task); err != nil {
			return err
		}
	}
	in.Model, err = g.fitTo(s.Logger, in.Rows)
	if err != nil {
		return err
	}
	g.configure(&in.Scorer, in.Model)
	in.Batch = cmp.Or(in.Batch, g.defaultBatch())
	return nil
}

// chooseTask settles what is predicted, where no target tells. Unless the user has said, the
// outputs are values. They are for classes if the file names those, or gives their probabilities.
func (g *graphFile) chooseTask(b *data.Bundle, task data.Task) error {
	was := b.Encoding
	if was.Table != nil && was.Task == data.Regression {
		return configErrorf("the model was trained for %s, not %s: leave out --task", was.Task, task)
	}
	y, err := g.firstOutput(was, b.Test)
	if err != nil {
		return err
	}
	outputs := y.Shape()[1]
	if task == "" {
		task = data.Regression
		activation := g.Activation()
		isBinary := activation == "Sigmoid" && outputs == 1
		if len(g.classes) == max(outputs, 2) || activation == "Softmax" || isBinary || areProbabilities(y) {
			task = data.Classification
		}
	}
	b.Encoding = &data.Encoding{Task: task, Shape: was.Shape, Outputs: outputs, Scaled: was.Scaled, Images: was.Images}
	return nil
}
