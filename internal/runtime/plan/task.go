package plan

import (
	"slices"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/op"
)

// place is the kind of memory that holds a store.
type place uint8

const (
	nowhere place = iota // only the shape is used
	inArena
	inPort // a leaf of an input, a variable or an output, which each run supplies
	inConstant
)

// Threads that are not one worker.
const (
	host    = -1 // the caller, between phases
	several = -2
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

	writer *task // nil unless one task writes all of it
	phase  int   // in which it is written
	thread int   // that writes it
	reads  int

	// Set by assignMemory.
	offset int
	owner  int
	last   *task
	region *region
}

func (s *store) root() (root *store, offset int) {
	for ; s.parent != nil; s = s.parent {
		offset += s.inParent
	}
	return s, offset
}

// readyFor returns the first phase in which a thread may read the store.
func (s *store) readyFor(thread int) int {
	if s.thread == host || s.thread == thread && thread >= 0 {
		return s.phase
	}
	return s.phase + 1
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

// task is an op on one leaf, or an exchange with other tasks.
type task struct {
	op             op.Op
	name           string
	site           op.Site
	in, out        []ref
	device, offset int
	flat           bool // any input of the output's size may be overwritten
	exchange       *exchange

	work  op.Work
	parts int // run by threads thread, thread+1, ...
	phase int
	// thread is that of the first part.
	thread int
}

// soleThread returns the one thread that runs the task, or several.
func (t *task) soleThread() int {
	if t.parts > 1 {
		return several
	}
	return t.thread
}

func newTask(o op.Op, site op.Site, in, out []ref) *task {
	t := &task{op: o, name: o.Name(), site: site, in: in, out: out, device: -1, parts: 1}
	t.work = op.WorkOf(o, specsOf(in), specsOf(out))
	if _, builtin := op.TraitsOf(o); !builtin {
		t.work.Cost = max(t.work.Cost, op.WorthACore) // its cost is unknown
	}
	if host, ok := o.(op.Host); ok {
		e := host.Epilogue()
		for i, has := range []bool{e.Bias, e.Add, e.Relu, e.Mask} {
			if has {
				t.name += [...]string{"+Bias", "+Add", "+Relu", "+ReluGrad"}[i]
			}
		}
	}
	return t
}

// earliest returns the first phase in which a thread has all of the task's inputs.
func (t *task) earliest(thread int) (phase int) {
	for _, r := range t.in {
		if r.store != nil {
			phase = max(phase, r.store.readyFor(thread))
		}
	}
	return phase
}

// onThread schedules a task that belongs to one device. Those keep the program's
// order, which is what bounds the memory in use.
func (l *lowering) onThread(t *task, thread int) {
	t.thread, t.phase = thread, max(l.floor, t.earliest(thread))
	l.floor = t.phase
	l.add(t)
}

// anywhere schedules shared work, from the given phase on: split if it is large,
// else beside its input if that saves a phase, else on the idlest thread.
func (l *lowering) anywhere(t *task, from int) {
	t.parts, t.phase = t.work.Parts(l.threads), max(from, t.earliest(several))
	for _, r := range t.in {
		if r.store != nil && t.parts == 1 && r.store.thread >= 0 {
			if phase := max(from, t.earliest(r.store.thread)); phase < t.phase {
				t.thread, t.phase = r.store.thread, phase
				l.add(t)
				return
			}
		}
	}
	if t.thread = 0; t.parts < l.threads { // equal splits keep a slice on one core
		load := l.loadOf(t.phase)
		t.thread = slices.Index(load, slices.Min(load))
	}
	l.add(t)
}

func (l *lowering) loadOf(phase int) []int {
	for len(l.load) <= phase {
		l.load = append(l.load, make([]int, l.threads))
	}
	return l.load[phase]
}

// charge adds a task's cost, times sign, to its threads.
func (l *lowering) charge(t *task, sign int) {
	const dispatch = 200 // what any instruction costs
	load := l.loadOf(t.phase)
	for part := 0; part < t.parts && t.thread != host; part++ {
		load[(t.thread+part)%l.threads] += sign * (t.work.Cost/t.parts + dispatch)
	}
}

func (l *lowering) add(t *task) {
	l.charge(t, 1)
	for _, r := range t.in {
		if r.store != nil {
			r.store.reads++
		}
	}
	for _, r := range t.out {
		r.store.writer, r.store.phase, r.store.thread = t, t.phase, t.soleThread()
	}
	l.tasks = append(l.tasks, t)
}

// copyOf returns an unscheduled task that copies r to a new store.
func copyOf(r ref) *task {
	t := newTask(copyOp{}, nil, []ref{r}, []ref{newRef(r.spec)})
	t.flat = true
	return t
}

// join returns the refs laid end to end, as one array of the given spec. Where it
// can, it has their writers put them there; otherwise it copies.
func (l *lowering) join(refs []ref, spec array.Spec) ref {
	joined := newRef(spec)
	if root, offset, ok := adjacent(refs); ok {
		joined.store.parent, joined.store.inParent = root, offset
	}
	at := 0
	joined.store.thread = host
	for _, r := range refs {
		if joined.store.parent == nil {
			if !r.whole() {
				t := copyOf(r)
				l.anywhere(t, 0)
				r = t.out[0]
			}
			r.store.parent, r.store.inParent = joined.store, at
			at += r.store.bytes
		}
		r.store.reads++
		joined.store.phase = max(joined.store.phase, r.store.readyFor(several))
	}
	return joined
}

// adjacent reports whether the refs already lie end to end in one store.
func adjacent(refs []ref) (root *store, start int, ok bool) {
	next := 0
	for i, r := range refs {
		within, offset := r.store.root()
		if offset += r.offset; i == 0 {
			root, start = within, offset
		} else if within != root || offset != next {
			return nil, 0, false
		}
		next = offset + array.ByteSize(r.spec)
	}
	return root, start, true
}
