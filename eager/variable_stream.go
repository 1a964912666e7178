package eager

import (
	"cmp"
	"fmt"
	"io"
	"slices"

	"github.com/pdev/pdev/internal/iface"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/layout"
)

// Snapshot has some variables as they were between two steps. After a [Context.Read], the next step must copy the
// variable. It copies only those of a snapshot that is still open.
// It belongs to one goroutine at a time.
type Snapshot struct {
	reads  snapshot
	buffer []byte // for the parts of other tasks
}

// NewSnapshot returns a snapshot, which needs closing.
func NewSnapshot(variables ...*Variable) *Snapshot {
	s := &Snapshot{reads: snapshot{brief: true}}
	for _, v := range variables {
		if v.Err() == nil {
			s.reads.read(v)
		}
	}
	return s
}

// Close lets steps overwrite the variables' memory again.
func (s *Snapshot) Close() { s.reads.end() }

func (s *Snapshot) find(v *Variable) (heldValue, error) {
	if err := v.Err(); err != nil {
		return heldValue{}, err
	}
	s.reads.mutex.Lock()
	held, ok := s.reads.values[v]
	s.reads.mutex.Unlock()
	if !ok {
		return held, fmt.Errorf("%w: the snapshot is closed, or lacks the variable %q", ErrValue, v.name)
	}
	return held, cmp.Or(arrived(held.arriving), array.Intact(held.value.Array))
}

// Local returns what this task holds of a variable: its own rows if that is divided. The tensor is
// as from [Borrow], and is valid until Close.
func (s *Snapshot) Local(v *Variable) *Tensor {
	held, err := s.find(v)
	if err != nil {
		return Fail(err)
	}
	x := newTensor(held.value)
	x.lent = true
	return x
}

// WriteElements writes all of a variable's elements, as they lie in memory. It fetches those of a divided
// one in pieces.
func (s *Snapshot) WriteElements(w io.Writer, v *Variable) error {
	held, err := s.find(v)
	if err != nil {
		return err
	}
	if v.isPart(&held.value) {
		const bufferBytes = 4 << 20
		size := min(bufferBytes, array.ByteSize(v.typ.Spec))
		s.buffer = slices.Grow(s.buffer[:0], size)[:size]
		return v.writeParts(w, held, s.buffer)
	}
	whole, err := newTensor(held.value).buffer()
	if err == nil {
		_, err = w.Write(array.Bytes(whole))
	}
	return cmp.Or(err, array.Intact(whole))
}

// ReadElements overwrites a shared variable with what [Snapshot.WriteElements] has written, and needs no memory
// for a copy. So after an error it may have some of the new elements. Of a divided variable it keeps this
// task's rows, and every task makes the call.
func (v *Variable) ReadElements(r io.Reader) error {
	if err := v.Err(); err != nil {
		return err
	}
	if iface.IsNil(r) {
		return fmt.Errorf("%w: ReadElements was given a nil reader", ErrValue)
	}
	if !v.typ.Plain() {
		return fmt.Errorf("variable %q: %w: it is %v, and not shared", v.name, ErrPlacement, v.typ.Layout())
	}
	v.lock.Lock()
	defer v.lock.Unlock()
	preserve([]*Variable{v})
	spec, first, d := v.typ.Spec, 0, v.division.Load()
	if d != nil {
		spec, first = partSpec(spec, d.cluster, d.cluster.Task())
	}
	into := v.value.Array
	if arrived(v.arriving) != nil || v.seen.Load() || !array.Same(into.Spec, spec) {
		if err := array.Reserve(array.ByteSize(spec), "its value"); err != nil {
			return fmt.Errorf("variable %q: %w", v.name, err)
		}
		array.Discard(array.ByteSize(into.Spec))
		into = array.New(spec)
	}
	v.value, v.arriving = layout.Shared(into), nil
	v.version++
	v.seen.Store(false)
	skipped := 0
	if d != nil {
		v.storePart(into)
		skipped = first * spec.DType.Size()
	}
	_, err := io.CopyN(io.Discard, r, int64(skipped))
	if err == nil {
		_, err = io.ReadFull(r, array.Bytes(into))
	}
	if err == nil {
		_, err = io.CopyN(io.Discard, r, int64(array.ByteSize(v.typ.Spec)-skipped-array.ByteSize(spec)))
	}
	return err
}
