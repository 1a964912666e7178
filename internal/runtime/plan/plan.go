// Package plan compiles a graph for the workers of a mesh, and runs the result.
//
// A plan is a few phases. In each, every worker runs its own list of instructions,
// and needs nothing that another writes in that phase; workers meet only between
// phases, where the caller also talks to other tasks. A training step has three:
// forward and backward on each device's rows, the sums over devices, and the update.
// The last phase alone writes variables and cannot fail, so a step that fails or is
// cancelled before it changes nothing.
//
// Compile goes through lower.go (nodes to tasks on leaves, each in the earliest phase
// that its inputs allow), network.go (tasks' collectives), commit.go (outputs and
// variables) and memory.go (a slot for every intermediate). run.go executes.
package plan

import (
	"cmp"
	"slices"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/graph"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/mesh"
	"github.com/pdev/pdev/internal/runtime/op"
)

// Plan is a compiled graph. It is immutable; what changes in a run is in an Arena.
type Plan struct {
	Outputs []layout.Value // their types

	phases     []phase // the last commits
	slots      []slot
	ports      [][]int // the slots in each leaf of the caller's values
	arenaBytes int
	threads    int
	requests   int
	parallel   bool // some phase is worth the workers
	hasGuests  bool // some op is a user's
}

type phase struct {
	exchanges []instruction // with other tasks, by the caller, before the workers start
	threads   [][]instruction
	parallel  bool
}

// instruction is one Eval, on consecutive slots.
type instruction struct {
	op             op.Op
	name           string
	site           op.Site
	in, out, end   int
	lo, hi         int
	device, offset int
	zeroOutputs    bool
	exchange       *exchange
}

// slot says where an instruction finds one array.
type slot struct {
	spec     array.Spec
	place    place
	offset   int // in bytes
	constant []byte
}

// Compile returns the plan of g for the runner's devices.
func Compile(g *graph.Graph, r *mesh.Runner) (*Plan, error) {
	g, err := graph.Optimize(g, r)
	if err != nil {
		return nil, err
	}
	l := newLowering(g, r.Mesh)
	for _, n := range g.Nodes {
		if err := l.lower(n); err != nil {
			return nil, err
		}
	}
	l.commit(g)
	slices.SortStableFunc(l.tasks, func(a, b *task) int {
		return cmp.Or(cmp.Compare(a.phase, b.phase), cmp.Compare(min(a.thread, 0), min(b.thread, 0)))
	})
	p := &Plan{threads: l.threads, requests: l.requests, ports: make([][]int, l.ports), arenaBytes: assignMemory(l.tasks, l.threads)}
	bytes := p.arenaBytes
	for _, v := range g.Outputs {
		p.Outputs, bytes = append(p.Outputs, v.Content.Type()), bytes+v.Content.LocalBytes()
	}
	if err := array.CheckMemory(bytes, "the function"); err != nil {
		return nil, err
	}
	p.emit(l)
	return p, nil
}

// emit turns the tasks, which are in order, into instructions.
func (p *Plan) emit(l *lowering) {
	p.phases = make([]phase, len(l.load))
	for _, t := range l.tasks {
		ph := &p.phases[t.phase]
		ins := instruction{name: t.name, op: t.op, site: t.site, device: t.device, offset: t.offset, exchange: t.exchange}
		ins.in, ins.out = p.addSlots(t.in), p.addSlots(t.out)
		ins.end = len(p.slots)
		if t.thread == host {
			ph.exchanges = append(ph.exchanges, ins)
			continue
		}
		_, builtin := op.TraitsOf(t.op)
		ins.zeroOutputs, p.hasGuests = !builtin, p.hasGuests || !builtin
		for part := range t.parts {
			thread := (t.thread + part) % l.threads
			for len(ph.threads) <= thread {
				ph.threads = append(ph.threads, nil)
			}
			ins.lo, ins.hi = t.work.Share(part, t.parts)
			ph.threads[thread] = append(ph.threads[thread], ins)
		}
	}
	for i, load := range l.load {
		total := 0
		for _, cost := range load {
			total += cost
		}
		p.phases[i].parallel = total-slices.Max(load) >= op.WorthACore/2
		p.parallel = p.parallel || p.phases[i].parallel
	}
}

func (p *Plan) addSlots(refs []ref) (first int) {
	first = len(p.slots)
	for _, r := range refs {
		s := slot{spec: r.spec}
		if r.store != nil {
			root, offset := r.store.root()
			s.place, s.offset, s.constant = root.place, root.offset+offset+r.offset, root.constant
			if root.place == inPort {
				p.ports[root.port] = append(p.ports[root.port], len(p.slots))
			}
		}
		p.slots = append(p.slots, s)
	}
	return first
}
