package plan

import (
	"slices"

	"github.com/pdev/pdev/internal/runtime/graph"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/op"
)

// assignment is one leaf of a variable's new value. In a run, its port is usually
// the memory of the old value.
type assignment struct {
	value, old, port ref
	where            *layout.Layout
	leaf             int
}

// commit delivers the graph's results. Outputs are written where the caller wants
// them. Variables are written in a last phase of their own, after every read of
// their old values and everything that can fail.
func (l *lowering) commit(g *graph.Graph) {
	l.awaitAll()
	var assignments []*assignment
	overwritten := map[*store]bool{}
	for _, state := range g.States {
		if state.After == nil {
			continue
		}
		for leaf, port := range l.newPorts(&state.Before.Content) {
			if port.store != nil {
				a := &assignment{l.leaves[state.After][leaf], l.leaves[state.Before][leaf], port, state.Before.Content.Layout(), leaf}
				assignments, overwritten[a.old.store] = append(assignments, a), true
			}
		}
	}
	for _, v := range g.Outputs {
		for leaf, port := range l.newPorts(&v.Content) {
			if port.store != nil {
				l.deliver(l.leaves[v][leaf], port, v.Content.Layout(), leaf)
			}
		}
	}

	writes := map[*store]*assignment{}
	for _, a := range assignments {
		if root, _ := a.value.store.root(); overwritten[root] { // as when two variables swap
			t := copyOf(a.value)
			l.schedule(t, a.where, a.leaf, 0)
			a.value = t.out[0]
		}
		if writes[a.value.store] != nil {
			a.value.store.reads++
		}
		writes[a.value.store] = a
	}
	var updates []*task
	last := 0
	l.tasks = slices.DeleteFunc(l.tasks, func(t *task) bool {
		if updatesInPlace(t, writes, overwritten) {
			l.charge(t, -1)
			updates, last = append(updates, t), max(last, t.earliest(several))
			return true
		}
		last = max(last, t.phase+1)
		return false
	})
	l.load = l.load[:min(len(l.load), last)]
	l.loadOf(last)
	for _, t := range updates {
		first := writes[t.out[0].store]
		l.schedule(t, first.where, first.leaf, last)
		for _, r := range t.out {
			a := writes[r.store]
			r.store.parent, a.port.store = a.port.store, nil
		}
	}
	for _, a := range assignments {
		if a.port.store != nil {
			l.copyTo(a.value, a.port, a.where, a.leaf, last)
		}
	}
}

// deliver has r's writer write into the port, or else copies it there.
func (l *lowering) deliver(r, port ref, where *layout.Layout, leaf int) {
	if r.whole() {
		r.store.parent = port.store
	} else {
		l.copyTo(r, port, where, leaf, 0)
	}
}

func (l *lowering) copyTo(r, port ref, where *layout.Layout, leaf, from int) {
	t := copyOf(r)
	t.out[0].store.parent = port.store
	l.schedule(t, where, leaf, from)
}

// updatesInPlace reports whether a task can run in the last phase, straight into the
// variables: it cannot fail, nothing else reads its outputs, and the only old values
// that it reads are those that it replaces, element for element.
func updatesInPlace(t *task, writes map[*store]*assignment, overwritten map[*store]bool) bool {
	if t.exchange != nil {
		return false
	}
	traits, _ := op.TraitsOf(t.op)
	if traits.Fallible || !t.flat && traits.Updates == 0 {
		return false
	}
	for _, r := range t.out {
		if a := writes[r.store]; a == nil || !a.value.whole() || r.store.reads > 0 {
			return false
		}
	}
	for i, r := range t.in {
		if r.store == nil {
			continue
		}
		if root, _ := r.store.root(); overwritten[root] {
			replacement := i
			if t.flat {
				replacement = 0
			} else if i >= min(traits.Updates, len(t.out)) {
				return false
			}
			if old := writes[t.out[replacement].store].old; r.store != old.store || r.spec.Size() != old.spec.Size() {
				return false
			}
		}
	}
	return true
}
