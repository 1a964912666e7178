// Package graph is the record of a traced function, and the passes that turn one
// graph into a simpler one. Package plan compiles the result.
package graph

import (
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/op"
	"github.com/pdev/pdev/internal/runtime/split"
)

// Value is a tensor in a graph.
type Value struct {
	// Content has elements only in a constant.
	Content layout.Value
	Graph   *Graph
}

// Node is one application of an op.
type Node struct {
	Op      op.Op
	In, Out []*Value
	Site    op.Site
	// Recipe is set in a trace if the op takes or makes a split tensor.
	Recipe *split.Recipe
}

// State is a variable that the graph uses.
type State struct {
	Name   string
	Before *Value // its value on entry
	After  *Value // nil unless the graph assigns it
}

// Graph is a function from inputs and states to outputs and states. Each value is
// an input, a constant, a state's Before, or the output of an earlier node.
type Graph struct {
	Name      string
	Inputs    []*Value
	Constants []*Value
	States    []State
	Nodes     []*Node
	Outputs   []*Value
}

// NewValue returns a value of the graph.
func (g *Graph) NewValue(content layout.Value) *Value { return &Value{content, g} }

// Bytes estimates the memory of the graph, without its constants' elements.
func (g *Graph) Bytes() int {
	const nodeBytes, valueBytes, recipeBytes, wordBytes = 192, 176, 768, 8
	bytes := valueBytes * (len(g.Inputs) + len(g.Constants) + len(g.States))
	for _, n := range g.Nodes {
		bytes += nodeBytes + wordBytes*(len(n.In)+len(n.Site))
		for _, v := range n.Out {
			bytes += valueBytes * v.Content.Leaves()
		}
		if holder, ok := n.Op.(interface{ Bytes() int }); ok { // the op holds a graph of its own
			bytes += holder.Bytes()
		}
		if n.Recipe != nil {
			bytes += recipeBytes
		}
	}
	return bytes
}
