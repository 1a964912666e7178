package recipe

import (
	"cmp"

	"github.com/pdev/pdev/train/models"
)

// sizeRun fills in the batch and the length. They follow from the data and never
// from the machine, so that one command gives one result on any number of devices.
func (r *Run) sizeRun() {
	// Adam at 0.001 needs some hundreds of steps however few the rows, so small
	// data gets small batches and more epochs.
	const leastSteps, mostEpochs = 600, 100
	leastEpochs := 10
	if r.Kind == models.GPT {
		leastEpochs = 5
	}
	r.Batch = cmp.Or(r.Batch, r.defaultBatch())
	if r.Epochs == 0 && r.Steps == 0 {
		r.Epochs = min(max((leastSteps-1)/r.stepsPerEpoch()+1, leastEpochs), mostEpochs)
	}
}

func (r *Run) stepsPerEpoch() int { return (max(r.Rows.Train.Len(), 1)-1)/r.Batch + 1 }

func (r *Run) defaultBatch() int {
	const leastStepsPerEpoch = 16
	batch := 16
	for batch < largestBatch(r.Kind) && 2*batch*leastStepsPerEpoch <= r.Rows.Train.Len() {
		batch *= 2
	}
	return batch
}

// largestBatch is the default batch for ample data.
func largestBatch(kind string) int {
	switch kind {
	case models.GPT: // a row is 128 predictions
		return 16
	case models.ONNX: // a row may be a long text or a large image
		return 32
	}
	return 256
}
