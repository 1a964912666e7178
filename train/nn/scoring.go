package nn

import (
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/train/internal/batch"
)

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

// Report says what the trainer's metrics are to score. A loss or an objective of your own
// needs it only if that is not the model's output and the row's target, nor what one loss
// of this package was given.
func (p *Pass) Report(prediction Prediction) {
	if scoring := batch.Of(p).Scoring; scoring != nil {
		scoring.Reported = (*batch.Prediction)(&prediction)
	}
}

func (p *Pass) compared(prediction Prediction) {
	if scoring := batch.Of(p).Scoring; scoring != nil {
		scoring.Compared = append(scoring.Compared, batch.Prediction(prediction))
	}
}

func (p *Pass) ignoredLabels() []int {
	if scoring := batch.Of(p).Scoring; scoring != nil {
		return scoring.Ignore
	}
	return nil
}
