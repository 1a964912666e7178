package eager

import (
	"errors"
	"slices"

	"github.com/pdev/pdev/internal/runtime/graph"
	"github.com/pdev/pdev/internal/runtime/op"
)

// markerOp stands, in a saved function, for an op that matters only to derivatives
// and cannot be stored, because it holds code. It passes on its first inputs. Any
// others are those of a block with a custom gradient, which is lost.
type markerOp struct {
	op.Structural
	Results int  `json:"results"`
	Stop    bool `json:"stop"` // no gradient passes
}

var _ = register(markerOp{})

var errLostGradient = errors.New("the function was loaded from a file, which cannot hold its custom gradient")

func (markerOp) Name() string            { return "Marker" }
func (o markerOp) Passes(inputs int) int { return min(max(o.Results, 0), inputs) }

// carry passes the given derivatives through the op, in either direction, and returns count of them.
func (o markerOp) carry(a Application, given []*Tensor, count int) []*Tensor {
	if slices.Contains(a.Needed[len(a.Out):], true) {
		return slices.Repeat([]*Tensor{Fail(errLostGradient)}, count)
	}
	derivatives := make([]*Tensor, count)
	if !o.Stop {
		copy(derivatives, given[:len(a.Out)])
	}
	return derivatives
}

func (o markerOp) VJP(_ *Context, a Application, upstream []*Tensor) []*Tensor {
	return o.carry(a, upstream, len(a.In))
}

func (o markerOp) JVP(_ *Context, a Application, tangents []*Tensor) []*Tensor {
	return o.carry(a, tangents, len(a.Out))
}

// withStorableMarkers returns the nodes with a markerOp for each of package tape's.
//
// A block with a rule of its own runs on detached inputs, and ends in a marker that
// takes its results and then those inputs. Recomputation has the ordinary gradient,
// so such a block is joined to its inputs again. Any other rule is unknown here.
func withStorableMarkers(nodes []*graph.Node) []*graph.Node {
	stored := slices.Clone(nodes)
	producers := map[*graph.Value]int{}
	for i, node := range nodes {
		for _, v := range node.Out {
			producers[v] = i
		}
		if _, passes := node.Op.(op.Passer); !passes || isBuiltin(node.Op) {
			continue
		}
		_, stops := node.Op.(op.Stopper)
		results := len(node.Out)
		stored[i] = &graph.Node{Op: markerOp{Results: results, Stop: stops}, In: node.In, Out: node.Out}
		if node.Op.Name() == "Recompute" {
			stored[i].In = node.In[:results]
			for _, entrance := range blockEntrances(nodes, producers, node.In[:results], node.In[results:]) {
				stored[entrance].Op = markerOp{Results: 1}
			}
		}
	}
	return stored
}

// blockEntrances walks back from a block's results to the nodes that detach its inputs.
func blockEntrances(
	nodes []*graph.Node, producers map[*graph.Value]int, results, inputs []*graph.Value,
) (entrances []int) {
	seen, pending := map[int]bool{}, slices.Clone(results)
	for len(pending) > 0 {
		i, computed := producers[pending[len(pending)-1]]
		pending = pending[:len(pending)-1]
		if !computed || seen[i] {
			continue
		}
		seen[i] = true
		_, stops := nodes[i].Op.(op.Stopper)
		if stops && len(nodes[i].In) == 1 && slices.Contains(inputs, nodes[i].In[0]) {
			entrances = append(entrances, i)
		} else {
			pending = append(pending, nodes[i].In...)
		}
	}
	return entrances
}
