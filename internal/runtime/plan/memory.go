package plan

import (
	"slices"

	"github.com/pdev/pdev/internal/runtime/array"
)

// assignMemory gives every intermediate a place in the arena, by liveness, and
// returns the arena's size. The tasks are in the order in which they run.
//
// Each thread has a region for what it alone writes, and there is one more for the
// rest. Memory that only one thread has used is free as soon as that thread is done
// with it. Any other is free from the next phase on, when all threads are.
func assignMemory(tasks []*task, threads int) (bytes int) {
	regions := make([]region, threads+1)
	var stores []*store
	for _, t := range tasks {
		for _, s := range t.arenaStores() {
			if s.last == nil {
				stores, s.owner, s.region = append(stores, s), t.soleThread(), &regions[threads]
				if s.writer == t && s.owner >= 0 {
					s.region = &regions[s.owner]
				}
			}
			if s.last = t; s.owner != t.soleThread() || s.region == &regions[threads] {
				s.owner = several
			}
		}
	}

	placed := map[*store]bool{}
	var afterPhase []*store
	for i, t := range tasks {
		if i > 0 && t.phase != tasks[i-1].phase {
			for _, s := range afterPhase {
				s.region.release(s)
			}
			afterPhase = nil
		}
		used := t.arenaStores()
		for _, s := range used {
			if !placed[s] {
				if placed[s] = true; !t.inherit(s) {
					s.offset = s.region.reserve(array.AlignUp(s.bytes))
				}
			}
		}
		for _, s := range used {
			if s.last != t {
				continue
			}
			if s.last = nil; s.owner >= 0 {
				s.region.release(s)
			} else {
				afterPhase = append(afterPhase, s)
			}
		}
	}

	for i := range regions {
		regions[i].base, bytes = bytes, bytes+regions[i].size
	}
	for _, s := range stores {
		s.offset += s.region.base
	}
	return bytes
}

// arenaStores returns the outermost store of each array that lives in the arena.
func (t *task) arenaStores() (stores []*store) {
	for _, r := range slices.Concat(t.in, t.out) {
		if r.store != nil {
			if root, _ := r.store.root(); root.place == inArena {
				stores = append(stores, root)
			}
		}
	}
	return stores
}

// inherit puts an elementwise task's output over an input that dies in the task,
// which is still in cache, and reports whether there was one.
func (t *task) inherit(out *store) bool {
	if !t.flat || t.out[0].store != out {
		return false
	}
	for _, r := range t.in {
		s := r.store
		if !r.whole() || s.last != t || s.owner < 0 || s.region != out.region || s.bytes != out.bytes || r.spec.DType != t.out[0].spec.DType {
			continue
		}
		// A single element of the same store would be overwritten before its last use.
		if !slices.ContainsFunc(t.in, func(other ref) bool { return other.store == s && !other.whole() }) {
			out.offset, s.last = s.offset, nil
			return true
		}
	}
	return false
}

// region is a best-fit allocator of offsets.
type region struct {
	base, size int
	gaps       []gap // in order, and never adjacent
}

type gap struct{ start, end int }

func (r *region) reserve(bytes int) (offset int) {
	best := -1
	for i, g := range r.gaps {
		if room := g.end - g.start; room >= bytes && (best < 0 || room < r.gaps[best].end-r.gaps[best].start) {
			best = i
		}
	}
	if best < 0 { // grow, into the gap at the end if there is one
		if best = len(r.gaps) - 1; best < 0 || r.gaps[best].end != r.size {
			best, r.gaps = best+1, append(r.gaps, gap{r.size, r.size})
		}
		r.size = r.gaps[best].start + bytes
		r.gaps[best].end = r.size
	}
	offset = r.gaps[best].start
	if r.gaps[best].start += bytes; r.gaps[best].start == r.gaps[best].end {
		r.gaps = slices.Delete(r.gaps, best, best+1)
	}
	return offset
}

func (r *region) release(s *store) {
	g := gap{s.offset, s.offset + array.AlignUp(s.bytes)}
	if g.start == g.end {
		return
	}
	i, _ := slices.BinarySearchFunc(r.gaps, g, func(a, b gap) int { return a.start - b.start })
	j := i
	if j < len(r.gaps) && r.gaps[j].start == g.end {
		g.end, j = r.gaps[j].end, j+1
	}
	if i > 0 && r.gaps[i-1].end == g.start {
		g.start, i = r.gaps[i-1].start, i-1
	}
	r.gaps = slices.Replace(r.gaps, i, j, g)
}
