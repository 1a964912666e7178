package eager

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/pdev/pdev/internal/runtime/cache"
	"github.com/pdev/pdev/internal/runtime/graph"
	"github.com/pdev/pdev/internal/runtime/layout"
)

// deepestNesting turns endless recursion into an error.
const deepestNesting = 256

// Function is a body that is traced once per signature, and from then on runs as a
// compiled plan. A signature is the device, and the dtype, shape and placement of
// every input. Go code in the body runs only while it is traced, so whatever changes
// between calls must be an input or a [Variable].
type Function struct {
	name string
	body func(c *Context, in []*Tensor) ([]*Tensor, error)

	cache      cache.Cache[prepared]
	arenas     *cache.Arenas // another function's, in place of those in the cache
	invariants invariants
}

// signature is one entry of a function's cache.
type signature = cache.Signature[prepared]

// prepared is what a function has made for a signature.
type prepared struct {
	traced chan struct{} // closed when tracing has ended
	trace  *trace        // nil if that failed, or must not be reused

	compiling sync.Mutex
	compiled  atomic.Pointer[compiled]
}

// NewFunction returns a function for [Context.Call]. The name appears in errors and listings.
func NewFunction(name string, body func(c *Context, in []*Tensor) ([]*Tensor, error)) *Function {
	return &Function{name: name, body: body}
}

// ShareMemory makes f keep its intermediates where other does, so that functions which take turns need no more
// than the largest of them. Call it before f is first called.
func (f *Function) ShareMemory(other *Function) { f.arenas = cmp.Or(other.arenas, &other.cache.Arenas) }

// Name returns the name that the function was given.
func (f *Function) Name() string { return f.name }

// Call runs a function as one [Context.Transaction]. Concurrent calls that assign
// one variable run one at a time.
//
// Under a tape, in a transaction or in another function's body, it applies the traced
// ops one by one, so that it is differentiated and compiled with what is around it.
// Its assignments are then those of that outer step.
func (c *Context) Call(f *Function, in ...*Tensor) (out []*Tensor, err error) {
	s, t, err := f.traceFor(c, in)
	plain := c.top == nil && c.trace == nil && c.txn == nil && !slices.ContainsFunc(in, (*Tensor).needsLayers)
	if err == nil && plain && t.transient {
		// A trace that cannot be reused still gets a plan for this call, since only a plan locks the variables.
		s, plain = &signature{Value: prepared{trace: t}}, !slices.ContainsFunc(t.captures, (*Tensor).needsLayers)
	}
	if err == nil && plain {
		out, err = f.run(c, s, in)
	} else {
		failure := err
		err = c.Transaction(func() error {
			if failure == nil {
				out, failure = t.replay(c, in)
			}
			return failure
		})
	}
	if err != nil {
		return nil, c.noteFailure(fmt.Errorf("%s: %w", f.name, err))
	}
	return out, nil
}

// needsLayers reports whether ops on t must go through Apply, which checks them.
func (t *Tensor) needsLayers() bool {
	return t.traced() != nil || t.origin != nil && !t.unseen && !t.origin.popped.Load()
}

// traceFor returns the trace for these inputs, from the cache or else by running the
// body. Of concurrent first calls one traces, and the others wait for it.
func (f *Function) traceFor(c *Context, in []*Tensor) (*signature, *trace, error) {
	if err := cmp.Or(firstError(in), c.runner().Reentered(), c.Err()); err != nil {
		return nil, nil, err
	}
	if c.trace.depth() >= deepestNesting {
		return nil, nil, fmt.Errorf("%w: functions are nested over %d deep", ErrValue, deepestNesting)
	}
	for {
		s, fresh := f.cache.LookUp(c.runner(), len(in), func(i int) *layout.Value { return in[i].value() },
			func(p *prepared) { p.traced = make(chan struct{}) })
		if fresh {
			t, err := f.traceInto(c, s)
			return s, t, err
		}
		select {
		case <-s.Value.traced:
		default:
			if c.trace != nil { // waiting could deadlock, since this very goroutine may be the one that is tracing
				t, err := c.record(f.name, f.body, s.Types)
				return s, t, err
			}
			select {
			case <-s.Value.traced:
			case <-c.runner().Done():
				return nil, nil, c.Err()
			}
		}
		if s.Value.trace != nil {
			return s, s.Value.trace, nil
		}
	}
}

func (f *Function) traceInto(c *Context, s *signature) (*trace, error) {
	var kept *graph.Graph
	defer func() { // also if the body panics
		f.cache.Traced(s, kept)
		close(s.Value.traced)
	}()
	tracer := c.newTracer(f.name)
	tracer.partsOver = c.runner().Topology()
	t, err := tracer.record(c, f.body, s.Types)
	if err == nil && !t.transient {
		s.Value.trace, kept = t, t.graph
	}
	return t, err
}
