package graph

import (
	"slices"

	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/op"
)

// FuseEpilogues moves a bias, a residual, a ReLU or its gradient into the store of
// the product before it, which saves a pass over memory for each.
func FuseEpilogues(g *Graph) {
	g.merge(func(n, producer *Node, input int) bool {
		host, ok := producer.Op.(op.Host)
		if !ok || !sameTypes(producer.Out, n.Out) || !n.aligned() {
			return false
		}
		epilogue, ok := extend(host.Epilogue(), n, input)
		if !ok {
			return false
		}
		fused, ok := host.WithEpilogue(epilogue)
		if ok {
			n.Op, n.In, n.Site = fused, slices.Concat(producer.In, n.In[:input], n.In[input+1:]), producer.Site
		}
		return ok
	})
}

// extend returns the epilogue with node n as its next step, if that keeps their order.
func extend(e op.Epilogue, n *Node, input int) (_ op.Epilogue, ok bool) {
	result, other := &n.Out[0].Content, &n.In[len(n.In)-1-min(input, len(n.In)-1)].Content
	switch role := n.Traits().Role; {
	case e.Mask:
	case role == op.RoleReluGrad:
		e.Mask, ok = true, input == 0 && layout.SameShapes(result, other)
	case e.Relu:
	case role == op.RoleRelu:
		e.Relu, ok = true, true
	case e.Add || role != op.RoleAdd:
	case !e.Bias && isRowOf(other, result):
		e.Bias, ok = true, true
	default:
		e.Add, ok = true, layout.SameShapes(result, other)
	}
	return e, ok
}

// isRowOf reports whether v is one vector along the last axis of matrix.
func isRowOf(v, matrix *layout.Value) bool {
	if len(v.Shape) == 0 {
		return false
	}
	columns := matrix.Shape[len(matrix.Shape)-1]
	return columns >= 0 && v.Array.Size() == columns && v.Shape[len(v.Shape)-1] == columns
}
