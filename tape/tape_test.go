package tape_test

import (
	"runtime"
	"testing"
	"weak"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/tape"
)

func TestPersistentTapeWithSeveralTargets(t *testing.T) {
	c, x, w := eager.NewContext(), vector(1, 2), variable(3)
	tp := tape.Tape{Persistent: true}
	tp.Watch(x, w)
	var read, y, z *tensor
	tp.Record(c, func() { read = c.Read(w); y = c.Mul(x, read) })
	tp.Record(c, func() { z = c.Mul(c.Sum(c.Square(y)), c.Read(w)) })

	grads, err := tp.Gradient(c, z, x, w, y, read, z)
	expect(t, c, first(grads, err), 54, 108)
	expect(t, c, grads[1], 135)
	expect(t, c, grads[2], 18, 36)
	expect(t, c, grads[3], 90)
	expect(t, c, grads[4], 1)

	grads, err = tp.VJP(c, list(y, z, y), list(vector(1, 0), scalar(-1), vector(0, 10)), x)
	expect(t, c, first(grads, err), 3-54, 30-108)

	_, err = tp.VJP(c, list(y), list(scalar(1)), x)
	expectError(t, err, eager.ErrShape, "upstream")
	_, err = tp.VJP(c, list(y), nil, x)
	expectError(t, err, eager.ErrShape)
	_, err = tp.Gradient(c, z, scalar(1))
	expectError(t, err, eager.ErrValue, "watch")
	_, err = tp.Gradient(c, z, nil)
	expectError(t, err, eager.ErrValue)
}

func TestPersistentTapeRecordsItsOwnPass(t *testing.T) {
	c, x := eager.NewContext(), scalar(2)
	tp := tape.Tape{Persistent: true}
	tp.Watch(x)
	var slope *tensor
	tp.Record(c, func() {
		tp.Record(c, func() { slope = first(tp.Gradient(c, c.Mul(cube(c, x), x), x)) })
	})
	expect(t, c, slope, 32)
	expect(t, c, first(tp.Gradient(c, slope, x)), 48)
}

func TestReplicatedViewNeedsNoAllReduce(t *testing.T) {
	c, seen := onDevices(t, 2), spy{}
	view := parallel.Replicate(c, scalar(1))
	var tp tape.Tape
	var loss *tensor
	tp.Watch(view)
	tp.Record(c, func() { loss = parallel.Sum(c, c.Mul(view, parallel.Shard(c, vector(1, 2, 4)))) })
	c.With(seen, func() { expect(t, c, first(tp.Gradient(c, loss, view)), 3, 4) })
	if seen["AllReduce"] != 0 {
		t.Errorf("the backward pass ran %v", seen)
	}
}

func TestOnlyOpsBetweenSourcesAndTargetsAreVisited(t *testing.T) {
	c, a, b := eager.NewContext(), scalar(2), scalar(3)
	var tp tape.Tape
	var loss *tensor
	tp.Watch(a, b)
	tp.Record(c, func() { loss = c.Mul(a, c.Apply(double{}, b)[0]) })
	expect(t, c, first(tp.Gradient(c, loss, a)), 6)
}

func TestOverrideIsForOneTape(t *testing.T) {
	c, x := eager.NewContext(), vector(-1, 2)
	var plain, straight tape.Tape
	straight.Override("Relu", func(_ *context, _ eager.Application, g []*tensor) []*tensor { return g })
	plain.Watch(x)
	straight.Watch(x)
	var loss *tensor
	plain.Record(c, func() { straight.Record(c, func() { loss = c.Sum(c.Relu(x)) }) })
	expect(t, c, first(straight.Gradient(c, loss, x)), 1, 1)
	expect(t, c, first(plain.Gradient(c, loss, x)), 0, 1)
}

func collected(p weak.Pointer[tensor]) bool {
	runtime.GC()
	return p.Value() == nil
}

func TestTapeKeepsOnlyWhatItNeeds(t *testing.T) {
	c, x := eager.NewContext(), scalar(2)
	var unrelated, late weak.Pointer[tensor]
	var releasedInTime bool
	early := ruled{rule: func(c *context, a eager.Application, g []*tensor) []*tensor {
		releasedInTime = collected(late)
		return doubled(c, a, g)
	}}
	var tp tape.Tape
	var loss *tensor
	tp.Watch(x)
	tp.Record(c, func() {
		unrelated = weak.Make(c.Exp(scalar(1)))
		y := c.Neg(c.Apply(early, x)[0])
		late, loss = weak.Make(y), c.Neg(y)
	})
	if !collected(unrelated) || collected(late) {
		t.Error("the tape must hold what depends on x, and nothing else")
	}
	expect(t, c, first(tp.Gradient(c, loss, x)), 2)
	if !releasedInTime {
		t.Error("the backward pass held a tensor that it was done with")
	}
}
