// Package op says what an op is to the parts that run and compile it: shape
// inference, a kernel call, and the traits that allow it to be split or fused.
// The ops themselves are in package eager, beside their derivatives.
package op

import (
	"errors"
	"fmt"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/kernels"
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

	registers      []byte
	registerArrays []array.Array
}

// NewEnv returns the Env of one worker.
func NewEnv(set *kernels.Set) *Env { return &Env{Kernels: set, Workspace: new(kernels.Workspace)} }

// SetRange chooses the units that the next Eval computes.
func SetRange(env *Env, lo, hi int) { env.lo, env.hi = lo, hi }

// Range returns the units of its Work that a Splitter is to compute.
func Range(env *Env) (lo, hi int) { return env.lo, env.hi }

// Scratch returns memory with any content, which is the op's until Eval returns.
// A second call returns the same memory.
func Scratch(env *Env, bytes int) []byte {
	if len(env.scratch) < bytes {
		env.scratch = array.Alloc(bytes)
	}
	return env.scratch[:bytes]
}

// ScratchOf is Scratch for n elements.
func ScratchOf[T array.Element](env *Env, n int) []T {
	dtype := array.DTypeOf[T]()
	return array.SliceOf[T](Scratch(env, n*dtype.Size()))
}

// Registers returns memory, and room for arrays, for an op that runs other ops and so
// cannot use Scratch.
func Registers(env *Env, bytes, arrays int) ([]byte, []array.Array) {
	if len(env.registers) < bytes || len(env.registerArrays) < arrays {
		env.registers = array.Alloc(max(bytes, len(env.registers)))
		env.registerArrays = make([]array.Array, max(arrays, len(env.registerArrays)))
	}
	return env.registers, env.registerArrays[:arrays]
}

// Infer calls o.Infer, and checks what it returns.
func Infer(o Op, in []array.Spec) (out []array.Spec, err error) {
	defer Recover(&err)
	if out, err = o.Infer(in); err != nil {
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
	env.lo, env.hi = lo, hi
	return o.Eval(env, in, out)
}

// Recover turns a panic into an error, when it is deferred.
func Recover(err *error) {
	switch cause := recover().(type) {
	case nil:
	case error:
		*err = fmt.Errorf("%w: %w", ErrPanic, cause)
	default:
		*err = fmt.Errorf("%w: %v", ErrPanic, cause)
	}
}
