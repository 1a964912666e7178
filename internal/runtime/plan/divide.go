package plan

import (
	"cmp"
	"slices"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/op"
)

const (
	// barrierCost is what it costs for the workers to meet between two phases.
	barrierCost = op.WorthACore
	// aheadBytes is how much memory, for each lane, may be tied up in jobs that are put off
	// to a later phase while the rest goes on. Touching it takes about ten barriers' time.
	aheadBytes = 256 << 10
)

// schedule puts a job in the earliest phase, from the given one on, that its inputs allow.
// Jobs keep roughly to the program's order, which is what bounds the memory in use.
func (l *lowering) schedule(j *job, from int) {
	if r := l.mesh.Rehearsal(); r != nil && r.Fine {
		j.work.Cost, j.work.Grain = max(j.work.Cost, l.lanes*l.lanes*barrierCost), 1
	}
	from = max(from, l.floor)
	for _, r := range j.in {
		if r.store != nil {
			from = max(from, r.store.phase)
		}
	}
	if j.Device >= 0 {
		j.shares = j.onLane(l.mesh.Lane(j.Device, l.lanes))
	} else {
		j.shares = l.divide(j, from)
	}
	j.phase = from
	if !l.repeatInputs(j, j.shares, from, false) {
		j.phase++
	} else {
		l.repeatInputs(j, j.shares, from, true)
	}
	l.add(j)
	if j.phase > l.floor {
		for _, r := range slices.Concat(j.in, j.out) {
			if r.store != nil && r.store.place == inArena {
				l.ahead += array.ByteSize(r.spec)
			}
		}
		if j.Device >= 0 || l.ahead > aheadBytes*l.lanes {
			l.floor, l.ahead = j.phase, 0
		}
	}
}

func (j *job) onLane(lane int) []share { return []share{{lane, 0, j.work.Units, j.in}} }

// divide chooses the shares that end soonest, counting a barrier if they need one.
func (l *lowering) divide(j *job, phase int) []share {
	if l.lanes == 1 {
		return j.onLane(0)
	}
	best := l.evenly(j, phase)
	if !l.repeatInputs(j, best, phase, false) {
		best = l.evenly(j, phase+1)
	}
	time := func(shares []share) (slowest int) {
		for _, s := range shares {
			slowest = max(slowest, j.costOf(s))
		}
		if !l.repeatInputs(j, shares, phase, false) {
			slowest += barrierCost
		}
		return slowest
	}
	// Whole rows are worth a small delay, since they may spare the next job a barrier.
	least := time(best)
	for _, shares := range [...][]share{l.byRows(j), beside(j, phase)} {
		if shares != nil && time(shares) <= least+barrierCost/4 {
			best, least = shares, time(shares)
		}
	}
	return best
}

// evenly divides a job among as many lanes as it is worth, from the idlest on.
func (l *lowering) evenly(j *job, phase int) []share {
	shares, first := make([]share, j.work.Parts(l.lanes)), 0
	if len(shares) < l.lanes { // equal divisions keep a slice on one core
		load := l.loadOf(phase)
		first = slices.Index(load, slices.Min(load))
	}
	for part := range shares {
		lo, hi := j.work.Share(part, len(shares))
		shares[part] = share{(first + part) % l.lanes, lo, hi, j.in}
	}
	return shares
}

// byRows gives each lane whole rows, unless the job is so small that each could repeat it.
func (l *lowering) byRows(j *job) []share {
	if j.claim.Rows < 2 || j.work.Cost <= repeatedCost {
		return nil
	}
	shares, units := make([]share, min(l.lanes, j.claim.Rows)), j.work.Units/j.claim.Rows
	for part := range shares {
		first, end := part*j.claim.Rows/len(shares), (part+1)*j.claim.Rows/len(shares)
		shares[part] = share{part, first * units, end * units, j.in}
	}
	return shares
}

// beside gives each lane the rows that it has written, in this phase, of some input.
func beside(j *job, phase int) []share {
	var shares []share
	for i, r := range j.in {
		if r.store == nil || r.store.phase != phase || r.store.pieces == nil {
			continue
		}
		if _, grouped := j.Op.(*op.Grouped); j.claim.Cuts(i) && !grouped {
			if follow := j.following(r); len(follow) > len(shares) {
				shares = follow
			}
		} else if len(r.store.pieces) == 1 && shares == nil {
			shares = j.onLane(r.store.pieces[0].lane)
		}
	}
	return shares
}

// following returns the shares that match the pieces of a cut input, if they cover it exactly.
func (j *job) following(r ref) (shares []share) {
	bytes := array.ByteSize(r.spec)
	block, units, next := bytes/j.claim.Blocks, j.work.Units/j.claim.Blocks, 0
	for _, p := range r.store.pieces {
		lo, hi := max(p.lo-r.offset, 0), min(p.hi-r.offset, bytes)
		if lo >= hi {
			continue
		}
		if lo != next || hi%block != 0 {
			return nil
		}
		shares, next = append(shares, share{p.lane, lo / block * units, hi / block * units, j.in}), hi
	}
	if next != bytes {
		return nil
	}
	return shares
}

func (l *lowering) loadOf(phase int) []int {
	for len(l.load) <= phase {
		l.load = append(l.load, make([]int, l.lanes))
	}
	return l.load[phase]
}

// add records a job that has its phase and shares.
func (l *lowering) add(j *job) {
	l.added++
	j.order = cmp.Or(j.order, l.added)
	load := l.loadOf(j.phase)
	for _, r := range j.in {
		if r.store != nil {
			r.store.reads++
		}
	}
	for _, r := range j.out {
		if r.store != nil {
			r.store.writer, r.store.phase, r.store.pieces = j, j.phase, nil
		}
	}
	for _, s := range j.shares {
		if s.lane == caller {
			break
		}
		load[s.lane] += j.costOf(s)
		for k, r := range j.out {
			r.store.pieces = append(r.store.pieces, j.touches(s, len(j.in)+k, r))
		}
	}
	l.jobs = append(l.jobs, j)
}
