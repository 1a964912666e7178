package recipe

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"go.uber.org/zap"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/train"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/models"
	"github.com/pdev/pdev/train/nn"
)

// firstOutput runs the graph on the first and the last row, to see what it gives. There are
// two because a graph may squeeze an axis of size 1.
func (g *graphFile) firstOutput(e *data.Encoding, rows data.Dataset) (*eager.Tensor, error) {
	picked := []int{0, rows.Len() - 1}
	var buffers []eager.Buffer
	var fields []*eager.Tensor
	for _, field := range rows.Fields() {
		b, err := eager.NewBuffer(eager.Spec{DType: field.DType, Shape: append([]int{len(picked)}, field.Shape...)})
		if err != nil {
			return nil, err
		}
		buffers, fields = append(buffers, b), append(fields, eager.Borrow(b))
	}
	if err := rows.Read(picked, buffers); err != nil {
		return nil, err
	}
	// As a regression's, the output comes as the graph gives it.
	raw := &data.Encoding{Task: data.Regression, Shape: e.Shape, Outputs: 1, Scaled: e.Scaled, Images: e.Images}
	p, err := models.FromONNX(g.Model, raw)
	if err != nil {
		return nil, err
	}
	y := p.Forward(nn.Evaluation(eager.NewContext()), fields)
	if y.Err() != nil {
		return nil, fmt.Errorf("%s: %w", g.path, y.Err())
	}
	return y, nil
}

// areProbabilities reports positive numbers that add up to 1 along the last axis, as those of a
// softmax that is spelled out.
func areProbabilities(y *eager.Tensor) bool {
	c := eager.NewContext()
	off, errSum := c.Max(c.Abs(c.AddScalar(c.Sum(y, -1), -1))).Item()
	least, errLeast := c.Min(y).Item()
	return errSum == nil && errLeast == nil && y.Shape()[y.Rank()-1] > 1 && off < 1e-5 && least > 0
}

// fitHead gives the graph a new last layer, unless its own is for the data's targets.
func (g *graphFile) fitHead(r *Run) error {
	e := r.Rows.Encoding
	y, err := g.firstOutput(e, r.Rows.Train)
	if err != nil || y.Rank() > 2 || e.Task == data.NextToken {
		return err
	}
	outputs := y.Shape()[1]
	classes := max(outputs, 2) // a lone logit stands for two
	if len(g.classes) != classes {
		g.classes = nil
	}
	known := g.encoding
	suits, needed := false, true
	switch {
	case known != nil && known.Task != e.Task:
	case known != nil && known.Table != nil && e.Table != nil && known.Table.Label.Name != e.Table.Label.Name:
	case e.Task == data.Regression:
		// A table's targets are standardised, so probabilities cannot reach them.
		suits = outputs == e.Outputs && (e.Table == nil || g.Activation() == "")
	case len(e.Classes) > 0 && g.classes != nil:
		suits = areAmong(e.Classes, g.classes)
	case len(e.Classes) > 0:
		suits = classes == e.Outputs
	case e.Outputs > classes && outputs == 1 && g.Activation() == "" && r.Task == "":
		return configErrorf("%s gives one number a row, and the data has %d classes; "+
			"give --task regression for amounts, or --task classification for a new last layer", g.path, e.Outputs)
	case e.Outputs <= classes:
		// Numbers are the head's own classes, unless they are plainly another, shorter list.
		suits, needed = 2*e.Outputs > classes || e.Outputs < 2 || !hasEveryClass(r.Rows), false
	}
	if suits {
		return nil
	}
	model := g.Model
	if e.Task == data.Regression {
		if model, err = model.Logits(); err != nil {
			return err
		}
	}
	model, err = model.WithHead(nn.NewInitializer(r.Seed), e.Outputs)
	switch {
	case err != nil && !needed:
		return nil
	case err != nil:
		return fmt.Errorf("%s is not for the data's targets, and needs a new last layer of %s: %w; export it with one",
			g.path, plural(e.Outputs, "output"), err)
	}
	r.Logger.Info(fmt.Sprintf("the graph's last layer is for other targets (%s), so it gets a new one (%s)",
		plural(outputs, "output"), plural(e.Outputs, "output")))
	g.Model, g.classes = model, nil
	for _, key := range classKeys {
		delete(g.Metadata, key)
	}
	return nil
}

// hasEveryClass reports whether each class up to the highest has a training row.
func hasEveryClass(b *data.Bundle) bool {
	loader, err := data.NewLoader(context.Background(), b.Train, data.LoaderConfig{Batch: 256, Plain: true})
	if err != nil {
		return false // training reports rows that cannot be read
	}
	defer loader.Close()
	seen := map[int32]bool{}
	for last := false; !last && len(seen) < b.Encoding.Outputs; {
		batch, err := loader.Next()
		if err != nil {
			return false
		}
		for _, label := range eager.Data[int32](batch.Fields[len(batch.Fields)-1]) {
			seen[label] = true
		}
		last = batch.Last
	}
	return len(seen) == b.Encoding.Outputs
}

// fitTo returns a predictor for the data, whose classes it numbers as the graph does.
func (g *graphFile) fitTo(log *zap.Logger, b *data.Bundle) (*models.Predictor, error) {
	e := *b.Encoding
	rows := cmp.Or(b.Train, b.Test)
	y, err := g.firstOutput(&e, rows)
	if err != nil {
		return nil, err
	}
	if g.Metadata[models.OutputKey]+g.Metadata[models.EncodingKey] == "" && areProbabilities(y) {
		g.Metadata[models.OutputKey] = models.Probabilities
	}
	if batch := g.fixedBatch(); batch > 0 {
		log.Warn(fmt.Sprintf("the graph has a fixed batch size of %d; "+
			"export it with a dynamic first axis, to run faster on other batches", batch))
	}
	row := y.Shape()[1:]
	b.Encoding = &e
	switch {
	case len(row) > 1 && e.Task == data.Classification:
		target, last := rows.Fields()[len(rows.Fields())-1].Shape, len(row)-1
		if slices.Equal(squeezed(row), squeezed(target)) {
			e.Outputs, g.mask = 2, target
			break
		}
		e.Outputs, g.classesFirst = row[last], !slices.Equal(row[:last], target) && slices.Equal(row[1:], target)
		if g.classesFirst {
			e.Outputs = row[0]
		}
	case len(row) > 1:
	case e.Task != data.Regression:
		err = g.numberClasses(b, max(row[0], 2))
	case row[0] != e.Outputs:
		err = fmt.Errorf(
			"%s gives %d numbers a row, and the data has %d targets; for classes, add --task classification",
			g.path, row[0], e.Outputs)
	}
	if err != nil {
		return nil, err
	}
	return models.FromONNX(g.Model, &e)
}

func squeezed(shape []int) []int {
	return slices.DeleteFunc(slices.Clone(shape), func(size int) bool { return size == 1 })
}

// configure makes a trainer give the graph all its inputs, and pass over PyTorch's label for "no label".
func (g *graphFile) configure(cfg *train.Config, model *models.Predictor) {
	cfg.Forward = func(p *nn.Pass, fields []*eager.Tensor) *eager.Tensor {
		y := model.Forward(p, fields)
		if g.mask != nil {
			y = p.Reshape(y, slices.Concat([]int{-1}, g.mask, []int{1})...)
			return p.Concat(len(g.mask)+1, p.ZerosLike(y), y) // whose cross-entropy is the binary one
		}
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
	if model.Independent() && g.mask == nil {
		cfg.Loss = oneAgainstRest(cfg.IgnoreLabels, nil)
	}
}

// oneAgainstRest returns the mean of each class's binary cross-entropy, for logits along the last
// axis and one label. The weights of the classes may be nil.
func oneAgainstRest(ignored []int, classWeights []float64) nn.Loss {
	return func(p *nn.Pass, logits, labels *eager.Tensor) *eager.Tensor {
		if err := cmp.Or(logits.Err(), labels.Err()); err != nil {
			return eager.Fail(err)
		}
		counts := p.OnesLike(labels)
		for _, label := range ignored {
			other := p.NotEqual(labels, eager.Constant(labels.DType(), float64(label)))
			counts = p.Mul(counts, p.Cast(other, labels.DType()))
		}
		targets := p.OneHot(p.Mul(labels, counts), logits.Shape()[logits.Rank()-1], logits.DType())
		weights := p.Cast(counts, logits.DType())
		if classWeights != nil {
			weights = p.Mul(weights, p.Sum(p.Mul(targets, p.Cast(eager.FromSlice(classWeights), logits.DType())), -1))
		}
		return p.WeightedMean(p.Mean(p.SigmoidCrossEntropy(logits, targets), -1), weights)
	}
}
