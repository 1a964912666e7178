package tape_test

import (
	"errors"
	"strings"
	"testing"
	"weak"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/tape"
)

// squareOf computes x² with an op that has no rule, and claims the slope 2x.
func squareOf(c *context, x *tensor) *tensor {
	return first(tape.Custom(c, list(x),
		func(c *context, in []*tensor) []*tensor {
			twice := c.Apply(double{}, in[0])[0]
			return list(c.Scale(c.Square(twice), 0.25), twice)
		},
		func(c *context, a eager.Application, g []*tensor) []*tensor {
			return list(c.Scale(c.Add(c.Mul(g[0], a.In[0]), g[1]), 2))
		}))
}

func TestCustomGradient(t *testing.T) {
	expectDerivatives(t, 2, func(c *context, w *eager.Variable) *tensor {
		x := c.Mul(c.Read(w), parallel.Shard(c, vector(1, 2)))
		return parallel.Sum(c, c.Mul(squareOf(c, x), x))
	}, 72, 108, 108)
}

func TestCustomLeavesVariablesTheirOrdinaryGradient(t *testing.T) {
	expectDerivatives(t, 3, func(c *context, w *eager.Variable) *tensor {
		return first(tape.Custom(c, list(c.Read(w)),
			func(c *context, in []*tensor) []*tensor { return list(c.Mul(in[0], c.Read(w))) },
			func(c *context, _ eager.Application, g []*tensor) []*tensor { return list(c.Scale(g[0], 100)) }))
	}, 9, 103)
}

func TestCustomReportsABadRule(t *testing.T) {
	c, w := eager.NewContext(), variable(1)
	err := reverse(w, func(c *context) *tensor {
		return first(tape.Custom(c, list(c.Read(w)),
			func(_ *context, in []*tensor) []*tensor { return in },
			func(*context, eager.Application, []*tensor) []*tensor { return nil }))
	})(c).Err()
	expectError(t, err, eager.ErrShape, "Custom", "0 results for 1 inputs")
}

func recomputed(c *context, f lossFunc) *tensor {
	return first(tape.Recompute(c, func(c *context) []*tensor { return list(f(c)) }))
}

func TestRecomputeHasTheBlocksDerivatives(t *testing.T) {
	expectDerivatives(t, 2, func(c *context, w *eager.Variable) *tensor {
		outside := c.Mul(c.Read(w), parallel.Shard(c, vector(1, 2)))
		return recomputed(c, func(c *context) *tensor {
			inner := recomputed(c, called(func(c *context) *tensor { return squareOf(c, outside) }))
			return c.Add(parallel.Sum(c, c.Mul(inner, c.Read(w))), cube(c, c.Read(w)))
		})
	}, 48, 72, 72)
}

func TestRecomputeReturningItsInput(t *testing.T) {
	expectDerivatives(t, 3, func(c *context, w *eager.Variable) *tensor {
		x := c.Square(c.Read(w))
		out, err := tape.Recompute(c, func(*context) []*tensor { return list(x, eager.Scalar[int32](1), x) })
		if err != nil {
			return eager.Fail(err)
		}
		return c.Add(out[0], out[2])
	}, 18, 12, 4)
}

func TestRecomputeWithAssignments(t *testing.T) {
	expectDerivatives(t, 2, func(c *context, w *eager.Variable) *tensor {
		y := recomputed(c, func(c *context) *tensor {
			before := c.Read(w)
			_ = c.Assign(w, c.Square(before))
			return c.Mul(c.Read(w), before)
		})
		return c.Mul(y, c.Read(w))
	}, 32, 80, 160)
}

func TestRecomputeRepeatsRandomStateButNoAssignment(t *testing.T) {
	for _, traced := range list(false, true) {
		c, w := onDevices(t, 2), variable(1)
		key := eager.NewVariable("key", eager.FromSlice([]int64{7, 0}))
		x := parallel.Shard(c, vector(1, 2, 3))
		f := func(c *context) *tensor {
			return parallel.Sum(c, recomputed(c, func(c *context) *tensor {
				noise := c.RandomUniformLike(c.Read(key), x)
				_ = c.Assign(key, c.Add(c.Read(key), eager.FromSlice([]int64{0, 1})))
				return c.Mul(noise, c.Read(w))
			}))
		}
		gap := func(c *context) *tensor { // the loss is linear, so at 1 it equals its slope
			loss, grads, err := tape.Gradient(c, list(w), f)
			return c.Sub(first(grads, err), loss)
		}
		if traced {
			gap = called(gap)
		}
		expect(t, c, gap(c), 0)
		expect(t, c, c.Cast(c.Read(key), eager.Float64), 7, 1)
	}
}

func TestRecomputeKeepsNoIntermediate(t *testing.T) {
	c, w, seen := eager.NewContext(), variable(0), spy{}
	c.With(seen, func() {
		expect(t, c, reverse(w, func(c *context) *tensor {
			var hidden weak.Pointer[tensor]
			loss := recomputed(c, func(c *context) *tensor {
				y := c.Exp(c.Read(w))
				hidden = weak.Make(y)
				return c.Square(y)
			})
			if !collected(hidden) {
				t.Error("an intermediate outlived the block")
			}
			return loss
		})(c), 2)
	})
	if seen["Exp"] != 2 {
		t.Errorf("Exp ran %d times, want 2", seen["Exp"])
	}
}

func TestTensorThatLeaksFromRecomputeIsAnErrorNotAConstant(t *testing.T) {
	c, w := eager.NewContext(), variable(3)
	var leaked, stopped *tensor
	f := func(c *context) *tensor {
		y := recomputed(c, func(c *context) *tensor {
			leaked = c.Square(c.Read(w))
			stopped = c.StopGradient(leaked)
			return c.Neg(leaked)
		})
		return c.Add(y, leaked)
	}
	expectError(t, called(reverse(w, f))(c).Err(), eager.ErrReleased, "Recompute")
	expectError(t, reverse(w, f)(c).Err(), eager.ErrReleased, "Recompute")
	expect(t, c, stopped, 9)
}

func TestCompilerDoesNotMergeTheSecondRun(t *testing.T) {
	w := variable(0)
	block := func(c *context) *tensor { return c.Square(c.Exp(c.Read(w))) }
	for runs, f := range map[int]lossFunc{
		1: func(c *context) *tensor { return c.Add(block(c), block(c)) },
		2: func(c *context) *tensor { return recomputed(c, block) },
	} {
		var profile eager.Profile
		c := eager.NewContext(eager.WithProfile(&profile))
		err := called(func(c *context) *tensor {
			loss, grads, err := tape.Gradient(c, list(w), f)
			return c.Add(first(grads, err), loss)
		})(c).Err()
		var timeline strings.Builder
		err = errors.Join(err, profile.WriteTrace(&timeline))
		if err != nil {
			t.Fatal(err)
		}
		if got := strings.Count(timeline.String(), `"Exp"`); got != runs {
			t.Errorf("Exp ran %d times, want %d", got, runs)
		}
	}
}

func TestBlocksPassErrorsOn(t *testing.T) {
	c, mine := eager.NewContext(), errors.New("mine")
	expectError(t, recomputed(c, func(*context) *tensor { return eager.Fail(mine) }).Err(), mine)
	expectError(t, squareOf(c, eager.Fail(mine)).Err(), mine)
	_, err := tape.Recompute(c, nil)
	expectError(t, err, eager.ErrValue)
}
