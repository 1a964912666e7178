package plan

import (
	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/graph"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/mesh"
	"github.com/pdev/pdev/internal/runtime/op"
)

// lowering is a plan being built.
type lowering struct {
	mesh    *mesh.Mesh
	threads int
	leaves  map[*graph.Value][]ref
	tasks   []*task
	load    [][]int // the cost on each thread in each phase
	floor   int     // the phase that the devices' own work has reached
	ports   int
	network
}

func newLowering(g *graph.Graph, m *mesh.Mesh) *lowering {
	l := &lowering{mesh: m, threads: m.Threads(), leaves: map[*graph.Value][]ref{}}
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
			return &store{place: inConstant, thread: host, constant: array.Bytes(*v.Content.Leaf(leaf))}
		})
	}
	return l
}

// refsFor returns a ref for each leaf of v, with a store for those of this task.
func refsFor(v *layout.Value, newStore func(leaf int) *store) []ref {
	refs := make([]ref, v.Leaves())
	for leaf := range refs {
		if refs[leaf].spec = v.Leaf(leaf).Spec; newStore != nil && v.Layout().Here(leaf) {
			refs[leaf].store = newStore(leaf)
			refs[leaf].store.bytes = array.ByteSize(refs[leaf].spec)
		}
	}
	return refs
}

func (l *lowering) newPorts(v *layout.Value) []ref {
	first := l.ports
	l.ports += v.Leaves()
	return refsFor(v, func(leaf int) *store { return &store{place: inPort, thread: host, port: first + leaf} })
}

// read returns a value's leaves, once they have arrived from the other tasks.
func (l *lowering) read(v *graph.Value) []ref {
	if b := l.inFlight[v]; b != nil {
		l.await(b)
	}
	return l.leaves[v]
}

func (l *lowering) lower(n *graph.Node) error {
	for _, v := range n.Out {
		for leaf := range v.Content.Leaves() {
			if err := array.CheckKnown(v.Content.Leaf(leaf).Spec); err != nil {
				return &op.Error{Op: n.Op.Name(), Inputs: layout.Specs(n.Operands()), Site: n.Site, Cause: err}
			}
		}
	}
	switch o := n.Op.(type) {
	case layout.Router:
		routes, err := o.Route(n.Operands())
		for i, route := range routes {
			l.leaves[n.Out[i]] = l.follow(route, n.In)
		}
		return err
	case layout.Reducer:
		l.reduce(n, o.Reduction(), mesh.Fold{Op: o.Reduction()}, here(l.read(n.In[0])))
	case graph.JoinedSum:
		in := make([]ref, len(n.In))
		for i, v := range n.In {
			parts, rows := here(l.read(v)), 0
			for _, part := range parts {
				rows += part.spec.Shape[0]
			}
			in[i] = l.join(parts, array.Spec{DType: v.Content.DType, Shape: array.WithDim(v.Content.Shape, 0, rows)})
		}
		l.reduce(n, collective.Sum, o.Op, in)
	default:
		l.fanOut(n)
	}
	return nil
}

// here returns the refs of this task.
func here(refs []ref) (local []ref) {
	for _, r := range refs {
		if r.store != nil {
			local = append(local, r)
		}
	}
	return local
}

// reduce computes this task's share of a reduction with o, and adds the others'.
func (l *lowering) reduce(n *graph.Node, how collective.Op, o op.Op, in []ref) {
	out, t := l.apply(o, n.Site, in, []array.Spec{n.Out[0].Content.Spec})
	if t != nil {
		l.anywhere(t, 0)
	}
	if l.leaves[n.Out[0]] = out; l.mesh.Cluster != nil {
		l.enqueue(n.Out[0], how)
	}
}

// apply returns an op's outputs, and the unscheduled task for them unless they are views.
func (l *lowering) apply(o op.Op, site op.Site, in []ref, specs []array.Spec) (out []ref, t *task) {
	viewer, views := o.(op.Viewer)
	inSpecs := specsOf(in)
	for k, spec := range specs {
		var input, offset int
		if views {
			input, offset, views = viewer.View(inSpecs, specs, k)
		}
		if views {
			out = append(out, in[input].view(offset, spec))
		} else {
			out = append(out, newRef(spec))
		}
	}
	if views {
		return out, nil
	}
	return out, newTask(o, site, in, out)
}

// fanOut lowers an ordinary op, leaf by leaf.
func (l *lowering) fanOut(n *graph.Node) {
	where, traits, flat := n.Layout(), n.Traits(), graph.IsFlat(n)
	operands := make([][]ref, len(n.In))
	for i, v := range n.In {
		route, _ := layout.SpreadRoute(&v.Content, i, where) // the tracer has checked
		if traits.ReadsData(i) {
			operands[i] = l.follow(route, n.In)
		} else {
			shapes := route.Type()
			operands[i] = refsFor(&shapes, nil)
		}
	}
	for _, v := range n.Out {
		l.leaves[v] = refsFor(&v.Content, nil)
	}
	offset := 0
	for leaf := range where.Leaves() {
		if where.Here(leaf) {
			in := make([]ref, len(operands))
			for i := range in {
				in[i] = operands[i][leaf]
			}
			out, t := l.apply(n.Op, n.Site, in, graph.LeafSpecs(n.Out, leaf))
			for k, v := range n.Out {
				l.leaves[v][leaf] = out[k]
			}
			if t != nil {
				t.flat, t.offset = flat, offset
				l.schedule(t, where, leaf, 0)
			}
		}
		if len(n.Out) > 0 {
			offset += n.Out[0].Content.Leaf(leaf).Size()
		}
	}
}

// schedule puts a task where a leaf lives, from the given phase on.
func (l *lowering) schedule(t *task, where *layout.Layout, leaf, from int) {
	if where == nil || l.mesh == nil || where.Topology != l.mesh.Topology {
		l.anywhere(t, from)
		return
	}
	l.floor, t.device = max(l.floor, from), where.Device(leaf)
	l.onThread(t, l.mesh.Thread(t.device))
}

// follow returns the leaves of a route, which are views of its inputs' leaves.
func (l *lowering) follow(route layout.Route, in []*graph.Value) []ref {
	leaves := make([]ref, len(route.Leaves))
	received := map[[2]int]ref{}
	for k, source := range route.Leaves {
		leaves[k].spec = source.Spec
		if source.Input < 0 {
			continue
		}
		from := in[source.Input]
		leaf := l.read(from)[source.Leaf]
		if sender := layout.Sender(from.Content.Layout(), source.Leaf, route.Layout, k); sender >= 0 {
			key := [2]int{source.Input, source.Leaf}
			if _, ok := received[key]; !ok {
				received[key] = l.broadcast(leaf, sender)
			}
			leaf = received[key]
		}
		if route.Layout.Here(k) {
			leaves[k] = leaf.view(source.Offset, source.Spec)
		}
	}
	return leaves
}
