package nn

import (
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/parallel"
)

// Loss compares a model's output with the target. It returns a shared scalar, the
// mean over the whole batch. For weights per row, see [Pass.WeightedMean].
type Loss func(p *Pass, output, target *eager.Tensor) *eager.Tensor

// CrossEntropy is the [Loss] for logits [..., classes] and integer labels [...].
func CrossEntropy(p *Pass, logits, labels *eager.Tensor) *eager.Tensor {
	return parallel.Mean(p.Context, p.SparseSoftmaxCrossEntropy(logits, labels))
}

// CrossEntropyOptions are those of PyTorch's cross_entropy.
type CrossEntropyOptions struct {
	// Weights, if set, has a weight for each class. The loss is then divided by the
	// labels' total weight.
	Weights []float64
	// Ignore lists labels that do not count, such as -100 or a padding token.
	Ignore []int
	// Smoothing is the share of each target that is spread over all classes.
	Smoothing float64
}

// CrossEntropyWith returns [CrossEntropy] with options. If no label counts, the loss is 0.
func CrossEntropyWith(o CrossEntropyOptions) Loss {
	if o.Weights == nil && len(o.Ignore) == 0 && o.Smoothing == 0 {
		return CrossEntropy
	}
	o.Weights, o.Ignore = slices.Clone(o.Weights), slices.Clone(o.Ignore)
	return o.loss
}

func (o CrossEntropyOptions) loss(p *Pass, logits, labels *eager.Tensor) *eager.Tensor {
	if err := firstError(logits, labels); err != nil {
		return eager.Fail(err)
	}
	if logits.Rank() == 0 || !labels.DType().IsInteger() {
		return CrossEntropy(p, logits, labels) // for its error
	}
	classes := logits.Shape()[logits.Rank()-1]
	switch {
	case !(o.Smoothing >= 0 && o.Smoothing <= 1):
		return invalid("label smoothing lies between 0 and 1, and %v does not", o.Smoothing)
	case o.Weights != nil && len(o.Weights) != classes:
		return misshapen("CrossEntropy has %d weights for %d classes", len(o.Weights), classes)
	case slices.ContainsFunc(o.Weights, func(w float64) bool { return !(w >= 0) }):
		return invalid("a class's weight is negative or not a number")
	}
	labels = p.Cast(labels, eager.Int64)
	counts := p.Equal(labels, labels)
	for _, label := range o.Ignore {
		counts = p.And(counts, p.NotEqual(labels, eager.Scalar(int64(label))))
	}
	labels = p.Where(counts, labels, constant(labels, 0))
	terms, weights := p.SparseSoftmaxCrossEntropy(logits, labels), constant(logits, 1)
	byClass := weights
	if o.Weights != nil {
		// Clamped, so that the error for a bad label is the cross-entropy's, with its row.
		known := p.Maximum(p.Minimum(labels, constant(labels, float64(classes-1))), constant(labels, 0))
		byClass = p.Cast(eager.FromSlice(o.Weights), logits.DType())
		weights = p.Gather(byClass, known, 0)
		terms = p.Mul(terms, weights)
	}
	if o.Smoothing > 0 {
		spread := p.Sum(p.Mul(p.LogSoftmax(logits, -1), byClass), -1)
		terms = p.Sub(p.Scale(terms, 1-o.Smoothing), p.Scale(spread, o.Smoothing/float64(classes)))
	}
	zero := constant(logits, 0)
	return p.normalize(p.Where(counts, terms, zero), p.Where(counts, weights, zero))
}

// BinaryCrossEntropy is the [Loss] for logits and probabilities of one shape.
func BinaryCrossEntropy(p *Pass, logits, targets *eager.Tensor) *eager.Tensor {
	return meanOf(p, "BinaryCrossEntropy", logits, targets, p.SigmoidCrossEntropy)
}

// MeanSquaredError is the [Loss] for predictions and targets of one shape.
func MeanSquaredError(p *Pass, output, target *eager.Tensor) *eager.Tensor {
	return meanOf(p, "MeanSquaredError", output, target, func(a, b *eager.Tensor) *eager.Tensor { return p.Square(p.Sub(a, b)) })
}

// MeanAbsoluteError is the [Loss] for predictions and targets of one shape.
func MeanAbsoluteError(p *Pass, output, target *eager.Tensor) *eager.Tensor {
	return meanOf(p, "MeanAbsoluteError", output, target, func(a, b *eager.Tensor) *eager.Tensor { return p.Abs(p.Sub(a, b)) })
}

// Huber returns the [Loss] that is half the squared error up to delta, and linear beyond.
func Huber(delta float64) Loss {
	return func(p *Pass, output, target *eager.Tensor) *eager.Tensor {
		if !(delta > 0) {
			return invalid("Huber's delta must be positive, not %v", delta)
		}
		return meanOf(p, "Huber", output, target, func(a, b *eager.Tensor) *eager.Tensor {
			difference := p.Sub(a, b)
			near := p.Clip(difference, -delta, delta)
			return p.Mul(near, p.Sub(difference, p.Scale(near, 0.5)))
		})
	}
}

// meanOf refuses to broadcast, which would compare each of [N, 1] with all of [N].
func meanOf(p *Pass, name string, output, target *eager.Tensor, term func(a, b *eager.Tensor) *eager.Tensor) *eager.Tensor {
	if err := firstError(output, target); err != nil {
		return eager.Fail(err)
	}
	if !slices.Equal(output.Shape(), target.Shape()) {
		return misshapen("%s: the output is %v and the target %v; reshape one to match the other", name, output.Shape(), target.Shape())
	}
	return parallel.Mean(p.Context, term(output, target))
}
