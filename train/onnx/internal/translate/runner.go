package translate

import (
	"encoding/binary"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/elements"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/train/nn"
)

// Runner runs a program for inference, with compiled plans. It is safe for concurrent calls.
type Runner struct {
	program *Program
	options Options
	stages  []*stageRunner
	draws   atomic.Int64 // so that each call has other noise
}

// NewRunner returns a runner of the program with these tensors.
func NewRunner(p *Program, o Options) *Runner {
	r := &Runner{program: p, options: o}
	for _, s := range p.stages() {
		one := &stageRunner{stage: s, runner: r}
		one.function = eager.NewFunction("onnx", one.trace)
		r.stages = append(r.stages, one)
	}
	return r
}

// Run computes the graph's outputs from a tensor for each of its inputs.
func (r *Runner) Run(c *eager.Context, inputs []*eager.Tensor) (outputs []*eager.Tensor, err error) {
	defer catch(&err)
	live := make(map[string]*value, len(inputs))
	for i, x := range inputs {
		live[r.program.main.inputs[i]] = newValue(x)
	}
	var out []*value
	for _, s := range r.stages {
		in := make([]*value, len(s.inputs))
		for i, name := range s.inputs {
			in[i] = live[name]
		}
		for _, name := range s.spent {
			delete(live, name)
		}
		out = s.run(c, in)
		for i, name := range s.outputs {
			live[name] = out[i]
		}
	}
	return tensorsOf(out), nil
}

// stageRunner runs one stage. It has one function for all shapes and settings, so that its plans share
// their packed weights and their arenas, and one budget bounds them.
type stageRunner struct {
	*stage
	runner   *Runner
	function *eager.Function
	variants variants
	calls    sync.Map // the *stageCall of each context that is calling the function
}

// stageCall is what a trace needs of the call that starts it.
type stageCall struct {
	*variant
	in       []*value
	settings map[*value]eager.Buffer
}

// largestSetting is the most elements in a value that gets a plan for each of its contents.
const largestSetting = 256

func (s *stageRunner) run(c *eager.Context, in []*value) []*value {
	if s.direct {
		return s.apply(c, in, true)
	}
	call, key := &stageCall{in: in}, make([]byte, 0, 64)
	for i, v := range in {
		key = call.describe(key, v, s.settings[i])
	}
	call.variant = s.variants.find(key)
	if !call.opByOp.Load() {
		s.calls.Store(c, call)
		defer s.calls.Delete(c)
		out, err := c.Call(s.function, append(tensorsOf(in), call.tag)...)
		if err == nil {
			return withTensors(*call.results.Load(), out)
		} else if !errors.Is(err, eager.ErrTraced) {
			panic(failure{err})
		}
		call.opByOp.Store(true)
	}
	return s.apply(c, in, true)
}

// describe adds to a key all that a trace depends on in an input.
func (call *stageCall) describe(key []byte, v *value, isSetting bool) []byte {
	if v.isSequence() {
		key = append(key, '[')
		for _, item := range v.items {
			key = call.describe(key, item, isSetting)
		}
		return append(key, ']')
	}
	key = append(key, ',', byte(v.dtype()))
	for _, list := range [][]int{v.t.Shape(), v.perm, v.shape} {
		key = append(key, byte(len(list)))
		for _, size := range list {
			key = binary.AppendUvarint(key, uint64(size))
		}
	}
	if !isSetting || v.size() > largestSetting {
		return key
	}
	b, err := elements.Of(v.t)
	if err != nil { // the call is itself being traced
		return key
	}
	if call.settings == nil {
		call.settings = map[*value]eager.Buffer{}
	}
	call.settings[v] = b
	return append(append(key, '='), array.Bytes(b)...)
}

// trace is the function's body. Its last input is the variant's tag.
func (s *stageRunner) trace(c *eager.Context, traced []*eager.Tensor) ([]*eager.Tensor, error) {
	found, _ := s.calls.Load(c)
	return s.traceCall(c, found.(*stageCall), traced[:len(traced)-1])
}

func (s *stageRunner) traceCall(
	c *eager.Context, call *stageCall, traced []*eager.Tensor,
) (out []*eager.Tensor, err error) {
	defer catch(&err)
	if !slices.Contains(s.fed, false) {
		traced = splitByRows(c, traced)
	}
	in := make([]*value, len(call.in))
	for i, given := range call.in {
		in[i] = given.mapped(func(v *value) *value {
			input := &value{t: traced[0], perm: v.perm, shape: v.shape}
			traced = traced[1:]
			if b, isSetting := call.settings[v]; isSetting {
				input.elements = elements.Tensor(b)
				// A float that is more than a shape stays in the plan, where it may have a gradient.
				if !b.DType.IsFloat() || s.runner.program.origins[s.inputs[i]] != 0 {
					return known(input.elements)
				}
			}
			return input
		})
	}
	results := s.apply(c, in, false)
	for i, result := range results {
		results[i] = result.mapped(func(v *value) *value {
			out = append(out, parallel.Share(c, v.t))
			return &value{perm: v.perm, shape: v.shape}
		})
	}
	call.results.Store(&results)
	return out, nil
}

// apply applies the stage's ops. What passes on to a later stage keeps its layout, unless it may be a setting there.
func (s *stageRunner) apply(c *eager.Context, in []*value, bothBranches bool) []*value {
	o := s.runner.options
	o.BothBranches = bothBranches
	n := s.runner.program.start(nn.Evaluation(c), o, &s.runner.draws)
	out := n.graph(c, s.graph, nil, in)
	for i, result := range out {
		if s.last {
			out[i] = newValue(n.plain(result))
			continue
		}
		out[i] = result.mapped(func(v *value) *value {
			if v.size() <= largestSetting {
				return newValue(n.plain(v))
			}
			return v.with(v.t)
		})
	}
	return out
}

// mapped returns the result of f for a tensor, and a sequence of its results for a sequence.
func (v *value) mapped(f func(*value) *value) *value {
	if !v.isSequence() {
		return f(v)
	}
	items := make([]*value, len(v.items))
	for i, item := range v.items {
		items[i] = f(item)
	}
	return sequence(items)
}

// tensorsOf lists the stored tensors of some values, and withTensors returns such values with other tensors.
func tensorsOf(list []*value) []*eager.Tensor {
	tensors := make([]*eager.Tensor, 0, len(list)+1)
	for _, v := range list {
		if v.isSequence() {
			tensors = append(tensors, tensorsOf(v.items)...)
		} else {
			tensors = append(tensors, v.t)
		}
	}
	return tensors
}

func withTensors(list []*value, tensors []*eager.Tensor) []*value {
	filled := make([]*value, len(list))
	for i, v := range list {
		filled[i] = v.mapped(func(v *value) *value {
			v, tensors = v.with(tensors[0]), tensors[1:]
			return v
		})
	}
	return filled
}

// splitByRows gives each device some rows of the inputs, where that pays more than giving it a part of each op.
// It takes the first size of the first input for the batch. Splitting any axis gives the right result, so
// a wrong guess costs only time.
func splitByRows(c *eager.Context, in []*eager.Tensor) []*eager.Tensor {
	if len(in) == 0 || in[0].Rank() == 0 {
		return in
	}
	rows, devices := in[0].Shape()[0], parallel.Len(c)
	if devices <= 1 || rows < devices || rows%devices != 0 && rows < 8*devices {
		return in
	}
	in = slices.Clone(in)
	for i, x := range in {
		if x.Rank() > 0 && !x.IsParallel() && x.Shape()[0] == rows {
			in[i] = parallel.Split(c, x)
		}
	}
	return in
}

// variant is a stage with one set of shapes, layouts and settings for its inputs.
type variant struct {
	// tag is an empty tensor whose shape no other variant's has. As an input, it gives each variant its own plan.
	tag     *eager.Tensor
	results atomic.Pointer[[]*value] // without their tensors
	opByOp  atomic.Bool              // it cannot be traced
}

// variants keeps those that were used last: at least mostVariants, and at most twice as many.
type variants struct {
	mutex         sync.Mutex
	recent, older map[string]*variant
	made          int
}

const mostVariants = 1024

func (s *variants) find(key []byte) *variant {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	v := s.recent[string(key)]
	if v != nil {
		return v
	}
	v = s.older[string(key)]
	if v == nil {
		s.made++
		v = &variant{tag: eager.FromSlice([]bool{}, 0, s.made)}
	}
	if s.recent == nil || len(s.recent) == mostVariants {
		s.recent, s.older = map[string]*variant{}, s.recent
	}
	s.recent[string(key)] = v
	return v
}
