package plan

import (
	"slices"
	"sync"

	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/graph"
	"github.com/pdev/pdev/internal/runtime/mesh"
)

// This file has the collectives on values whose rows are divided over the tasks. They work where the values
// lie, so a bucket is only a list, and they travel while the devices go on.

const (
	// gatherBytes is the size of a bucket of weights. The next one travels while this one is used.
	gatherBytes = 4 << 20
	// scatteredBytes bounds the whole gradients that are kept for the network, apart from the newest bucket.
	scatteredBytes = 16 << 20
)

// transfer is the values that cross the network in one reduce-scatter or gather.
type transfer struct {
	values  []*graph.Value // the results
	sources []ref
	bytes   int // of the wholes
	start   *job
	done    bool
}

// arrival is some whole states, whose rows from other tasks are gathered together after the commit. The next
// run waits for them at their first use.
type arrival struct {
	states  []int
	wholes  []ref
	bytes   int
	awaited bool
}

// division is the part of a lowering that moves divided values.
type division struct {
	moving     map[*graph.Value]*transfer
	scatter    *transfer   // the open bucket
	scattering []*transfer // those that have set off, and have not been awaited
	gathers    []*transfer // all of the graph's, in order
	arrivals   []*arrival
	arrivalOf  map[*graph.Value]*arrival
}

// planGathers puts the gathers in buckets, in the order of their use.
func (l *lowering) planGathers(g *graph.Graph) {
	l.moving, l.arrivalOf = map[*graph.Value]*transfer{}, map[*graph.Value]*arrival{}
	gathered := map[*graph.Value]int{}
	for i, state := range g.States {
		if state.Gathered() {
			gathered[state.Before] = i
		}
	}
	arrives := func(v *graph.Value) {
		state, ok := gathered[v]
		if !ok || l.arrivalOf[v] != nil {
			return
		}
		// A large weight starts a new bucket, so that the layers before it do not wait for it.
		if n := len(l.arrivals); n == 0 || l.arrivals[n-1].bytes+v.Content.LocalBytes() > bucketBytes {
			l.arrivals = append(l.arrivals, new(arrival))
		}
		a := l.arrivals[len(l.arrivals)-1]
		a.states, a.wholes = append(a.states, state), append(a.wholes, l.leaves[v][0])
		a.bytes, l.arrivalOf[v] = a.bytes+v.Content.LocalBytes(), a
	}
	for _, n := range g.Nodes {
		for _, v := range n.In {
			arrives(v)
		}
		if _, ok := n.Op.(graph.GatherRows); !ok {
			continue
		}
		if count := len(l.gathers); count == 0 || l.gathers[count-1].bytes >= gatherBytes {
			l.gathers = append(l.gathers, new(transfer))
		}
		t := l.gathers[len(l.gathers)-1]
		t.values, t.sources = append(t.values, n.Out[0]), append(t.sources, l.leaves[n.In[0]][l.mesh.Cluster.Task()])
		t.bytes, l.moving[n.Out[0]] = t.bytes+n.Out[0].Content.LocalBytes(), t
	}
	for _, state := range g.States {
		arrives(state.Before)
	}
}

// gather makes a weight readable, and sends for the next bucket.
func (l *lowering) gather(v *graph.Value) {
	if t := l.moving[v]; !t.done {
		l.start(t, "StartAllGather", startGather)
		l.finish(t)
		if l.gathers = l.gathers[1:]; len(l.gathers) > 0 {
			l.start(l.gathers[0], "StartAllGather", startGather)
		}
	}
}

// reduceScatter has this task's term, which is whole, summed into the tasks' parts of v.
func (l *lowering) reduceScatter(v *graph.Value, term ref) {
	if l.scatter == nil {
		l.scatter = new(transfer)
	}
	t := l.scatter
	t.values, t.sources, l.moving[v] = append(t.values, v), append(t.sources, term), t
	if t.bytes += array.ByteSize(term.spec); t.bytes < bucketBytes {
		return
	}
	// The older gradients are waited for first, so that this one's part can have their memory.
	older := 0
	for _, earlier := range slices.Backward(l.scattering) {
		if older += earlier.bytes; older > scatteredBytes {
			l.finish(earlier)
		}
	}
	l.scattering = slices.DeleteFunc(l.scattering, func(t *transfer) bool { return t.done })
	l.sendScatter()
	l.floor = max(l.floor, t.start.phase)
}

func (l *lowering) sendScatter() {
	if t := l.scatter; t != nil {
		l.scatter, l.scattering = nil, append(l.scattering, t)
		l.start(t, "StartReduceScatter", startScatter)
	}
}

func (l *lowering) start(t *transfer, name string, kind exchangeKind) {
	if t.start != nil {
		return
	}
	t.start = &job{name: name, in: t.sources}
	for _, v := range t.values {
		l.leaves[v] = refsFor(&v.Content, func(int) *store { return &store{place: inArena} })
		t.start.out = append(t.start.out, l.leaves[v][min(l.mesh.Cluster.Task(), len(l.leaves[v])-1)])
	}
	l.issued = max(l.issued, l.floor) // or its memory would be taken long before it is needed
	l.issue(t.start, exchange{kind: kind, request: l.requests})
	l.requests++
}

// finish makes a transfer's values readable. What follows in the program waits too, since it may need the memory.
func (l *lowering) finish(t *transfer) {
	if t.done {
		return
	}
	if t.start == nil {
		l.send() // the small sums need not wait for this one
		l.sendScatter()
	}
	// It lists all buffers, to keep them from being reused while MPI has them.
	wait := &job{name: "Await" + t.start.name[len("Start"):], in: slices.Concat(t.start.in, t.start.out)}
	l.waitOnCaller(wait, exchange{kind: awaitRequest, request: t.start.exchange.request}, t.start.phase, t.start.out)
	t.done = true
}

// awaitArrival comes before the first use of a state whose last update may still be on its way.
func (l *lowering) awaitArrival(a *arrival) {
	if !a.awaited {
		a.awaited = true
		l.waitOnCaller(&job{name: "AwaitAllGather"}, exchange{kind: awaitStates, states: a.states}, 0, a.wholes)
	}
}

func (l *lowering) waitOnCaller(wait *job, e exchange, from int, results []ref) {
	wait.exchange, wait.phase = &e, max(from, l.floor+1)
	wait.shares = wait.onLane(caller)
	l.add(wait)
	l.floor, l.ahead = wait.phase, 0
	for _, r := range results {
		r.store.phase = wait.phase
	}
}

// ownRows returns this task's rows of a whole state, given its part of the next value.
func (l *lowering) ownRows(whole, part ref) ref {
	cluster, shape := l.mesh.Cluster, whole.spec.Shape
	return whole.view(collective.FirstRow(cluster.Task(), cluster.Tasks(), shape[0])*array.Size(shape[1:]), part.spec)
}

// addGathers adds the instructions that follow the commit. They work in the ports of the states' next values.
func (s *Schedule) addGathers(l *lowering) {
	for _, a := range l.arrivals {
		j := &job{name: "StartAllGather", exchange: &exchange{kind: startGather, states: a.states}}
		for _, state := range a.states {
			j.in, j.out = append(j.in, l.updated[state].part), append(j.out, l.updated[state].whole)
		}
		s.afterCommit = append(s.afterCommit, len(s.instructions))
		s.addInstruction(j, j.in, true)
	}
}

// Gathers reports whether the plan computes only this task's rows of a whole state. See [Frame.Arriving].
func (p *Plan) Gathers(state int) bool { return p.graph.States[state].Gathered() }

// startGathers follows the commit.
func (f *Frame) startGathers(r *mesh.Runner) {
	for _, item := range f.schedule.afterCommit {
		ins := &f.schedule.instructions[item]
		wait := sync.OnceValue(f.startTransfer(r, ins))
		for _, state := range ins.exchange.states {
			f.Arriving[state] = wait
		}
	}
}

func (f *Frame) startTransfer(r *mesh.Runner, ins *instruction) (wait func() error) {
	wholes, parts, start := f.arrays[ins.in:ins.out], f.arrays[ins.out:ins.end], r.Cluster().StartReduceScatter
	if ins.exchange.kind == startGather {
		wholes, parts, start = parts, wholes, r.Cluster().StartGather
	}
	arrays := make([]collective.Divided, len(wholes))
	for i, whole := range wholes {
		arrays[i] = collective.Divided{Whole: mesh.Elements(whole), Part: mesh.Elements(parts[i]), Rows: whole.Shape[0]}
	}
	return start(arrays)
}

func (f *Frame) awaitStates(states []int) error {
	for _, state := range states {
		if wait := f.Arriving[state]; wait != nil {
			if err := wait(); err != nil {
				return err
			}
		}
	}
	return nil
}
