package plan

import "github.com/pdev/pdev/internal/runtime/array"

// place is the kind of memory that holds a store.
type place uint8

const (
	nowhere place = iota // only the shape is used
	inArena
	inPort // a leaf of an input, a variable or an output, which each run supplies
	inConstant
)

// store is one block of memory, which is written once.
type store struct {
	place    place
	bytes    int
	constant []byte
	port     int

	// A store that is joined with its neighbours is part of a parent.
	parent   *store
	inParent int

	writer *job    // nil unless one job writes all of it
	phase  int     // in which it is written
	pieces []piece // which lane writes what; none if it is complete when that phase starts
	reads  int

	offset int // in the arena
}

// piece is the bytes of a store that one lane touches.
type piece struct{ lane, lo, hi int }

func (p piece) overlaps(other piece) bool { return max(p.lo, other.lo) < min(p.hi, other.hi) }

func (s *store) root() (root *store, offset int) {
	for ; s.parent != nil; s = s.parent {
		offset += s.inParent
	}
	return s, offset
}

// readyForAll returns the first phase in which every lane may read all of the store.
func (s *store) readyForAll() int {
	if s.pieces == nil {
		return s.phase
	}
	return s.phase + 1
}

// readable reports whether a lane may read a piece in a phase, which is not before the store's.
func (s *store) readable(read piece, phase int) bool {
	for i := 0; phase == s.phase && i < len(s.pieces); i++ {
		if written := s.pieces[i]; written.lane != read.lane && written.overlaps(read) {
			return false
		}
	}
	return true
}

// ref is an array within a store. It has none if it is on another task, or unread.
type ref struct {
	store  *store
	offset int // in bytes
	spec   array.Spec
}

func (r ref) view(elements int, spec array.Spec) ref {
	return ref{r.store, r.offset + elements*spec.DType.Size(), spec}
}

// whole reports whether r is all of a store that can still be put anywhere.
func (r ref) whole() bool {
	return r.store != nil && r.store.place == inArena && r.store.parent == nil &&
		r.store.writer != nil && r.store.bytes == array.ByteSize(r.spec)
}

func newRef(spec array.Spec) ref {
	return ref{store: &store{place: inArena, bytes: array.ByteSize(spec)}, spec: spec}
}

func specsOf(refs []ref) []array.Spec {
	specs := make([]array.Spec, len(refs))
	for i, r := range refs {
		specs[i] = r.spec
	}
	return specs
}

// join returns the refs laid end to end, as one array of the given spec. Where it
// can, it has their writers put them there; otherwise it copies.
func (l *lowering) join(refs []ref, spec array.Spec) ref {
	joined := newRef(spec)
	if root, offset, ok := adjacent(refs); ok {
		joined.store.parent, joined.store.inParent = root, offset
	}
	at := 0
	for _, r := range refs {
		if joined.store.parent == nil {
			if !r.whole() {
				j := copyOf(r)
				l.schedule(j, 0)
				r = j.out[0]
			}
			r.store.parent, r.store.inParent = joined.store, at
			at += r.store.bytes
		}
		r.store.reads++
		joined.store.phase = max(joined.store.phase, r.store.readyForAll())
	}
	return joined
}

// adjacent reports whether the refs already lie end to end in one store.
func adjacent(refs []ref) (root *store, start int, ok bool) {
	next := 0
	for i, r := range refs {
		within, offset := r.store.root()
		offset += r.offset
		if i == 0 {
			root, start = within, offset
		} else if within != root || offset != next {
			return nil, 0, false
		}
		next = offset + array.ByteSize(r.spec)
	}
	return root, start, true
}
