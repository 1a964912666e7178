package acceptance

import (
	"slices"
	"testing"

	"github.com/pdev/pdev/device"
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/tape"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/optim"
)

// These are steps written by hand. What needs a trainer is tested in package train.

func column(v ...float64) *tensor { return eager.FromSlice(v, len(v), 1) }

func TestBatchNormSeesTheWholeBatch(t *testing.T) {
	inBothModes(t, func(t *testing.T, run mode) {
		c, init := newDevice(t, 3).Context(), nn.NewInitializer(0)
		init.DType = eager.Float64
		norm := nn.NewBatchNorm(init, 1)
		y := run.of(c, func(c *eager.Context, in []*tensor) *tensor {
			return norm.Forward(nn.Training(c, nil), in[0])
		}, parallel.Pack(c, column(1, 2, 3), column(10), column()))
		expectNear(t, c, 1e-6, y, -0.848528, -0.565685, -0.282843, 1.697056)
		expect(t, c, c.Read(norm.RunningMean), 0.4)
		expectNear(t, c, 1e-6, c.Read(norm.RunningVar), 2.566667)
	})
}

func TestDropoutVariesByRowAndStepButNotByDevice(t *testing.T) {
	const rows, columns = 7, 64
	masks := func(t *testing.T, c *eager.Context, run mode, training bool) (steps [2][]float64) {
		random := nn.NewRandomState(1)
		step := run(func(c *eager.Context, in []*tensor) ([]*tensor, error) {
			pass := &nn.Pass{Context: c, Training: training, Random: random}
			return list(nn.Dropout{Rate: 0.5}.Forward(pass, in[0])), nil
		})
		for i := range steps {
			var err error
			ones := parallel.Shard(c, c.Fill(eager.Float32, 1, rows, columns))
			steps[i], err = floats(c, first(step(c, list(ones))))
			if err != nil {
				t.Fatal(err)
			}
		}
		return steps
	}
	want, distinct := masks(t, eager.NewContext(), eagerly, true), map[[columns]float64]bool{}
	for row := range slices.Chunk(slices.Concat(want[:]...), columns) {
		distinct[[columns]float64(row)] = true
	}
	if len(distinct) != 2*rows {
		t.Errorf("%d distinct masks for %d rows in 2 steps", len(distinct), rows)
	}
	inBothModes(t, func(t *testing.T, run mode) {
		for _, devices := range list(1, 3, 8) {
			c := newDevice(t, devices).Context()
			if got := masks(t, c, run, true); !slices.EqualFunc(got[:], want[:], slices.Equal) {
				t.Errorf("the masks differ on %d devices", devices)
			}
			if got := masks(t, c, run, false)[1]; slices.Min(got) != 1 || slices.Max(got) != 1 {
				t.Error("dropout is on in evaluation")
			}
		}
	})
}

func TestGradientsAreSummedBeforeTheyAreClipped(t *testing.T) {
	inBothModes(t, func(t *testing.T, run mode) {
		c, w := newDevice(t, 2).Context(), eager.NewVariable("w", vector(1, 1))
		expectNear(t, c, 1e-6, run.of(c, func(c *eager.Context, in []*tensor) *tensor {
			_, grads, err := tape.Gradient(c, list(w), func(c *eager.Context) *tensor {
				return parallel.Sum(c, c.Mul(c.Read(w), in[0]))
			})
			clipped, _ := optim.ClipNorm(c, grads, 1)
			return first(clipped, err)
		}, parallel.Pack(c, vector(6, 0), vector(0, 8))), 0.6, 0.8)
	})
}

func TestAStepSeesTheLearningRateChange(t *testing.T) {
	inBothModes(t, func(t *testing.T, run mode) {
		c, w := newDevice(t, 2).Context(), weight(1)
		opt, err := optim.New(c, optim.SGD{}, list(w))
		if err != nil {
			t.Fatal(err)
		}
		step := run(func(c *eager.Context, in []*tensor) ([]*tensor, error) { return nil, opt.Step(c, in) })
		for _, rate := range list(0.1, 0.01) {
			if err := opt.SetRate(c, rate); err != nil {
				t.Fatal(err)
			}
			if _, err := step(c, list(scalar(1))); err != nil {
				t.Fatal(err)
			}
		}
		expect(t, c, c.Read(w), 0.89)
	})
}

// The step drops its loss, so that a compiled one has only the gradient to fail in.
func TestBadLabelFailsAStepThatIgnoresItsLoss(t *testing.T) {
	inBothModes(t, func(t *testing.T, run mode) {
		c := newDevice(t, 2).Context()
		n := mustNetwork(t, c, 8)
		before, _ := n.numbers()
		step := run(func(c *eager.Context, in []*tensor) ([]*tensor, error) {
			_, err := n.step(c, in)
			return nil, err
		})
		for text, label := range map[string]int32{"12": 12, "-1": -1} {
			_, err := step(c, list(examples(0, 4)[0], eager.FromSlice([]int32{0, 1, 2, label})))
			expectError(t, err, eager.ErrValue, "label "+text, "row 3")
		}
		if after, err := n.numbers(); err != nil || !slices.Equal(after, before) {
			t.Errorf("variables changed: %v", err)
		}
	})
}

func TestSquaredErrorDoesNotBroadcast(t *testing.T) {
	inBothModes(t, func(t *testing.T, run mode) {
		c := newDevice(t, 2).Context()
		expectError(t, run.of(c, func(c *eager.Context, in []*tensor) *tensor {
			return nn.MeanSquaredError(nn.Evaluation(c), parallel.Shard(c, in[0]), parallel.Shard(c, in[1]))
		}, column(1, 2, 3), vector(1, 2, 3)).Err(), eager.ErrShape)
	})
}

func TestLongSumOfOnesIsExact(t *testing.T) {
	ones := eager.NewContext().Fill(eager.Float32, 1, 20_000_000, 2)
	inBothModes(t, func(t *testing.T, run mode) {
		c := newDevice(t, 2).Context()
		expect(t, c, run.of(c, func(c *eager.Context, in []*tensor) *tensor { return c.Sum(in[0], 0) }, ones), 2e7, 2e7)
	})
}

func TestComponentsThatDoNotFitTogetherAreAnError(t *testing.T) {
	const columns = 1 << 16
	c := newDevice(t, 64).Context()
	rows := int(device.Memory() / 60 / 8 / columns)
	inBothModes(t, func(t *testing.T, run mode) {
		expectError(t, run.of(c, func(c *eager.Context, in []*tensor) *tensor {
			return c.BroadcastTo(in[0], rows, columns)
		}, parallel.Replicate(c, scalar(1))).Err(), eager.ErrTooLarge)
	})
}

func TestImpossibleSizeIsAnError(t *testing.T) {
	inBothModes(t, func(t *testing.T, run mode) {
		c := newDevice(t, 2).Context()
		for _, side := range list(1<<22, 1<<40) { // beyond any memory, and beyond an int
			expectError(t, run.of(c, func(c *eager.Context, in []*tensor) *tensor {
				return c.BroadcastTo(in[0], side, side)
			}, pair(c, 1, 2)).Err(), eager.ErrTooLarge)
		}
	})
}
