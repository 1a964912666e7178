package optim_test

import (
	"errors"
	"math"
	"testing"

	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/train/optim"
)

func wantNear(t *testing.T, x *eager.Tensor, want ...float64) {
	t.Helper()
	got, err := eager.ToSlice[float64](x)
	if err != nil || len(got) != len(want) {
		t.Fatalf("got %v and %v, want %v", got, err, want)
	}
	for i := range want {
		if !(math.Abs(got[i]-want[i]) < 1e-6) {
			t.Fatalf("got %v, want %v", got, want)
		}
	}
}

// stepper returns a context of two devices, and what makes a step run on it.
func stepper(t *testing.T, eagerly bool) (*eager.Context, func(step func() error) func()) {
	dev := expect.Must(parallel.New(parallel.Config{Devices: 2}))
	t.Cleanup(func() { dev.Close() })
	c := dev.Context()
	return c, func(step func() error) func() {
		call := expect.Prepare(eagerly,
			func(*eager.Context, []*eager.Tensor) ([]*eager.Tensor, error) { return nil, step() })
		return func() { expect.Must(call(c)) }
	}
}

func TestAStepSeesTheRateChange(t *testing.T) {
	expect.BothModes(t, func(t *testing.T, eagerly bool) {
		c, prepare := stepper(t, eagerly)
		w := eager.NewVariable("w", eager.Scalar(1.0))
		opt := expect.Must(optim.New(c, optim.SGD{Rate: 0.1}, []*eager.Variable{w}))
		step := prepare(func() error { return opt.Step(c, []*eager.Tensor{eager.Scalar(1.0)}) })
		step()
		expect.Must(0, opt.SetRate(c, 0.01))
		step()
		wantNear(t, c.Read(w), 0.89)
	})
}

func TestGradientsAreSummedThenClipped(t *testing.T) {
	expect.BothModes(t, func(t *testing.T, eagerly bool) {
		c, prepare := stepper(t, eagerly)
		for limit, want := range map[float64][]float64{1: {-0.6, -0.8}, 20: {-6, -8}} {
			w := eager.NewVariable("w", eager.FromSlice([]float64{0, 0}))
			opt := expect.Must(optim.New(c, optim.SGD{Rate: 1}, []*eager.Variable{w}))
			prepare(func() error {
				parts := parallel.Pack(c, eager.FromSlice([]float64{6, 0}), eager.FromSlice([]float64{0, 8}))
				grads, _ := optim.ClipNorm(c, []*eager.Tensor{parallel.AllReduce(c, parts, collective.Sum)}, limit)
				return opt.Step(c, grads)
			})()
			wantNear(t, c.Read(w), want...)
		}
	})
}

func TestTheNormSpansAllGradients(t *testing.T) {
	c := eager.NewContext()
	clipped, norm := optim.ClipNorm(c, []*eager.Tensor{eager.Scalar[float32](3), nil, eager.Scalar(4.0)}, 1)
	wantNear(t, c.Stack(0, norm, c.Cast(clipped[0], eager.Float64), clipped[2]), 5, 0.6, 0.8)
	if clipped[1] != nil {
		t.Error("a nil gradient did not stay nil")
	}
}

func TestANilGradientLeavesItsVariableMomentsAndCount(t *testing.T) {
	expect.BothModes(t, func(t *testing.T, eagerly bool) {
		c, prepare := stepper(t, eagerly)
		a, b := eager.NewVariable("a", eager.Scalar(1.0)), eager.NewVariable("b", eager.Scalar(1.0))
		opt := expect.Must(optim.New(c, optim.AdamW{Rate: 0.1, WeightDecay: 1}, []*eager.Variable{a, b}))
		onlyA := prepare(func() error { return opt.Step(c, []*eager.Tensor{eager.Scalar(2.0), nil}) })
		onlyA()
		onlyA()
		wantNear(t, c.Stack(0, c.Read(b), c.Read(opt.State()["1.exp_avg"])), 1, 0)
		prepare(func() error { return opt.Step(c, []*eager.Tensor{nil, eager.Scalar(2.0)}) })()
		// With a constant gradient and the right count, each step is w*0.9 - 0.1.
		wantNear(t, c.Stack(0, c.Read(a), c.Read(b)), 0.62, 0.8)
	})
}

func TestAVariablePerDeviceHasMomentsPerDevice(t *testing.T) {
	expect.BothModes(t, func(t *testing.T, eagerly bool) {
		c, prepare := stepper(t, eagerly)
		w := eager.NewVariable("w", parallel.PerDevice(c, []float64{1, 2}))
		opt := expect.Must(optim.New(c, optim.SGD{Rate: 1, Momentum: 0.5}, []*eager.Variable{w}))
		step := prepare(func() error { return opt.Step(c, []*eager.Tensor{parallel.PerDevice(c, []float64{2, 4})}) })
		step()
		step()
		wantNear(t, parallel.AllGather(c, c.Read(w)), 1-2-3, 2-4-6)
	})
}

func TestAFailedStepChangesNothing(t *testing.T) {
	c := eager.NewContext()
	a, b := eager.NewVariable("a", eager.Scalar(1.0)), eager.NewVariable("b", eager.Scalar(1.0))
	opt := expect.Must(optim.New(c, optim.Adam{}, []*eager.Variable{a, b}))
	for _, grads := range [][]*eager.Tensor{
		{eager.Scalar(1.0)}, {eager.Scalar(1.0), eager.FromSlice([]float64{1, 2})},
	} {
		if err := opt.Step(c, grads); !errors.Is(err, eager.ErrShape) {
			t.Errorf("got %v, want ErrShape", err)
		}
	}
	wantNear(t, c.Read(a), 1)
	wantNear(t, c.Cast(c.Read(opt.State()["steps"]), eager.Float64), 0, 0)
}

func TestBadSettingsAreErrors(t *testing.T) {
	c, w := eager.NewContext(), eager.NewVariable("w", eager.Scalar(1.0))
	for _, a := range []optim.Algorithm{
		nil, optim.SGD{Rate: math.NaN()}, optim.SGD{Momentum: -1}, optim.SGD{Nesterov: true},
		optim.Adam{Betas: [2]float64{0.9, 1}}, optim.Adam{Eps: -1}, optim.AdamW{WeightDecay: math.Inf(1)},
	} {
		if _, err := optim.New(c, a, []*eager.Variable{w}); err == nil {
			t.Errorf("%v was accepted", a)
		}
	}
	for i, vars := range [][]*eager.Variable{{nil}, {w, w}, {eager.NewVariable("n", eager.Scalar[int32](1))}} {
		if _, err := optim.New(c, optim.SGD{}, vars); err == nil {
			t.Errorf("list %d was accepted", i)
		}
	}
}

func TestSchedules(t *testing.T) {
	for _, c := range []struct {
		schedule optim.Schedule
		want     []float64 // of a run of 6 steps
	}{
		{optim.Warmup{Steps: 4}, []float64{0.25, 0.5, 0.75, 1, 1, 1}},
		{optim.Warmup{Steps: 3, Then: optim.Cosine{}}, []float64{1.0 / 3, 2.0 / 3, 1, 1, 0.75, 0.25}},
		{optim.Cosine{Steps: 2, Floor: 0.2}, []float64{1, 0.6, 0.2, 0.2, 0.2, 0.2}},
		{optim.StepDecay{Every: 2}, []float64{1, 1, 0.1, 0.1, 0.01, 0.01}},
		{optim.ScheduleFunc(func(step, total int) float64 {
			return float64(total - step)
		}), []float64{6, 5, 4, 3, 2, 1}},
	} {
		for step, want := range c.want {
			wantNear(t, eager.Scalar(c.schedule.Factor(step, 6)), want)
		}
	}
}

// BenchmarkAdamAsMomentsDecay should take as long after the moments have passed
// through the subnormal numbers as with a live gradient.
func BenchmarkAdamAsMomentsDecay(b *testing.B) {
	for name, gradient := range map[string]float64{"live": 1e-3, "decayed": 0} {
		b.Run(name, func(b *testing.B) {
			c := eager.NewContext()
			w := eager.NewVariable("w", c.Fill(eager.Float32, 1, 1<<14))
			opt := expect.Must(optim.New(c, optim.Adam{Betas: [2]float64{0.9, 0.9}}, []*eager.Variable{w}))
			step := eager.NewFunction("step", func(c *eager.Context, in []*eager.Tensor) ([]*eager.Tensor, error) {
				return nil, opt.Step(c, in)
			})
			expect.Must(c.Call(step, c.Fill(eager.Float32, 1e-3, 1<<14)))
			grad := c.Fill(eager.Float32, gradient, 1<<14)
			for range 800 {
				expect.Must(c.Call(step, grad))
			}
			for b.Loop() {
				expect.Must(c.Call(step, grad))
			}
		})
	}
}

func TestLinearRisesAndThenFallsToZero(t *testing.T) {
	for step, want := range []float64{0.5, 1, 1, 0.75, 0.5, 0.25, 0, 0} {
		if got := (optim.Linear{Warmup: 0.34}).Factor(step, 6); got != want {
			t.Errorf("step %d has the factor %v, want %v", step, got, want)
		}
	}
}
