package eager

import "github.com/pdev/pdev/internal/runtime/graph"

// addBeforeReducing turns AllReduce(a) + AllReduce(b) into AllReduce(a + b) in a cluster. The
// gradient of a weight that is used many times, or by many pieces of a batch, then crosses the
// network once.
func addBeforeReducing(e *graph.Editor, n *graph.Node) []*graph.Value {
	a, b := e.Sole(n.In[0]), e.Sole(n.In[1])
	if a == nil || b == nil || !graph.IsSum(a) || !graph.IsSum(b) {
		return nil
	}
	if where := a.Layout(); where.Topology.Cluster == nil || !where.Equal(b.Layout()) {
		return nil
	}
	return e.Replace(n, a.Op, e.Apply(n.Op, a.In[0], b.In[0])...)
}

// sendRowsInUse makes tasks exchange an embedding's indices and their gradients, in place of a dense
// table each, if there are fewer indices than the table has rows.
func sendRowsInUse(e *graph.Editor, n *graph.Node) []*graph.Value {
	p := e.Sole(n.In[0])
	if p == nil || !graph.IsSum(n) || !n.Layout().PerTask {
		return nil
	}
	scatter, ok := p.Op.(scatterOp)
	if !ok || !scatter.isSparse(p.Out[0].Content.Spec, p.In[1].Content.Size()) {
		return nil
	}
	if cut, ok := graph.SummedRows(p); ok {
		return e.OnJoinedRows(p, cut, nil)
	}
	return nil
}
