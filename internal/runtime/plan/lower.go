package plan

import (
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/graph"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/mesh"
	"github.com/pdev/pdev/internal/runtime/op"
	"github.com/pdev/pdev/internal/runtime/split"
)

// lowering is a plan being built. It is the mesh.Backend that writes jobs.
type lowering struct {
	mesh   *mesh.Mesh
	lanes  int
	leaves map[*graph.Value][]ref
	ports  int
	node   *graph.Node // being lowered
	flat   bool        // whether that is graph.IsFlat

	jobs     []*job
	added    int // how many there have been
	repeated map[repetition]*job
	load     [][]int                           // the cost on each lane in each phase
	floor    int                               // the phase that the program has reached
	ahead    int                               // the bytes of the jobs beyond it
	updated  map[int]struct{ whole, part ref } // the port of each gathered state, and this task's rows in it
	network
	division
}

func newLowering(g *graph.Graph, m *mesh.Mesh, lanes int) *lowering {
	l := &lowering{mesh: m, lanes: lanes, leaves: map[*graph.Value][]ref{}, repeated: map[repetition]*job{}}
	l.inFlight = map[*graph.Value]*bucket{}
	// Ports are numbered in the order in which Run binds them.
	for _, v := range g.Inputs {
		l.leaves[v] = l.newPorts(&v.Content)
	}
	for _, state := range g.States {
		l.leaves[state.Before] = l.newPorts(&state.Before.Content)
	}
	for _, v := range g.Constants {
		l.leaves[v] = refsFor(&v.Content, func(leaf int) *store {
			return &store{place: inConstant, constant: array.Bytes(*v.Content.Leaf(leaf))}
		})
	}
	l.planGathers(g)
	return l
}

// refsFor returns a ref for each leaf of v, with a store for those of this task.
func refsFor(v *layout.Value, newStore func(leaf int) *store) []ref {
	refs := make([]ref, v.Leaves())
	for leaf := range refs {
		refs[leaf].spec = v.Leaf(leaf).Spec
		if v.Layout().Here(leaf) {
			refs[leaf].store = newStore(leaf)
			refs[leaf].store.bytes = array.ByteSize(refs[leaf].spec)
		}
	}
	return refs
}

func (l *lowering) newPorts(v *layout.Value) []ref {
	first := l.ports
	l.ports += v.Leaves()
	return refsFor(v, func(leaf int) *store { return &store{place: inPort, port: first + leaf} })
}

// read returns a value's leaves, once they have arrived from the other tasks.
func (l *lowering) read(v *graph.Value) []ref {
	if b := l.inFlight[v]; b != nil {
		l.await(b)
	}
	if t := l.moving[v]; t != nil {
		l.finish(t)
	}
	if a := l.arrivalOf[v]; a != nil {
		l.awaitArrival(a)
	}
	return l.leaves[v]
}

func (l *lowering) lower(n *graph.Node) error {
	out := make([]*layout.Value, len(n.Out))
	for k, v := range n.Out {
		for leaf := range v.Content.Leaves() {
			if err := array.CheckKnown(v.Content.Leaf(leaf).Spec); err != nil {
				return &op.Error{Op: n.Op.Name(), Inputs: layout.Specs(n.Operands()), Site: n.Site, Cause: err}
			}
		}
		out[k] = &v.Content
	}
	_, scatters := n.Op.(graph.ReduceScatter)
	switch n.Op.(type) {
	case mesh.Program:
		l.lowerProgram(n)
		return nil
	case graph.GatherRows:
		l.gather(n.Out[0])
		return nil
	case graph.ReduceScatter: // this task's own term is whole
		out[0] = new(layout.Shared(array.Array{Spec: n.In[0].Content.Spec}))
	}
	traits := n.Traits()
	in := make([]mesh.Operand[ref], len(n.In))
	for i, v := range n.In {
		in[i].Type = &v.Content
		if traits.ReadsData(i) {
			in[i].Leaves = l.read(v)
		}
	}
	l.node, l.flat = n, graph.IsFlat(n)
	if regroup, ok := n.Op.(layout.Regroup); ok && regroup.Label == split.Join {
		// It may be no more than a view, and a profile is to show it all the same.
		l.schedule(newJob(mesh.Call{Op: mark{split.Join}, Device: -1}, n.Site, nil, nil, false), 0)
	}
	leaves, err := mesh.Expand[ref](l, n.Op, in, out)
	if scatters {
		l.reduceScatter(n.Out[0], leaves[0][0])
		return err
	}
	for k, v := range n.Out {
		l.leaves[v] = leaves[k]
		if reducer, ok := n.Op.(layout.Reducer); ok && l.mesh.Cluster != nil {
			l.enqueue(v, reducer.Reduction())
		}
	}
	return err
}

// lowerProgram gives the caller a job with all leaves of the node's inputs and outputs.
func (l *lowering) lowerProgram(n *graph.Node) {
	j := &job{Call: mesh.Call{Op: n.Op, Device: -1}, name: n.Op.Name(), site: n.Site}
	for _, v := range n.In {
		j.in = append(j.in, l.read(v)...)
	}
	for _, v := range n.Out {
		l.leaves[v] = refsFor(&v.Content, func(int) *store { return &store{place: inArena} })
		j.out = append(j.out, l.leaves[v]...)
	}
	l.send()
	l.issued = max(l.issued, l.floor)
	l.issue(j, exchange{kind: runProgram})
	l.floor, l.ahead = j.phase, 0
}

func (*lowering) Spec(r ref) array.Spec                       { return r.spec }
func (*lowering) Absent(spec array.Spec) ref                  { return ref{spec: spec} }
func (*lowering) View(r ref, offset int, spec array.Spec) ref { return r.view(offset, spec) }
func (l *lowering) Join(refs []ref, spec array.Spec) ref      { return l.join(refs, spec) }

func (l *lowering) Eval(call mesh.Call, in []ref, specs []array.Spec) []ref {
	out := make([]ref, len(specs))
	for k, spec := range specs {
		out[k] = newRef(spec)
	}
	l.schedule(newJob(call, l.node.Site, in, out, l.flat), 0)
	return append([]ref(nil), out...)
}
