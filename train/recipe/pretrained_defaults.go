package recipe

import (
	"cmp"
	"math"

	"github.com/pdev/pdev/pretrained"
	"github.com/pdev/pdev/train"
	"github.com/pdev/pdev/train/optim"
)

// This file has the field's recipe for tuning, which docs/pretrained.md gives as a table.

// chooseDefaults comes before rows are held out. With an optimizer, the run has nothing that was not asked for.
func (t *tuning) chooseDefaults(r *Run) {
	const leastSteps, leastEpochs, mostEpochs = 150, 3, 10
	rows := r.Rows.Train.Len()
	r.Batch = cmp.Or(r.Batch, t.defaultBatch(rows))
	if r.Rate == nil && r.Optimizer != "sgd" && r.Optimizer != "adagrad" {
		r.Rate = new(t.suitedRate())
	}
	if r.Epochs == 0 && r.Steps == 0 {
		r.Epochs = min(max((leastSteps-1)/r.stepsPerEpoch()+1, leastEpochs), mostEpochs)
	}
	t.usual = r.Optimizer == ""
	if !t.usual {
		return
	}
	r.Optimizer = "adamw"
	r.Clip = cmp.Or(r.Clip, 1)
	r.Trainer.Clip = r.Clip

	const fewestRows, mostHeldOut = 100, 2000 // with fewer, a tenth would tell nothing
	keepsBest := r.Steps == 0 && r.Epochs > 1 && (rows >= fewestRows || r.Validation > 0 || r.Rows.Validation != nil)
	keepsBest = keepsBest && r.validatesByDefault()
	if r.start.Earlier.Exists {
		keepsBest = r.start.Earlier.StopsEarly
	}
	if keepsBest || r.Patience > 0 {
		r.Patience = cmp.Or(r.Patience, 3)
		if r.Rows.Validation == nil {
			r.Validation = cmp.Or(r.Validation, r.defaultValidation(min(0.1, mostHeldOut/float64(rows))))
		}
	}
}

func (p *published) defaultBatch(rows int) int {
	const tokensPerStep, fewRows = 2048, 2000
	switch task := p.model.Task; {
	case task == pretrained.LanguageModelling:
		return min(max(tokensPerStep/p.examples.meanLength(), 2), 8)
	case task != pretrained.Embedding && (rows < fewRows || p.model.Images != nil):
		return 16
	}
	return 32
}

// suitedRate follows the published recipes, whose rates fall as the models grow: 1e-4 for MiniLM, 3.5e-5 for
// a base model, 2.3e-5 for a large one, and ten times those for adapters.
func (p *published) suitedRate() float64 {
	m := p.model
	rate := min(max(1e-4*math.Pow(384/float64(m.Width), 1.5), 1e-5), 5e-4)
	switch {
	case m.Images != nil:
		rate = 1e-4
	case m.Task == pretrained.Embedding: // which should keep what it knows of other texts
		rate /= 2
	}
	if m.HasAdapters() {
		rate = min(10*rate, 2e-3)
	}
	return math.Round(rate*1e6) / 1e6 // a checkpoint has it as text, which Pow's last bit must not change
}

// finishDefaults follows the trainer's optimizer and schedule.
func (t *tuning) finishDefaults(r *Run) {
	if !t.usual || r.rate() == 0 {
		return
	}
	switch {
	case r.Schedule != "":
	case r.Warmup > 0:
		r.Trainer.Schedule = optim.Warmup{Steps: r.Warmup, Then: optim.Linear{}}
	default:
		r.Trainer.Schedule = optim.Linear{Warmup: 0.1}
	}
	if t.model.NewHead { // it has all the way to go, and the body little
		head := optim.AdamW{Rate: max(r.rate(), min(10*r.rate(), 2e-3)), WeightDecay: r.weightDecay()}
		r.Trainer.Groups = []train.Group{{Part: t.model.Head, Optimizer: head}}
	}
}
