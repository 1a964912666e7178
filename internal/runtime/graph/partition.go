package graph

import "slices"

// Partition returns a copy of g in which no value is split. Each split tensor becomes the value that stores
// it, and each node that has a recipe becomes the recipe's steps. The other passes may change the copy.
func Partition(g *Graph) *Graph {
	p := &Graph{Name: g.Name, States: slices.Clone(g.States)}
	moved := map[*Value]*Value{}
	stored := func(values []*Value) []*Value {
		list := slices.Clone(values)
		for i, v := range values {
			if moved[v] == nil && v.Content.Split().IsSet() {
				moved[v] = g.NewValue(v.Content.Stored())
			}
			if moved[v] != nil {
				list[i] = moved[v]
			}
		}
		return list
	}
	p.Inputs, p.Constants = stored(g.Inputs), stored(g.Constants)
	for i, state := range p.States {
		p.States[i].Before = stored([]*Value{state.Before})[0]
	}
	for _, n := range g.Nodes {
		values := stored(n.In)
		if n.Recipe == nil {
			p.Nodes = append(p.Nodes, &Node{Op: n.Op, In: values, Out: stored(n.Out), Site: n.Site})
			continue
		}
		for _, step := range n.Recipe.Steps {
			node := &Node{Op: step.Op, Site: n.Site}
			for _, at := range step.In {
				node.In = append(node.In, values[at])
			}
			for _, typ := range step.Out {
				node.Out = append(node.Out, g.NewValue(typ))
			}
			values = append(values, node.Out...)
			if step.Op != nil {
				p.Nodes = append(p.Nodes, node)
			}
		}
		for k, at := range n.Recipe.Results {
			moved[n.Out[k]] = values[at]
		}
	}
	p.Outputs = stored(g.Outputs)
	for i, state := range p.States {
		if state.After != nil {
			p.States[i].After = stored([]*Value{state.After})[0]
		}
	}
	return p
}
