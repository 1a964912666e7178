package acceptance

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/testenv"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/tape"
	"github.com/pdev/pdev/train/optim"
)

type lossFunc = func(c *eager.Context) *tensor

func weight(v float64) *eager.Variable { return eager.NewVariable("w", scalar(v)) }

// lossAndSlope returns the vector of f and its derivative by the scalar w.
func (run mode) lossAndSlope(c *eager.Context, w *eager.Variable, f lossFunc) *tensor {
	return run.of(c, func(c *eager.Context, _ []*tensor) *tensor {
		loss, grads, err := tape.Gradient(c, list(w), f)
		return c.Stack(0, first(grads, err), loss)
	})
}

func expectSlope(t *testing.T, c *eager.Context, run mode, w *eager.Variable, f lossFunc, loss, slope float64) {
	t.Helper()
	expect(t, c, run.lossAndSlope(c, w, f), slope, loss)
}

func meanSquare(w *eager.Variable, x ...float64) lossFunc {
	return func(c *eager.Context) *tensor {
		return parallel.Mean(c, c.Square(c.Mul(c.Read(w), parallel.Shard(c, vector(x...)))))
	}
}

func TestGradientIsTheWholeBatchsNotAMeanOfMeans(t *testing.T) {
	inBothModes(t, func(t *testing.T, run mode) {
		w := weight(1)
		expectSlope(t, newDevice(t, 2).Context(), run, w, meanSquare(w, 1, 2, 3, 4, 5), 11, 22)
	})
}

func TestEmptyShardsAddNothing(t *testing.T) {
	inBothModes(t, func(t *testing.T, run mode) {
		w := weight(1)
		expectSlope(t, newDevice(t, 4).Context(), run, w, meanSquare(w, 1, 2), 2.5, 5)
	})
}

func TestWeightDecayCountsOnce(t *testing.T) {
	inBothModes(t, func(t *testing.T, run mode) {
		for _, devices := range list(1, 2, 3, 4, 5, 8) {
			w := weight(1)
			expectSlope(t, newDevice(t, devices).Context(), run, w, func(c *eager.Context) *tensor {
				return c.Add(meanSquare(w, 1, 2, 3, 4, 5)(c), c.Square(c.Read(w)))
			}, 12, 24)
		}
	})
}

func TestSharedTermInsideAnAllReduceCountsPerDevice(t *testing.T) {
	inBothModes(t, func(t *testing.T, run mode) {
		w := weight(1)
		expectSlope(t, newDevice(t, 2).Context(), run, w, func(c *eager.Context) *tensor {
			return parallel.AllReduce(c, c.Add(pair(c, 1, 2), c.Read(w)), collective.Sum)
		}, 5, 2)
	})
}

func TestBackwardPassSeesTheSnapshotNotALaterAssignment(t *testing.T) {
	inBothModes(t, func(t *testing.T, run mode) {
		c, w := eager.NewContext(), weight(3)
		expectSlope(t, c, run, w, func(c *eager.Context) *tensor {
			y := c.Square(c.Read(w))
			_ = c.Assign(w, scalar(10))
			return y
		}, 9, 6)
		expect(t, c, c.Read(w), 10)
	})
}

func TestSecondDerivativeAndForwardOverReverse(t *testing.T) {
	inBothModes(t, func(t *testing.T, run mode) {
		c, x := eager.NewContext(), weight(2)
		slope := func(c *eager.Context) *tensor {
			_, grads, err := tape.Gradient(c, list(x), func(c *eager.Context) *tensor {
				return c.Pow(c.Read(x), scalar(3))
			})
			return first(grads, err)
		}
		expectSlope(t, c, run, x, slope, 12, 12)
		expect(t, c, run.of(c, func(c *eager.Context, in []*tensor) *tensor {
			_, tangents, err := tape.JVP(c, list[tape.Source](x), in,
				func(c *eager.Context) []*tensor { return list(slope(c)) })
			return first(tangents, err)
		}, scalar(1)), 12)
	})
}

func TestUnusedVariableHasANilGradientAndIsLeftAlone(t *testing.T) {
	inBothModes(t, func(t *testing.T, run mode) {
		c, vars := newDevice(t, 2).Context(), list(weight(1), weight(7))
		opt, err := optim.New(c, optim.Adam{Rate: 0.1, WeightDecay: 0.5}, vars)
		if err != nil {
			t.Fatal(err)
		}
		_, err = run(func(c *eager.Context, _ []*tensor) ([]*tensor, error) {
			_, grads, err := tape.Gradient(c, vars, meanSquare(vars[0], 1, 2, 3))
			if err != nil || grads[1] != nil {
				return nil, fmt.Errorf("gradients %v: %w", grads, err)
			}
			return nil, opt.Step(c, grads)
		})(c, nil)
		if err != nil {
			t.Fatal(err)
		}
		expectNear(t, c, 1e-6, c.Read(vars[0]), 0.9) // Adam's first step is the rate
		expect(t, c, c.Read(vars[1]), 7)
		expect(t, c, c.Read(opt.State()["1.exp_avg"]), 0)
		expect(t, c, c.Read(opt.State()["1.exp_avg_sq"]), 0)
	})
}

// opaque is visit without its gradient.
type opaque struct{ eager.Op }

func TestNoPathNoRuleAndIntegerSourcesAreErrorsNotZeros(t *testing.T) {
	inBothModes(t, func(t *testing.T, run mode) {
		c, w, count := eager.NewContext(), weight(1), eager.NewVariable("count", eager.Scalar[int32](1))
		expectError(t, run.lossAndSlope(c, w, func(c *eager.Context) *tensor {
			return c.Exp(scalar(1))
		}).Err(), tape.ErrNoPath)
		expectError(t, run.lossAndSlope(c, w, func(c *eager.Context) *tensor {
			return c.Add(c.Read(w), c.Apply(opaque{visit{}}, c.Read(w))[0])
		}).Err(), tape.ErrNoRule, "Visit")
		expectError(t, run.lossAndSlope(c, count, func(c *eager.Context) *tensor {
			return c.Cast(c.Read(count), eager.Float64)
		}).Err(), eager.ErrDType, "count")
	})
}

func TestOpsThroughAnotherContextVariableAreNeverMissed(t *testing.T) {
	inBothModes(t, func(t *testing.T, run mode) {
		dev, w := newDevice(t, 2), weight(3)
		outer := dev.Context()
		expectSlope(t, outer, run, w, func(c *eager.Context) *tensor {
			return c.Add(outer.Square(outer.Read(w)), c.Read(w))
		}, 12, 7)

		// Another context has no tape, so only an error will do.
		for name, term := range map[string]func(c, other *eager.Context) *tensor{
			"op":   func(c, other *eager.Context) *tensor { return other.Square(c.Read(w)) },
			"call": func(c, other *eager.Context) *tensor { return mode(traced).of(other, squared, c.Read(w)) },
			"capture": func(c, other *eager.Context) *tensor {
				read := c.Read(w)
				return mode(traced).of(other, func(c *eager.Context, _ []*tensor) *tensor { return c.Square(read) })
			},
			"variable": func(c, other *eager.Context) *tensor {
				v := weight(0)
				_ = c.Assign(v, other.Square(c.Read(w)))
				return c.Read(v)
			},
		} {
			if run.lossAndSlope(outer, w, func(c *eager.Context) *tensor {
				return c.Add(term(c, dev.Context()), c.Read(w))
			}).Err() == nil {
				t.Errorf("%s: the term went missing", name)
			}
		}
	})
}

func squared(c *eager.Context, in []*tensor) *tensor { return c.Square(in[0]) }

func TestCapturedWatchedTensorIsNoConstant(t *testing.T) {
	c, w := eager.NewContext(), weight(3)
	var read *tensor
	f := traced(func(c *eager.Context, _ []*tensor) ([]*tensor, error) { return list(c.Square(read)), nil })
	for _, at := range list(3.0, 5) {
		_ = c.Assign(w, scalar(at))
		expectSlope(t, c, eagerly, w, func(c *eager.Context) *tensor {
			read = c.Read(w)
			return first(f(c, nil))
		}, at*at, 2*at)
	}
}

func TestSecondPassNeedsAPersistentTape(t *testing.T) {
	inBothModes(t, func(t *testing.T, run mode) {
		twice := func(persistent bool) *tensor {
			return run.of(eager.NewContext(), func(c *eager.Context, in []*tensor) (y *tensor) {
				tp := tape.Tape{Persistent: persistent}
				tp.Watch(in[0])
				tp.Record(c, func() { y = c.Square(in[0]) })
				return c.Add(first(tp.Gradient(c, y, in[0])), first(tp.Gradient(c, y, in[0])))
			}, scalar(3))
		}
		expect(t, eager.NewContext(), twice(true), 12)
		expectError(t, twice(false).Err(), tape.ErrSpent)
	})
}

func TestUnusedOutputCountsAsZeros(t *testing.T) {
	inBothModes(t, func(t *testing.T, run mode) {
		w := weight(2)
		expectSlope(t, newDevice(t, 2).Context(), run, w, func(c *eager.Context) *tensor {
			x := c.Mul(c.Read(w), parallel.Shard(c, eager.FromSlice(list(1.0, 10, 2, 20, 3, 30), 3, 2)))
			return parallel.Sum(c, c.Split(x, 1, 1, 1)[1])
		}, 120, 60)
	})
}

// Work that grew faster than the chain would show in the bytes allocated, or as a timeout.
func TestLongChainTakesLinearTimeAndMemory(t *testing.T) {
	testenv.Long(t)
	inBothModes(t, func(t *testing.T, run mode) {
		allocated := func(ops int) uint64 {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			w := weight(1)
			expectSlope(t, eager.NewContext(), run, w, func(c *eager.Context) *tensor {
				x := c.Read(w)
				y := x
				for range ops {
					y = c.Add(y, x)
				}
				return y
			}, float64(ops+1), float64(ops+1))
			runtime.ReadMemStats(&after)
			return after.TotalAlloc - before.TotalAlloc
		}
		if short, long := allocated(10_000), allocated(100_000); long > 20*short {
			t.Errorf("%d bytes for 10,000 ops, and %d for 100,000", short, long)
		}
	})
}
