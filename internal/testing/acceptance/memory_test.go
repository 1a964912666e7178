package acceptance

import (
	"errors"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/tape"
)

const megabyte = 1 << 20

// held returns the megabytes that a step still holds after some calls.
func held(t *testing.T, step body, calls func(step body) error) float64 {
	t.Helper()
	before := liveHeap()
	if err := calls(step); err != nil {
		t.Fatal(err)
	}
	defer runtime.KeepAlive(step)
	return float64(liveHeap()-before) / megabyte
}

// withEach calls a step on one tensor after another.
func withEach(c *eager.Context, inputs ...*tensor) func(body) error {
	defer runtime.KeepAlive(inputs)
	return func(step body) error {
		for _, x := range inputs {
			if _, err := step(c, list(x)); err != nil {
				return err
			}
		}
		return nil
	}
}

// outerSum needs one intermediate, of the square of its input's length.
func outerSum(c *eager.Context, in []*tensor) ([]*tensor, error) {
	return list(c.Sum(c.Softmax(c.Mul(c.ExpandDims(in[0], 1), in[0]), 1))), nil
}

func TestTablesTrainInLittleMoreThanTheirOwnMemory(t *testing.T) {
	const rows, width, tableMegabytes = 1 << 16, 32, 8
	var tables []*eager.Variable
	for range 4 {
		tables = append(tables, eager.NewVariable("table", eager.NewContext().Fill(eager.Float32, 1, rows, width)))
	}
	step := func(c *eager.Context, in []*tensor) ([]*tensor, error) {
		_, grads, err := tape.Gradient(c, tables, func(c *eager.Context) *tensor {
			ids, total := parallel.Split(c, in[0]), eager.Scalar[float32](0)
			for _, table := range tables {
				total = c.Add(total, c.Mean(c.Square(c.Gather(c.Read(table), ids, 0))))
			}
			return total
		})
		for i := 0; i < len(tables) && err == nil; i++ {
			err = c.Assign(tables[i], c.Sub(c.Read(tables[i]), c.Scale(grads[i], 0.1)))
		}
		return nil, err
	}
	ids := eager.FromSlice(make([]int32, 512))
	for _, devices := range list(2, 64) {
		if got := held(t, traced(step), withEach(newDevice(t, devices).Context(), ids, ids)); got > tableMegabytes/4 {
			t.Errorf("on %d devices the step holds %.1f MB", devices, got)
		}
	}
	runtime.KeepAlive(tables)
}

func TestAFunctionHasAnArenaForEachCallThatCanRun(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	dev, x := newDevice(t, 2), noise(1, eager.Float32, 1, 1024)
	one := held(t, traced(outerSum), withEach(dev.Context(), x))
	many := held(t, traced(outerSum), func(step body) error {
		var calls sync.WaitGroup
		errs := make([]error, 64)
		for i := range errs {
			calls.Go(func() { errs[i] = withEach(dev.Context(), x)(step) })
		}
		calls.Wait()
		return errors.Join(errs...)
	})
	if one < 4 || many > 2.5*one {
		t.Errorf("one call holds %.1f MB, and 64 at once hold %.1f", one, many)
	}
}

func TestCachedPlansDoNotHoldReplacedWeights(t *testing.T) {
	const weightMegabytes = 4
	c := newDevice(t, 2).Context()
	fresh := func() *tensor { return c.Fill(eager.Float32, 1, 1024, 1024) }
	w := eager.NewVariable("w", fresh())
	got := held(t, traced(func(c *eager.Context, in []*tensor) ([]*tensor, error) {
		return list(c.MatMul(in[0], c.Read(w))), nil
	}), func(step body) (err error) {
		for rows := 1; rows <= 32 && err == nil; rows++ {
			err = errors.Join(c.Assign(w, fresh()), withEach(c, noise(1, eager.Float32, 1, rows, 1024))(step))
		}
		return err
	})
	if got > 2.5*weightMegabytes { // there is one packed copy
		t.Errorf("32 shapes hold %.1f MB", got)
	}
}

func TestRisingLengthsHoldNoMoreThanFallingOnes(t *testing.T) {
	var inputs []*tensor
	for i := range 8 {
		inputs = append(inputs, noise(1, eager.Float32, 1, 1000+40*i))
	}
	c := newDevice(t, 2).Context()
	rising := held(t, traced(outerSum), withEach(c, inputs...))
	slices.Reverse(inputs)
	if falling := held(t, traced(outerSum), withEach(c, inputs...)); falling < 4 || rising > 1.1*falling {
		t.Errorf("rising lengths hold %.1f MB, and falling ones %.1f", rising, falling)
	}
}

func TestSharedTensorsTakeOneDevicesMemory(t *testing.T) {
	const chunks = 64
	w := eager.NewVariable("w", noise(1, eager.Float32, 1, 512))
	large := func(c *eager.Context, chunk, w *tensor) *tensor {
		return c.Sum(c.Tanh(c.Softmax(c.Mul(c.ExpandDims(chunk, 1), w), 1)))
	}
	type blockFunc = func(c *eager.Context, chunk, w *tensor) *tensor
	loop := func(block blockFunc) func(*eager.Context, *tensor, []*tensor) *tensor {
		return func(c *eager.Context, w *tensor, in []*tensor) *tensor {
			total := eager.Scalar[float32](0)
			for i := range chunks {
				total = c.Add(total, block(c, c.Slice(in[0], 0, 256*i, 256*i+256), w))
			}
			return total
		}
	}
	x := noise(2, eager.Float32, 1, 256*chunks)
	for name, step := range map[string]body{
		"a loop": func(c *eager.Context, in []*tensor) ([]*tensor, error) {
			return list(loop(large)(c, c.Read(w), in)), nil
		},
		"Recompute": gradientOf(w, loop(func(c *eager.Context, chunk, w *tensor) *tensor {
			return first(tape.Recompute(c, func(c *eager.Context) []*tensor { return list(large(c, chunk, w)) }))
		})),
	} {
		// All chunks together would take 32 MB for each intermediate.
		one := held(t, traced(step), withEach(newDevice(t, 1).Context(), x))
		if several := held(t, traced(step), withEach(newDevice(t, 4).Context(), x)); one > 6 || several > one+3 {
			t.Errorf("%s holds %.1f MB on one device, and %.1f on four", name, one, several)
		}
	}
}

func TestHundredsOfShapesInTurnAreNotTracedAgain(t *testing.T) {
	for _, shapes := range list(33, 400) {
		c, traces := newDevice(t, 2).Context(), 0
		step := traced(func(c *eager.Context, in []*tensor) ([]*tensor, error) {
			traces++
			return list(c.Sum(in[0])), nil
		})
		var inputs []*tensor
		for n := range shapes {
			inputs = append(inputs, eager.FromSlice(make([]float32, n+1)))
		}
		for round := range 4 {
			traces = 0
			if withEach(c, inputs...)(step) != nil || round >= 2 && traces > 0 {
				t.Errorf("%d of %d shapes were traced in round %d", traces, shapes, round)
			}
		}
	}
}
