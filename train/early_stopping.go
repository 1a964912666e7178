package train

import (
	"cmp"
	"math"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/train/nn"
)

// bestWeights has a copy of each of a model's variables, by name.
type bestWeights map[string]struct{ live, kept *eager.Variable }

func newBestWeights(c *eager.Context, model any) (bestWeights, error) {
	state, err := nn.StateDict(model)
	best := bestWeights{}
	for name, v := range state {
		pair := best[name]
		pair.live, pair.kept = v, eager.NewVariable(name, c.Read(v))
		best[name], err = pair, cmp.Or(err, pair.kept.Err())
	}
	return best, err
}

func (b bestWeights) keep(c *eager.Context) (err error) {
	for _, pair := range b {
		err = cmp.Or(err, c.Assign(pair.kept, c.Read(pair.live)))
	}
	return err
}

func (b bestWeights) restore(c *eager.Context) (err error) {
	for _, pair := range b {
		err = cmp.Or(err, c.Assign(pair.live, c.Read(pair.kept)))
	}
	return err
}

// judge keeps the weights of an epoch that is the best so far.
func (r *run) judge(epoch int) error {
	if r.Patience == 0 {
		return nil
	}
	p, loss := &r.progress, r.validation.Loss
	if math.IsNaN(loss) || math.IsInf(loss, 0) || p.BestEpoch > 0 && loss >= p.BestLoss-r.MinDelta {
		p.StaleEpochs++
		return nil
	}
	p.BestEpoch, p.BestLoss, p.StaleEpochs = epoch, loss, 0
	return r.best.keep(r.c)
}

func (r *run) outOfPatience() bool { return r.Patience > 0 && r.progress.StaleEpochs >= r.Patience }
