package plan

import (
	"cmp"
	"slices"

	"github.com/pdev/pdev/internal/runtime/array"
)

// lifetime is what assignMemory knows of a store in the arena.
type lifetime struct {
	store       *store
	region      *region
	placed      bool
	private     bool // one lane alone uses it, in a region of its own
	last        *job
	first, tail usage // in the phases of its first use and of its last
}

// usage is the bytes of a store that each lane touches in one phase.
type usage struct {
	phase  int
	pieces []piece // one for each lane that touches any
}

func (u *usage) add(p piece) {
	if p.lo >= p.hi {
		return
	}
	// Lanes come in order, so a share's piece is usually found at once.
	at := p.lane
	if at < 0 || at >= len(u.pieces) || u.pieces[at].lane != p.lane {
		at = slices.IndexFunc(u.pieces, func(other piece) bool { return other.lane == p.lane })
	}
	if at < 0 {
		u.pieces = append(u.pieces, p)
	} else {
		u.pieces[at] = piece{p.lane, min(p.lo, u.pieces[at].lo), max(p.hi, u.pieces[at].hi)}
	}
}

// with returns both usages together, and whether no byte in them is touched by two lanes.
func (u usage) with(other usage) (both usage, apart bool) {
	both = usage{u.phase, slices.Clone(u.pieces)}
	for _, p := range other.pieces {
		both.add(p)
	}
	sorted := slices.SortedFunc(slices.Values(both.pieces), func(a, b piece) int { return cmp.Compare(a.lo, b.lo) })
	for i := 1; i < len(sorted); i++ {
		if sorted[i].lo < sorted[i-1].hi {
			return both, false
		}
	}
	return both, true
}

// allocator gives stores their offsets, as the jobs go by in the order in which they run.
//
// Memory that only one lane uses lies in that lane's region, and is free as soon as the
// lane is done with it. Any other lies in a common region, and is free from the next phase
// on. Until then it can go only to a store of its size in which each lane keeps to bytes
// that no other has touched, as when both hold the same rows of a batch.
type allocator struct {
	lifetimes map[*store]*lifetime
	regions   []region // of each lane, and then the common one
	waiting   []*lifetime
	waitBytes int
}

// assignMemory gives every intermediate a place in the arena, and returns the arena's size.
// The jobs are in order. It ends a phase early where that saves much memory.
func assignMemory(jobs []*job, lanes int) (bytes int) {
	a := allocator{lifetimes: map[*store]*lifetime{}, regions: make([]region, lanes+1)}
	used := make([][]*lifetime, len(jobs))
	for i, j := range jobs {
		used[i] = a.observe(j)
	}
	phase, added := 0, 0
	for i, j := range jobs {
		if j.phase > phase {
			phase = j.phase
			a.endPhase()
		}
		for _, t := range used[i] {
			if t.placed || a.inherit(j, t) || a.reuse(t) {
				continue
			}
			size := array.AlignUp(t.store.bytes)
			if !t.private && !t.region.fits(size) && a.worthABarrier() {
				added++
				a.endPhase()
			}
			t.store.offset, t.placed = t.region.reserve(size), true
		}
		j.phase += added
		for _, t := range used[i] {
			if t.last == j {
				a.retire(t)
			}
		}
	}
	for i := range a.regions {
		a.regions[i].base, bytes = bytes, bytes+a.regions[i].size
	}
	for s, t := range a.lifetimes {
		s.offset += t.region.base
	}
	return bytes
}

// observe notes what a job touches, and returns its stores in the arena.
func (a *allocator) observe(j *job) (used []*lifetime) {
	common := &a.regions[len(a.regions)-1]
	for _, s := range j.shares {
		for i, r := range slices.Concat(s.in, j.out) {
			if r.store == nil {
				continue
			}
			root, offset := r.store.root()
			if root.place != inArena {
				continue
			}
			t := a.lifetimes[root]
			if t == nil {
				t = &lifetime{store: root, region: common, first: usage{phase: j.phase}, tail: usage{phase: j.phase}}
				a.lifetimes[root] = t
				if s.lane != caller {
					t.private, t.region = true, &a.regions[s.lane]
				}
			}
			if t.last != j {
				t.last, used = j, append(used, t)
			}
			if s.lane == caller || t.region != &a.regions[s.lane] {
				t.private, t.region = false, common
			}
			p := j.touches(s, i, r)
			p.lo, p.hi = p.lo+offset, p.hi+offset
			if t.tail.phase != j.phase {
				t.tail = usage{phase: j.phase}
			}
			t.tail.add(p)
			if t.first.phase == j.phase {
				t.first.add(p)
			}
		}
	}
	return used
}

// inherit puts an elementwise job's output over an input that dies in the job, which is
// still in cache, and reports whether there was one.
func (a *allocator) inherit(j *job, t *lifetime) bool {
	if !j.flat || j.out[0].store != t.store {
		return false
	}
	for _, r := range j.shares[0].in {
		old := a.lifetimes[r.store]
		if !r.whole() || old.last != j || old.region != t.region || r.spec.DType != j.out[0].spec.DType {
			continue
		}
		// A single element of the same store would be overwritten before its last use.
		isElement := func(other ref) bool { return other.store == r.store && !other.whole() }
		if !slices.ContainsFunc(j.shares[0].in, isElement) && t.takeOver(old) {
			old.last = nil
			return true
		}
	}
	return false
}

// reuse gives t the memory of a store that has died in this phase, if no lane can notice.
func (a *allocator) reuse(t *lifetime) bool {
	const mostTried = 64 // keeps the pass linear
	for i := len(a.waiting) - 1; !t.private && i >= max(0, len(a.waiting)-mostTried); i-- {
		if t.takeOver(a.waiting[i]) {
			a.waiting, a.waitBytes = slices.Delete(a.waiting, i, i+1), a.waitBytes-t.store.bytes
			return true
		}
	}
	return false
}

// takeOver puts t where old is, if their lanes keep apart.
func (t *lifetime) takeOver(old *lifetime) bool {
	if old.store.bytes != t.store.bytes {
		return false
	}
	if !t.private {
		both, apart := old.tail.with(t.first)
		if !apart {
			return false
		}
		if t.tail.phase == t.first.phase {
			t.tail = both
		}
	}
	t.store.offset, t.placed = old.store.offset, true
	return true
}

func (a *allocator) retire(t *lifetime) {
	if t.private {
		t.region.release(t.store)
	} else {
		a.waiting, a.waitBytes = append(a.waiting, t), a.waitBytes+t.store.bytes
	}
}

// worthABarrier reports whether much of the common region waits for the phase to end.
func (a *allocator) worthABarrier() bool {
	return a.waitBytes > max(aheadBytes*(len(a.regions)-1), a.regions[len(a.regions)-1].size/8)
}

func (a *allocator) endPhase() {
	for _, t := range a.waiting {
		t.region.release(t.store)
	}
	a.waiting, a.waitBytes = nil, 0
}
