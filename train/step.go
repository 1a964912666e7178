package train

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/tape"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/optim"
)

// Step updates the model from one batch, and returns the loss before the update. On
// an error it changes nothing.
//
// The fields are shared tensors with the whole batch's rows, of which a task reads
// only its own. They are not kept, so they may be from [eager.Borrow].
func (t *Trainer) Step(fields ...*eager.Tensor) (loss float64, err error) {
	if !t.made() {
		return 0, errNoTrainer
	}
	if loss, err = t.step(fields); err != nil {
		return 0, fmt.Errorf("step %d: %w", t.steps+1, err)
	}
	t.steps++
	return loss, nil
}

func (t *Trainer) step(fields []*eager.Tensor) (float64, error) {
	err := t.needOptimizer()
	if err == nil && t.averaged {
		err = invalid("the model cannot train within WithAverage")
	}
	if err == nil {
		err = t.setRate()
	}
	if err == nil {
		err = t.cut(fields, t.cfg.Accumulate)
	}
	if err != nil {
		return 0, t.together(err) // in place of the call that the other tasks make
	}
	if len(t.pieces) > 1 {
		totals, err := t.trainWeights.weigh(fields)
		if err != nil {
			return 0, err
		}
		fields = slices.Concat(fields, totals)
	}
	out, err := t.run(t.update, fields)
	if errors.Is(err, ErrNonFinite) {
		err = cmp.Or(t.explain(fields), err)
	}
	if err != nil {
		return 0, err
	}
	return out[0].Item()
}

func (t *Trainer) setRate() error {
	rate := t.optimizer.BaseRate() * t.lowered
	if t.cfg.Schedule != nil {
		factor := t.cfg.Schedule.Factor(t.steps, t.total)
		if !(factor >= 0) || math.IsInf(factor, 1) {
			return invalid("the schedule %s gives the factor %v; check its numbers of steps", describeSchedule(t.cfg.Schedule), factor)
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
	return []*eager.Tensor{loss}, err
}

func (t *Trainer) gradients(c *eager.Context, in []*eager.Tensor) (*eager.Tensor, []*eager.Tensor, error) {
	if len(t.pieces) > 1 {
		return t.accumulate(c, in)
	}
	return tape.Gradient(c, t.vars, func(c *eager.Context) *eager.Tensor {
		loss, _ := t.objective(nn.Training(c, t.random), t.pieces[0].of(c, in))
		return loss
	})
}
