package onnx

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/elements"
	"github.com/pdev/pdev/internal/format/onnxfile"
	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/onnx/internal/translate"
)

// Run computes the outputs for inputs, both by name. It traces the graph once for each
// set of shapes, and from then on runs a compiled plan on all of c's devices. An input that is
// [Model.Optional] takes the place of its stored value.
//
// A few integers that decide shapes or branches, such as a sample rate, also get a plan
// for each of their values. If anything else decides those, the graph runs op by op.
func (m *Model) Run(c *eager.Context, inputs map[string]*eager.Tensor) (map[string]*eager.Tensor, error) {
	g, err := m.graphFor(inputs)
	if err != nil {
		return nil, err
	}
	in := make([]*eager.Tensor, len(g.inputs))
	for i, v := range g.inputs {
		in[i] = inputs[v.Name]
	}
	if len(inputs) != len(in) || slices.Contains(in, nil) {
		return nil, fmt.Errorf("%w: the model takes the inputs [%s], and was given [%s]",
			eager.ErrValue, message.QuoteList(names(g.inputs)), message.QuoteList(slices.Sorted(maps.Keys(inputs))))
	}
	if err := g.accept(in); err != nil {
		return nil, err
	}
	out, err := g.run(c, in)
	if err != nil {
		return nil, err
	}
	outputs := make(map[string]*eager.Tensor, len(out))
	for i, v := range g.file.Graph.Outputs {
		outputs[v.Name] = out[i]
	}
	return outputs, nil
}

// graphFor returns the graph without the initializers that the inputs replace.
func (m *Model) graphFor(inputs map[string]*eager.Tensor) (*graph, error) {
	if len(inputs) <= len(m.graph.inputs) {
		return m.graph, nil
	}
	last := m.graph.overridden.Load()
	lacks := func(v Value) bool { return inputs[v.Name] == nil }
	if last != nil && len(last.inputs) == len(inputs) && !slices.ContainsFunc(last.inputs, lacks) {
		return last, nil
	}
	replaced := map[string]bool{}
	for _, v := range m.Optional() {
		replaced[v.Name] = !lacks(v)
	}
	d := m.draft()
	d.Initializers = slices.DeleteFunc(d.Initializers, func(t *onnxfile.Tensor) bool { return replaced[t.Name] })
	other, err := d.model()
	if err != nil {
		return nil, err
	}
	m.graph.overridden.Store(other.graph)
	return other.graph, nil
}

const (
	// largestSetting is the most elements in an input that gets a plan for each of its values.
	largestSetting = 16
	// mostSettings bounds the values that have plans; the least recently used goes first.
	mostSettings = 16
)

// plans holds a function for each value of the inputs that are settings.
type plans struct {
	mutex  sync.Mutex
	recent []*plan
}

type plan struct {
	settings string
	function *eager.Function
	opByOp   atomic.Bool // the graph cannot be traced
}

func (g *graph) run(c *eager.Context, in []*eager.Tensor) ([]*eager.Tensor, error) {
	p := g.planFor(in)
	if !p.opByOp.Load() {
		out, err := c.Call(p.function, in...)
		if !errors.Is(err, eager.ErrTraced) {
			return out, err
		}
		p.opByOp.Store(true)
	}
	return g.program.Apply(nn.Evaluation(c), in, translate.Options{Stored: g.stored, BothBranches: true})
}

func (g *graph) planFor(in []*eager.Tensor) *plan {
	var key []byte
	settings := map[int]eager.Buffer{}
	for i, x := range in {
		if g.program.Settles(g.inputs[i].Name) && !x.DType().IsFloat() && array.Size(x.Shape()) <= largestSetting {
			if b, err := elements.Of(x); err == nil {
				settings[i], key = b, fmt.Appendf(key, "%d %v %x;", i, b.Spec, array.Bytes(b))
			}
		}
	}
	g.plans.mutex.Lock()
	defer g.plans.mutex.Unlock()
	recent := g.plans.recent
	at := slices.IndexFunc(recent, func(p *plan) bool { return p.settings == string(key) })
	if at < 0 {
		recent = append(recent[:min(len(recent), mostSettings-1)],
			&plan{settings: string(key), function: g.function(settings)})
		at = len(recent) - 1
	}
	p := recent[at]
	copy(recent[1:], recent[:at])
	recent[0], g.plans.recent = p, recent
	return p
}

// function returns the graph with some of its inputs fixed.
func (g *graph) function(settings map[int]eager.Buffer) *eager.Function {
	return eager.NewFunction("onnx", func(c *eager.Context, in []*eager.Tensor) ([]*eager.Tensor, error) {
		in = slices.Clone(in)
		shared := len(in) > 0 && sharesEvenly(rows(in), parallel.Len(c))
		for i, x := range in {
			if b, isSetting := settings[i]; isSetting {
				in[i] = elements.Tensor(b)
			} else if x.Rank() > 0 && !x.IsParallel() && x.Shape()[0] == rows(in) && shared {
				in[i] = parallel.Split(c, x)
			}
		}
		out, err := g.program.Apply(nn.Evaluation(c), in, translate.Options{Stored: g.stored})
		for i, y := range out {
			out[i] = parallel.Share(c, y)
		}
		return out, err
	})
}

// rows returns the first size of the first input, which is usually the batch. Splitting
// any axis gives the right result, so a wrong guess costs only time.
func rows(in []*eager.Tensor) int {
	if in[0].Rank() == 0 {
		return 0
	}
	return in[0].Shape()[0]
}

// sharesEvenly reports whether it pays to give each device some rows, and not a part of each op.
func sharesEvenly(rows, devices int) bool {
	return devices > 1 && rows >= devices && (rows%devices == 0 || rows >= 8*devices)
}
