package eager

import (
	"context"
	"fmt"

	"github.com/pdev/pdev/device"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/mesh"
	"github.com/pdev/pdev/internal/runtime/op"
	"github.com/pdev/pdev/kernels"
)

// The alias keeps the embedded field unexported.
type runnerHolder = mesh.RunnerHolder //nolint:unused // as below

// Context runs ops. It is cheap, and belongs to one goroutine at a time. The zero
// value is as from [NewContext].
type Context struct {
	runnerHolder //nolint:unused // reached through package mesh

	top     *layerEntry  // the innermost layer
	trace   *tracer      // if it is set, ops are recorded and not run
	txn     *transaction // the innermost transaction
	failure error        // the error of the first op that failed in that transaction or trace
	unrolls bool         // whether the outermost trace records each step of a loop, and not the loop

	readsParts bool // within ReadSplit

	scopes     int       // how many scopes are open
	scopeID    uint32    // set by the first scope
	scoped     []*Tensor // the tensors that were made in the open scopes
	spare      []Tensor  // unused tensors, for the next results in a scope
	spareLists []*Tensor

	operands []*layout.Value // one op's inputs, kept so that the list is not allocated again
}

// Option configures a [Context].
type Option func(*Context)

// WithISA forces a kernel set, in place of PDEV_ISA or the processor's best. If the
// processor lacks it, every op fails.
func WithISA(isa kernels.ISA) Option {
	return func(c *Context) {
		r := mesh.RunnerOf(c)
		rounded := inBfloat16(r.Kernels)
		r.Kernels, r.Broken = device.Kernels(isa)
		if rounded {
			WithBfloat16()(c)
		}
	}
}

// WithCancel makes ops and calls fail with ctx's error once it is done. A call that
// fails in this way changes no variable.
func WithCancel(ctx context.Context) Option {
	return func(c *Context) { mesh.RunnerOf(c).Cancel = ctx }
}

// NewContext returns a context with one device: the calling goroutine.
func NewContext(opts ...Option) *Context {
	c := new(Context)
	for _, opt := range opts {
		if opt != nil {
			opt(c)
		}
	}
	return c
}

func (c *Context) runner() *mesh.Runner {
	r := mesh.RunnerOf(c)
	if r.Kernels == nil && r.Broken == nil {
		r.Kernels, r.Broken = device.Kernels("")
	}
	return r
}

// ISA returns the kernel set in use, or "" if the one asked for is not available.
func (c *Context) ISA() kernels.ISA {
	if set := c.runner().Kernels; set != nil {
		return set.ISA()
	}
	return ""
}

// Err returns the reason for which every op would fail now: cancellation, an
// aborted or closed device, or a kernel set that is not available.
func (c *Context) Err() error { return c.runner().Err() }

// Apply runs an op through the context's layers, and returns its outputs. On
// failure it returns one tensor, which carries the error.
func (c *Context) Apply(o Op, in ...*Tensor) []*Tensor {
	if o == nil {
		return failed(c.noteFailure(fmt.Errorf("%w: Apply was given a nil op", ErrValue)))
	}
	source, err := c.admit(o, in)
	if err != nil {
		return failed(err)
	}
	in = c.partsForParallel(o, in)
	var out []*Tensor
	switch {
	case c.top != nil:
		out = c.applyLayer(o, in)
	case c.trace != nil:
		out = c.trace.apply(c, o, in)
	default:
		out = c.execute(o, in, nil)
	}
	if source.layer != nil {
		_, stops := o.(op.Stopper)
		for _, t := range out {
			// A result of a stray input is stray too. If the input only came from a source that another context
			// watches, there are exceptions: a result that this context tracks, and one that has no derivative.
			if !source.unseen || t.origin == nil && !stops && t.DType().IsFloat() {
				t.origin, t.stray, t.unseen = source.layer, true, source.unseen
			}
		}
	}
	return out
}

// apply is Apply for an op with one output. If there is no layer, it allocates no list.
func (c *Context) apply(o Op, in ...*Tensor) *Tensor {
	if c.top == nil && c.trace == nil {
		if source, err := c.admit(o, in); source.layer == nil {
			if err != nil {
				return Fail(err)
			}
			var result [1]*Tensor
			return c.execute(o, c.partsForParallel(o, in), result[:0])[0]
		}
	}
	return c.Apply(o, append([]*Tensor(nil), in...)...)[0]
}

func failed(err error) []*Tensor { return []*Tensor{Fail(err)} }

// bypassed is a layer of another context that tracks or watches an op's input, and will not see the op.
type bypassed struct {
	layer  *layerEntry
	unseen bool // as in a [Tensor]
}

// admit checks an op's inputs, and returns the layer that the op bypasses, if there is one.
func (c *Context) admit(o Op, in []*Tensor) (source bypassed, err error) {
	for _, t := range in {
		err = t.Err()
		if err != nil {
			break
		}
		if t.traced() != nil && !c.trace.knows(t.traced()) {
			err = fmt.Errorf("%s: %w: it was used outside its function's body, or on another context",
				o.Name(), ErrTraced)
			break
		}
		if w := t.watcher.Load(); w.isElsewhere(c) && source.layer == nil {
			source = bypassed{w, true}
		}
		if t.origin == nil || t.origin.popped.Load() {
			continue
		}
		if t.origin.context != c {
			if source.layer == nil || source.unseen {
				source = bypassed{t.origin, t.unseen}
			}
		} else if _, stops := o.(op.Stopper); t.stray && (!t.unseen || !stops) {
			err = fmt.Errorf("%s: %w", o.Name(), errStray)
			break
		}
	}
	if err != nil && c.trace == nil {
		err = c.runner().Refuse(o, err)
	}
	if err != nil {
		return bypassed{}, c.noteFailure(err)
	}
	return source, nil
}

// execute runs an op beneath all layers, and appends its outputs to out.
func (c *Context) execute(o Op, in, out []*Tensor) []*Tensor {
	r, lent, foreign := c.runner(), false, false
	operands := c.operands[:0]
	for _, t := range in {
		operands = append(operands, t.value())
		lent = lent || t.lent
		foreign = foreign || c.inOthersScope(t)
	}
	c.operands = operands
	values, aliased, err := r.Apply(o, operands)
	if err != nil {
		values, out = nil, append(out, Fail(c.noteFailure(err)))
	}
	for i := range values {
		t := c.newResult()
		*t.value(), t.lent = values[i], lent && aliased
		if foreign && aliased {
			*t.value() = values[i].Clone()
		}
		out = append(out, t)
	}
	clear(operands)
	r.Forget()
	return out
}
