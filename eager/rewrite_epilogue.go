package eager

import (
	"slices"

	"github.com/pdev/pdev/internal/runtime/graph"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/op"
)

// epilogueStep adds a node to the steps, if that keeps their order. The node takes the host's
// result as its input of this number, and perhaps another operand.
type epilogueStep func(steps *op.Epilogue, input int, result, other *layout.Value) bool

// intoEpilogue moves a node into the store of the product before it, which saves a pass over memory.
func intoEpilogue(step epilogueStep) func(*graph.Editor, *graph.Node) []*graph.Value {
	return func(e *graph.Editor, n *graph.Node) []*graph.Value {
		result := &n.Out[0].Content
		for input, v := range n.In {
			p := e.Sole(v)
			if p == nil || !layout.SameType(&v.Content, result) || !n.Aligned() || e.HoldsMore(p, n) {
				continue
			}
			host, ok := p.Op.(op.Host)
			if !ok {
				continue
			}
			steps := host.Epilogue()
			if !steps.Mask && step(&steps, input, result, &n.In[len(n.In)-1-input].Content) {
				if fused, ok := host.WithEpilogue(steps); ok {
					return e.Replace(n, fused, slices.Concat(p.In, n.In[:input], n.In[input+1:])...)
				}
			}
		}
		return nil
	}
}

func addStep(steps *op.Epilogue, _ int, result, other *layout.Value) bool {
	switch {
	case steps.Relu || steps.Add:
		return false
	case !steps.Bias && isRowOf(other, result):
		steps.Bias = true
		return true
	}
	steps.Add = true
	return layout.SameShapes(result, other)
}

func reluStep(steps *op.Epilogue, _ int, _, _ *layout.Value) bool {
	fits := !steps.Relu
	steps.Relu = true
	return fits
}

func maskStep(steps *op.Epilogue, input int, result, other *layout.Value) bool {
	steps.Mask = true
	return input == 0 && layout.SameShapes(result, other)
}

// isRowOf reports whether v is one vector along the last axis of matrix.
func isRowOf(v, matrix *layout.Value) bool {
	if len(v.Shape) == 0 {
		return false
	}
	columns := matrix.Shape[len(matrix.Shape)-1]
	return columns >= 0 && v.Array.Size() == columns && v.Shape[len(v.Shape)-1] == columns
}
