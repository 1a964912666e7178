package recipe

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/pdev/pdev/train"
	"github.com/pdev/pdev/train/checkpoint"
	"github.com/pdev/pdev/train/models"
	"github.com/pdev/pdev/train/optim"
)

// This file has the defaults that make a table's run good with no setting but the label. They were
// chosen on some sixty tables of 30 to 20,000 rows; docs/tables.md has them.

// keepsBest reports whether a checkpoint is of a run that stops early.
func keepsBest(s *checkpoint.Summary) bool {
	return slices.ContainsFunc(s.Tensors, func(t checkpoint.TensorInfo) bool {
		return strings.HasPrefix(t.Name, "pdev/best/")
	})
}

// stopsEarly reports whether the run finds its own length.
func (r *Run) stopsEarly() bool {
	const fewestRows = 20 // with fewer, those held out would tell nothing
	switch {
	case r.Rows.Encoding.Table == nil || r.keepsOldLength() || isPretrained(r.Model):
		return false
	case r.Patience > 0:
		return true
	case r.start.Earlier.Exists:
		return r.start.Earlier.StopsEarly
	}
	return r.Epochs == 0 && r.Steps == 0 && (r.Rows.Train.Len() >= fewestRows || r.Validation > 0) &&
		r.validatesByDefault()
}

// tuneTabular fills in the tabular model's optimizer, before rows are held out.
func (r *Run) tuneTabular() {
	if r.Rate == nil && r.Optimizer != "adagrad" {
		r.Rate = new(0.002)
	}
	if r.WeightDecay == nil && (r.Optimizer != "adamw" || r.start.Earlier.Old) {
		r.WeightDecay = new(3 / float64(r.Rows.Train.Len())) // a prior, which more rows outweigh
	}
	if cmp.Or(r.Optimizer, "adam") == "adam" {
		// The linear model gets there first, which leaves the MLP only what is not linear.
		// The bias has the farthest to go, to the odds of a rare class.
		weight, bias := optim.Adam{Rate: 4 * r.rate(), WeightDecay: r.weightDecay()}, optim.Adam{Rate: 12 * r.rate()}
		r.Trainer.Groups = []train.Group{
			{Names: []string{"*linear.weight"}, Optimizer: weight},
			{Names: []string{"*linear.bias"}, Optimizer: bias},
		}
	}
}

// planEarlyStop lets a table's run find its own length. It comes before rows are held out.
func (r *Run) planEarlyStop() {
	if !r.stopsEarly() {
		return
	}
	const mostHeldOut, patienceInSteps = 20_000, 400
	if r.Rows.Validation == nil {
		usual := min(0.125, mostHeldOut/float64(r.Rows.Train.Len()))
		r.Validation = cmp.Or(r.Validation, r.defaultValidation(usual))
	}
	r.Batch = cmp.Or(r.Batch, r.defaultBatch())
	steps := float64(r.stepsPerEpoch())
	patience := min(max(int(math.Ceil(patienceInSteps/steps)), 4), 50)
	r.Patience = cmp.Or(r.Patience, patience)
	if r.Kind == models.Tabular { // the rate never falls, so an average takes out the steps' noise
		r.Trainer.EMA = 1 - 1/max(steps, 50)
	}
	if r.Epochs == 0 && r.Steps == 0 {
		r.Epochs = 10 * max(r.Patience, patience)
	}
}
