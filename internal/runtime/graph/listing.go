package graph

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/op"
	"github.com/pdev/pdev/internal/runtime/split"
)

// Numbers numbers the values from 0: the inputs, the constants, the states as they
// are on entry, and then each node's outputs.
func (g *Graph) Numbers() map[*Value]int {
	numbers := map[*Value]int{}
	define := func(values ...*Value) {
		for _, v := range values {
			numbers[v] = len(numbers)
		}
	}
	define(g.Inputs...)
	define(g.Constants...)
	for _, state := range g.States {
		define(state.Before)
	}
	for _, node := range g.Nodes {
		define(node.Out...)
	}
	return numbers
}

// Listing returns the graph as text, with a line for each source, node and result.
func (g *Graph) Listing() string {
	var text strings.Builder
	numbers := g.Numbers()
	names := func(values ...*Value) string {
		return joinValues(values, func(v *Value) string { return "%" + strconv.Itoa(numbers[v]) })
	}
	define := func(what string, values ...*Value) {
		fmt.Fprintf(&text, "  %s = %s : %s\n", names(values...), what, joinValues(values, describeType))
	}
	fmt.Fprintf(&text, "function %q\n", g.Name)
	g.eachSource(func(what string, v *Value) { define(what, v) })
	for _, node := range g.Nodes {
		operands := make([]string, len(node.In))
		for i, v := range node.In {
			operands[i] = names(v)
			if node.Recipe.Joins(i) {
				operands[i] = split.Join + "(" + operands[i] + ")"
			}
		}
		define(describeOp(node.Op)+"("+strings.Join(operands, ", ")+")", node.Out...)
	}
	for _, state := range g.States {
		if state.After != nil {
			fmt.Fprintf(&text, "  assign %q = %s\n", state.Name, names(state.After))
		}
	}
	fmt.Fprintf(&text, "  %s\n", strings.TrimSpace("return "+names(g.Outputs...)))
	return text.String()
}

// eachSource describes the values that no node computes.
func (g *Graph) eachSource(visit func(what string, v *Value)) {
	for i, v := range g.Inputs {
		visit("input "+strconv.Itoa(i), v)
	}
	for _, v := range g.Constants {
		if array.Len(v.Content.Array) == 1 {
			visit("constant "+describeElement(v.Content.Array), v)
		} else {
			visit("constant", v)
		}
	}
	for _, state := range g.States {
		visit("read "+strconv.Quote(state.Name), state.Before)
	}
}

func describeElement(a array.Array) string {
	switch a.DType {
	case array.Float32:
		return fmt.Sprint(array.Data[float32](a)[0])
	case array.Float64:
		return fmt.Sprint(array.Data[float64](a)[0])
	case array.Int64:
		return fmt.Sprint(array.Data[int64](a)[0])
	case array.Bool:
		return fmt.Sprint(array.Data[bool](a)[0])
	}
	return fmt.Sprint(int(array.Float(a, 0)))
}

func joinValues(values []*Value, describe func(*Value) string) string {
	parts := make([]string, len(values))
	for i, v := range values {
		parts[i] = describe(v)
	}
	return strings.Join(parts, ", ")
}

func describeType(v *Value) string {
	if !v.Content.Plain() {
		return v.Content.String() + " " + v.Content.Placement()
	}
	return v.Content.String()
}

// describeOp returns an op's name and the start of its attributes, on one line.
func describeOp(o op.Op) string {
	const mostRunes = 120
	var attributes string
	switch special := o.(type) {
	case layout.Router: // the outputs' layouts say it all
	case layout.Reducer:
		attributes = fmt.Sprintf("{%v}", special.Reduction())
	default:
		var text bytes.Buffer
		encoder := json.NewEncoder(&text)
		encoder.SetEscapeHTML(false)
		if encoder.Encode(o) == nil && text.String() != "{}\n" {
			attributes = strings.TrimSpace(text.String())
		}
	}
	if runes := []rune(attributes); len(runes) > mostRunes {
		attributes = string(runes[:mostRunes]) + "…"
	}
	return message.Printable(o.Name() + attributes)
}
