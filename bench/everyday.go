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
	list := everyday.Workloads()
	for i, w := range list {
		list[i].New = func(init *nn.Initializer) everyday.Model { return modernize(init, w.New(init)) }
	}
	return list
}

// modernize puts the library's layers in place of those that a model spells out in ops.
func modernize(init *nn.Initializer, model everyday.Model) everyday.Model {
	switch m := model.(type) {
	case *everyday.SequenceClassifier:
		m.LSTM = nn.NewLSTM(init, everyday.LSTMInputs, everyday.LSTMWidth, nn.RecurrentOptions{Layers: everyday.LSTMLayers})
	case *everyday.Llama:
		m.Attend = func(p *nn.Pass, b *everyday.DecoderBlock, x *eager.Tensor) *eager.Tensor {
			attention := nn.GroupedQueryAttention{
				QProj: b.Q, KProj: b.K, VProj: b.V, OProj: b.O,
				Heads: everyday.LlamaHeads, KeyHeads: everyday.LlamaKeyHeads, Causal: true, Rotary: &nn.Rotary{},
			}
			return attention.Forward(p, x)
		}
	}
	return model
}

func releasedBenchmarks() (list []benchmark) {
	for _, w := range everyday.Workloads() {
		list = append(list, training{workload: everydayWorkload(w), family: released + "train/", variant: true}.benchmark())
	}
	for _, w := range served(everyday.Workloads()) {
		list = append(list, benchmark{name: released + "infer/" + w.Name, measure: inference{w}.measure, extra: true, oneTask: true, projects: true})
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
