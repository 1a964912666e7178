package eager

import (
	"cmp"
	"fmt"
	"runtime"
	"sync/atomic"

	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/internal/iface"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/split"
)

// division is how a variable's rows are spread over the tasks of a cluster.
//
// The variable's value is usually this task's part. It is whole after an assignment that the other tasks had no
// part in, until the next step that they have. Meanwhile those are still offered the part of the last such
// step, so each task sees what it would if every one had a copy.
type division struct {
	cluster collective.Cluster
	whole   Spec
	offer   int
	offered *atomic.Pointer[Buffer] // apart, since the cluster holds it longer than the variable lives

	fetched atomic.Pointer[Buffer] // the whole, for plans that take it so, until the variable changes
	next    Buffer                 // the part that a plan is assigning
}

// Divide makes this task keep only its share of the variable's rows. Every task makes the call, with the same
// value. A variable with fewer rows than there are tasks stays whole, and so does any without a cluster.
//
// A function on the cluster's device gathers the variable where it needs it. Any other read fetches the
// rows, which one task may do alone, as long as the cluster is open.
func (v *Variable) Divide(cluster collective.Cluster) error {
	if err := v.Err(); err != nil || !v.divisible(cluster) {
		return err
	}
	v.lock.Lock()
	defer v.lock.Unlock()
	if d := v.division.Load(); d != nil {
		if d.cluster != cluster {
			return fmt.Errorf("variable %q: %w: it is divided over another cluster", v.name, ErrPlacement)
		}
		return nil
	}
	if err := cmp.Or(arrived(v.arriving), array.Intact(v.value.Array)); err != nil {
		return fmt.Errorf("variable %q: %w", v.name, err)
	}
	whole := v.value.Array
	preserve([]*Variable{v})
	if err := v.divide(cluster, rowsOfTask(whole, cluster, cluster.Task())); err != nil {
		return fmt.Errorf("variable %q: %w", v.name, err)
	}
	array.Release(whole)
	array.Discard(array.ByteSize(whole.Spec))
	return nil
}

// NewDividedVariable is [NewVariable] followed by [Variable.Divide] over the context's cluster. If the value is
// split as by [Context.ReadSplit], no task ever holds all of it.
func NewDividedVariable(c *Context, name string, value *Tensor) *Variable {
	cluster := c.runner().Cluster()
	v := &Variable{name: name, order: variablesMade.Add(1), typ: layout.Shared(Buffer{Spec: value.spec()})}
	if value.Err() != nil || value.traced() != nil || value.value().Layout() != nil || !v.divisible(cluster) {
		return NewVariable(name, value)
	}
	value = c.splitByTask(value)
	err := value.Err()
	if err == nil {
		err = v.divide(cluster, ownLeaf(value.value(), cluster))
		array.Discard(v.value.LocalBytes())
	}
	if err != nil {
		v.err = fmt.Errorf("variable %q: %w", name, err)
	}
	return v
}

func (v *Variable) divisible(cluster collective.Cluster) bool {
	return !iface.IsNil(cluster) && cluster.Tasks() > 1 && v.typ.Plain() && v.typ.DType.IsFloat() &&
		len(v.typ.Shape) > 0 && v.typ.Shape[0] >= cluster.Tasks() && v.typ.Size() > 0
}

// divide gives the variable a copy of this part.
func (v *Variable) divide(cluster collective.Cluster, part Buffer) error {
	if err := array.Reserve(array.ByteSize(part.Spec), "its part"); err != nil {
		return err
	}
	part = array.Clone(part)
	offered := new(atomic.Pointer[Buffer])
	offered.Store(&part)
	offer, err := cluster.Offer(func(offset, _ int) []byte {
		bytes := array.Bytes(*offered.Load())
		return bytes[min(offset, len(bytes)):]
	})
	if err != nil {
		return err
	}
	runtime.AddCleanup(v, cluster.Withdraw, offer)
	v.division.Store(&division{cluster: cluster, whole: v.typ.Spec, offer: offer, offered: offered})
	v.storePart(part)
	v.seen.Store(false)
	v.version++
	return nil
}

// storePart sets the part that all tasks have agreed on. The caller holds the variable's lock.
func (v *Variable) storePart(part Buffer) {
	d := v.division.Load()
	v.value, v.arriving = layout.Shared(part), nil
	d.offered.Store(&part)
	d.fetched.Store(nil)
}

// Divided reports whether this task now holds only its part of the variable.
func (v *Variable) Divided() bool {
	v.lock.RLock()
	defer v.lock.RUnlock()
	return v.isPart(&v.value)
}

// isPart reports whether a value that the variable has had is this task's part of it.
func (v *Variable) isPart(value *layout.Value) bool {
	return v.division.Load() != nil && value.Shape[0] != v.typ.Shape[0]
}

// dividedOver reports whether the variable is divided over the tasks of these devices.
func (v *Variable) dividedOver(devices *layout.Topology) bool {
	d := v.division.Load()
	return d != nil && devices != nil && d.cluster == devices.Cluster
}

// ReadSplit is [Context.Read] for a result whose rows are split evenly over the tasks. Those are the parts
// of a divided variable, so nothing crosses the network.
func (c *Context) ReadSplit(v *Variable) *Tensor {
	defer func(before bool) { c.readsParts = before }(c.readsParts)
	c.readsParts = true
	return c.splitByTask(c.Read(v))
}

// splitByTask leaves a tensor as it is if there is no cluster, or if it has no rows.
func (c *Context) splitByTask(x *Tensor) *Tensor {
	if x.Err() != nil || c.runner().Cluster() == nil || x.Rank() == 0 || x.value().Layout() != nil {
		return x
	}
	to := layout.ByTask(c.runner().Topology(), x.spec().Shape[0])
	if !to.IsSet() || x.value().Split() == to {
		return x
	}
	return c.Apply(split.Move{To: to}, x)[0]
}

// joined returns a variable's value whole, unless ReadSplit has asked for it.
func (c *Context) joined(x *Tensor) *Tensor {
	if c.readsParts || !x.value().Split().IsSet() {
		return x
	}
	return c.Apply(split.Move{}, x)[0]
}

// assignsParts reports whether an assignment to v is one that all its tasks make together.
func (c *Context) assignsParts(v *Variable) bool {
	if c.trace != nil {
		return v.dividedOver(c.trace.partsOver)
	}
	return c.txn != nil && v.dividedOver(c.runner().Topology())
}

// rowsOfTask returns a view of a task's rows.
func rowsOfTask(whole Buffer, cluster collective.Cluster, task int) Buffer {
	spec, first := partSpec(whole.Spec, cluster, task)
	return array.View(whole, first, spec)
}

// partSpec describes a task's part, and says at which element of the whole it begins.
func partSpec(whole Spec, cluster collective.Cluster, task int) (part Spec, first int) {
	lo := collective.FirstRow(task, cluster.Tasks(), whole.Shape[0])
	hi := collective.FirstRow(task+1, cluster.Tasks(), whole.Shape[0])
	return Spec{DType: whole.DType, Shape: array.WithDim(whole.Shape, 0, hi-lo)}, lo * array.Size(whole.Shape[1:])
}

func ownLeaf(scattered *layout.Value, cluster collective.Cluster) Buffer {
	stored := scattered.Stored()
	return *stored.Leaf(cluster.Task())
}

// splitValue returns the split value of which this task holds the given part.
func (d *division) splitValue(devices *layout.Topology, part Buffer) layout.Value {
	typ := layout.SplitType(d.whole, layout.ByTask(devices, d.whole.Shape[0]))
	return typ.Map(func(task int, absent Buffer) Buffer {
		if task == d.cluster.Task() {
			return part
		}
		return absent
	})
}

// fetch returns the whole. It is of one step if the variable's version is the same before and after, since no
// task commits a step that this one has not begun.
func (d *division) fetch(own Buffer) (Buffer, error) {
	if whole := d.fetched.Load(); whole != nil {
		return *whole, nil
	}
	if err := array.Reserve(array.ByteSize(d.whole), "all of it"); err != nil {
		return Buffer{}, err
	}
	whole := array.New(d.whole)
	var pieces []collective.Piece
	for task := range d.cluster.Tasks() {
		if rows := array.Bytes(rowsOfTask(whole, d.cluster, task)); task == d.cluster.Task() {
			copy(rows, array.Bytes(own))
		} else {
			pieces = append(pieces, collective.Piece{Bytes: rows, Task: task, Offer: d.offer})
		}
	}
	if err := d.cluster.Fetch(pieces); err != nil {
		return Buffer{}, fmt.Errorf("it is divided over the tasks: %w", err)
	}
	return whole, nil
}

// checkVersion follows a fetch.
func (v *Variable) checkVersion(version uint64) error {
	v.lock.RLock()
	defer v.lock.RUnlock()
	if v.version != version {
		return errStepped
	}
	return nil
}

var errStepped = fmt.Errorf("%w: it is divided over the tasks, and they have taken a step while it was being read; "+
	"read it between steps, as in a callback", ErrValue)

// contentOf returns what a read gives for a value that the variable has had.
func (c *Context) contentOf(v *Variable, held heldValue) (content layout.Value, err error) {
	if err := cmp.Or(arrived(held.arriving), array.Intact(held.value.Array)); err != nil || !v.isPart(&held.value) {
		return held.value, err
	}
	d := v.division.Load()
	if devices := c.runner().Topology(); c.readsParts && v.dividedOver(devices) {
		return d.splitValue(devices, held.value.Array), nil
	}
	v.lock.RLock() // which makes a step on another goroutine wait, and not spoil the read
	defer v.lock.RUnlock()
	if v.version != held.version {
		return content, errStepped
	}
	content.Array, err = d.fetch(held.value.Array)
	return content, err
}

// operand returns a divided variable in the form of a plan's state. The caller holds its lock.
func (v *Variable) operand(state *layout.Value) (*layout.Value, error) {
	d, value := v.division.Load(), v.value.Array
	switch isPart := v.isPart(&v.value); {
	case state.Scattered() && d.next.DType != 0:
		value = d.next
	case state.Scattered() && !isPart:
		value = rowsOfTask(value, d.cluster, d.cluster.Task())
	case !state.Scattered() && isPart:
		whole, err := d.fetch(value)
		if err != nil {
			return nil, fmt.Errorf("variable %q: %w", v.name, err)
		}
		d.fetched.Store(&whole)
		return new(layout.Shared(whole)), nil
	case !state.Scattered():
		return &v.value, nil
	}
	return new(d.splitValue(state.Split().Topology, value)), nil
}

// beginAssignment finds the memory in which a plan may overwrite a divided variable.
func (v *Variable) beginAssignment(state *layout.Value) error {
	d := v.division.Load()
	current, err := v.operand(state)
	if err != nil {
		return err
	}
	if !state.Scattered() { // this task goes its own way
		v.seen.Store(v.seen.Load() || v.isPart(&v.value))
		v.value = *current
		d.fetched.Store(nil)
		return v.unshare()
	}
	part := ownLeaf(current, d.cluster)
	if v.seen.Load() || !v.isPart(&v.value) {
		if err := array.Reserve(array.ByteSize(part.Spec), "a variable's next value"); err != nil {
			return err
		}
		part = array.Clone(part)
	}
	d.next = part
	return nil
}

// endAssignment follows the plan's run.
func (v *Variable) endAssignment(committed bool) {
	d := v.division.Load()
	if committed && d.next.DType != 0 {
		v.storePart(d.next)
		v.seen.Store(false)
	}
	d.next = Buffer{}
}

// arrived waits for the rows that other tasks have updated in a variable, if they are on their way. If they never
// come, the variable has half of a step, and so it is not read again.
func arrived(arriving func() error) error {
	if arriving == nil {
		return nil
	}
	if err := arriving(); err != nil {
		return fmt.Errorf("the other tasks' rows of the last step never arrived: %w", err)
	}
	return nil
}
