package nn

import "github.com/pdev/pdev/eager"

// Prediction is what metrics are computed from.
type Prediction struct {
	// Output and Target have a row for each of the batch's. The target is a label for
	// each vector of scores along the output's last axis, or else values.
	Output, Target *eager.Tensor
	// Binary says that each output is a logit, and that its target is 0 or 1.
	Binary bool
	// Ignore lists labels that do not count.
	Ignore []int
}

// Scoring keeps a pass's losses and the metrics in agreement. The trainer gives each pass one.
type Scoring struct {
	// Ignore lists labels that no cross-entropy counts, beside those of its own options.
	Ignore []int
	// Compared has what each loss of this package was given.
	Compared []Prediction
	// Reported is from [Pass.Report].
	Reported *Prediction
}

// Report says what the trainer's metrics are to score. A loss or an objective of your own
// needs it only if that is not the model's output and the row's target, nor what one loss
// of this package was given.
func (p *Pass) Report(prediction Prediction) {
	if p != nil && p.Scoring != nil {
		p.Scoring.Reported = &prediction
	}
}

func (p *Pass) compared(prediction Prediction) {
	if p.Scoring != nil {
		p.Scoring.Compared = append(p.Scoring.Compared, prediction)
	}
}

func (p *Pass) ignoredLabels() []int {
	if p.Scoring == nil {
		return nil
	}
	return p.Scoring.Ignore
}
