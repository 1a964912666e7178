package eager

import (
	"slices"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/graph"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/op"
)

// puller is how a tape differentiates f, given an upstream gradient or nil for each result.
type puller = func(
	c *Context, in []*Tensor, needed []bool, upstream []*Tensor, f func(in []*Tensor) []*Tensor,
) ([]*Tensor, error)

// LoopVJP is a loop in the other direction. Its carries are the gradients of the float carries,
// and its sequences the history, the original ones, and the results' gradients. Being a loop, it
// has derivatives in turn.
func (o *scanOp) LoopVJP(c *Context, a Application, upstream []*Tensor, pull puller) ([]*Tensor, error) {
	sequences := o.carries + o.xs
	back := loopInputs{
		ScanOptions: ScanOptions{!o.Reverse, o.Steps},
		xs:          slices.Concat(a.Out[len(a.Out)-o.carries:], a.In[o.carries:sequences]),
		fixed:       a.In[sequences:],
	}
	needed := slices.Clone(a.Needed)
	var seeded []int // the outputs whose gradients a step is given
	for k, g := range upstream {
		switch {
		case k < o.carries:
			needed[k] = a.Out[k].DType().IsFloat()
			if !needed[k] {
				continue
			}
			if g == nil {
				g = c.ZerosLike(a.Out[k])
			}
			back.carries = append(back.carries, c.heldLike(g, a.Out[k]))
		case g != nil:
			back.xs = append(back.xs, c.heldLike(g, a.Out[k]))
		default:
			continue
		}
		seeded = append(seeded, k)
	}
	if err := firstError(slices.Concat(back.carries, back.xs)); err != nil {
		return nil, err
	}
	var wanted []int // the inputs whose gradients a step gives
	step, err := c.record("the gradient of Scan", func(c *Context, in []*Tensor) (out []*Tensor, err error) {
		carried := len(back.carries)
		operands := slices.Concat(in[carried:][:sequences], in[carried+len(back.xs):])
		seeds := make([]*Tensor, len(upstream))
		for i, g := range slices.Concat(in[:carried], in[carried+sequences:carried+len(back.xs)]) {
			seeds[seeded[i]] = g
		}
		grads, err := pull(c, operands, needed, seeds, func(in []*Tensor) []*Tensor {
			body := o.withoutPrints().body // the forward loop has printed
			results, err := replayNodes(c, body.graph, body.captures, body.graph.Inputs, in, body.graph.Outputs)
			if err != nil {
				return failed(err)
			}
			return results
		})
		for i, g := range grads {
			if g == nil && i < o.carries && needed[i] {
				g = c.ZerosLike(operands[i])
			}
			if g != nil {
				wanted, out = append(wanted, i), append(out, g)
			}
		}
		return out, err
	}, back.types())
	if err != nil {
		return nil, err
	}
	stepped := len(wanted)
	if at := slices.IndexFunc(wanted, func(i int) bool { return i >= sequences }); at >= 0 {
		stepped = at
	}
	results, err := back.runSumming(c, step, stepped)
	grads := make([]*Tensor, len(a.In))
	for k, g := range results {
		grads[wanted[k]] = g
	}
	return grads, err
}

// runSumming runs a loop whose body is a trace. Its outputs from the given one on are not stacked,
// but added up over the steps. Where such an output is itself a sum over rows, as the gradient of
// a weight is, the loop stacks that op's inputs, and one large op follows it.
func (l loopInputs) runSumming(c *Context, body *trace, first int) ([]*Tensor, error) {
	g, carries := body.graph, len(l.carries)
	s := loopSums{producers: map[*graph.Value]*graph.Node{}, stacked: slices.Clone(g.Outputs[carries:first])}
	for _, n := range g.Nodes {
		for _, v := range n.Out {
			s.producers[v] = n
		}
	}
	for k, v := range g.Outputs[first:] {
		s.add(k, v)
	}
	running := make([]*graph.Value, len(s.running))
	for i, term := range s.running {
		running[i] = term.value
		l.carries = append(slices.Clip(l.carries), c.ZerosLike(newTensor(term.value.Content.Type())))
	}
	results := slices.Concat(g.Outputs[:carries], running, s.stacked)
	last, ys, err := l.run(c, func(c *Context, in []*Tensor) ([]*Tensor, error) {
		operands := slices.Concat(in[:carries], in[len(l.carries):])
		out, err := replayNodes(c, g, body.captures, g.Inputs, operands, results)
		for i := carries; err == nil && i < len(l.carries); i++ {
			out[i] = c.Add(in[i], out[i])
		}
		return out, err
	})
	if err != nil {
		return nil, err
	}
	totals := make([]*Tensor, len(g.Outputs)-first)
	for i, term := range s.running {
		totals[term.sum] = c.sumOf(totals[term.sum], last[carries+i])
	}
	for _, term := range s.deferred {
		totals[term.sum] = c.sumOf(totals[term.sum], term.over(c, ys))
	}
	return slices.Concat(last[:carries], ys[:first-carries], totals), nil
}

// loopSums is the terms of the values that a loop adds up.
type loopSums struct {
	producers map[*graph.Value]*graph.Node
	stacked   []*graph.Value
	running   []runningTerm
	deferred  []deferredTerm
}

// runningTerm is added to a carry at each step.
type runningTerm struct {
	sum   int
	value *graph.Value
}

// deferredTerm is an op that sums over rows, and perhaps then over devices.
type deferredTerm struct {
	sum     int
	node    *graph.Node
	stacks  []int // for each input that holds rows, its place among the stacked values; else -1
	reducer Op
}

func (s *loopSums) add(sum int, v *graph.Value) {
	n, term := s.producers[v], deferredTerm{sum: sum}
	if n != nil {
		_, adds := n.Op.(binaryOp[addRule])
		if adds && layout.SameType(&n.In[0].Content, &v.Content) && layout.SameType(&n.In[1].Content, &v.Content) {
			s.add(sum, n.In[0])
			s.add(sum, n.In[1])
			return
		}
		if graph.IsSum(n) {
			term.reducer, n = n.Op, s.producers[n.In[slices.Index(n.Out, v)]]
		}
	}
	cut := summedInputs(n)
	if cut == nil {
		s.running = append(s.running, runningTerm{sum, v})
		return
	}
	for i, input := range n.In {
		at := slices.Index(s.stacked, input)
		if !cut[i] {
			at = -1
		} else if at < 0 {
			at, s.stacked = len(s.stacked), append(s.stacked, input)
		}
		term.stacks = append(term.stacks, at)
	}
	term.node = n
	s.deferred = append(s.deferred, term)
}

// summedInputs marks the inputs whose rows a node sums over. It returns nil if the node reads any other.
func summedInputs(n *graph.Node) []bool {
	if n == nil || len(n.Out) != 1 || n.Out[0].Content.Array.Size() < 0 {
		return nil
	}
	traits, cut := n.Traits(), make([]bool, len(n.In))
	for i, v := range n.In {
		cut[i] = traits.ReadsData(i)
		if cut[i] && (len(v.Content.Shape) == 0 || array.Size(v.Content.Shape[1:]) <= 0 || v.Content.Size() < 0) {
			return nil
		}
	}
	if n.Layout() != nil {
		if summed, ok := graph.SummedRows(n); !ok || !slices.Equal(summed, cut) {
			return nil
		}
		return cut
	}
	first := slices.Index(cut, true)
	if first < 0 {
		return nil
	}
	along, ok := op.AlongOf(n.Op, graph.LeafSpecs(n.In, 0), graph.LeafSpecs(n.Out, 0), first, 0)
	if !ok || !along.SumsRows(cut) {
		return nil
	}
	return cut
}

// over returns the term's sum over all steps, given the stacked values.
func (t deferredTerm) over(c *Context, stacks []*Tensor) *Tensor {
	in := make([]*Tensor, len(t.stacks))
	for i, v := range t.node.In {
		if t.stacks[i] < 0 {
			in[i] = newTensor(v.Content.Type())
		} else {
			in[i] = c.Reshape(stacks[t.stacks[i]], array.WithDim(v.Content.Shape, 0, -1)...)
		}
	}
	total := c.apply(t.node.Op, in...)
	if t.reducer != nil {
		total = c.apply(t.reducer, total)
	}
	return total
}
