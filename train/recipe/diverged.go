package recipe

import (
	"cmp"
	"context"
	"fmt"
	"math"

	"github.com/pdev/pdev/train"
	"github.com/pdev/pdev/train/data"
)

// mostGrowth is how many times its first loss, or 1 if that is less, a run may end with. A model that
// is merely bad stays within a hundredth of this, and one step at an absurd rate goes far beyond it.
const mostGrowth = 1e4

// checkLastStep refuses a model that the last update has ruined. Any earlier update is seen by the next
// step's loss. The first loss is NaN if this process took no step.
func (r *Run) checkLastStep(ctx context.Context, trainer *train.Trainer, firstLoss float64) error {
	diverged := func(loss float64) bool {
		return math.IsNaN(loss) || math.IsInf(loss, 0) || loss > mostGrowth*max(firstLoss, 1)
	}
	if held := cmp.Or(r.Result.Test, r.Result.Validation); held != nil && !diverged(held.Loss) {
		return nil
	}
	// The held-out rows may be to blame, so it is for training rows to decide.
	rows := make([]int, min(r.Batch, r.Rows.Train.Len()))
	for i := range rows {
		rows[i] = i * (r.Rows.Train.Len() / len(rows))
	}
	some, err := data.Subset(r.Rows.Train, rows)
	if err != nil {
		return err
	}
	scores, err := trainer.Evaluate(ctx, some, max(r.Batch/max(r.Accumulate, 1), 1))
	if err != nil || !diverged(scores.Loss) {
		return err
	}
	return reworded{train.ErrNonFinite, fmt.Sprintf("step %d: the run has diverged, to a loss of %.3g; "+
		"lower the learning rate or clip the gradients", r.Result.Steps, scores.Loss)}
}
