package train

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/pdev/pdev/eager"
)

// bestWeights has a copy of each of a model's variables, by name.
type bestWeights map[string]struct {
	live, kept *eager.Variable
	divided    bool // the copy is
}

// coverBest copies the variables that have no copy yet. What a checkpoint omits needs none until it is trained.
func (r *run) coverBest() error {
	omitted, divided := r.omitted(), map[*eager.Variable]bool{}
	for _, m := range r.members {
		divided[m.variable] = r.divides(m.variable)
	}
	for _, name := range slices.Sorted(maps.Keys(r.state)) {
		if pair, ok := r.best[name]; !ok && !slices.Contains(omitted, name) {
			pair.live, pair.divided = r.state[name], divided[r.state[name]]
			pair.kept = r.copyOf(name, pair.live, pair.divided)
			if err := pair.kept.Err(); err != nil {
				return err
			}
			r.best[name] = pair
		}
	}
	return nil
}

func (r *run) keepBest() error    { return r.move(r.best.moves(false)) }
func (r *run) restoreBest() error { return r.move(r.best.moves(true)) }

func (b bestWeights) moves(back bool) (moves []move) {
	for _, name := range slices.Sorted(maps.Keys(b)) {
		m := move{b[name].kept, b[name].live, b[name].divided}
		if back {
			m.to, m.from = m.from, m.to
		}
		moves = append(moves, m)
	}
	return moves
}

// judges reports whether anything depends on the validation score.
func (r *run) judges() bool { return r.Patience > 0 || r.LowerAfter > 0 }

// checkMonitor also fills in the defaults.
func (r *run) checkMonitor() error {
	_, known := lowerIsBetter(cmp.Or(r.Monitor, lossName), r.cfg.Metrics)
	switch {
	case r.Patience > 0 && r.Validation == nil:
		return invalid("Patience needs Validation data; data.Split holds some out")
	case r.LowerAfter > 0 && r.Validation == nil:
		return invalid("LowerAfter needs Validation data; data.Split holds some out")
	case r.Monitor != "" && !r.judges():
		return invalid("Monitor needs Patience or LowerAfter")
	case !known:
		return invalid("Monitor is loss, accuracy, mae, rmse, r2 or the name of one of Config.Metrics, not %q",
			r.Monitor)
	case !(r.LowerBy >= 0 && r.LowerBy < 1) || r.LowerBy > 0 && r.LowerAfter == 0:
		return invalid("LowerBy is a factor less than 1, and needs LowerAfter")
	}
	r.Monitor, r.LowerBy = cmp.Or(r.Monitor, lossName), cmp.Or(r.LowerBy, 0.1)
	return nil
}

// judge keeps the weights of an epoch that is the best so far, and lowers the rate when that is due.
func (r *run) judge(epoch int) error {
	if !r.judges() {
		return nil
	}
	score, ok := r.validation.All()[r.Monitor]
	if !ok {
		return invalid("Monitor is %q, which does not apply to this model's outputs and targets", r.Monitor)
	}
	p := &r.progress
	better := score > p.BestScore+r.MinDelta
	if lower, _ := lowerIsBetter(r.Monitor, r.cfg.Metrics); lower {
		better = score < p.BestScore-r.MinDelta
	}
	if !math.IsNaN(score) && !math.IsInf(score, 0) && (p.BestEpoch == 0 || better) {
		p.BestEpoch, p.BestScore, p.StaleEpochs = epoch, score, 0
		return r.keepBest()
	}
	if p.StaleEpochs++; r.LowerAfter > 0 && p.StaleEpochs%r.LowerAfter == 0 {
		p.Lowerings++
		r.lowered = r.loweredBy()
	}
	return nil
}

func (r *run) loweredBy() float64 { return math.Pow(r.LowerBy, float64(r.progress.Lowerings)) }

func (r *run) outOfPatience() bool { return r.Patience > 0 && r.progress.StaleEpochs >= r.Patience }

// bestEpoch is the epoch whose weights the run ends with, or 0 for the last ones.
func (r *run) bestEpoch() int {
	if r.Patience == 0 {
		return 0
	}
	return r.progress.BestEpoch
}
