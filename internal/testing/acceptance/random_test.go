package acceptance

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/tape"
)

var (
	oneTask      = []world{{2}, {3}, {4}, {5}, {1}, {}}
	severalTasks = []world{{1, 1}, {2, 2}, {3, 1}, {1, 1, 1}, {2, 1, 2}}
)

func (p *program) tolerance() float64 {
	if p.dtype == eager.Float32 {
		return 5e-4
	}
	return 1e-10
}

// magnifiesRounding reports whether one device's own results move by much of the
// tolerance when the first weights move by one rounding. Such a program shows nothing.
func (p *program) magnifiesRounding(want [][]float64) bool {
	ulp := 0x1p-52
	if p.dtype == eager.Float32 {
		ulp = 0x1p-23
	}
	nudged := *p
	nudged.variables = slices.Clone(p.variables)
	for i := range p.variables {
		nudged.variables[i].bound *= 1 + ulp
	}
	got, err := nudged.observe(eager.NewContext(), eagerly)
	return err == nil && !slices.EqualFunc(got, want, func(a, b []float64) bool {
		return differ(a, b, p.tolerance()/4) == nil
	})
}

// agrees runs a program in a world, and compares each task's results with want.
// Between them the tasks must have the same bits.
func (w world) agrees(p *program, run mode, want [][]float64) error {
	got := make([][][]float64, max(1, len(w)))
	err := w.run(func(c *eager.Context, task int) (err error) {
		got[task], err = p.observe(c, run)
		return err
	})
	if err != nil {
		return err
	}
	if len(got[0]) != len(want) {
		return fmt.Errorf("%d results, want %d", len(got[0]), len(want))
	}
	for i := range want {
		if err := differ(got[0][i], want[i], p.tolerance()); err != nil {
			return fmt.Errorf("result %d: %w", i, err)
		}
		for task := range got {
			if !slices.Equal(got[task][i], got[0][i]) {
				return fmt.Errorf("result %d differs between tasks 0 and %d", i, task)
			}
		}
	}
	return nil
}

// expectAgreement compares a program, eager and traced in each world, with its eager run on one device.
func expectAgreement(t *rapid.T, p *program, worlds ...world) {
	want, err := p.observe(eager.NewContext(), eagerly)
	if err != nil {
		t.Fatalf("%v\n%v", err, p)
	}
	for _, w := range worlds {
		for i, run := range list[mode](eagerly, traced) {
			err := w.agrees(p, run, want)
			if errors.Is(err, errDiffers) && p.magnifiesRounding(want) {
				t.Skip("the program is ill-conditioned")
			}
			if err != nil {
				t.Fatalf("%s on %v: %v\n%v", list("eager", "traced")[i], w, err, p)
			}
		}
	}
}

func drawWorld(t *rapid.T, from ...[]world) world {
	return oneOf(&generator{t: t}, slices.Concat(from...)...)
}

func TestRandomProgramsAgreeOnAnyDevices(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		dtype := oneOf(&generator{t: t}, eager.Float64, eager.Float64, eager.Float32)
		expectAgreement(t, drawProgram(t, dtype, tinySizes), drawWorld(t, oneTask), drawWorld(t, severalTasks))
	})
}

func TestRandomProgramsAgreeWhenFusedAndSplit(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		dtype := oneOf(&generator{t: t}, eager.Float64, eager.Float32, eager.Float32)
		expectAgreement(t, drawProgram(t, dtype, largeSizes), drawWorld(t, oneTask, severalTasks))
	})
}

func TestRandomProgramsAgreeWithFiniteDifferences(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		p, w := drawProgram(t, eager.Float64, tinySizes), drawWorld(t, oneTask, severalTasks[:2])
		inFunction := rapid.Bool().Draw(t, "in a function")
		if err := w.run(func(c *eager.Context, _ int) error { return p.checkDerivatives(c, inFunction) }); err != nil {
			t.Fatalf("on %v: %v\n%v", w, err, p)
		}
	})
}

// checkDerivatives holds the gradient to finite differences and to forward mode, and
// the gradient of each mode's derivative to finite differences too.
func (p *program) checkDerivatives(c *eager.Context, inFunction bool) error {
	m := newMachine(c, p)
	x := parallel.Shard(c, m.input(0))
	sources := append(tape.Sources(m.weights), x)
	var direction []*tensor
	for i, v := range p.variables {
		direction = append(direction, noise(uint64(500+i), p.dtype, 1, v.shape...))
	}
	direction = append(direction, c.Cos(x))

	step := func(c *eager.Context, in []*tensor) ([]*tensor, error) {
		loss, _ := m.loss(c, in[0])
		return list(loss), nil
	}
	if inFunction {
		step = traced(step)
	}
	loss := func(c *eager.Context) *tensor { return first(step(c, list(x))) }
	forward, reverse := slopes(sources, direction, loss)

	for i, f := range list(loss, forward, reverse) {
		// Every source gets a slope, since the tolerance is relative to its gradient.
		tilted := func(c *eager.Context) *tensor {
			tilt := parallel.Sum(c, x)
			for _, w := range m.weights {
				tilt = c.Add(tilt, c.Sum(c.Read(w)))
			}
			return c.Add(f(c), c.Scale(tilt, 0.37))
		}
		if err := tape.Check(c, sources, tilted, tape.CheckOptions{Elements: 2}); err != nil {
			return fmt.Errorf("the gradient of %s: %w", list("the loss", "forward mode", "reverse mode")[i], err)
		}
	}
	return modesAgree(c, forward, reverse)
}

// slopes returns the derivative of a loss along a direction, by each mode.
func slopes(
	sources []tape.Source, direction []*tensor, loss func(*eager.Context) *tensor,
) (forward, reverse func(*eager.Context) *tensor) {
	forward = func(c *eager.Context) *tensor {
		_, tangents, err := tape.JVP(c, sources, direction, func(c *eager.Context) []*tensor { return list(loss(c)) })
		return first(tangents, err)
	}
	reverse = func(c *eager.Context) (slope *tensor) {
		var t tape.Tape
		t.Watch(sources...)
		t.Record(c, func() { slope = loss(c) })
		grads, err := t.Gradient(c, slope, sources...)
		slope = scalar(0)
		if err != nil {
			return eager.Fail(err)
		}
		for i, g := range grads {
			if g != nil {
				slope = c.Add(slope, parallel.Sum(c, c.Mul(g, direction[i])))
			}
		}
		return slope
	}
	return forward, reverse
}

func modesAgree(c *eager.Context, forward, reverse func(*eager.Context) *tensor) error {
	var found [2][]float64
	for i, f := range list(forward, reverse) {
		var err error
		_ = c.Transaction(func() error { // both start from the same variables
			found[i], err = floats(c, f(c))
			return errors.New("undo")
		})
		if err != nil {
			return err
		}
	}
	if err := differ(found[0], found[1], 1e-10); err != nil {
		return fmt.Errorf("forward mode against reverse mode: %w", err)
	}
	return nil
}
