// Package op says what an op is to the parts that run and compile it: shape
// inference, a kernel call, and the traits that allow it to be split or fused.
// The ops themselves are in package eager, beside their derivatives.
package op

import (
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/system/spin"
)

// Op is the method set of eager.Op.
type Op interface {
	Name() string
	Infer(in []array.Spec) ([]array.Spec, error)
	Eval(env *Env, in, out []array.Array) error
}

// ErrPanic matches the error that a panic in an op becomes.
var ErrPanic = errors.New("panic")

// Env is what a device gives an op to compute with.
type Env struct {
	Kernels   *kernels.Set
	Workspace *kernels.Workspace
	// Device is the number of the component being computed; 0 for a shared tensor.
	Device int
	// Offset is how many elements of the first output lie in earlier components,
	// so that an element knows its place in the whole batch.
	Offset int

	lo, hi  int
	scratch []byte

	origins []Origin

	inner  *Env
	arrays []array.Array
	specs  []array.Spec
	shapes []int

	_ spin.Pad // each worker writes its own at every share
}

// NewEnv returns the Env of one worker.
func NewEnv(set *kernels.Set) *Env { return &Env{Kernels: set, Workspace: new(kernels.Workspace)} }

// SetRange chooses the units that the next Eval computes.
func SetRange(env *Env, lo, hi int) { env.lo, env.hi = lo, hi }

// Range returns the units of its Work that a Divisible op is to compute.
func Range(env *Env) (lo, hi int) { return env.lo, env.hi }

// Scratch returns memory with any content, which is the op's until Eval returns.
// A second call returns the same memory.
func Scratch(env *Env, bytes int) []byte {
	if len(env.scratch) < bytes {
		env.scratch = nil
		if err := array.Reserve(bytes, "the op's scratch memory"); err != nil {
			panic(err) // which the runtime makes the op's error
		}
		env.scratch = array.Alloc(bytes)
	}
	return env.scratch[:bytes]
}

// ScratchOf is Scratch for n elements.
func ScratchOf[T array.Element](env *Env, n int) []T {
	dtype := array.DTypeOf[T]()
	return array.SliceOf[T](Scratch(env, n*dtype.Size()))
}

// Inner serves an op that runs other ops. It returns an Env for them, whose scratch memory
// is not the caller's, and a list of so many arrays for their arguments.
func Inner(env *Env, arrays int) (*Env, []array.Array) {
	if env.inner == nil {
		env.inner = new(Env)
	}
	if len(env.arrays) < arrays {
		env.arrays = make([]array.Array, arrays)
	}
	env.inner.Kernels, env.inner.Workspace = env.Kernels, env.Workspace
	return env.inner, env.arrays[:arrays]
}

// ScratchShape returns a copy of shape with another first size, which is the op's until
// Eval returns. A second call returns the same memory.
func ScratchShape(env *Env, shape []int, first int) []int {
	env.shapes = append(append(env.shapes[:0], first), shape[1:]...)
	return env.shapes
}

// Infer calls o.Infer, and checks what it returns.
func Infer(o Op, in []array.Spec) (out []array.Spec, err error) {
	defer Recover(&err)
	out, err = o.Infer(in)
	if err != nil {
		return nil, err
	}
	for _, spec := range out {
		if err := array.Check(spec); err != nil {
			return nil, err
		}
	}
	return out, nil
}

// Eval calls o.Eval on units lo to hi-1.
func Eval(o Op, env *Env, lo, hi int, in, out []array.Array) (err error) {
	defer Recover(&err)
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true)) // A mapped file may be truncated meanwhile.
	env.lo, env.hi = lo, hi
	return o.Eval(env, in, out)
}

// EvalAll calls o.Eval on all of its units, for an op that runs another.
func EvalAll(o Op, env *Env, in, out []array.Array) error {
	env.specs = env.specs[:0]
	for _, arrays := range [...][]array.Array{in, out} {
		for _, a := range arrays {
			env.specs = append(env.specs, a.Spec)
		}
	}
	env.lo, env.hi = 0, WorkOf(o, env.specs[:len(in)], env.specs[len(in):]).Units
	return o.Eval(env, in, out)
}

// Recover turns a panic into an error, when it is deferred.
func Recover(err *error) {
	switch cause := recover().(type) {
	case nil:
	case interface{ Addr() uintptr }:
		*err = fmt.Errorf("%w: memory at %#x is gone, as when a file of weights in use is truncated",
			ErrPanic, cause.Addr())
	case error:
		*err = cause
		if !errors.Is(cause, array.ErrTooLarge) {
			*err = fmt.Errorf("%w: %w", ErrPanic, cause)
		}
	default:
		*err = fmt.Errorf("%w: %v", ErrPanic, cause)
	}
}
