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
	device           int
}

// commit delivers the graph's results. Outputs are written where the caller wants
// them. Variables are written in a last phase of their own, after every read of
// their old values and everything that can fail. It returns that phase.
func (l *lowering) commit(g *graph.Graph) (last int) {
	l.awaitAll()
	var assignments []*assignment
	overwritten := map[*store]bool{}
	l.updated = map[int]struct{ whole, part ref }{}
	for i, state := range g.States {
		if state.After == nil {
			continue
		}
		if state.Gathered() {
			value, port := l.leaves[state.After][l.mesh.Cluster.Task()], l.newPorts(&state.Before.Content)[0]
			a := &assignment{value, l.ownRows(l.leaves[state.Before][0], value), l.ownRows(port, value), -1}
			assignments, overwritten[a.old.store] = append(assignments, a), true
			l.updated[i] = struct{ whole, part ref }{port, a.port}
			continue
		}
		for leaf, port := range l.newPorts(&state.Before.Content) {
			if port.store != nil {
				device := l.deviceOf(&state.Before.Content, leaf)
				a := &assignment{l.leaves[state.After][leaf], l.leaves[state.Before][leaf], port, device}
				assignments, overwritten[a.old.store] = append(assignments, a), true
			}
		}
	}
	for _, v := range g.Outputs {
		for leaf, port := range l.newPorts(&v.Content) {
			if port.store != nil {
				l.deliver(l.leaves[v][leaf], port, l.deviceOf(&v.Content, leaf))
			}
		}
	}

	writes := map[*store]*assignment{}
	for _, a := range assignments {
		if root, _ := a.value.store.root(); overwritten[root] { // as when two variables swap
			j := copyOf(a.value)
			j.Device = a.device
			l.schedule(j, 0)
			a.value = j.out[0]
		}
		if writes[a.value.store] != nil {
			a.value.store.reads++
		}
		writes[a.value.store] = a
	}
	var updates []*job
	l.jobs = slices.DeleteFunc(l.jobs, func(j *job) bool {
		if updatesInPlace(j, writes, overwritten) {
			updates, last = append(updates, j), max(last, j.afterInputs())
			return true
		}
		last = max(last, j.phase+1)
		return false
	})
	last = max(last, l.floor)
	l.load = l.load[:min(len(l.load), last)]
	l.loadOf(last)
	for _, j := range updates {
		j.Device = writes[j.out[0].store].device
		l.schedule(j, last)
		for _, r := range j.out {
			a := writes[r.store]
			r.store.parent, r.store.inParent, a.port.store = a.port.store, a.port.offset, nil
		}
	}
	for _, a := range assignments {
		if a.port.store != nil {
			l.copyTo(a.value, a.port, a.device, last)
		}
	}
	return last
}

// deviceOf returns the device that writes a leaf of v, or -1 for any.
func (l *lowering) deviceOf(v *layout.Value, leaf int) int {
	if where := v.Layout(); where != nil && l.mesh != nil && where.Topology == l.mesh.Topology {
		return where.Device(leaf)
	}
	return -1
}

// deliver has r's writer write into the port, or else copies it there.
func (l *lowering) deliver(r, port ref, device int) {
	if r.whole() {
		r.store.parent = port.store
	} else {
		l.copyTo(r, port, device, 0)
	}
}

func (l *lowering) copyTo(r, port ref, device, from int) {
	j := copyOf(r)
	j.Device, j.out[0].store.parent, j.out[0].store.inParent = device, port.store, port.offset
	l.schedule(j, from)
}

// updatesInPlace reports whether a job can run in the last phase, straight into the
// variables: it cannot fail, nothing else reads its outputs, and the only old values
// that it reads are those that it replaces, element for element.
func updatesInPlace(j *job, writes map[*store]*assignment, overwritten map[*store]bool) bool {
	if j.exchange != nil {
		return false
	}
	traits, _ := op.TraitsOf(j.Op)
	if traits.Fallible || !j.flat && traits.Updates == 0 {
		return false
	}
	for _, r := range j.out {
		if a := writes[r.store]; a == nil || !a.value.whole() || r.store.reads > 0 {
			return false
		}
	}
	for i, r := range j.in {
		if r.store == nil {
			continue
		}
		if root, _ := r.store.root(); overwritten[root] {
			replacement := i
			if j.flat {
				replacement = 0
			} else if i >= min(traits.Updates, len(j.out)) {
				return false
			}
			old := writes[j.out[replacement].store].old
			if r.store != old.store || r.offset != old.offset || r.spec.Size() != old.spec.Size() {
				return false
			}
		}
	}
	return true
}
