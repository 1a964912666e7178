package train

import (
	"cmp"

	"github.com/pdev/pdev/eager"
)

// WithAverage runs f while the model holds the moving average of its weights that
// [Config.EMA] keeps, so that f can score or save that. f cannot train.
func (t *Trainer) WithAverage(f func() error) (err error) {
	switch {
	case t.cfg.EMA == 0:
		return invalid("WithAverage needs Config.EMA")
	case t.averaged:
		return f()
	}
	if err := t.swapAverage(); err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, t.swapAverage()) }()
	return f()
}

// swapAverage copies nothing, and has a context of its own, which cannot be cancelled.
func (t *Trainer) swapAverage() error {
	c := eager.NewContext()
	t.averaged = !t.averaged
	return c.Transaction(func() (err error) {
		for _, m := range t.members {
			live, average := c.Read(m.variable), c.Read(m.average)
			err = cmp.Or(err, c.Assign(m.variable, average), c.Assign(m.average, live))
		}
		return err
	})
}

// takeAverage gives the model the average for good.
func (t *Trainer) takeAverage() error {
	c := eager.NewContext()
	return c.Transaction(func() (err error) {
		for _, m := range t.members {
			err = cmp.Or(err, c.Assign(m.variable, c.Read(m.average)))
		}
		return err
	})
}

// restartAverage makes the weights after the next step the whole of the average.
func (t *Trainer) restartAverage() error {
	return eager.NewContext().Assign(t.newShare, eager.Scalar(1.0))
}

// updateAverage follows the optimizer's update, in the same step.
func (t *Trainer) updateAverage(c *eager.Context) error {
	if t.cfg.EMA == 0 {
		return nil
	}
	share := c.Read(t.newShare)
	err := c.Assign(t.newShare, eager.Scalar(1-t.cfg.EMA))
	for _, m := range t.members {
		average := c.Read(m.average)
		change := c.Mul(c.Sub(c.Read(m.variable), average), c.Cast(share, average.DType()))
		err = cmp.Or(err, c.Assign(m.average, c.Add(average, change)))
	}
	return err
}
