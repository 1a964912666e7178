// Package plan compiles a graph for the workers of a mesh, and runs the result.
//
// A plan is a list of phases. In each, every worker runs its own instructions, and needs
// nothing that another writes in that phase; workers meet only between phases, where the
// caller also talks to other tasks. The last phase alone writes variables and cannot fail,
// so a step that fails or is cancelled before it changes nothing.
//
// Compile goes through lower.go (a job for each op on each leaf), schedule.go (its phase,
// and each thread's share), network.go (collectives between tasks), commit.go (outputs and
// variables), memory.go (a place for every intermediate) and tile.go (the order in which a
// thread takes its rows). run.go executes.
package plan

import (
	"cmp"
	"math"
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
	// ArenaBytes is the memory that a run needs for its intermediates.
	ArenaBytes int
	// HasUserOps: some op is a user's, which may wait or call the library.
	HasUserOps bool
	// Prologue, if set, computes the Invariants from the same inputs and states. A run takes them
	// as further inputs.
	Prologue   *Plan
	Invariants []graph.Invariant

	phases   []phase // the last commits
	slots    []slot
	ports    [][]int // the slots in each leaf of the caller's values
	threads  int
	requests int
	programs int
	parallel bool // some phase is worth the workers
	cost     int
	alone    *Plan // the same for one thread, if the plan is short
}

type phase struct {
	first    []instruction // the caller's, before the workers start
	threads  [][]instruction
	parallel bool
}

// instruction is one Eval, on consecutive slots.
type instruction struct {
	mesh.Call
	name         string
	site         op.Site
	in, out, end int
	lo, hi       int
	order        int32 // of its job, so that the first of several failures is reported
	zeroOutputs  bool
	exchange     *exchange
}

// slot says where an instruction finds one array.
type slot struct {
	spec     array.Spec
	place    place
	offset   int // in bytes
	constant []byte
}

// Compile returns the plan of g for the runner's devices, after the rewrites of the table. Names
// has an entry for each input and then each state, which is empty unless the value usually
// stays the same from run to run.
func Compile(g *graph.Graph, r *mesh.Runner, rules []graph.Rule, names []string) (*Plan, error) {
	optimized, err := graph.Optimize(g, r, rules)
	if err != nil {
		return nil, err
	}
	before, invariants := graph.TakeInvariants(optimized, names)
	graph.FuseChains(optimized)
	p, err := build(optimized, g.Outputs, r, r.Mesh.Threads())
	if err == nil && p.threads > 1 && p.cost <= costliestPaced && !p.HasUserOps && r.Cluster() == nil {
		if p.alone, err = build(optimized, g.Outputs, r, 1); err == nil {
			p.ArenaBytes = max(p.ArenaBytes, p.alone.ArenaBytes)
		}
	}
	if err == nil && before != nil {
		graph.FuseChains(before)
		p.Invariants = invariants
		p.Prologue, err = build(before, slices.Clone(before.Outputs), r, r.Mesh.Threads())
	}
	return p, err
}

// build returns the plan of an optimized graph for so many threads. Its outputs store the given ones.
func build(g *graph.Graph, outputs []*graph.Value, r *mesh.Runner, threads int) (*Plan, error) {
	l := newLowering(g, r.Mesh, threads)
	for _, n := range g.Nodes {
		if err := l.lower(n); err != nil {
			return nil, err
		}
	}
	// The mark keeps the last phase, even if it is empty, through what follows.
	l.add(&job{Call: mesh.Call{Op: mark{}}, phase: l.commit(g), shares: []share{{}}})
	slices.SortStableFunc(l.jobs, func(a, b *job) int {
		return cmp.Or(cmp.Compare(a.phase, b.phase), cmp.Compare(min(a.shares[0].thread, 0), min(b.shares[0].thread, 0)))
	})
	p := &Plan{threads: threads, requests: l.requests, ports: make([][]int, l.ports), ArenaBytes: assignMemory(l.jobs, threads)}
	p.phases = make([]phase, l.jobs[len(l.jobs)-1].phase+1)
	p.emit(l.jobs[:len(l.jobs)-1], cmp.Or(r.TileBytes, defaultTileBytes))
	bytes := p.ArenaBytes
	for _, v := range outputs {
		p.Outputs, bytes = append(p.Outputs, v.Content.Type()), bytes+v.Content.LocalBytes()
	}
	return p, array.CheckMemory(bytes, "the function")
}

// emit turns the jobs, which are in order, into instructions.
func (p *Plan) emit(jobs []*job, tileBytes int) {
	loads, steps := make([]int, len(p.phases)*p.threads), make([][]*step, p.threads)
	for order, j := range jobs {
		ph := &p.phases[j.phase]
		ins := instruction{Call: j.Call, name: j.name, site: j.site, order: int32(order), exchange: j.exchange}
		if j.Op != nil {
			_, builtin := op.TraitsOf(j.Op)
			ins.zeroOutputs, p.HasUserOps = !builtin, p.HasUserOps || !builtin
		}
		for k, s := range j.shares {
			if k == 0 || len(s.in) > 0 && &s.in[0] != &j.shares[k-1].in[0] {
				ins.in, ins.out = p.addSlots(s.in), p.addSlots(j.out)
				ins.end = len(p.slots)
			}
			if ins.lo, ins.hi = s.lo, s.hi; j.onCaller() {
				ph.first = append(ph.first, ins)
				continue
			}
			steps[s.thread] = append(steps[s.thread], &step{instruction: ins, job: j, share: s})
			loads[j.phase*p.threads+s.thread] += j.costOf(s)
		}
		if order == len(jobs)-1 || jobs[order+1].phase != j.phase {
			if j.phase == len(p.phases)-1 { // where a variable's two ports may be one memory
				tileBytes = math.MaxInt
			}
			ph.take(steps, tileBytes)
		}
		if j.exchange != nil && j.exchange.kind == runProgram {
			j.exchange.request, p.programs = p.programs, p.programs+1
			p.parallel, p.HasUserOps = true, p.HasUserOps || j.Op.(mesh.Program).HasUserOps()
		}
	}
	for i := range p.phases {
		total, load := 0, loads[i*p.threads:][:p.threads]
		for _, cost := range load {
			total += cost
		}
		p.cost += total
		p.phases[i].parallel = total-slices.Max(load) >= op.WorthACore/2
		p.parallel = p.parallel || p.phases[i].parallel
	}
}

// take gives the phase each thread's steps, and empties their lists.
func (ph *phase) take(steps [][]*step, tileBytes int) {
	for thread, list := range steps {
		if len(list) > 0 {
			ph.threads = append(ph.threads, make([][]instruction, thread+1-len(ph.threads))...)
			ph.threads[thread], steps[thread] = interleave(list, tileBytes), list[:0]
		}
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
