package eager_test

import (
	"errors"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/tape"
)

func increment(c *eager.Context, v *eager.Variable) error {
	return c.Assign(v, c.AddScalar(c.Read(v), 1))
}

func incrementing(v *eager.Variable) *eager.Function {
	return eager.NewFunction("increment", func(c *eager.Context, _ []*eager.Tensor) ([]*eager.Tensor, error) {
		return nil, increment(c, v)
	})
}

// ways has each kind of step that adds 1 to a variable.
func ways(v *eager.Variable) map[string]func(*eager.Context) error {
	f := incrementing(v)
	call := func(c *eager.Context) error {
		_, err := c.Call(f)
		return err
	}
	return map[string]func(*eager.Context) error{
		"a call":        call,
		"a transaction": func(c *eager.Context) error { return c.Transaction(func() error { return increment(c, v) }) },
		"a nested call": func(c *eager.Context) error { return c.Transaction(func() error { return call(c) }) },
		"a gradient": func(c *eager.Context) error {
			_, _, err := tape.Gradient(c, []*eager.Variable{v}, func(c *eager.Context) *eager.Tensor {
				_ = increment(c, v) // whose failure fails the step
				return c.Sum(c.Read(v))
			})
			return err
		},
		"a partial run": func(c *eager.Context) error {
			run, err := c.Partial(f)
			if err == nil {
				_, err = run.Finish()
			}
			return err
		},
	}
}

func TestAStepThatWouldUndoAnotherFailsWhole(t *testing.T) {
	v, bystander := eager.NewVariable("v", filled(0, 1)), eager.NewVariable("bystander", filled(0, 1))
	c, want := eager.NewContext(), float32(0)
	others := ways(v)
	others["an assignment"] = func(c *eager.Context) error { return increment(c, v) }
	for name, other := range others {
		err := c.Transaction(func() error {
			return errors.Join(increment(c, bystander), increment(c, v), other(eager.NewContext()))
		})
		if !errors.Is(err, eager.ErrConflict) {
			t.Errorf("a transaction around %s: %v", name, err)
		}
		run, err := c.Partial(incrementing(v))
		if err := errors.Join(err, other(c)); err != nil {
			t.Fatal(err)
		}
		if _, err := run.Finish(); !errors.Is(err, eager.ErrConflict) {
			t.Errorf("a partial run around %s: %v", name, err)
		}
		want += 2
		wantFloats(t, c.Read(v), want)
		wantFloats(t, c.Read(bystander), 0)
	}
}

func TestOnlyAVariableThatIsBothReadAndAssignedConflicts(t *testing.T) {
	read, assigned := eager.NewVariable("read", filled(5, 1)), eager.NewVariable("assigned", filled(0, 1))
	c, other := eager.NewContext(), eager.NewContext()
	if err := c.Transaction(func() error {
		value := c.Read(read)
		err := other.Transaction(func() error {
			return errors.Join(increment(other, read), increment(other, assigned))
		})
		return errors.Join(err, c.Assign(assigned, value))
	}); err != nil {
		t.Fatal(err)
	}
	wantFloats(t, c.Read(read), 6)
	wantFloats(t, c.Read(assigned), 5)
}

func TestConcurrentStepsLoseNoUpdate(t *testing.T) {
	v := eager.NewVariable("v", filled(0, 1))
	var committed atomic.Int32
	var all sync.WaitGroup
	for name, step := range ways(v) {
		all.Go(func() {
			c := eager.NewContext()
			for range 500 {
				if err := step(c); err == nil {
					committed.Add(1)
				} else if name == "a call" || !errors.Is(err, eager.ErrConflict) {
					t.Errorf("%s: %v", name, err)
				}
			}
		})
	}
	all.Wait()
	wantFloats(t, eager.NewContext().Read(v), float32(committed.Load()))
}
