package bench

import (
	"github.com/pdev/pdev/bench/internal/everyday"
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/train/nn"
)

// everydayBatches is how many batches peers/field_peer.py cycles through.
const everydayBatches = 8

func everydayWorkload(w everyday.Workload) workload {
	build := func() (trainee, error) {
		model := w.New(nn.NewInitializer(0))
		return trainee{model, w.Config(model), model.Cost().Step()}, nil
	}
	return workload{w.Name, w.Batch, build, func(rows int) [][]*eager.Tensor {
		rng := newRandom()
		return generate(everydayBatches, func() []*eager.Tensor { return w.Rows(rng, rows) })
	}}
}
