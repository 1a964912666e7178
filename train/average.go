package train

import (
	"cmp"
	"slices"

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
	if !slices.ContainsFunc(t.members, func(m member) bool { return m.divided }) {
		return t.withSwappedAverage(f)
	}
	// One task may be doing this alone, so it fetches the average, and keeps the weights aside.
	c, members, weights := eager.NewContext(), t.members, make([]*eager.Tensor, len(t.members))
	set := func(value func(i int, m member) *eager.Tensor) error {
		return c.Transaction(func() (err error) {
			for i, m := range members {
				err = cmp.Or(err, c.Assign(m.variable, value(i, m)))
			}
			return err
		})
	}
	err = set(func(i int, m member) *eager.Tensor {
		if weights[i] = c.Read(m.variable); weights[i].Err() != nil {
			return weights[i]
		}
		return c.Read(m.average)
	})
	if err != nil {
		return err
	}
	t.averaged = true
	defer func() {
		t.averaged, err = false, cmp.Or(err, set(func(i int, _ member) *eager.Tensor { return weights[i] }))
	}()
	return f()
}

// withSwappedAverage is WithAverage for all tasks together. It needs no memory for a copy.
func (t *Trainer) withSwappedAverage(f func() error) (err error) {
	var swaps []move
	for _, m := range t.members {
		swaps = append(swaps, move{m.variable, m.average, m.divided}, move{m.average, m.variable, m.divided})
	}
	if err := t.move(swaps); err != nil {
		return err
	}
	t.averaged = true
	defer func() { t.averaged, err = false, cmp.Or(err, t.move(swaps)) }()
	return f()
}

// takeAverage gives the model the average for good.
func (t *Trainer) takeAverage() error {
	var moves []move
	for _, m := range t.members {
		moves = append(moves, move{m.variable, m.average, m.divided})
	}
	return t.move(moves)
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
		average := m.read(c, m.average)
		change := c.Mul(c.Sub(m.read(c, m.variable), average), c.Cast(share, average.DType()))
		err = cmp.Or(err, c.Assign(m.average, c.Add(average, change)))
	}
	return err
}
