package acceptance

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/tape"
)

// cell is a recurrent step with a weight, a captured bias, a counter and dropout.
type cell struct {
	weight, key *eager.Variable
	bias        *tensor
}

func newCell() cell {
	return cell{
		eager.NewVariable("w", noise(1, eager.Float64, 0.7, 3, 3)),
		eager.NewVariable("key", eager.FromSlice([]int64{3, 0})), noise(2, eager.Float64, 1, 3),
	}
}

func (k cell) step(c *eager.Context, carry, x []*tensor) (next, y []*tensor) {
	key := c.Read(k.key)
	_ = c.Assign(k.key, c.Add(key, eager.FromSlice([]int64{0, 1}))) // a failure fails the step
	h := c.Tanh(c.Add(c.Add(c.MatMul(carry[0], c.Read(k.weight)), k.bias), c.Mul(x[0], c.RandomUniformLike(key, x[0]))))
	return list(h, c.AddScalar(carry[1], 1)),
		list(c.Mul(h, c.Cast(carry[1], eager.Float64)), c.MatMulT(x[0], c.Read(k.weight), false, true))
}

// loss runs the cell over a batch of sequences, with Scan or else with a Go loop.
func (k cell) loss(c *eager.Context, batch *tensor, scans, reverse bool) *tensor {
	xs := c.Transpose(batch, 1, 0, 2)
	carry, steps := list(c.Scale(c.Mean(batch, 1), 0.5), eager.Scalar[int32](1)), xs.Shape()[0]
	var ys []*tensor
	if scans {
		var err error
		carry, ys, err = c.Scan(carry, list(xs), eager.ScanOptions{Reverse: reverse}, k.step)
		if err != nil {
			return eager.Fail(err)
		}
	} else {
		results := [2][]*tensor{make([]*tensor, steps), make([]*tensor, steps)}
		for i := range steps {
			if reverse {
				i = steps - 1 - i
			}
			var y []*tensor
			carry, y = k.step(c, carry, list(c.Squeeze(c.Slice(xs, 0, i, i+1), 0)))
			results[0][i], results[1][i] = y[0], y[1]
		}
		ys = list(c.Stack(0, results[0]...), c.Stack(0, results[1]...))
	}
	return c.Add(parallel.Mean(c, c.Sin(c.CumSum(c.Add(ys[0], ys[1]), 0))), parallel.Mean(c, c.Square(carry[0])))
}

// observe returns the loss, its gradients, and the key that it leaves.
func (k cell) observe(c *eager.Context, run mode, place unaryFunc, scans, reverse bool) ([]float64, error) {
	out, err := run(func(c *eager.Context, in []*tensor) ([]*tensor, error) {
		var t tape.Tape
		var loss *tensor
		t.Watch(k.weight, k.bias, in[0])
		t.Record(c, func() { loss = k.loss(c, place(c, in[0]), scans, reverse) })
		grads, err := t.Gradient(c, loss, k.weight, k.bias, in[0])
		return append(grads, loss, c.Read(k.key)), err
	})(c, list(noise(3, eager.Float64, 1, 5, 4, 3)))
	var all []float64
	for i := 0; err == nil && i < len(out); i++ {
		var numbers []float64
		numbers, err = floats(c, out[i])
		all = append(all, numbers...)
	}
	return all, err
}

func whole(_ *eager.Context, x *tensor) *tensor { return x }

func TestScanEqualsItsLoop(t *testing.T) {
	for _, reverse := range list(false, true) {
		want, err := newCell().observe(eager.NewContext(), eagerly, whole, false, reverse)
		if err != nil {
			t.Fatal(err)
		}
		for name, place := range map[string]unaryFunc{
			"whole": whole, "split": parallel.Split, "sharded": parallel.Shard,
		} {
			for _, w := range list(world{}, world{2}, world{7}, world{2, 1}) {
				for i, run := range list[mode](eagerly, traced) {
					if err := w.run(func(c *eager.Context, _ int) error {
						got, err := newCell().observe(c, run, place, true, reverse)
						return errors.Join(err, differ(got, want, 1e-12))
					}); err != nil {
						t.Errorf("%s, %s on %v, reverse %v: %v", list("eager", "traced")[i], name, w, reverse, err)
					}
				}
			}
		}
	}
}

func TestScanPassesTheGradientCheckerInBothModesAndAtSecondOrder(t *testing.T) {
	for _, w := range list(world{}, world{2, 1}) {
		if err := w.run(func(c *eager.Context, _ int) error {
			k, x := newCell(), parallel.Split(c, noise(3, eager.Float64, 1, 3, 3, 3))
			sources := list[tape.Source](k.weight, k.bias, x)
			direction := list(noise(4, eager.Float64, 1, 3, 3), noise(5, eager.Float64, 1, 3), c.Cos(x))
			loss := func(c *eager.Context) *tensor { return k.loss(c, x, true, false) }
			return checkBothModes(c, sources, direction, loss)
		}); err != nil {
			t.Errorf("on %v: %v", w, err)
		}
	}
}

// checkBothModes holds a loss, and its derivative by each mode, to finite differences, and the
// two derivatives to each other.
func checkBothModes(
	c *eager.Context, sources []tape.Source, direction []*tensor, loss func(*eager.Context) *tensor,
) error {
	forward, reverse := slopes(sources, direction, loss)
	for i, f := range list(loss, forward, reverse) {
		if err := tape.Check(c, sources, f, tape.CheckOptions{Elements: 3}); err != nil {
			return fmt.Errorf("the gradient of %s: %w", list("the loss", "forward mode", "reverse mode")[i], err)
		}
	}
	return modesAgree(c, forward, reverse)
}

func TestScansPlanDoesNotGrowWithItsLength(t *testing.T) {
	c := newDevice(t, 2).Context()
	lines := func(steps int) int {
		k := newCell()
		listing, err := c.Listing(eager.NewFunction("step", func(c *eager.Context, in []*tensor) ([]*tensor, error) {
			_, grads, err := tape.Gradient(c, list(k.weight), func(c *eager.Context) *tensor {
				return k.loss(c, parallel.Split(c, in[0]), true, false)
			})
			return grads, err
		}), noise(3, eager.Float64, 1, 2, steps, 3))
		if err != nil {
			t.Fatal(err)
		}
		return strings.Count(listing, "\n")
	}
	if short, long := lines(3), lines(3000); short != long {
		t.Errorf("%d lines for 3 steps, and %d for 3000", short, long)
	}
}

func TestScanNestsAndTakesNoSteps(t *testing.T) {
	inBothModes(t, func(t *testing.T, run mode) {
		c := newDevice(t, 2).Context()
		power := func(c *eager.Context, x *tensor, n int) *tensor {
			last, _, err := c.Scan(list(scalar(1)), nil, eager.ScanOptions{Steps: n},
				func(c *eager.Context, carry, _ []*tensor) (next, y []*tensor) {
					return list(c.Mul(carry[0], x)), nil
				})
			return first(last, err)
		}
		w := weight(2)
		expect(t, c, run.of(c, func(c *eager.Context, _ []*tensor) *tensor { return power(c, c.Read(w), 0) }), 1)
		expect(t, c, run.of(c, func(c *eager.Context, _ []*tensor) *tensor { // ((w³)³)′
			_, grads, err := tape.Gradient(c, list(w), func(c *eager.Context) *tensor {
				last, _, err := c.Scan(list(c.Read(w)), nil, eager.ScanOptions{Steps: 2},
					func(c *eager.Context, carry, _ []*tensor) (next, y []*tensor) {
						return list(power(c, carry[0], 3)), nil
					})
				return first(last, err)
			})
			return first(grads, err)
		}), 9*256)
	})
}

func TestScanRefusesWhatDoesNotFit(t *testing.T) {
	inBothModes(t, func(t *testing.T, run mode) {
		c := newDevice(t, 2).Context()
		scan := func(xs []*tensor, next func(c *eager.Context, carry, x *tensor) []*tensor) error {
			return run.of(c, func(c *eager.Context, _ []*tensor) *tensor {
				last, _, err := c.Scan(list(scalar(0)), xs, eager.ScanOptions{},
					func(c *eager.Context, carry, x []*tensor) (_, _ []*tensor) {
						return next(c, carry[0], x[0]), nil
					})
				return first(last, err)
			}).Err()
		}
		add := func(c *eager.Context, carry, x *tensor) []*tensor { return list(c.Add(carry, x)) }
		expectError(t, scan(list(vector(1, 2), vector(1)), add), eager.ErrShape, "sequence 1 has 1 steps, not 2")
		expectError(t, scan(list(scalar(1)), add), eager.ErrShape, "needs a first axis")
		expectError(t, scan(list(column(1, 2)), add), eager.ErrShape,
			"carry 0 is float64[], and the step makes it float64[1]")
		expectError(t, scan(list(vector(1)), func(*eager.Context, *tensor, *tensor) []*tensor { return nil }),
			eager.ErrShape, "returns 0 carries")
		expectError(t, scan(list(eager.FromSlice([]int32{0, 5})), func(c *eager.Context, _, x *tensor) []*tensor {
			return list(c.Gather(vector(1, 2), x, 0))
		}), eager.ErrValue, "at place 1", "index 5")
	})
}

func TestAFunctionWithScanIsSavedForAnyBatch(t *testing.T) {
	k, c := newCell(), eager.NewContext()
	f := eager.NewFunction("loss", func(c *eager.Context, in []*tensor) ([]*tensor, error) {
		return list(k.loss(c, in[0], true, true)), nil
	})
	var file bytes.Buffer
	if err := f.Save(&file, noise(3, eager.Float64, 1, 2, 4, 3)); err != nil {
		t.Fatal(err)
	}
	loaded, _, err := eager.LoadFunction(&file)
	if err != nil {
		t.Fatal(err)
	}
	x := noise(4, eager.Float64, 1, 5, 4, 3)
	want, _ := floats(c, k.loss(c, x, false, true))
	expect(t, c, first(c.Call(loaded, x)), want...)
}

// BenchmarkScan times the first step, which compiles, apart from the later ones.
func BenchmarkScan(b *testing.B) {
	for _, steps := range list(100, 1000) {
		c, w := newDevice(b, 2).Context(), eager.NewVariable("w", noise(1, eager.Float32, 0.1, 128, 128))
		x := noise(2, eager.Float32, 1, 32, steps, 128)
		body := func(c *eager.Context, in []*tensor) ([]*tensor, error) {
			_, grads, err := tape.Gradient(c, list(w), func(c *eager.Context) *tensor {
				xs := c.Transpose(parallel.Split(c, in[0]), 1, 0, 2)
				last, _, err := c.Scan(list(c.Fill(eager.Float32, 0, 32, 128)), list(xs),
					eager.ScanOptions{}, func(c *eager.Context, h, x []*tensor) (next, y []*tensor) {
						return list(c.Tanh(c.Add(c.MatMulT(h[0], c.Read(w), false, true), x[0]))), nil
					})
				return c.Mean(first(last, err))
			})
			return grads, err
		}
		b.Run(fmt.Sprint("trace/", steps), func(b *testing.B) {
			for b.Loop() {
				if _, err := c.Listing(eager.NewFunction("step", body), x); err != nil {
					b.Fatal(err)
				}
			}
		})
		for name, fresh := range map[string]bool{"first/": true, "step/": false} {
			b.Run(fmt.Sprint(name, steps), func(b *testing.B) {
				step := traced(body)
				for b.Loop() {
					if fresh {
						step = traced(body)
					}
					if _, err := step(c, list(x)); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
