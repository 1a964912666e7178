package eager

import (
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/graph"
	"github.com/pdev/pdev/internal/runtime/layout"
)

// The alias keeps the embedded field unexported.
type valueHolder = layout.ValueHolder //nolint:unused // as below

// Tensor is an immutable array, or the error that kept it from being computed.
// It is shared, one value that all devices see; or split, one value whose parts are
// on different devices; or parallel, with a component on each device of a parallel
// device; or placed on one device.
type Tensor struct {
	valueHolder //nolint:unused // reached through package mesh

	absent *absence    // nil if the tensor has elements
	origin *layerEntry // the layer that tracked the tensor when it was made
	// watcher is the last layer to start taking derivatives for it. It is atomic because other
	// goroutines may have the tensor by then.
	watcher atomic.Pointer[layerEntry]
	scope   uint32 // the scopeID of the context that will take its memory back, or 0
	lent    bool   // its memory is borrowed

	// stray says that another context computed the tensor from one that origin tracks. That layer
	// never saw the op, and so cannot differentiate it.
	stray bool
	// unseen is set with stray if the other context began from a source that origin watches. The other
	// context may have its own use for that source, so the tensor is an error only on origin's context.
	unseen bool
}

// absence says why a tensor has no elements. It is apart from the tensor because small eager ops spend most of their
// time on allocating tensors.
type absence struct {
	err    error
	traced *graph.Value
}

// traced returns the value in a trace that the tensor stands for, or nil.
func (t *Tensor) traced() *graph.Value {
	if t.absent == nil {
		return nil
	}
	return t.absent.traced
}

func (t *Tensor) value() *layout.Value { return layout.ValueOf(t) }

func newTensor(v layout.Value) *Tensor {
	t := new(Tensor)
	*t.value() = v
	return t
}

// alias returns a tensor with t's content that layers can tell from t.
func (t *Tensor) alias() *Tensor {
	twin := newTensor(*t.value())
	twin.absent, twin.lent = t.absent, t.lent
	return twin
}

// FromSlice returns a shared tensor with a copy of data. With no shape it is a vector.
func FromSlice[T Element](data []T, shape ...int) *Tensor {
	b, err := BufferOf(data, shape...)
	if err != nil {
		return Fail(fmt.Errorf("FromSlice: %w", err))
	}
	if err := array.Reserve(len(array.Bytes(b)), "the tensor"); err != nil {
		return Fail(fmt.Errorf("FromSlice: %w", err))
	}
	return newTensor(layout.Shared(array.Clone(b)))
}

// Scalar returns a shared tensor of rank 0.
func Scalar[T Element](v T) *Tensor {
	b := array.New(Spec{DType: array.DTypeOf[T]()})
	Data[T](b)[0] = v
	return newTensor(layout.Shared(b))
}

// Borrow returns a shared tensor on b's memory, with no copy, as for lending a
// batch to one [Context.Call]. While b is being changed, neither the tensor nor what eager
// ops have made of it may be in use: any op that has nothing to compute, such as a reshape,
// a slice of rows, a cast to the same dtype, StopGradient or a move between devices, gives
// the same memory. Variables, the outputs of a compiled function and what has been passed to
// [Context.Keep] never hold borrowed memory.
func Borrow(b Buffer) *Tensor {
	if err := array.CheckKnown(b.Spec); err != nil {
		return Fail(fmt.Errorf("Borrow: %w", err))
	}
	if array.ByteSize(b.Spec) != len(array.Bytes(b)) {
		return Fail(fmt.Errorf("Borrow: %w: the buffer was not made as %v", ErrShape, b.Spec))
	}
	t := newTensor(layout.Shared(b))
	t.lent = !array.Sealed(b)
	return t
}

// Fail returns a tensor that carries err, so that a closure can report an error
// of its own.
func Fail(err error) *Tensor {
	if err == nil {
		err = fmt.Errorf("%w: Fail was given a nil error", ErrValue)
	}
	return &Tensor{absent: &absence{err: err}}
}

// ToSlice returns a copy of the elements in row-major order. It is an error for a
// parallel tensor, and if T is not the dtype. In a cluster, the parts of a split tensor
// come from the other tasks, so every task must make the call.
func ToSlice[T Element](t *Tensor) ([]T, error) {
	b, err := t.buffer()
	if err != nil {
		return nil, err
	}
	if want := array.DTypeOf[T](); b.DType != want {
		return nil, fmt.Errorf("%w: the tensor holds %v, not %v", ErrDType, b.DType, want)
	}
	if err := array.Reserve(len(array.Bytes(b)), "a copy of the tensor"); err != nil {
		return nil, err
	}
	defer runtime.KeepAlive(t) // and so its mapping
	return append(make([]T, 0, array.Len(b)), Data[T](b)...), nil
}

// Item returns the element of a tensor that has exactly one, of any dtype.
func (t *Tensor) Item() (float64, error) {
	b, err := t.buffer()
	if err != nil {
		return 0, err
	}
	if b.Size() != 1 {
		return 0, fmt.Errorf("%w: Item needs one element, and the tensor is %v", ErrShape, b.Spec)
	}
	return array.Float(readable(b), 0), nil
}

// number returns the value of a scalar that is at hand, and the same on every device and in every call.
func (t *Tensor) number() (v float64, known bool) {
	if t.Err() != nil || t.traced() != nil || t.lent || t.Rank() != 0 || t.value().Layout() != nil {
		return 0, false
	}
	return array.Float(*t.value().Leaf(0), 0), true
}

// buffer returns the elements of a tensor that has them in one piece, here.
func (t *Tensor) buffer() (Buffer, error) {
	if err := t.Err(); err != nil {
		return Buffer{}, err
	}
	switch where := t.value().Layout(); {
	case t.traced() != nil:
		return Buffer{}, fmt.Errorf("%w: return it from the function to read it", ErrTraced)
	case t.value().Scattered():
		return gather(t.value())
	case where.Parallel():
		const advice = "use parallel.Unpack or parallel.AllGather first"
		return Buffer{}, fmt.Errorf("%w: the tensor is parallel; %s", ErrPlacement, advice)
	case !where.Here(0):
		return Buffer{}, fmt.Errorf("%w: the tensor is %v; use parallel.Share first", ErrPlacement, where)
	}
	return *t.value().Leaf(0), array.Intact(*t.value().Leaf(0))
}

// Err returns the error that kept the tensor from being computed, or nil.
func (t *Tensor) Err() error {
	switch {
	case t != nil && t.absent != nil && t.absent.err != nil:
		return t.absent.err
	case t == nil || t.value().DType == 0:
		return errNilTensor
	}
	return nil
}

// spec returns the dtype and the shared shape, which are zero if t has failed.
func (t *Tensor) spec() Spec {
	if t == nil {
		return Spec{}
	}
	return t.value().Spec
}

// Shape returns the size of each axis, with -1 where it differs between components
// or is not known. It is nil if the tensor has failed.
func (t *Tensor) Shape() []int {
	if t.Err() != nil {
		return nil
	}
	return append([]int{}, t.spec().Shape...)
}

// Rank returns the number of axes.
func (t *Tensor) Rank() int { return len(t.spec().Shape) }

// DType returns the type of the elements. It is 0 if the tensor has failed.
func (t *Tensor) DType() DType { return t.spec().DType }

// IsParallel reports whether the tensor has a component per device.
func (t *Tensor) IsParallel() bool { return t != nil && t.value().Layout().Parallel() }

// sameShape reports whether a and b are known to have equal shapes on every device.
func sameShape(a, b *Tensor) bool {
	if a.Err() != nil || b.Err() != nil {
		return false
	}
	x, y := a.value(), b.value()
	if x.Array.Size() >= 0 {
		return slices.Equal(x.Shape, y.Shape)
	}
	return x.Size() >= 0 && x.Layout().Equal(y.Layout()) && layout.SameShapes(x, y)
}

// firstError returns the error of the first tensor that has one.
func firstError(tensors []*Tensor) error {
	for _, t := range tensors {
		if err := t.Err(); err != nil {
			return err
		}
	}
	return nil
}
