package bench

import (
	"github.com/pdev/pdev/bench/internal/everyday"
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/train/nn"
)

// released is the prefix of the models as the first release's API spells them.
const released = "released/"

// everydayBatches is how many batches peers/field_peer.py cycles through.
const everydayBatches = 8

// everydayModels returns the models of peers/field_peer.py, on today's layers.
func everydayModels() []everyday.Workload {
	return everyday.Workloads()
}

func releasedBenchmarks() (list []benchmark) {
	for _, w := range everyday.Workloads() {
		list = append(list, training{workload: everydayWorkload(w), family: released + "train/", variant: true}.benchmark())
	}
	for _, w := range served(everyday.Workloads()) {
		list = append(list, benchmark{name: released + "infer/" + w.Name, measure: inference{w}.measure, extra: true, oneTask: true})
	}
	return list
}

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
