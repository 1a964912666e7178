package train

import (
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/train/internal/batch"
)

// form is what a prediction's outputs and targets are.
type form int64

const (
	formOther        form = iota // for Config.Metrics alone
	formLabels                   // a score for each class, and a label
	formBinary                   // logits, and a 0 or 1 for each
	formValues                   // numbers, and a target for each
	formPackedValues             // likewise, with NaN for a spare row's; classes counts a row's numbers
)

// prediction returns what the metrics score, after a pass that has computed the loss. The
// output is the model's, and nil under an Objective.
func (t *Trainer) prediction(s *batch.Scoring, output, target *eager.Tensor) (p batch.Prediction, ok bool) {
	switch one := len(s.Compared) == 1; {
	case s.Reported != nil:
		p = *s.Reported
	case output == nil && one && len(t.cfg.Metrics) > 0, output != nil && one && s.Compared[0].Binary:
		p = s.Compared[0]
	case output == nil:
		return p, false
	default:
		p = batch.Prediction{Output: output, Target: target, Ignore: ignoredByAll(s.Compared)}
		p.Binary = slices.ContainsFunc(s.Compared, func(c batch.Prediction) bool {
			return c.Binary && c.Output == output
		})
	}
	p.Ignore = slices.Concat(p.Ignore, t.cfg.IgnoreLabels)
	return p, true
}

// ignoredByAll returns the labels that none of the losses on labels counts.
func ignoredByAll(compared []batch.Prediction) []int {
	onLabels := slices.DeleteFunc(slices.Clone(compared), func(p batch.Prediction) bool {
		return !p.Target.DType().IsInteger()
	})
	if len(onLabels) == 0 {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(onLabels[0].Ignore), func(label int) bool {
		return slices.ContainsFunc(onLabels, func(p batch.Prediction) bool { return !slices.Contains(p.Ignore, label) })
	})
}

func (t *Trainer) formOf(p batch.Prediction) (f form, classes int) {
	shape := p.Output.Shape()
	switch {
	case !p.Output.DType().IsFloat():
	case p.Binary:
		return formBinary, 2
	case p.Target.DType().IsFloat() && t.cfg.Collate != nil:
		return formPackedValues, shape[len(shape)-1]
	case p.Target.DType().IsFloat():
		return formValues, 0
	case len(shape) > 1 && (shape[len(shape)-1] > 1 || shape[len(shape)-1] == 1 && t.cfg.Loss == nil):
		return formLabels, shape[len(shape)-1]
	}
	return formOther, 0
}

// gather returns a prediction for tally.add, whole on every task: its form, its number of
// classes and its ignored labels in one tensor; its targets; and its outputs. For labels those
// are only the best classes, and the scores follow if Config.Metrics needs them.
func (t *Trainer) gather(c *eager.Context, p batch.Prediction) ([]*eager.Tensor, error) {
	if err := firstError([]*eager.Tensor{p.Output, p.Target}); err != nil {
		return nil, err
	}
	custom := len(t.cfg.Metrics) > 0
	if p.Output.Rank() == 0 || p.Target.Rank() == 0 {
		if custom {
			return nil, invalid("Metrics need an output and a target for each row, not a scalar")
		}
		return nil, nil
	}
	f, classes := t.formOf(p)
	if f == formOther && !custom {
		return nil, nil
	}
	about := []int64{int64(f), int64(classes)}
	for _, label := range p.Ignore {
		about = append(about, int64(label))
	}
	whole := func(x *eager.Tensor) *eager.Tensor { return parallel.AllGather(c, c.Cast(x, eager.Float64)) }
	out := []*eager.Tensor{eager.FromSlice(about), whole(p.Target)}
	if f == formLabels {
		out = append(out, whole(c.ArgMax(p.Output, -1)))
	}
	if f != formLabels || custom {
		out = append(out, whole(p.Output))
	}
	return out, nil
}
