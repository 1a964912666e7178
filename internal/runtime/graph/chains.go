package graph

import (
	"slices"
	"strings"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/op"
)

const (
	// chainBlock is how many elements pass through a chain at a time: few enough
	// that its intermediates stay in the first cache.
	chainBlock = 1024
	// longestChain bounds those intermediates, and the cost of building a chain.
	longestChain = 12
)

// FuseChains joins elementwise ops, where only the next one reads the result, into one pass
// over memory. It must be the last pass, since the others find ops by their names, which a chain hides.
func FuseChains(g *Graph) {
	Rewrite(g, nil, []Rule{{Rewrite: fuseChain}})
	DropDead(g)
}

func fuseChain(e *Editor, n *Node) []*Value {
	if !IsFlat(n) || n.Out[0].Content.Size() <= chainBlock {
		return nil
	}
	for input, v := range n.In {
		p := e.Sole(v)
		if p == nil || !IsFlat(p) || e.HoldsMore(p, n) ||
			v.Content.Size() != n.Out[0].Content.Size() || !v.Content.Layout().Equal(n.Layout()) {
			continue
		}
		if head, tail := asChain(p), asChain(n); len(head.steps)+len(tail.steps) <= longestChain {
			return e.Replace(n, head.then(tail, len(p.In), input), slices.Concat(p.In, n.In[:input], n.In[input+1:])...)
		}
	}
	return nil
}

// then returns the chain that runs c and then tail. c has so many inputs, which come first in the new
// chain, and its result takes the place of the given input of tail.
func (c *chain) then(tail *chain, inputs, input int) *chain {
	steps := slices.Clone(c.steps)
	for _, s := range tail.steps {
		s.args = slices.Clone(s.args)
		for i, arg := range s.args {
			switch {
			case arg < 0:
				s.args[i] = arg - len(c.steps)
			case arg == input:
				s.args[i] = -len(c.steps)
			case arg < input:
				s.args[i] = arg + inputs
			default:
				s.args[i] = arg + inputs - 1
			}
		}
		steps = append(steps, s)
	}
	return &chain{steps, c.cost + tail.cost}
}

// IsFlat reports whether a node is elementwise, and broadcasts nothing but scalars.
func IsFlat(n *Node) bool {
	if !n.Traits().Elementwise || len(n.Out) != 1 || !n.Aligned() {
		return false
	}
	for leaf := range n.Layout().Leaves() {
		for _, v := range n.In {
			if size := v.Content.Leaf(leaf).Size(); size != 1 && size != n.Out[0].Content.Leaf(leaf).Size() {
				return false
			}
		}
	}
	return true
}

// chain is elementwise ops that run in turn on each block of elements.
type chain struct {
	steps []step
	cost  int // per element
}

type step struct {
	op    op.Op
	args  []int // an input of the chain, or -1-i for the result of step i
	dtype array.DType
}

func asChain(n *Node) *chain {
	if c, ok := n.Op.(*chain); ok {
		return c
	}
	s := step{op: n.Op, dtype: n.Out[0].Content.DType}
	for i := range n.In {
		s.args = append(s.args, i)
	}
	work := op.WorkOf(n.Op, LeafSpecs(n.In, 0), LeafSpecs(n.Out, 0))
	return &chain{[]step{s}, max(1, work.Cost/max(1, work.Units))}
}

func (c *chain) Name() string {
	names := make([]string, len(c.steps))
	for i, s := range c.steps {
		names[i] = s.op.Name()
	}
	return strings.Join(names, "+")
}

// Infer is not called: a chain's node already has its outputs.
func (c *chain) Infer([]array.Spec) ([]array.Spec, error) { return nil, nil }

func (c *chain) Traits() op.Traits { return op.Traits{Elementwise: true} }

func (c *chain) Work(_, out []array.Spec) op.Work {
	return op.Work{Units: out[0].Size(), Grain: array.CacheLine, Cost: out[0].Size() * c.cost, InOrder: true}
}

func (c *chain) Eval(env *op.Env, in, out []array.Array) error {
	const blockBytes = chainBlock * 8
	mostArgs := 0
	for _, s := range c.steps {
		mostArgs = max(mostArgs, len(s.args))
	}
	memory := op.Scratch(env, len(c.steps)*blockBytes)
	first, last := op.Range(env)
	env, results := op.Inner(env, len(c.steps)+mostArgs)
	for lo := first; lo < last; lo += chainBlock {
		hi := min(lo+chainBlock, last)
		for i, s := range c.steps {
			args := results[len(c.steps):len(c.steps)]
			for _, arg := range s.args {
				switch {
				case arg < 0:
					args = append(args, results[-1-arg])
				case array.Len(in[arg]) == 1:
					args = append(args, array.Flat(in[arg], 0, 1))
				default:
					args = append(args, array.Flat(in[arg], lo, hi))
				}
			}
			if i == len(c.steps)-1 {
				results[i] = array.Flat(out[0], lo, hi)
			} else {
				results[i] = array.Run(memory[i*blockBytes:], s.dtype, hi-lo)
			}
			op.SetRange(env, 0, hi-lo)
			if err := s.op.Eval(env, args, results[i:i+1]); err != nil {
				return err
			}
		}
	}
	clear(results)
	return nil
}
