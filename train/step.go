package train

import (
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/tape"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/optim"
)

// ErrNonFinite matches a loss, or a weight, that is infinite or not a number.
var ErrNonFinite = errors.New("not finite")

const lossNotFinite = "the trainer's loss is not finite"

// Step updates the model from one batch, and returns the loss before the update. On
// an error it changes nothing.
//
// The fields are shared tensors with the whole batch's rows, of which a task reads
// only its own. They are not kept, so they may be from [eager.Borrow].
func (t *Trainer) Step(fields ...*eager.Tensor) (loss float64, err error) {
	loss, err = t.step(fields)
	clear(t.inputs)
	switch {
	case err == nil:
		t.steps++
		return loss, nil
	case strings.Contains(err.Error(), lossNotFinite): // a peer's error arrives as text
		return 0, fmt.Errorf("step %d: the loss is %w; lower the learning rate, clip the gradients or check the data", t.steps+1, ErrNonFinite)
	}
	return 0, fmt.Errorf("step %d: %w", t.steps+1, err)
}

func (t *Trainer) step(fields []*eager.Tensor) (float64, error) {
	err := t.needOptimizer()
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
		totals, err := t.trainWeights.weigh(t.inputs)
		if err != nil {
			return 0, err
		}
		t.inputs = append(t.inputs, totals...)
	}
	out, err := t.run(t.update, t.inputs)
	if err != nil {
		return 0, err
	}
	return out[0].Item()
}

func (t *Trainer) setRate() error {
	rate := t.optimizer.BaseRate()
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
	if err := c.Assert(c.IsFinite(loss), lossNotFinite); err != nil {
		return nil, err
	}
	if t.cfg.Clip > 0 {
		grads, _ = optim.ClipNorm(c, grads, t.cfg.Clip)
	}
	return []*eager.Tensor{loss}, t.optimizer.Step(c, grads)
}

func (t *Trainer) gradients(c *eager.Context, in []*eager.Tensor) (*eager.Tensor, []*eager.Tensor, error) {
	if len(t.pieces) > 1 {
		return t.accumulate(c, in)
	}
	return tape.Gradient(c, t.vars, func(c *eager.Context) *eager.Tensor {
		loss, _ := t.objective(nn.Training(c, t.random), in)
		return loss
	})
}
