package eager

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/layout"
)

// Variable is a named, mutable tensor. It keeps the dtype, shape and placement of
// its first value, and holds a split one whole. If that is an error, using the variable returns it.
type Variable struct {
	name  string
	order uint64       // variables are locked in this order
	typ   layout.Value // without elements
	err   error

	lock  sync.RWMutex // held for a whole compiled call
	value layout.Value
	// seen is set while a tensor may share value's memory, which a compiled call
	// then replaces rather than overwrites.
	seen    atomic.Bool
	version uint64 // rises with each assignment

	division atomic.Pointer[division] // nil, unless the tasks of a cluster each keep some of its rows
	arriving func() error             // if set, it waits for the rows that other tasks have updated in value

	readers readers
	watcher atomic.Pointer[layerEntry] // the last layer to start taking derivatives for it
}

var variablesMade atomic.Uint64

// NewVariable returns a variable that holds a copy of value.
func NewVariable(name string, value *Tensor) *Variable {
	v := &Variable{name: name, order: variablesMade.Add(1)}
	switch {
	case value.Err() != nil:
		v.err = fmt.Errorf("variable %q: %w", name, value.Err())
	case value.traced() != nil:
		v.err = fmt.Errorf("variable %q: %w: create variables outside the function", name, ErrTraced)
	default:
		if err := v.hold(value); err != nil {
			v.err = fmt.Errorf("variable %q: %w", name, err)
		}
	}
	return v
}

// hold gives a new variable its type, and a copy of its first value.
func (v *Variable) hold(value *Tensor) error {
	content := *value.value()
	if content.Split().IsSet() {
		whole, err := value.buffer()
		if err != nil {
			return err
		}
		content = layout.Shared(whole)
	}
	// A large weight is not held twice, if nothing can change its memory.
	if content.Plain() && (array.Sealed(content.Array) || content.DType.IsStored() && !value.lent && value.scope == 0) {
		v.typ, v.value = content.Type(), content
		v.seen.Store(true)
		return nil
	}
	if err := array.Reserve(content.LocalBytes(), "its value"); err != nil {
		return err
	}
	v.typ, v.value = content.Type(), content.Clone()
	array.Discard(content.LocalBytes())
	return nil
}

// Name returns the name that the variable was given.
func (v *Variable) Name() string { return v.name }

// Shape returns the size of each axis, with -1 where it differs between components.
func (v *Variable) Shape() []int { return append([]int{}, v.typ.Shape...) }

// DType returns the type of the elements.
func (v *Variable) DType() DType { return v.typ.DType }

// Err returns the error of the variable's first value, or nil.
func (v *Variable) Err() error {
	if v == nil || v.order == 0 {
		return errNilVariable
	}
	return v.err
}

func compareVariables(a, b *Variable) int { return cmp.Compare(a.order, b.order) }

// accept reports a value that the variable cannot hold.
func (v *Variable) accept(value *Tensor) error {
	if err := cmp.Or(v.Err(), value.Err()); err != nil {
		return err
	}
	have, want := value.value(), &v.typ
	switch {
	case have.DType != want.DType:
		return fmt.Errorf("assigning %q: %w: it holds %v, not %v", v.name, ErrDType, want.DType, have.DType)
	case !have.Layout().Equal(want.Layout()):
		return fmt.Errorf("assigning %q: %w: it is %v, and the value is %v", v.name, ErrPlacement,
			want.Layout(), have.Layout())
	case !layout.SameShapes(have, want):
		return fmt.Errorf("assigning %q: %w: it is %v, not %v", v.name, ErrShape, want.Shape, have.Shape)
	}
	return nil
}

// Read returns a snapshot of a variable, which later assignments leave unchanged.
func (c *Context) Read(v *Variable) *Tensor {
	if err := v.Err(); err != nil {
		return Fail(c.noteFailure(err))
	}
	if c.top != nil {
		entry := c.descend()
		defer c.ascend(entry)
		return entry.mark(entry.layer.Read(c, v))
	}
	if pending := c.txn.read(v); pending != nil {
		return c.joined(pending.alias())
	}
	if c.trace != nil {
		return c.joined(c.trace.read(v))
	}
	content, err := c.contentOf(v, c.txn.snapshot().read(v))
	if err != nil {
		return Fail(c.noteFailure(fmt.Errorf("variable %q: %w", v.name, err)))
	}
	x := newTensor(content)
	c.markUnseen([]*Tensor{x}, []*Variable{v})
	return x
}

// Assign replaces a variable's value with one of the same dtype, shape and placement.
// A failure also fails the enclosing transaction.
func (c *Context) Assign(v *Variable, value *Tensor) error {
	value = c.unsplitFor(v, value)
	if err := v.accept(value); err != nil {
		return c.failStep(err)
	}
	if value.stray && value.origin.context == c && !value.origin.popped.Load() { // a read would stand for it
		return c.failStep(fmt.Errorf("assigning %q: %w", v.name, errStray))
	}
	if c.top != nil {
		entry := c.descend()
		defer c.ascend(entry)
		return entry.layer.Assign(c, v, value)
	}
	if value.traced() != nil && !c.trace.knows(value.traced()) {
		return c.failStep(fmt.Errorf("assigning %q: %w", v.name, ErrTraced))
	}
	if c.trace != nil {
		c.txn.write(v, tensorFor(c.trace.operand(c, value)))
		return nil
	}
	stored := newTensor(*value.value())
	if value.lent || c.inOthersScope(value) {
		if err := array.Reserve(value.value().LocalBytes(), "its value"); err != nil {
			return c.failStep(fmt.Errorf("assigning %q: %w", v.name, err))
		}
		stored = newTensor(value.value().Clone())
	} else if value.scope != 0 {
		c.runner().Pool.Detach(stored.value())
	}
	if c.txn != nil {
		c.txn.write(v, stored)
		return nil
	}
	v.lock.Lock()
	defer v.lock.Unlock()
	v.store(stored)
	return nil
}

// store replaces the value. The caller holds the variable's lock.
func (v *Variable) store(t *Tensor) {
	v.value, v.arriving = *t.value(), nil
	if d := v.division.Load(); v.value.Scattered() {
		v.storePart(ownLeaf(t.value(), d.cluster))
	} else if d != nil {
		d.fetched.Store(nil)
	}
	v.version++
	v.seen.Store(true)
}

// unshare gives the variable memory that a plan may overwrite. The caller holds its lock.
func (v *Variable) unshare() error {
	if !v.seen.Load() {
		return nil
	}
	if err := cmp.Or(arrived(v.arriving), array.Reserve(v.value.LocalBytes(), "a variable's next value")); err != nil {
		return err
	}
	shared := v.value
	v.value = shared.Clone()
	v.seen.Store(false)
	array.Release(shared.Array)
	array.Discard(shared.LocalBytes())
	return nil
}

// intact reports a variable whose mapped file has been overwritten. The caller holds the locks.
func intact(variables []*Variable) error {
	checked := make([]*array.Source, 0, 16)
	for _, v := range variables {
		if source := array.SourceOf(v.value.Array); source != nil && !slices.Contains(checked, source) {
			if err := array.Intact(v.value.Array); err != nil {
				return fmt.Errorf("variable %q: %w", v.name, err)
			}
			checked = append(checked, source)
		}
	}
	return nil
}
