package train

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/tape"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/optim"
)

// ErrNonFinite matches a loss, a gradient or a weight that is infinite or not a number.
var ErrNonFinite = errors.New("not finite")

// The messages of the step's assertions, by which it knows them from a model's own.
const (
	lossNotFinite = "the trainer's loss is not finite"
	normNotFinite = "the trainer's gradient is not finite"
)

// Step updates the model from one batch, and returns the loss before the update. On
// an error it changes nothing.
//
// The fields are shared tensors with the whole batch's rows, of which a task reads
// only its own. They are not kept, so they may be from [eager.Borrow].
func (t *Trainer) Step(fields ...*eager.Tensor) (loss float64, err error) {
	loss, err = t.step(fields)
	switch {
	case err == nil:
		t.steps++
		return loss, nil
	case strings.Contains(err.Error(), lossNotFinite): // a peer's error arrives as text
		return 0, fmt.Errorf("step %d: the loss is %w; lower the learning rate, clip the gradients or check the data", t.steps+1, ErrNonFinite)
	case strings.Contains(err.Error(), normNotFinite):
		return 0, fmt.Errorf("step %d: the gradient's norm is %w; lower the learning rate or check the data", t.steps+1, ErrNonFinite)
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
		totals, err := t.trainWeights.weigh(fields)
		if err != nil {
			return 0, err
		}
		fields = slices.Concat(fields, totals)
	}
	out, err := t.run(t.update, fields)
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
		var norm *eager.Tensor
		grads, norm = optim.ClipNorm(c, grads, t.cfg.Clip)
		// An infinite norm would scale every gradient to 0, and training would seem to go on.
		if err := c.Assert(c.IsFinite(norm), normNotFinite); err != nil {
			return nil, err
		}
	}
	return []*eager.Tensor{loss}, t.optimizer.Step(c, grads)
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
