package eager

import "github.com/pdev/pdev/internal/runtime/op"

// Op is an operation on tensors, for [Context.Apply]. Its value holds the arguments
// that are not tensors, and must not change once applied. To be saved with a
// function, it holds them in exported fields that encoding/json can store.
//
// An op is a pure function of one device's inputs. The runtime calls it for each
// component, on several goroutines at once, and turns a panic into an error.
// Implement [VJPOp] to give it a gradient.
type Op interface {
	// Name identifies the op in errors, listings and saved functions.
	Name() string
	// Infer checks the inputs and describes the outputs. A size may be -1, for
	// unknown. It may return part of in, and changes no Shape.
	Infer(in []Spec) ([]Spec, error)
	// Eval fills the outputs, which start as zeros. It does not change the inputs,
	// or keep any argument.
	Eval(env *Env, in, out []Buffer) error
}

// Env is what a device gives an op to compute with:
//
//	struct {
//		Kernels   *kernels.Set
//		Workspace *kernels.Workspace
//		Device    int // the component being computed; 0 for shared inputs
//		Offset    int // elements of the first output in earlier components
//	}
type Env = op.Env

// Application is one use of an op, as its derivatives see it.
type Application struct {
	In, Out []*Tensor
	// Needed tells which inputs a gradient is wanted for, or a tangent is given for.
	Needed []bool
}

// VJPOp is an op that reverse mode can differentiate.
type VJPOp interface {
	Op
	// VJP returns a gradient for each needed input, in that input's shape, given
	// one for each float output. A nil gradient is zero. It computes with ops, so
	// that it can itself be differentiated, traced and fanned out, and takes sizes
	// from tensors, as with [Context.SumLike], because Shape may hold -1.
	VJP(c *Context, a Application, upstream []*Tensor) []*Tensor
}

// JVPOp is an op with its own rule for forward mode. Without one, the rule is
// derived from the VJP.
type JVPOp interface {
	Op
	// JVP returns a tangent for each output, given those of the inputs. A nil
	// tangent is zero, and a result may have a shape that broadcasts to its output's.
	JVP(c *Context, a Application, tangents []*Tensor) []*Tensor
}

// CompositeOp is a fused op that gives its meaning in other ops, in place of derivatives of
// its own. It still runs as one op; whatever derivative it has no rule for is taken from that form.
type CompositeOp interface {
	Op
	// Composite returns the op's outputs, computed with other ops.
	Composite(c *Context, in []*Tensor) []*Tensor
}

// SplitOp is an op that says how it runs on the parts of a split tensor, so that the devices share it.
// An op that does not say runs once, on whole tensors.
type SplitOp interface {
	Op
	// SplitAxes is given the specs of the whole inputs, one of which is split along an axis.
	// It returns, for each input, the axis to cut in the same way, or -1 if all of the input
	// is needed; and for each output, the axis along which the parts' results lie side by
	// side, or -1 if they are to be added up. If ok is false, the op runs on whole tensors.
	SplitAxes(in []Spec, input, axis int) (inAxes, outAxes []int, ok bool)
}

// builtins holds a prototype of each of the library's ops, for loading saved
// functions. It is complete before main starts.
var builtins = map[string]Op{}

// register declares ops beside their types: var _ = register(myOp{}).
func register(prototypes ...Op) struct{} {
	for _, prototype := range prototypes {
		builtins[prototype.Name()] = prototype
	}
	return struct{}{}
}
