package train

import "math"

// climb follows a run's losses, to tell one that has blown up over several steps from a batch with an outlier.
type climb struct {
	first       float64
	steps, high int // high counts the latest in a row whose losses were far above the first
}

func (c *climb) add(loss float64) {
	if c.steps == 0 {
		c.first = loss
	}
	c.steps++
	c.high++
	if loss <= 100*max(math.Abs(c.first), 1) {
		c.high = 0
	}
}

// from returns the loss that a divergence is measured from: the run's first if they have been
// high since, or for two steps, and otherwise that of the batch in hand.
func (c *climb) from(batchLoss float64) float64 {
	if c.high > 0 && c.high >= min(2, c.steps-1) {
		return c.first
	}
	return batchLoss
}

// blownUp is a loss that is still finite. It matches [ErrNonFinite], which a few more steps would give.
type blownUp struct{ error }

func (blownUp) Unwrap() error { return ErrNonFinite }
