package train

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/train/optim"
)

// ErrNonFinite matches a loss, a gradient or a weight that is infinite or not a number.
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
	out, err := t.run(newProgram("train", t.inspectBody), in)
	if err != nil {
		return err
	}
	for i, x := range out {
		v, err := x.Item()
		switch {
		case err != nil:
			return err
		case !math.IsNaN(v) && !math.IsInf(v, 0):
		case i == 0:
			return fmt.Errorf("the loss is %w; lower the learning rate, clip the gradients or check the data", ErrNonFinite)
		case i <= len(t.vars):
			name := cmp.Or(t.names[t.vars[i-1]], t.vars[i-1].Name())
			return fmt.Errorf("the gradient of %q is %w, at a finite loss; look for a root, a logarithm or a quotient at 0, or lower the learning rate", name, ErrNonFinite)
		default:
			return fmt.Errorf("the gradient's norm is %w; lower the learning rate or check the data", ErrNonFinite)
		}
	}
	return nil
}

// inspectBody returns the loss, a scalar for each gradient that is finite exactly if that is,
// and with clipping the norm. It assigns nothing.
func (t *Trainer) inspectBody(c *eager.Context, in []*eager.Tensor) (out []*eager.Tensor, err error) {
	err = c.Transaction(func() error {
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
		return errUndo
	})
	if !errors.Is(err, errUndo) {
		return nil, err
	}
	return out, nil
}

// checkWeights catches an update that overflowed, which only the next loss would show,
// before it replaces a good checkpoint or ends the run.
func (t *Trainer) checkWeights() error {
	c := eager.NewContext()
	for _, m := range t.members {
		if errors.Is(c.AssertFinite(c.Read(m.variable), m.name), ErrNonFinite) {
			return fmt.Errorf("step %d: the update left weights that are %w; lower the learning rate or clip the gradients", t.steps, ErrNonFinite)
		}
	}
	return nil
}
