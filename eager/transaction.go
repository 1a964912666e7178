package eager

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/pdev/pdev/internal/runtime/mesh"
)

// transaction holds assignments until they are committed.
type transaction struct {
	outer    *transaction
	pending  map[*Variable]*Tensor
	assigned []*Variable // in the order of their first assignment
	failure  error
	step     mesh.Step
	reads    *snapshot // that of the outermost one
}

// Transaction runs f as one step. Its reads see its own assignments, which are
// committed together, and only if f returns nil and no Assign or Assert in it has
// failed. Its other reads are all of one moment between other goroutines' steps.
// Transactions nest. In a cluster every task must enter the outermost one,
// and all commit or none does.
//
// No update is lost: if f reads and assigns a variable that another step assigns meanwhile,
// the error is [ErrConflict]. f is not run again, since its Go code may have effects.
// To have concurrent steps take turns, make the step a [Function].
func (c *Context) Transaction(f func() error) error {
	if f == nil {
		return fmt.Errorf("%w: Transaction was given a nil closure", ErrValue)
	}
	r := mesh.RunnerOf(c)
	txn := &transaction{outer: c.txn, step: mesh.Step{Outer: r.Step}}
	txn.reads = c.txn.snapshot()
	if txn.outer == nil {
		txn.reads = new(snapshot)
		defer txn.reads.end()
	}
	c.txn, r.Step = txn, &txn.step
	committed := false
	defer func() { c.txn, r.Step, txn.step.Failed = txn.outer, txn.step.Outer, !committed }()
	err := c.explainPanic(f)
	err = cmp.Or(err, txn.failure)
	if txn.outer == nil {
		err = txn.commit(c.runner(), cmp.Or(err, c.Err()))
	} else if err == nil {
		for _, v := range txn.assigned {
			txn.outer.write(v, txn.pending[v])
		}
	}
	committed = err == nil
	return err
}

// failStep returns err, after making it fail the enclosing transaction.
func (c *Context) failStep(err error) error {
	if c.txn != nil && c.txn.failure == nil {
		c.txn.failure = err
	}
	return err
}

func (t *transaction) snapshot() *snapshot {
	if t == nil {
		return nil
	}
	return t.reads
}

// read returns the value that is waiting to be assigned to v, or nil.
func (t *transaction) read(v *Variable) *Tensor {
	for ; t != nil; t = t.outer {
		if value := t.pending[v]; value != nil {
			return value
		}
	}
	return nil
}

func (t *transaction) write(v *Variable, value *Tensor) {
	if t.pending == nil {
		t.pending = map[*Variable]*Tensor{}
	}
	if t.pending[v] == nil {
		t.assigned = append(t.assigned, v)
	}
	t.pending[v] = value
}

// commit ends an outermost transaction. It stores the assignments unless this task or another has a failure.
func (t *transaction) commit(r *mesh.Runner, failure error) error {
	if failure != nil {
		return r.Agree(failure)
	}
	slices.SortFunc(t.assigned, compareVariables)
	for _, v := range t.assigned {
		v.lock.Lock()
	}
	defer func() {
		for _, v := range t.assigned {
			v.lock.Unlock()
		}
	}()
	for _, v := range t.assigned {
		if version, read := t.reads.versionOf(v); read && version != v.version {
			return r.Agree(conflictOn(v))
		}
	}
	if err := r.Agree(nil); err != nil {
		return err
	}
	t.reads.end()
	preserve(t.assigned)
	for _, v := range t.assigned {
		v.store(t.pending[v])
	}
	return nil
}

func conflictOn(v *Variable) error { return fmt.Errorf("assigning %q: %w", v.name, ErrConflict) }
