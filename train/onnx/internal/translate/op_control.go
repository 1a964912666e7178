package translate

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/pdev/pdev/eager"
)

var (
	_ = defineMany("If", 1, "s", "then_branch:graph! else_branch:graph!", ifOp)
	_ = defineMany("Loop", 1, "?ssx*", "body:graph!", loopOp)
	_ = defineMany("Scan", 9, "x*", `body:graph! num_scan_inputs:int!
		scan_input_axes:ints scan_input_directions:ints scan_output_axes:ints scan_output_directions:ints`, scan)
)

func ifOp(n *call) []*value {
	condition := n.plain(n.in[0].reshaped())
	if _, err := condition.Item(); errors.Is(err, eager.ErrTraced) && !n.in[0].known && n.BothBranches {
		return n.bothBranches(condition)
	}
	branch := "else_branch"
	if only(n.ints(n.in[0])) != 0 {
		branch = "then_branch"
	}
	return n.graph(n.Context, n.node.bodies[branch], n.scope, nil)
}

// bothBranches is an If on a value that is not known until the plan runs.
func (n *call) bothBranches(condition *eager.Tensor) []*value {
	branch := func(name string, taken *eager.Tensor) []*value {
		// The branch that is not taken gets a gradient of zero, which it may turn into NaN.
		// Where keeps that from the values that it reads.
		body := n.node.bodies[name]
		gated := &scope{values: map[string]*value{}, outer: n.scope}
		for _, name := range body.captures {
			if v := n.scope.find(name); v.dtype().IsFloat() && !v.known {
				gated.values[name] = v.with(n.Where(taken, v.t, n.StopGradient(v.t)))
			}
		}
		return n.graph(n.Context, body, gated, nil)
	}
	yes, no := branch("then_branch", condition), branch("else_branch", n.Not(condition))
	if !slices.EqualFunc(yes, no, func(a, b *value) bool { return slices.Equal(a.shape, b.shape) }) {
		panic(failure{fmt.Errorf("its branches give different shapes, so %w", errOpByOp)})
	}
	for i := range yes {
		yes[i] = n.binary(func(a, b *eager.Tensor) *eager.Tensor { return n.Where(condition, a, b) }, yes[i], no[i])
	}
	return yes
}

// mostLooped bounds the nodes that Loops apply in one call, since a Loop need not end.
const mostLooped = 1 << 18

// loopOp applies its body once for each iteration, so the count and the condition must be known while tracing.
func loopOp(n *call) []*value {
	body, trips, goesOn := n.node.bodies["body"], math.MaxInt, true
	if n.input(0) != nil {
		trips = only(n.ints(n.in[0]))
	}
	if n.input(1) != nil {
		goesOn = only(n.ints(n.in[1])) != 0
	}
	carried := n.in[min(2, len(n.in)):]
	if len(body.outputs) <= len(carried) || slices.Contains(carried, nil) {
		failShape("it carries %d values, and its body has %d outputs", len(carried), len(body.outputs))
	}
	stacks := make([][]*value, len(body.outputs)-1-len(carried))
	for trip := 0; trip < trips && goesOn; trip++ {
		n.looped += len(body.nodes) + 1
		if n.looped > mostLooped {
			failValue("the Loops apply over %d nodes, which is the limit", mostLooped)
		}
		out := n.graph(n.Context, body, n.scope,
			append([]*value{known(eager.Scalar(int64(trip))), known(eager.Scalar(true))}, carried...))
		goesOn, carried = only(n.ints(out[0])) != 0, out[1:1+len(carried)]
		for i, v := range out[1+len(carried):] {
			stacks[i] = append(stacks[i], v)
		}
	}
	for _, stack := range stacks {
		carried = append(slices.Clip(carried), n.gathered(stack, 0, true))
	}
	return carried
}

// step is the body of a loop. It takes the states and an item of each sequence, and gives the next
// states and its outputs.
type step = func(n *call, states, items []*eager.Tensor) (next, outputs []*eager.Tensor)

// loop runs a body along the first axis of the sequences, and stacks its outputs.
func (n *call) loop(states, sequences []*eager.Tensor, body step) (last, outputs []*eager.Tensor) {
	if !n.tracing && sequences[0].Shape()[0] > 0 { // op by op, the body's shapes and branches may depend on elements
		return n.unrolled(states, sequences, body)
	}
	last, outputs, err := n.Scan(states, sequences, eager.ScanOptions{},
		func(c *eager.Context, states, items []*eager.Tensor) (next, outputs []*eager.Tensor) {
			inner := *n
			inner.Context = c
			return body(&inner, states, items)
		})
	if err != nil {
		panic(failure{err})
	}
	return last, outputs
}

func (n *call) unrolled(states, sequences []*eager.Tensor, body step) (last, outputs []*eager.Tensor) {
	var stacks [][]*eager.Tensor
	for i := range sequences[0].Shape()[0] {
		var items, results []*eager.Tensor
		for _, sequence := range sequences {
			items = append(items, n.Squeeze(n.Slice(sequence, 0, i, i+1), 0))
		}
		states, results = body(n, states, items)
		for k, result := range results {
			if i == 0 {
				stacks = append(stacks, nil)
			}
			stacks[k] = append(stacks[k], result)
		}
	}
	for _, stack := range stacks {
		outputs = append(outputs, n.Stack(0, stack...))
	}
	return states, outputs
}

func scan(n *call) []*value {
	body, scanned := n.node.bodies["body"], n.integer("num_scan_inputs", 0)
	carried := len(n.in) - scanned
	if scanned < 1 || carried < 0 || len(body.outputs) < carried {
		failShape("it has %d inputs, of which %d are scanned, and a body with %d outputs", len(n.in), scanned,
			len(body.outputs))
	}
	setting := func(name string, i int) int {
		if list := n.integers(name); i < len(list) {
			return list[i]
		}
		return 0
	}
	tensors := make([]*eager.Tensor, len(n.in))
	for i, v := range n.in {
		if i >= carried {
			v = n.moved(v, resolve(setting("scan_input_axes", i-carried), v.rank()), 0)
			if setting("scan_input_directions", i-carried) != 0 {
				v = n.flipped(v, 0)
			}
		}
		tensors[i] = n.plain(v)
	}
	last, stacked := n.loop(tensors[:carried], tensors[carried:],
		func(n *call, states, items []*eager.Tensor) (next, outputs []*eager.Tensor) {
			for _, v := range n.graph(n.Context, body, n.scope, values(slices.Concat(states, items))) {
				next = append(next, n.plain(v))
			}
			return next[:carried], next[carried:]
		})
	out := values(last)
	for i, v := range values(stacked) {
		if setting("scan_output_directions", i) != 0 {
			v = n.flipped(v, 0)
		}
		out = append(out, n.moved(v, 0, resolve(setting("scan_output_axes", i), v.rank())))
	}
	return out
}

func values(tensors []*eager.Tensor) []*value {
	list := make([]*value, len(tensors))
	for i, t := range tensors {
		list[i] = newValue(t)
	}
	return list
}
