package nn

import (
	"math"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/parallel"
)

// Loss compares a model's output with the target. It returns a shared scalar, the
// mean over the whole batch. For weights per row, see [Pass.WeightedMean].
type Loss func(p *Pass, output, target *eager.Tensor) *eager.Tensor

// CrossEntropy is the [Loss] for logits [..., classes] and integer labels [...].
func CrossEntropy(p *Pass, logits, labels *eager.Tensor) *eager.Tensor {
	return CrossEntropyOptions{}.loss(p, logits, labels)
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
	o.Weights, o.Ignore = slices.Clone(o.Weights), slices.Clone(o.Ignore)
	return o.loss
}

func (o CrossEntropyOptions) loss(p *Pass, logits, labels *eager.Tensor) *eager.Tensor {
	if err := firstError(logits, labels); err != nil {
		return p.fail(err)
	}
	o.Ignore = slices.Concat(o.Ignore, p.ignoredLabels())
	p.compared(Prediction{Output: logits, Target: labels, Ignore: o.Ignore})
	plain := o.Weights == nil && len(o.Ignore) == 0 && o.Smoothing == 0
	if plain || logits.Rank() == 0 || !labels.DType().IsInteger() { // the op says what is wrong with those
		return parallel.Mean(p.Context, p.SparseSoftmaxCrossEntropy(logits, labels))
	}
	classes := logits.Shape()[logits.Rank()-1]
	switch {
	case !(o.Smoothing >= 0 && o.Smoothing <= 1):
		return p.invalid("label smoothing lies between 0 and 1, and %v does not", o.Smoothing)
	case o.Weights != nil && len(o.Weights) != classes:
		return p.misshapen("CrossEntropy has %d weights for %d classes", len(o.Weights), classes)
	case slices.ContainsFunc(o.Weights, func(w float64) bool { return !(w >= 0) || math.IsInf(w, 1) }):
		return p.invalid("a class's weight is negative or not finite")
	}
	labels = p.Cast(labels, eager.Int64)
	counts := p.noneOf(labels, o.Ignore)
	labels = p.Where(counts, labels, constant(labels, 0))
	terms, weights := p.SparseSoftmaxCrossEntropy(logits, labels), constant(logits, 1)
	var byClass *eager.Tensor
	if o.Weights != nil {
		// Clamped, so that the error for a bad label is the cross-entropy's, with its row.
		known := p.Maximum(p.Minimum(labels, constant(labels, float64(classes-1))), constant(labels, 0))
		byClass = p.Cast(eager.FromSlice(o.Weights), logits.DType())
		weights = p.Gather(byClass, known, 0)
		terms = p.weigh(terms, weights)
	}
	if o.Smoothing > 0 {
		spread := p.LogSoftmax(logits, -1)
		if o.Weights != nil {
			spread = p.weigh(spread, byClass)
		}
		spread = p.Sum(spread, -1)
		terms = p.Sub(p.Scale(terms, 1-o.Smoothing), p.Scale(spread, o.Smoothing/float64(classes)))
	}
	zero := constant(logits, 0)
	return p.normalize(p.Where(counts, terms, zero), p.Where(counts, weights, zero))
}

// noneOf is true where a label is not among the ignored ones.
func (p *Pass) noneOf(labels *eager.Tensor, ignored []int) *eager.Tensor {
	counts := p.Not(p.Less(labels, labels)) // all true, even for NaN
	for _, label := range ignored {
		counts = p.And(counts, p.NotEqual(labels, p.Cast(eager.Scalar(int64(label)), labels.DType())))
	}
	return counts
}

// BinaryCrossEntropy is the [Loss] for logits, and probabilities or labels 0 and 1 of the
// same shape. Its metrics are a classifier's.
func BinaryCrossEntropy(p *Pass, logits, targets *eager.Tensor) *eager.Tensor {
	if err := checkPair(p, "BinaryCrossEntropy", logits, targets); err != nil {
		return p.fail(err)
	}
	if !targets.DType().IsFloat() {
		targets = p.Cast(targets, logits.DType())
	}
	ignored := p.ignoredLabels()
	p.compared(Prediction{Output: logits, Target: targets, Binary: true, Ignore: ignored})
	if len(ignored) == 0 {
		return parallel.Mean(p.Context, p.SigmoidCrossEntropy(logits, targets))
	}
	return p.WeightedMean(p.SigmoidCrossEntropy(logits, targets), p.Cast(p.noneOf(targets, ignored), logits.DType()))
}

// MeanSquaredError is the [Loss] for predictions and targets of one shape.
func MeanSquaredError(p *Pass, output, target *eager.Tensor) *eager.Tensor {
	return meanOf(p, "MeanSquaredError", output, target, func(a, b *eager.Tensor) *eager.Tensor {
		return p.Square(p.Sub(a, b))
	})
}

// MeanAbsoluteError is the [Loss] for predictions and targets of one shape.
func MeanAbsoluteError(p *Pass, output, target *eager.Tensor) *eager.Tensor {
	return meanOf(p, "MeanAbsoluteError", output, target, func(a, b *eager.Tensor) *eager.Tensor {
		return p.Abs(p.Sub(a, b))
	})
}

// Huber returns the [Loss] that is half the squared error up to delta, and linear beyond.
func Huber(delta float64) Loss {
	return func(p *Pass, output, target *eager.Tensor) *eager.Tensor {
		if !(delta > 0) {
			return p.invalid("Huber's delta must be positive, not %v", delta)
		}
		return meanOf(p, "Huber", output, target, func(a, b *eager.Tensor) *eager.Tensor {
			difference := p.Sub(a, b)
			near := p.Clip(difference, -delta, delta)
			return p.Mul(near, p.Sub(difference, p.Scale(near, 0.5)))
		})
	}
}

func meanOf(
	p *Pass, name string, output, target *eager.Tensor, term func(a, b *eager.Tensor) *eager.Tensor,
) *eager.Tensor {
	if err := checkPair(p, name, output, target); err != nil {
		return p.fail(err)
	}
	p.compared(Prediction{Output: output, Target: target})
	return parallel.Mean(p.Context, term(output, target))
}

// checkPair refuses to broadcast, which would compare each of [N, 1] with all of [N].
func checkPair(p *Pass, name string, output, target *eager.Tensor) error {
	if err := firstError(output, target); err != nil || slices.Equal(output.Shape(), target.Shape()) {
		return err
	}
	return p.misshapen("%s: the output is %v and the target %v; reshape one to match the other",
		name, output.Shape(), target.Shape()).Err()
}
