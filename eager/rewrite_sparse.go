package eager

import (
	"slices"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/graph"
	"github.com/pdev/pdev/internal/runtime/layout"
)

// In a plan, a table that is the same number in all but a few rows is a denseOp of those rows,
// their values and that number. The rules here move other ops in front of the denseOp. If
// nothing is left that reads the table, it is never written out.

// sparseTable is the inputs of a denseOp.
type sparseTable struct{ rows, values, fill *graph.Value }

func sparseOf(e *graph.Editor, v *graph.Value) (t sparseTable, ok bool) {
	if p := e.Producer(v); p != nil {
		_, ok = p.Op.(denseOp)
		if ok {
			t = sparseTable{p.In[0], p.In[1], p.In[2]}
		}
	}
	return t, ok
}

// dense returns the table, in place of a node's output.
func (t sparseTable) dense(e *graph.Editor, like *graph.Node) []*graph.Value {
	return e.Replace(like, denseOp{}, t.rows, t.values, t.fill)
}

// isSparse reports whether so many indices leave much of a table of some size alone.
func (o scatterOp) isSparse(table Spec, indices int) bool {
	const leastElements = 4 << 10
	axis, _ := array.Axis(o.Axis, len(table.Shape))
	return axis == 0 && table.DType.IsFloat() && table.Size() >= leastElements && indices > 0 &&
		2*indices <= table.Shape[0]
}

// coalesce returns the table that has the sum of the updates in each row that the indices name.
func coalesce(e *graph.Editor, unique uniqueOp, table Spec, indices, updates *graph.Value) sparseTable {
	count := indices.Content.Size()
	list := layout.Shared(Buffer{Spec: Spec{DType: Int64, Shape: []int{count}}})
	found := e.Add(unique, []layout.Value{list, list}, indices)
	updates = e.Apply(reshapeOp{Shape: array.WithDim(table.Shape, 0, count)}, updates)[0]
	values := e.Apply(scatterOp{ontoZeros: true}, updates, found[1], updates)[0]
	return sparseTable{found[0], values, e.Constant(*Constant(table.DType, 0).value())}
}

// sparseScatter makes the gradient of Gather sparse, and ScatterAdd a sum with such a table.
func sparseScatter(e *graph.Editor, n *graph.Node) []*graph.Value {
	o, ok := n.Op.(scatterOp)
	table := n.Out[0].Content.Spec
	if !ok || n.Layout() != nil || !o.isSparse(table, n.In[1].Content.Size()) {
		return nil
	}
	t := coalesce(e, uniqueOp{label: o.Name(), rows: table.Shape[0]}, table, n.In[1], n.In[2])
	if o.ontoZeros {
		return t.dense(e, n)
	}
	return e.Replace(n, updateRowsOp{binaryOp[addRule]{}, 1, true}, n.In[0], t.rows, t.values, t.fill)
}

// mapSparse applies an elementwise op to a table's values and its fill, if the op's other
// inputs are scalars or tables of the same rows.
func mapSparse(e *graph.Editor, n *graph.Node) []*graph.Value {
	if !n.Traits().Elementwise || len(n.Out) != 1 || !n.Out[0].Content.DType.IsFloat() {
		return nil
	}
	var rows *graph.Value
	for _, v := range n.In {
		if t, ok := sparseOf(e, v); ok && (rows == nil || t.rows == rows) {
			rows = t.rows
		} else if len(v.Content.Shape) > 0 || v.Content.Layout() != nil {
			return nil
		}
	}
	if rows == nil {
		return nil
	}
	values, fills := slices.Clone(n.In), slices.Clone(n.In)
	for i, v := range n.In {
		if t, ok := sparseOf(e, v); ok {
			values[i], fills[i] = t.values, t.fill
		}
	}
	return sparseTable{rows, e.Apply(n.Op, values...)[0], e.Apply(n.Op, fills...)[0]}.dense(e, n)
}

// sumSparse adds up all of a table.
func sumSparse(e *graph.Editor, n *graph.Node) []*graph.Value {
	t, ok := sparseOf(e, n.In[0])
	o, isSum := n.Op.(sumOp)
	table := n.In[0].Content.Spec
	if !ok || !isSum || n.Out[0].Content.Size() != 1 {
		return nil
	}
	others := Constant(table.DType, float64(table.Size()-t.values.Content.Size()))
	rest := e.Apply(binaryOp[mulRule]{}, t.fill, e.Constant(*others.value()))[0]
	return e.Apply(binaryOp[addRule]{}, e.Apply(o, t.values)[0], rest)
}

// checkSparse checks each number that a table holds.
func checkSparse(e *graph.Editor, n *graph.Node) []*graph.Value {
	t, ok := sparseOf(e, n.In[0])
	if !ok {
		return nil
	}
	e.Apply(n.Op, t.fill)
	return e.Apply(n.Op, t.values)
}

// addSparse adds two tables of different rows, as when the pieces of a batch each have a gradient.
func addSparse(e *graph.Editor, n *graph.Node) []*graph.Value {
	table := n.Out[0].Content.Spec
	var rows, values []*graph.Value
	for _, v := range n.In {
		t, ok := sparseOf(e, v)
		if !ok || !array.Same(v.Content.Spec, table) {
			return nil
		}
		if fill, known := e.Scalar(t.fill); !known || fill != 0 {
			return nil
		}
		rows, values = append(rows, t.rows), append(values, t.values)
	}
	if !(scatterOp{}).isSparse(table, rows[0].Content.Size()+rows[1].Content.Size()) {
		return nil
	}
	unique := uniqueOp{label: "GatherGrad", rows: table.Shape[0], padded: true}
	return coalesce(e, unique, table, e.Apply(concatOp{}, rows...)[0], e.Apply(concatOp{}, values...)[0]).dense(e, n)
}

// updateSparse hands a table's rows and values to an optimizer's step, or to a sum or a
// difference, which is what a step written by hand ends with.
func updateSparse(e *graph.Editor, n *graph.Node) []*graph.Value {
	traits, in := n.Traits(), n.In
	update := updateRowsOp{n.Op, traits.Updates, traits.SkipsZeros}
	switch n.Op.(type) {
	case binaryOp[addRule]:
		if _, second := sparseOf(e, in[1]); !second {
			in = []*graph.Value{in[1], in[0]}
		}
		update.states, update.skipsZeros = 1, true
	case binaryOp[subRule]:
		update.states, update.skipsZeros = 1, true
	}
	if update.states == 0 || traits.Fallible || n.Layout() != nil || len(n.Out) != update.states {
		return nil
	}
	t, ok := sparseOf(e, in[update.states])
	differs := func(v *graph.Value) bool { return !array.Same(v.Content.Spec, in[update.states].Content.Spec) }
	if !ok || slices.ContainsFunc(in[:update.states], differs) {
		return nil
	}
	return e.Replace(n, update,
		slices.Concat(in[:update.states], []*graph.Value{t.rows, t.values, t.fill}, in[update.states+1:])...)
}
