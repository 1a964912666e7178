package acceptance

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/runtime/mesh"
	"github.com/pdev/pdev/internal/testing/testenv"
	"github.com/pdev/pdev/parallel"
)

// deep returns a model of many layers and small weights, on rows of 32 numbers.
func deep(layers int) body {
	var weights []*eager.Variable
	for i := range layers {
		weights = append(weights, eager.NewVariable("w", noise(uint64(i), eager.Float32, 0.3, 32, 32)))
	}
	return func(c *eager.Context, in []*tensor) ([]*tensor, error) {
		x := parallel.Split(c, in[0])
		for _, w := range weights {
			x = c.Add(x, c.Softmax(c.Gelu(c.MatMul(x, c.Read(w))), -1))
		}
		return list(x), nil
	}
}

func TestTheEnvironmentSetsTheWorkersAndTheDefaultDevices(t *testing.T) {
	t.Setenv("PDEV_WORKERS", "9")
	for devices, want := range map[int][2]int{0: {9, 9}, 4: {4, 4}, 20: {20, 9}} {
		if dev := newDevice(t, devices); [2]int{dev.Len(), dev.Workers()} != want {
			t.Errorf("asked for %d devices, there are %d on %d workers; want %v",
				devices, dev.Len(), dev.Workers(), want)
		}
	}
	t.Setenv("PDEV_WORKERS", "all")
	_, err := parallel.New(parallel.Config{})
	expectError(t, err, eager.ErrValue, "PDEV_WORKERS")
}

func TestTheBitsDoNotDependOnWhoElseIsCalling(t *testing.T) {
	step, x := traced(deep(6)), noise(1, eager.Float32, 1, 7, 130, 32)
	want, err := eager.ToSlice[float32](first(step(eager.NewContext(), list(x))))
	if err != nil {
		t.Fatal(err)
	}
	for _, count := range list("2", "7", "64") {
		t.Setenv("PDEV_WORKERS", count)
		dev := newDevice(t, 0)
		for _, callers := range list(1, 3, 20) {
			together(t, callers, func(int) error {
				for range 20 / callers {
					got, err := eager.ToSlice[float32](first(step(dev.Context(), list(x))))
					if err != nil || !slices.Equal(got, want) {
						return errors.Join(err, fmt.Errorf("%d callers on %s workers get other bits", callers, count))
					}
				}
				return nil
			})
		}
	}
}

func TestAWaitingCallCanBeCancelled(t *testing.T) {
	t.Setenv("PDEV_WORKERS", "2")
	dev, x := newDevice(t, 2), noise(1, eager.Float32, 1, 2000, 32)
	expectCancelled := func(what string, step body) {
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		defer cancel()
		together(t, 1, func(int) error {
			if _, err := step(dev.Context(eager.WithCancel(ctx)), list(x)); !errors.Is(err, context.DeadlineExceeded) {
				return fmt.Errorf("waiting for %s: got %w", what, err)
			}
			return nil
		})
	}

	model := traced(deep(2))
	var teams []mesh.Team
	for range dev.Workers() {
		team, err := mesh.RunnerOf(dev.Context()).Team()
		if err != nil {
			t.Fatal(err)
		}
		teams = append(teams, team)
	}
	expectCancelled("a core", model)
	weights := eager.NewVariable("weights", noise(2, eager.Float32, 1, 512, 512))
	packs := traced(func(c *eager.Context, in []*tensor) ([]*tensor, error) {
		return list(c.MatMul(c.Reshape(in[0], -1, 512), c.Read(weights))), nil
	})
	packed := make(chan error)
	go func() { packed <- withEach(dev.Context(), x)(packs) }()
	time.Sleep(20 * time.Millisecond) // the first call should be the one that packs
	expectCancelled("another call to pack the weights", packs)
	for _, team := range teams {
		team.Release()
	}

	w, entered, leave := eager.NewVariable("w", x), make(chan bool), make(chan bool)
	var blocks atomic.Bool
	blocks.Store(true)
	update := traced(func(c *eager.Context, _ []*tensor) ([]*tensor, error) {
		return nil, c.Assign(w, c.Apply(visit{func(int) error {
			if blocks.Swap(false) {
				entered <- true
				<-leave
			}
			return nil
		}}, c.Read(w))[0])
	})
	ended := make(chan error)
	go func() { ended <- withEach(dev.Context(), x)(update) }()
	<-entered
	expectCancelled("a variable", update)
	close(leave)
	if err := errors.Join(<-ended, <-packed, withEach(dev.Context(), x)(update),
		withEach(dev.Context(), x)(model)); err != nil {
		t.Error(err)
	}
}

func TestPlansOfRandomShapesAreBoundedInBytes(t *testing.T) {
	testenv.Long(t)
	c, random := newDevice(t, 2).Context(), rand.New(rand.NewPCG(1, 1))
	got := held(t, traced(deep(100)), func(step body) (err error) {
		for i := 0; i < 400 && err == nil; i++ { // many shapes come back, which raises the number kept
			err = withEach(c, noise(1, eager.Float32, 1, 1+random.IntN(8), 1+random.IntN(24), 32))(step)
		}
		return err
	})
	if got > 40 || got < 8 {
		t.Errorf("the function holds %.1f MB, with a budget of 32", got)
	}
}

func TestOneLargeCallDoesNotHoldItsArenaForEver(t *testing.T) {
	inputs := list(noise(1, eager.Float32, 1, 2000))
	for n := range 200 {
		inputs = append(inputs, noise(1, eager.Float32, 1, 2+n))
	}
	if got := held(t, traced(outerSum), withEach(newDevice(t, 2).Context(), inputs...)); got > 4 {
		t.Errorf("after 200 small shapes the function holds %.1f MB, of the 16 that the first needed", got)
	}
}

func TestAConstantOfADroppedPlanIsNotTakenForANewOne(t *testing.T) {
	const size = 4096
	c, w := eager.NewContext(), eager.NewVariable("w", eager.FromSlice(slices.Repeat(list(1.0), size)))
	step := traced(func(c *eager.Context, in []*tensor) ([]*tensor, error) {
		rows := eager.FromSlice(slices.Repeat(list(float64(in[0].Shape()[0])), size))
		return list(c.Add(c.Mul(c.Read(w), rows), c.Sum(in[0]))), nil
	})
	for rows := 1; rows < 1500; rows++ {
		expect(t, c, c.Mean(first(step(c, list(vector(make([]float64, rows)...))))), float64(rows))
	}
}

func TestAnOpThatUsesItsOwnContextFailsInAPlanToo(t *testing.T) {
	c, x := newDevice(t, 2).Context(), noise(1, eager.Float32, 1, 512, 128)
	for _, misuse := range list(func() error { return c.Sin(x).Err() }, func() error {
		return withEach(c, x)(traced(outerSum))
	}) {
		_, err := traced(func(c *eager.Context, in []*tensor) ([]*tensor, error) {
			return list(c.Sum(c.Apply(visit{func(int) error { return misuse() }}, c.Sin(in[0]))[0])), nil
		})(c, list(x))
		if err == nil || !strings.Contains(err.Error(), "the context that is running it") {
			t.Errorf("got %v", err)
		}
	}
}

func TestAnOpMayNeedWhatAWaitingCallHolds(t *testing.T) {
	t.Setenv("PDEV_WORKERS", "2")
	dev, x := newDevice(t, 2), noise(1, eager.Float32, 1, 64, 512)
	w := eager.NewVariable("w", noise(2, eager.Float32, 1, 512, 512))
	inner := traced(func(c *eager.Context, in []*tensor) ([]*tensor, error) {
		return list(c.MatMul(in[0], c.Read(w))), nil
	})
	outer := traced(func(c *eager.Context, in []*tensor) ([]*tensor, error) {
		calls := visit{func(int) error { return withEach(dev.Context(), x)(inner) }}
		return list(c.Apply(calls, c.MatMulT(in[0], in[0], true, false))[0]), nil
	})
	var teams []mesh.Team
	for range dev.Workers() {
		team, _ := mesh.RunnerOf(dev.Context()).Team()
		teams = append(teams, team)
	}
	// Two calls of outer queue, and behind them the first of inner, which is to pack the weights.
	together(t, 4, func(i int) error {
		time.Sleep(time.Duration(i) * 30 * time.Millisecond)
		if i < 3 {
			return withEach(dev.Context(), x)(list(outer, outer, inner)[i])
		}
		teams[0].Release()
		teams[1].Release()
		return nil
	})
}

func TestTheFirstErrorOfTheProgramIsReportedOnAnyWorkers(t *testing.T) {
	x, bad := noise(1, eager.Float32, 1, 320, 320), eager.FromSlice([]int32{1, 999})
	for _, count := range list("1", "2", "7") {
		t.Setenv("PDEV_WORKERS", count)
		_, err := traced(func(c *eager.Context, in []*tensor) ([]*tensor, error) {
			return list(c.Gather(c.MatMul(in[0], in[0]), in[1], 0), c.OneHot(in[1], 3, eager.Float32)), nil
		})(newDevice(t, 0).Context(), list(x, bad))
		expectError(t, err, eager.ErrValue, "Gather")
	}
}
