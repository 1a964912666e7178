package train

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/train/optim"
)

// ErrNonFinite matches a loss, a gradient or a weight that is infinite or not a number, and a run that
// is stopped on its way there.
var ErrNonFinite = eager.ErrNonFinite

// checkGradients fails a step that has a gradient which is not finite.
func checkGradients(c *eager.Context, grads []*eager.Tensor) (err error) {
	for _, grad := range grads {
		if grad != nil {
			err = cmp.Or(err, c.AssertFinite(grad, "a gradient"))
		}
	}
	return err
}

// explain looks again at a step that has failed with ErrNonFinite, and returns an error that
// names the first value to blame, or nil if there is none.
func (t *Trainer) explain(in []*eager.Tensor) error {
	out, err := t.runOnce(t.inspectBody, in)
	if err != nil {
		return err
	}
	for i, x := range out {
		v, err := x.Item()
		switch {
		case err != nil:
			return err
		case isFinite(v):
		case i == 0:
			return fmt.Errorf("the loss is %w: %s", ErrNonFinite,
				cmp.Or(t.blameLoss(in), "lower the learning rate, clip the gradients or check the data"))
		case i <= len(t.vars):
			return fmt.Errorf("the gradient of %q is %w, at a finite loss; "+
				"look for a root, a logarithm or a quotient at 0, or lower the learning rate",
				t.nameOf(t.vars[i-1]), ErrNonFinite)
		default:
			return fmt.Errorf("the gradient's norm is %w; lower the learning rate or check the data", ErrNonFinite)
		}
	}
	return nil
}

// inspectBody returns the loss, a scalar for each gradient that is finite exactly if that is,
// and with clipping the norm. It assigns nothing.
func (t *Trainer) inspectBody(c *eager.Context, in []*eager.Tensor) (out []*eager.Tensor, err error) {
	err = undone(c, func() error {
		loss, grads, err := t.gradients(c, in)
		if err != nil {
			return err
		}
		out = append(out, loss)
		for _, grad := range grads {
			out = append(out, c.Sum(c.Scale(cmp.Or(grad, eager.Scalar(0.0)), 0)))
		}
		if t.cfg.Clip > 0 {
			_, norm := optim.ClipNorm(c, grads, t.cfg.Clip)
			out = append(out, norm)
		}
		return nil
	})
	return out, err
}

func isFinite(v float64) bool { return !math.IsNaN(v) && !math.IsInf(v, 0) }

const divergenceAdvice = "lower the learning rate or clip the gradients"

// checkWeights looks at the rows that this task holds. The caller passes an error to together.
func (t *Trainer) checkWeights() error {
	c := eager.NewContext()
	for _, m := range t.members {
		now := eager.NewSnapshot(m.variable)
		err := c.AssertFinite(now.Local(m.variable), m.name)
		now.Close()
		if errors.Is(err, ErrNonFinite) {
			return fmt.Errorf("step %d: the update left weights that are %w; %s", t.steps,
				ErrNonFinite, divergenceAdvice)
		}
	}
	return nil
}

// checkUpdate catches a step that has diverged, which only the next loss would show, before its
// weights replace a good checkpoint or end the run. It runs the model on a batch whose loss was
// as given before the update, or is not known if that is infinite.
func (t *Trainer) checkUpdate(fields []*eager.Tensor, before float64) error {
	err := t.followModel()
	if err == nil {
		fields, err = t.cut(fields, t.cfg.Accumulate)
	}
	if err := t.together(err); err != nil {
		return err
	}
	if err := t.together(t.checkWeights()); err != nil {
		return err
	}
	out, err := afresh(t, func() ([]*eager.Tensor, error) {
		in, err := t.withTotals(fields)
		if err != nil {
			return nil, err
		}
		return t.runOnce(func(c *eager.Context, in []*eager.Tensor) (out []*eager.Tensor, err error) {
			err = undone(c, func() (err error) {
				out, err = t.lossBody(c, in)
				return err
			})
			return out, err
		}, in)
	})
	if err != nil { // such as a lack of memory, which is no reason to lose the weights
		return t.together(t.c.Err())
	}
	const blowUp = 1e6 // no useful step raises the loss of its own batch by this factor
	after, err := out[0].Item()
	switch {
	case !isFinite(after):
		return fmt.Errorf("step %d diverged: after it the loss is %w; %s", t.steps, ErrNonFinite, divergenceAdvice)
	case after > blowUp*max(math.Abs(before), 1):
		return blownUp{fmt.Errorf("step %d diverged: the loss has gone from %.3g to %.3g; %s", t.steps,
			before, after, divergenceAdvice)}
	}
	return err
}
