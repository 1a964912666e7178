package translate

import (
	"maps"
	"slices"

	"github.com/pdev/pdev/internal/format/onnxfile"
	"github.com/pdev/pdev/internal/runtime/array"
)

// A plan has fixed shapes. Where a shape or a branch depends on what the graph computes, one plan must end
// before the next is traced. This file finds those places, and cuts the main graph into stages there.

// origin says what a value is computed from. It is 0 for one that needs the elements of the graph's inputs.
// A wrong origin costs only time, since a stage that cannot be traced runs op by op.
type origin uint8

const (
	fromShapes  origin = 1 << iota // and from small constants, and inputs of a few integers
	fromStorage                    // and from no input
)

type origins map[string]origin

// originsOf traces the origin of each of a graph's values, and marks the nodes that no plan can hold.
func originsOf(main *graph, inputs []*onnxfile.Value) origins {
	const fewIntegers = 16
	from := origins{}
	for _, v := range inputs {
		size := 1
		for _, dim := range v.Shape {
			size = min(size*min(max(dim.Size, 0), fewIntegers+1), fewIntegers+1)
		}
		if v.HasShape && size > 0 && size <= fewIntegers && !v.Type.DType().IsFloat() {
			from[v.Name] = fromShapes
		}
	}
	from.follow(main)
	return from
}

// follow adds the values of a graph, and reports whether one plan can hold all of it.
func (from origins) follow(g *graph) (onePlan bool) {
	onePlan = true
	for _, t := range g.stored {
		from[t.Name] = fromStorage
		if array.Size(t.Shape) <= smallKnown {
			from[t.Name] |= fromShapes
		}
	}
	for _, n := range g.nodes {
		all := fromShapes | fromStorage
		for i, name := range n.Inputs {
			switch role := n.role(i); {
			case name == "":
			case role == roleLike:
				all &= from[name] | fromShapes
			default:
				all &= from[name]
				n.direct = n.direct || role == roleSizing && from[name] == 0
				onePlan = onePlan && (role != roleShape || from[name] != 0)
			}
		}
		for _, body := range n.bodies {
			n.direct = !from.followBody(n, body) || n.direct
			for _, name := range body.outputs {
				all &= from[name] & fromShapes
			}
		}
		n.direct = n.direct || n.isRandom()
		if n.direct || n.Op == "Dropout" {
			all = 0
		}
		for _, name := range n.Outputs {
			from[name] = all
		}
		onePlan = onePlan && !n.direct
	}
	return onePlan
}

// followBody is follow for a graph within a node. What a Loop carries is taken to keep the origin that it starts with.
func (from origins) followBody(n *node, body *graph) (onePlan bool) {
	for i, name := range body.inputs {
		switch {
		case n.Op == "Loop" && i < 2:
			from[name] = fromShapes
		case n.Op == "Loop" && i < len(n.Inputs):
			from[name] = from[n.Inputs[i]] & fromShapes
		default:
			from[name] = 0
		}
	}
	return from.follow(body) && (n.Op != "Loop" || len(body.outputs) == 0 || from[body.outputs[0]] != 0)
}

// floats reports whether a node belongs to no one stage, and is applied in each that reads it. That keeps
// a transposed weight a constant of each plan, and a shape known.
func (from origins) floats(n *node) bool {
	return n.bodies == nil && len(n.Outputs) > 0 && from[n.Outputs[0]] != 0 &&
		!slices.ContainsFunc(n.reads, func(name string) bool { return from[name] == 0 })
}

// stage is a part of the main graph.
type stage struct {
	*graph
	direct   bool     // it runs op by op, and not as a plan
	last     bool     // its outputs are the graph's
	fed      []bool   // for each input, whether it is one of the graph's
	settings []bool   // for each input, whether its elements are needed while tracing
	spent    []string // the values that no later stage reads
}

// levels gives each node that does not float the earliest level that it can have. The nodes of an even
// level run op by op, and those of an odd one as a plan.
func (from origins) levels(g *graph) map[int][]*node {
	ready, levels := map[string]int{}, map[int][]*node{}
	for _, n := range g.nodes {
		level := 0
		for _, name := range n.reads {
			level = max(level, ready[name])
		}
		for i, name := range n.Inputs {
			if name != "" && n.role(i) == roleShape && from[name] == 0 {
				level = max(level, ready[name]+ready[name]%2)
			}
		}
		if !from.floats(n) {
			if n.direct != (level%2 == 0) {
				level++
			}
			levels[level] = append(levels[level], n)
		}
		for _, name := range n.Outputs {
			ready[name] = level
		}
	}
	return levels
}

// stages cuts the main graph.
func (p *Program) stages() []*stage {
	const mostRepeated = 1 << 20 // nodes that float, over all stages
	b := stager{p, map[*node]int{}, map[string]int{}, map[string]*node{}, map[string]*onnxfile.Tensor{}}
	for i, name := range p.main.inputs {
		b.fed[name] = i + 1
	}
	for _, t := range p.main.stored {
		b.stored[t.Name] = t
	}
	for i, n := range p.main.nodes {
		b.places[n] = i
		if p.origins.floats(n) {
			for _, name := range n.Outputs {
				b.floating[name] = n
			}
		}
	}
	levels := p.origins.levels(p.main)
	if len(levels) == 0 {
		levels[1] = nil
	}
	var stages []*stage
	placed := 0
	for i, level := range slices.Sorted(maps.Keys(levels)) {
		stages = append(stages, b.stage(levels[level], level%2 == 0, i == len(levels)-1))
		placed += len(stages[i].nodes)
		if placed > len(p.main.nodes)+mostRepeated {
			stages = []*stage{b.stage(p.main.nodes, true, true)}
			break
		}
	}
	link(stages)
	return stages
}

// stager makes the stages of a program.
type stager struct {
	*Program
	places   map[*node]int  // in the main graph's order
	fed      map[string]int // the places of the graph's inputs, counted from 1
	floating map[string]*node
	stored   map[string]*onnxfile.Tensor
}

// stage returns the stage that has these nodes, and those that float and that they need.
func (b stager) stage(nodes []*node, direct, last bool) *stage {
	s := &stage{graph: &graph{readers: map[string]int{}}, direct: direct, last: last}
	made, decides := map[string]bool{}, map[string]bool{}
	var unread []string
	add := func(n *node) {
		s.nodes, unread = append(s.nodes, n), append(unread, n.reads...)
		for _, name := range n.Outputs {
			made[name] = true
		}
		for i, name := range n.Inputs {
			decides[name] = decides[name] || n.role(i) == roleShape
		}
	}
	for _, n := range nodes {
		add(n)
	}
	if last {
		s.outputs, s.results, unread = b.main.outputs, b.main.results, append(unread, b.main.outputs...)
	}
	for i := 0; i < len(unread); i++ {
		name := unread[i]
		s.readers[name]++
		switch {
		case made[name] || s.readers[name] > 1:
		case b.floating[name] != nil:
			add(b.floating[name])
		case b.stored[name] != nil:
			s.stored = append(s.stored, b.stored[name])
		default:
			s.inputs = append(s.inputs, name)
		}
	}
	slices.SortFunc(s.nodes, func(m, n *node) int { return b.places[m] - b.places[n] })
	slices.SortStableFunc(s.inputs, func(x, y string) int { return b.fed[x] - b.fed[y] })
	for _, name := range s.inputs {
		s.fed = append(s.fed, b.fed[name] != 0)
		s.settings = append(s.settings, decides[name] || b.settled[name] && b.origins[name] != 0)
	}
	return s
}

// link gives each stage the outputs that later ones read.
func link(stages []*stage) {
	wanted := map[string]bool{}
	for _, s := range slices.Backward(stages) {
		for _, n := range s.nodes {
			for _, name := range n.Outputs {
				if wanted[name] {
					s.outputs = append(s.outputs, name)
					s.readers[name]++
				}
			}
		}
		for _, name := range s.inputs {
			if !wanted[name] {
				wanted[name], s.spent = true, append(s.spent, name)
			}
		}
	}
}
