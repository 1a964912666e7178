package graph

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/split"
)

// Dot returns a drawing of the graph in Graphviz's language. Ops are boxes, sources
// and results are ellipses, and an edge is labelled with its tensor's type.
func (g *Graph) Dot() string {
	var text strings.Builder
	producers, count := map[*Value]int{}, 0
	draw := func(shape, label string, in []*Value, out ...*Value) {
		fmt.Fprintf(&text, "  n%d [shape=%s, label=%s];\n", count, shape, dotString(label))
		for _, v := range in {
			fmt.Fprintf(&text, "  n%d -> n%d [label=%s];\n", producers[v], count, dotString(describeType(v)))
		}
		for _, v := range out {
			producers[v] = count
		}
		count++
	}
	fmt.Fprintf(&text, "digraph {\n  label=%s;\n  labelloc=t;\n  ordering=in;\n", dotString(g.Name))
	g.eachSource(func(what string, v *Value) { draw("ellipse", what, nil, v) })
	for _, node := range g.Nodes {
		in := slices.Clone(node.In)
		for i, v := range in {
			if node.Recipe.Joins(i) {
				in[i] = g.NewValue(layout.Shared(array.Array{Spec: v.Content.Spec}))
				draw("box", split.Join, []*Value{v}, in[i])
			}
		}
		draw("box", describeOp(node.Op), in, node.Out...)
	}
	for _, state := range g.States {
		if state.After != nil {
			draw("ellipse", "assign "+strconv.Quote(state.Name), []*Value{state.After})
		}
	}
	for i := range g.Outputs {
		draw("ellipse", "output "+strconv.Itoa(i), g.Outputs[i:i+1])
	}
	return text.String() + "}\n"
}

// In a label, Graphviz expands backslash sequences and HTML entities.
var dotEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, `&`, `&amp;`)

func dotString(s string) string { return `"` + dotEscapes.Replace(message.Printable(s)) + `"` }
