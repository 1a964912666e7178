package plan

import (
	"slices"

	"github.com/pdev/pdev/internal/runtime/op"
)

// repeatedCost is the most work that a lane repeats, for one job, in place of waiting at a
// barrier for the lane that has done it. That serves the few numbers between a batch's
// statistics and their use.
const repeatedCost = op.WorthACore

// repetition identifies one lane's copy of a job.
type repetition struct {
	job  *job
	lane int
}

// repeatInputs reports whether each share can have its inputs in a phase, if its lane
// repeats the small jobs that other lanes do in that phase. With commit, it adds those copies.
func (l *lowering) repeatInputs(j *job, shares []share, phase int, commit bool) bool {
	for k := range shares {
		s := &shares[k]
		budget := repeatedCost
		for i, r := range j.in {
			if r.store == nil || r.store.readable(j.touches(*s, i, r), phase) {
				continue
			}
			if j.Device >= 0 || !l.repeatable(r.store, s.lane, phase, &budget) {
				return false
			}
			if commit {
				s.in = slices.Clone(s.in)
				s.in[i] = l.repeat(r, s.lane, phase)
			}
		}
	}
	return true
}

// repeatable reports whether a lane can compute a store for itself within the budget.
func (l *lowering) repeatable(s *store, lane, phase int, budget *int) bool {
	w := s.writer
	if s.readable(piece{lane, 0, s.bytes}, phase) || l.repeated[repetition{w, lane}] != nil {
		return true
	}
	if traits, builtin := op.TraitsOf(w.Op); !builtin || traits.Effect || len(w.shares) > 1 || w.Device >= 0 {
		return false
	}
	*budget -= w.costOf(w.shares[0])
	return *budget >= 0 && !slices.ContainsFunc(w.in, func(r ref) bool {
		return r.store != nil && !l.repeatable(r.store, lane, phase, budget)
	})
}

// repeat returns a lane's own copy of r.
func (l *lowering) repeat(r ref, lane, phase int) ref {
	if r.store == nil || r.store.readable(piece{lane, 0, r.store.bytes}, phase) {
		return r
	}
	w := r.store.writer
	twin := l.repeated[repetition{w, lane}]
	if twin == nil {
		twin = new(job)
		*twin = *w
		twin.in, twin.out = slices.Clone(w.in), slices.Clone(w.out)
		for i, input := range w.in {
			twin.in[i] = l.repeat(input, lane, phase)
		}
		for k, output := range w.out {
			twin.out[k] = newRef(output.spec)
		}
		twin.shares = twin.onLane(lane)
		l.add(twin)
		l.repeated[repetition{w, lane}] = twin
	}
	r.store = twin.out[slices.IndexFunc(w.out, func(output ref) bool { return output.store == r.store })].store
	return r
}
