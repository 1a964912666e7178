package acceptance

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/tape"
)

var (
	oneTask      = []world{{1}, {2}, {3}, {4}, {5}}
	severalTasks = []world{{1, 1}, {2, 2}, {3, 1}, {1, 1, 1}, {2, 1, 2}}
)

// agrees runs a program in a world, and compares each task's results with want.
// Between them the tasks must have the same bits.
func (w world) agrees(p *program, run mode, want [][]float64) error {
	tolerance := map[eager.DType]float64{eager.Float32: 5e-4, eager.Float64: 1e-10}[p.dtype]
	got := make([][][]float64, len(w))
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
		if err := differ(got[0][i], want[i], tolerance); err != nil {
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

func TestRandomProgramsAgreeOnAnyDevices(t *testing.T) {
	for name, sizes := range map[string][]int{"tiny": tinySizes, "large": largeSizes} {
		t.Run(name, func(t *testing.T) {
			rapid.Check(t, func(t *rapid.T) {
				p := drawProgram(t, rapid.SampledFrom(list(eager.Float64, eager.Float32)).Draw(t, "dtype"), sizes)
				want, err := p.observe(eager.NewContext(), eagerly)
				if err != nil {
					t.Fatalf("%v\n%v", err, p)
				}
				for _, worlds := range list(oneTask, severalTasks) {
					w := rapid.SampledFrom(worlds).Draw(t, "world")
					if err := w.agrees(p, eagerly, want); err != nil {
						t.Fatalf("eagerly on %v: %v\n%v", w, err, p)
					}
					if err := w.agrees(p, traced, want); err != nil {
						t.Fatalf("traced on %v: %v\n%v", w, err, p)
					}
				}
			})
		})
	}
}

func TestRandomProgramsAgreeWithFiniteDifferences(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := drawProgram(t, eager.Float64, tinySizes)
		w := rapid.SampledFrom(slices.Concat(oneTask, severalTasks[:3])).Draw(t, "world")
		inFunction := rapid.Bool().Draw(t, "in a function")
		if err := w.run(func(c *eager.Context, _ int) error { return p.checkDerivatives(c, inFunction) }); err != nil {
			t.Fatalf("on %v: %v\n%v", w, err, p)
		}
	})
}

// checkDerivatives holds reverse mode to finite differences, and forward mode to reverse.
func (p *program) checkDerivatives(c *eager.Context, inFunction bool) error {
	m := newMachine(c, p)
	x := parallel.Shard(c, m.input(0))
	var step body = func(c *eager.Context, in []*tensor) ([]*tensor, error) {
		// A slope for every source, since the tolerance is relative to its gradient.
		slopes := parallel.Sum(c, in[0])
		for _, w := range m.weights {
			slopes = c.Add(slopes, c.Sum(c.Read(w)))
		}
		loss, _ := m.loss(c, in[0])
		return list(c.Add(loss, c.Scale(slopes, 0.37))), nil
	}
	if inFunction {
		step = traced(step)
	}
	loss := func(c *eager.Context) *tensor { return first(step(c, list(x))) }
	sources := append(tape.Sources(m.weights), x)
	if err := tape.Check(c, sources, loss, tape.CheckOptions{Elements: 2}); err != nil {
		return err
	}

	var direction []*tensor
	for i, v := range p.variables {
		direction = append(direction, noise(uint64(500+i), p.dtype, 1, v.shape...))
	}
	direction = append(direction, c.Cos(x))
	t := tape.Tape{}
	t.Watch(sources...)
	var results, tangents []*tensor
	var err error
	t.Record(c, func() {
		results, tangents, err = tape.JVP(c, sources, direction, func(c *eager.Context) []*tensor { return list(loss(c)) })
	})
	grads, err := t.Gradient(c, first(results, err), sources...)
	if err != nil {
		return err
	}
	gap := tangents[0]
	for i, g := range grads {
		gap = c.Sub(gap, parallel.Sum(c, c.Mul(g, direction[i])))
	}
	got, err := floats(c, gap)
	if err != nil {
		return err
	}
	if err := differ(got, list(0.0), 1e-10); err != nil {
		return fmt.Errorf("forward mode less reverse mode: %w", err)
	}
	return nil
}
