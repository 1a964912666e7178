package tape

import (
	"cmp"
	"fmt"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/runtime/layout"
)

// Gradient runs f, and returns its loss with the gradient for each variable. The
// loss is one float that is not per-device. A variable that the loss does not depend
// on has a nil gradient; if all are nil, that is [ErrNoPath].
//
// It is a transaction: what f assigns is committed only on success. Once f has
// assigned a variable, reading it stands for the assigned tensor. Tensors that f
// stores outside itself, such as logits for a metric, stay valid.
func Gradient(
	c *eager.Context, vars []*eager.Variable, f func(c *eager.Context) *eager.Tensor,
) (loss *eager.Tensor, grads []*eager.Tensor, err error) {
	if f == nil {
		return nil, nil, fmt.Errorf("tape.Gradient: %w", errNilClosure)
	}
	err = c.Transaction(func() error {
		if err := checkSources(vars); err != nil {
			return fmt.Errorf("tape.Gradient: %w", err)
		}
		var t Tape
		sources := Sources(vars)
		t.reserve(len(vars))
		t.Watch(sources...)
		t.Record(c, func() { loss = f(c) })
		grads, err = t.gradient(c, loss, sources)
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	return loss, grads, nil
}

// Gradient returns the gradient of a loss for each source, as the function
// [Gradient] does. A source is watched, or else a tensor that the tape recorded.
func (t *Tape) Gradient(c *eager.Context, loss *eager.Tensor, sources ...Source) ([]*eager.Tensor, error) {
	return transact(c, sources, func() ([]*eager.Tensor, error) { return t.gradient(c, loss, sources) })
}

// VJP is [Tape.Gradient] for several targets of any shape and placement, given an
// upstream gradient in the shape of each: it differentiates the sum of their
// products, over all elements and devices.
func (t *Tape) VJP(c *eager.Context, targets, upstream []*eager.Tensor, sources ...Source) ([]*eager.Tensor, error) {
	return transact(c, sources, func() ([]*eager.Tensor, error) {
		if len(targets) != len(upstream) {
			return nil, fmt.Errorf("%w: %d upstream gradients for %d targets",
				eager.ErrShape, len(upstream), len(targets))
		}
		for i, target := range targets {
			if err := checkSource(target); err != nil {
				return nil, fmt.Errorf("target %d: %w", i, err)
			}
			if err := checkFit(upstream[i], target); err != nil {
				return nil, fmt.Errorf("upstream gradient %d: %w", i, err)
			}
		}
		return connected(t.backward(c, targets, upstream, sources, reduceAll))
	})
}

// transact runs a backward pass so that all tasks of a cluster share its outcome.
func transact(
	c *eager.Context, sources []Source, pass func() ([]*eager.Tensor, error),
) (grads []*eager.Tensor, err error) {
	err = c.Transaction(func() error {
		err = checkSources(sources)
		if err == nil {
			grads, err = pass()
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return grads, nil
}

func (t *Tape) gradient(c *eager.Context, loss *eager.Tensor, sources []Source) ([]*eager.Tensor, error) {
	if err := checkLoss(loss); err != nil {
		return nil, err
	}
	seed := eager.Constant(loss.DType(), 1)
	if loss.Rank() > 0 {
		seed = c.Reshape(seed, loss.Shape()...)
	}
	return connected(t.backward(c, []*eager.Tensor{loss}, []*eager.Tensor{seed}, sources, reduceAll))
}

func checkLoss(loss *eager.Tensor) error {
	switch {
	case loss == nil:
		return fmt.Errorf("the loss: %w", loss.Err())
	case loss.Err() != nil:
		return loss.Err()
	case loss.IsParallel():
		return fmt.Errorf("%w: the loss is per-device, and a mean of the devices' means is not the batch's; "+
			"use parallel.Split in place of Shard, or parallel.Mean in place of c.Mean", eager.ErrPlacement)
	case !loss.DType().IsFloat():
		return fmt.Errorf("%w: the loss is %v, not a float", eager.ErrDType, loss.DType())
	case layout.ValueOf(loss).Size() != 1:
		return fmt.Errorf("%w: the loss has shape %v, and must be a scalar; reduce it with c.Mean, "+
			"or with parallel.Mean if it is per-device", eager.ErrShape, loss.Shape())
	}
	return nil
}

// connected returns the derivatives, or ErrNoPath if all of them are nil.
func connected(derivatives []*eager.Tensor, err error) ([]*eager.Tensor, error) {
	for _, d := range derivatives {
		if d != nil {
			return derivatives, nil
		}
	}
	return nil, cmp.Or(err, ErrNoPath)
}
