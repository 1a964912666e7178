package eager

import (
	"cmp"
	"fmt"
	"io"
	"slices"

	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/internal/iface"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/layout"
)

// Snapshot has some variables as they were between two steps. After a [Context.Read], the next step must copy the
// variable. It copies only those of a snapshot that is still open.
// It belongs to one goroutine at a time.
type Snapshot struct {
	reads snapshot
	order []*Variable

	ahead  []fetched // what is expected to be written next
	buffer []byte    // which holds that
}

// fetched is a piece of a divided variable.
type fetched struct {
	collective.Piece
	variable *Variable
	version  uint64
	size     int
}

// NewSnapshot returns a snapshot, which needs closing. Divided variables are written fastest in this order.
func NewSnapshot(variables ...*Variable) *Snapshot {
	s := &Snapshot{reads: snapshot{brief: true}, order: slices.Clone(variables)}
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
		return s.writeParts(w, v, held)
	}
	whole, err := newTensor(held.value).buffer()
	if err == nil {
		_, err = w.Write(array.Bytes(whole))
	}
	return cmp.Or(err, array.Intact(whole))
}

func (s *Snapshot) writeParts(w io.Writer, v *Variable, held heldValue) error {
	d := v.division.Load()
	for task := range d.cluster.Tasks() {
		part, _ := partSpec(d.whole, d.cluster, task)
		for at := 0; at < array.ByteSize(part); {
			piece := array.Bytes(held.value.Array)
			if task != d.cluster.Task() {
				if len(s.ahead) == 0 || s.ahead[0].variable != v || s.ahead[0].Task != task || s.ahead[0].Offset != at {
					if err := s.fetchFrom(v, task, at); err != nil {
						s.ahead = nil
						return fmt.Errorf("variable %q: %w", v.name, err)
					}
				}
				piece, s.ahead = s.ahead[0].Bytes, s.ahead[1:]
			}
			if _, err := w.Write(piece); err != nil {
				return err
			}
			at += len(piece)
		}
	}
	return nil
}

// fetchFrom fills the buffer from a place in a task's part on, and goes on into the next variables.
// All tasks take part in a fetch, so one for each part would be slow.
func (s *Snapshot) fetchFrom(first *Variable, task, at int) error {
	const bufferBytes = 16 << 20
	cluster, used := first.division.Load().cluster, 0
	var pieces []collective.Piece
	s.ahead = nil
	for _, v := range s.order[slices.Index(s.order, first):] {
		held, err := s.find(v)
		if err != nil || used == bufferBytes {
			break
		}
		if d := v.division.Load(); v.isPart(&held.value) && d.cluster == cluster {
			for ; task < cluster.Tasks() && used < bufferBytes; task, at = task+1, 0 {
				if part, _ := partSpec(d.whole, cluster, task); task != cluster.Task() {
					size := min(array.ByteSize(part)-at, bufferBytes-used)
					pieces = append(pieces, collective.Piece{Task: task, Offer: d.offer, Offset: at})
					s.ahead, used = append(s.ahead, fetched{variable: v, version: held.version, size: size}), used+size
				}
			}
			task = 0
		}
	}
	if used > cap(s.buffer) {
		if err := array.Reserve(used, "a buffer for the other tasks' rows"); err != nil {
			return err
		}
	}
	s.buffer = slices.Grow(s.buffer[:0], used)[:used]
	for i, rest := 0, s.buffer; i < len(pieces); i++ {
		pieces[i].Bytes, rest = rest[:s.ahead[i].size], rest[s.ahead[i].size:]
		s.ahead[i].Piece = pieces[i]
	}
	err := cluster.Fetch(pieces)
	for _, p := range s.ahead {
		err = cmp.Or(err, p.variable.checkVersion(p.version))
	}
	return err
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
