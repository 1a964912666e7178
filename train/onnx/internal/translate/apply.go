package translate

import (
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/elements"
	"github.com/pdev/pdev/internal/format/onnxfile"
	"github.com/pdev/pdev/train/nn"
)

// Options configure [Program.Apply].
type Options struct {
	Stored map[*onnxfile.Tensor]Stored
	// BothBranches makes an If on a traced value compute both branches and choose. Without
	// it, that fails with [eager.ErrTraced], as a shape that depends on such a value does.
	BothBranches bool
}

// run is one walk through a program.
type run struct {
	Options
	pass    *nn.Pass
	host    *eager.Context // computes known values
	opset   int
	tracing bool
	looped  int           // nodes applied within Loops
	draws   *atomic.Int64 // of noise

	adapters map[*eager.Tensor]*nn.LoRA // by the weights that they adapt
}

// scope holds the values of one graph.
type scope struct {
	*graph
	values map[string]*value
	outer  *scope
}

func (s *scope) find(name string) *value {
	for ; s != nil; s = s.outer {
		if v := s.values[name]; v != nil {
			return v
		}
	}
	return nil
}

// Apply applies the graph's ops to a tensor for each of its inputs.
func (p *Program) Apply(pass *nn.Pass, inputs []*eager.Tensor, o Options) (outputs []*eager.Tensor, err error) {
	defer catch(&err)
	n := p.start(pass, o, new(atomic.Int64))
	in := make([]*value, len(inputs))
	for i, x := range inputs {
		in[i] = newValue(x)
		// A float stays with the caller's context, which may want its gradient.
		if p.settled[p.main.inputs[i]] && !x.DType().IsFloat() {
			if b, err := elements.Of(x); err == nil {
				in[i] = known(elements.Tensor(b))
			}
		}
	}
	for _, v := range n.graph(pass.Context, p.main, nil, in) {
		outputs = append(outputs, check(n.plain(v)))
	}
	return outputs, nil
}

// start begins a walk, and returns a call that belongs to no node.
func (p *Program) start(pass *nn.Pass, o Options, draws *atomic.Int64) *call {
	r := &run{Options: o, pass: pass, host: eager.NewContext(), opset: p.Opset, draws: draws}
	_, err := pass.Fill(eager.Bool, 0).Item()
	r.tracing = errors.Is(err, eager.ErrTraced)
	return &call{Context: pass.Context, run: r}
}

// graph applies a graph's nodes, and returns its outputs.
func (r *run) graph(c *eager.Context, g *graph, outer *scope, inputs []*value) []*value {
	if len(inputs) != len(g.inputs) {
		failShape("its graph takes %d inputs, not %d", len(g.inputs), len(inputs))
	}
	s, unread := &scope{g, map[string]*value{}, outer}, maps.Clone(g.readers)
	for i, name := range g.inputs {
		s.values[name] = inputs[i]
	}
	for _, t := range g.stored {
		s.values[t.Name] = r.initializer(c, r.Stored[t])
	}
	for _, n := range g.nodes {
		if err := r.node(c, n, s); err != nil {
			panic(failure{fmt.Errorf("%s: %w", describe(n.Node), err)})
		}
		for _, name := range n.reads {
			unread[name]--
			if unread[name] == 0 { // so that a run op by op need not keep all that it has computed
				delete(s.values, name)
			}
		}
	}
	outputs := make([]*value, len(g.outputs))
	for i, name := range g.outputs {
		outputs[i] = s.find(name)
		if g.results != nil {
			outputs[i] = (&call{Context: c, run: r}).widened(outputs[i], g.results[i])
		}
	}
	return outputs
}

func (r *run) node(c *eager.Context, source *node, s *scope) (err error) {
	defer catch(&err)
	n := &call{Context: c, run: r, node: source, scope: s, in: make([]*value, len(source.Inputs))}
	for i, name := range source.Inputs {
		if name != "" {
			n.in[i] = s.find(name)
			takesEither := source.Op == "Identity" || source.Op == "Loop"
			if !takesEither && n.in[i].isSequence() != (source.role(i) == roleList) {
				failShape("input %d is a sequence in place of a tensor, or the reverse", i+1)
			}
		}
	}
	onHost := n.computableNow()
	if onHost {
		n.Context = r.host
	}
	out := n.applied()
	for i, name := range source.Outputs {
		switch {
		case name == "":
		case i >= len(out) || out[i] == nil:
			failShape("it has no output %d", i+1)
		case onHost:
			s.values[name] = n.finished(out[i])
		case out[i].opaque:
			s.values[name] = out[i]
		case r.tracing && source.bodies == nil && source.Op != "SequenceAt" && !slices.Contains(n.in, out[i]):
			s.values[name] = n.fuse(out[i])
		default:
			s.values[name] = out[i]
		}
	}
	return nil
}

// finished returns a value that was computed while tracing as a known one.
func (n *call) finished(v *value) *value {
	if v.known {
		return v
	}
	if !v.isSequence() {
		return known(n.plain(v))
	}
	items := make([]*value, len(v.items))
	for i, item := range v.items {
		items[i] = n.finished(item)
	}
	return sequence(items)
}

// smallKnown is the most elements in the inputs of a node that is computed while tracing
// without need. Larger results would be kept by each of a function's many traces.
const smallKnown = 64

// computableNow reports whether the node is to be computed while tracing.
func (n *call) computableNow() bool {
	grows := slices.Contains([]string{"ConstantOfShape", "Expand", "EyeLike", "OneHot", "Pad", "Range", "Resize",
		"Tile"}, n.node.Op)
	if n.node.bodies != nil || n.node.Op == "Dropout" || n.node.isRandom() || grows && !n.node.settled {
		return false
	}
	for i, v := range n.in {
		if v != nil && n.node.role(i) != roleLike && (!v.known || !n.node.settled && v.size() > smallKnown) {
			return false
		}
	}
	return true
}

// failure carries an error from deep in an op's translation up to its node.
type failure struct{ error }

func failShape(format string, args ...any) {
	panic(failure{fmt.Errorf("%w: %s", eager.ErrShape, fmt.Sprintf(format, args...))})
}

func failValue(format string, args ...any) {
	panic(failure{fmt.Errorf("%w: %s", eager.ErrValue, fmt.Sprintf(format, args...))})
}

// check returns t, unless it carries an error.
func check(t *eager.Tensor) *eager.Tensor {
	if err := t.Err(); err != nil {
		panic(failure{err})
	}
	return t
}

// catch turns a failure into an error, when it is deferred. The translations check what
// exporters can get wrong; an index out of range is left to operands that fit no reading of the op.
func catch(err *error) {
	switch cause := recover().(type) {
	case nil:
	case failure:
		*err = cause.error
	case runtime.Error:
		*err = fmt.Errorf("%w: its inputs and attributes do not fit together (%w)", eager.ErrShape, cause)
	default:
		panic(cause)
	}
}
