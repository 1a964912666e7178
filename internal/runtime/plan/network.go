package plan

import (
	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/graph"
)

// bucketBytes is the size at which gradients set off for the other tasks: large
// enough that latency is lost in the transfer, and small enough that a model of a
// few megabytes overlaps most of it with the backward pass.
const bucketBytes = 1 << 20

// exchange is one step of a collective between tasks. Every task must issue the same
// ones in the same order, so they follow the graph's order and sizes alone, and
// never the schedule, which depends on a task's own cores.
type exchange struct {
	kind    exchangeKind
	how     collective.Op
	request int
	sender  int
	states  []int
}

type exchangeKind uint8

const (
	startReduction exchangeKind = iota
	startScatter
	startGather
	awaitRequest
	awaitStates
	broadcast
	runProgram // a mesh.Program, which may hold exchanges of its own
)

// bucket is the values that cross the network in one all-reduce.
type bucket struct {
	how    collective.Op
	dtype  array.DType
	values []*graph.Value
	size   int
	start  *job
}

// network is the part of a lowering that spans tasks.
type network struct {
	open     *bucket
	started  []*bucket
	inFlight map[*graph.Value]*bucket
	issued   int // the phase of the last collective
	requests int
}

// enqueue has v, which is this task's share so far, reduced over all tasks.
func (l *lowering) enqueue(v *graph.Value, how collective.Op) {
	dtype := v.Content.DType
	if l.open != nil && (l.open.how != how || l.open.dtype != dtype) {
		l.send()
	}
	if l.open == nil {
		l.open = &bucket{how: how, dtype: dtype}
	}
	b := l.open
	b.values, b.size, l.inFlight[v] = append(b.values, v), b.size+v.Content.Size(), b
	if b.size*dtype.Size() >= bucketBytes {
		l.send()
		l.floor = max(l.floor, b.start.phase) // the devices go on while it travels
	}
}

// send starts the open bucket, if there is one.
func (l *lowering) send() {
	b := l.open
	if b == nil {
		return
	}
	l.open = nil
	var shares []ref
	for _, v := range b.values {
		shares = append(shares, l.leaves[v][0])
	}
	spec := array.Spec{DType: b.dtype, Shape: []int{b.size}}
	b.start = &job{name: "StartAllReduce", in: []ref{l.join(shares, spec)}, out: []ref{newRef(spec)}}
	l.issue(b.start, exchange{kind: startReduction, how: b.how, request: l.requests})
	l.requests, l.started = l.requests+1, append(l.started, b)
}

// await makes a bucket's values readable, after all of the devices' work so far.
func (l *lowering) await(b *bucket) {
	if b == l.open {
		l.send()
	}
	total := b.start.out[0]
	// It lists both buffers, to keep them from being reused while MPI has them.
	wait := &job{name: "AwaitAllReduce", in: []ref{b.start.in[0], total}, phase: max(b.start.phase, l.floor+1)}
	wait.exchange = &exchange{kind: awaitRequest, request: b.start.exchange.request}
	wait.shares = wait.onLane(caller)
	l.add(wait)
	total.store.phase = wait.phase
	offset := 0
	for _, v := range b.values {
		l.leaves[v] = []ref{total.view(offset, v.Content.Spec)}
		offset += v.Content.Size()
		delete(l.inFlight, v)
	}
}

// awaitAll ends every collective, also those that only other tasks read.
func (l *lowering) awaitAll() {
	l.send()
	l.sendScatter()
	for _, t := range l.scattering {
		l.finish(t)
	}
	for _, a := range l.arrivals {
		l.awaitArrival(a)
	}
	for _, b := range l.started {
		l.read(b.values[0])
	}
}

// Broadcast returns a leaf that the sender holds, on every task.
func (l *lowering) Broadcast(leaf ref, sender int) ref {
	l.send()
	j := &job{name: "Broadcast"}
	if leaf.store != nil {
		j.in = []ref{leaf}
	} else {
		leaf = newRef(leaf.spec)
		j.out = []ref{leaf}
	}
	l.issue(j, exchange{kind: broadcast, sender: sender})
	return leaf
}

func (l *lowering) issue(j *job, e exchange) {
	l.issued = max(l.issued, j.afterInputs())
	j.exchange, j.shares, j.phase = &e, j.onLane(caller), l.issued
	l.add(j)
}
