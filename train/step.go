package train

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/tape"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/optim"
)

// Step updates the model from one batch, and returns the loss before the update. On
// an error it changes nothing.
//
// The fields are not kept, so they may be from [eager.Borrow]. In a cluster every task passes
// the same batch, and computes with its part of it. For other rows on each, use [Trainer.StepLocal].
//
// A change to the model or the loss since the last step, such as a new layer or another weight
// of a term, takes effect in this one. The step is then compiled again.
func (t *Trainer) Step(fields ...*eager.Tensor) (loss float64, err error) {
	if t.cluster == nil {
		return t.advance(fields)
	}
	if _, err := countRows(fields); err != nil {
		return 0, t.inStep(t.together(interruption{err}))
	}
	t.sameBatch = sync.OnceValue(t.compareBatches(fields))
	defer func() { t.sameBatch = nil }()
	loss, err = t.advance(fields)
	if err := t.checkBatch(); err != nil {
		return 0, t.inStep(err)
	}
	return loss, err
}

// advance takes a step on fields of which only this task's rows need be filled in.
func (t *Trainer) advance(fields []*eager.Tensor) (float64, error) {
	loss, err := afresh(t, func() (float64, error) { return t.step(fields) })
	if errors.Is(err, errInterrupted) {
		return 0, err
	}
	if err != nil {
		return 0, t.inStep(err)
	}
	t.steps++
	return loss, nil
}

func (t *Trainer) inStep(err error) error { return fmt.Errorf("step %d: %w", t.steps+1, err) }

func (t *Trainer) step(fields []*eager.Tensor) (float64, error) {
	err := t.needOptimizer()
	if err == nil && t.averaged {
		err = invalid("the model cannot train within WithAverage")
	}
	if err == nil && t.algorithms.changed() {
		err = t.made.Explain(invalid("an optimizer's settings have changed, and the trainer keeps its first ones; "+
			"change the rate with a Schedule, or make a new trainer"), "in the Config given at")
	}
	if err == nil {
		err = t.setRate()
	}
	if err == nil {
		fields, err = t.cut(fields, t.cfg.Accumulate)
	}
	if err != nil {
		return 0, t.together(err) // in place of the call that the other tasks make
	}
	in, err := t.withTotals(fields)
	if err == nil && len(t.pieces) > 1 {
		err = t.checkSeparable(in)
	}
	if err != nil {
		return 0, err
	}
	if err := t.keepTablesWhole(in); err != nil {
		return 0, t.together(err)
	}
	out, err := t.runUpdate(in)
	if errors.Is(err, ErrNonFinite) && !errors.Is(err, errInterrupted) {
		err = cmp.Or(t.explain(in), err)
	}
	if err != nil {
		return 0, err
	}
	if len(t.pieces) > 1 {
		t.separability.steps++
	}
	return out[0].Item()
}

// withTotals returns the inputs of a step: the fields, and the weigher's totals if there are several pieces.
func (t *Trainer) withTotals(fields []*eager.Tensor) ([]*eager.Tensor, error) {
	if len(t.pieces) == 1 {
		return fields, nil
	}
	totals, err := t.trainWeights.weigh(fields)
	return slices.Concat(fields, totals), err
}

func (t *Trainer) setRate() error {
	rate := t.optimizer.BaseRate() * t.lowered
	if t.cfg.Schedule != nil {
		factor := t.cfg.Schedule.Factor(t.steps, t.total)
		if !(factor >= 0) || math.IsInf(factor, 1) {
			return invalid("the schedule %s gives the factor %v; check its numbers of steps",
				describeSchedule(t.cfg.Schedule), factor)
		}
		rate *= factor
	}
	if rate == t.rate {
		return nil
	}
	err := t.optimizer.SetRate(t.c, rate)
	if err == nil {
		t.rate = rate
	}
	return err
}

func (t *Trainer) updateBody(c *eager.Context, in []*eager.Tensor) ([]*eager.Tensor, error) {
	loss, grads, err := t.gradients(c, in)
	if err != nil {
		return nil, err
	}
	if err := c.AssertFinite(loss, "the loss"); err != nil {
		return nil, err
	}
	measured := t.measure(c, grads)
	if t.cfg.Clip > 0 {
		// The norm vouches for every gradient. Were it alone infinite, it would scale them
		// all to 0, and training would seem to go on.
		var norm *eager.Tensor
		grads, norm = optim.ClipNorm(c, grads, t.cfg.Clip)
		err = c.AssertFinite(norm, "the gradient's norm")
	} else {
		err = checkGradients(c, grads)
	}
	if err == nil {
		err = t.optimizer.Step(c, t.byMember(grads))
	}
	if err == nil {
		err = t.updateAverage(c)
	}
	return append([]*eager.Tensor{loss}, measured()...), err
}

func (t *Trainer) gradients(c *eager.Context, in []*eager.Tensor) (*eager.Tensor, []*eager.Tensor, error) {
	if len(t.pieces) > 1 {
		loss, grads, err := t.accumulate(c, in)
		return loss, t.scatter(c, grads), err
	}
	loss, grads, err := tape.Gradient(c, t.vars, func(c *eager.Context) *eager.Tensor { return t.wholeLoss(c, in) })
	return loss, t.scatter(c, grads), err
}

// wholeLoss returns the loss of a batch that is one piece.
func (t *Trainer) wholeLoss(c *eager.Context, fields []*eager.Tensor) *eager.Tensor {
	loss, _ := t.objective(nn.Training(c, t.random), t.pieces[0].of(c, fields))
	return loss
}

// lossBody is the forward pass of a step.
func (t *Trainer) lossBody(c *eager.Context, in []*eager.Tensor) ([]*eager.Tensor, error) {
	var total *eager.Tensor
	err := t.eachPiece(c, in, func(loss func() *eager.Tensor) error {
		total = plus(c, total, loss())
		return total.Err()
	})
	return []*eager.Tensor{total}, err
}
