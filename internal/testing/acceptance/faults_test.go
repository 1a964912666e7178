package acceptance

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/parallel"
)

var errInjected = errors.New("injected")

// trigger fires on the nth time that it is pulled after being set.
type trigger struct{ remaining atomic.Int64 }

func (t *trigger) set(n int)  { t.remaining.Store(int64(n)) }
func (t *trigger) pull() bool { return t.remaining.Add(-1) == 0 }

// watchpoint is a context that does something on one of the runtime's checks for
// cancellation, which come before every op.
type watchpoint struct {
	context.Context
	trigger
	action func()
}

func (w *watchpoint) Err() error {
	if w.pull() {
		w.action()
	}
	return w.Context.Err()
}

// ledger checks that a network changes by whole steps or not at all. A twin takes only
// the steps that succeed, undisturbed, and must end with the same numbers.
type ledger struct {
	subject, twin     *network
	step, twinStep    body
	before            []float64
	failed, succeeded int
}

func newLedger(run mode, hook func(int) error) (*ledger, error) {
	c := eager.NewContext()
	subject, err := newNetwork(c, 16)
	if err != nil {
		return nil, err
	}
	twin, err := newNetwork(c, 16)
	if err != nil {
		return nil, err
	}
	subject.hook = hook
	l := &ledger{subject: subject, twin: twin, step: run(subject.step), twinStep: traced(twin.step)}
	l.before, err = subject.numbers()
	return l, err
}

// try runs a step that may fail, with one of the given kinds of error.
func (l *ledger) try(c *eager.Context, in []*tensor, kinds ...error) error {
	_, failure := l.step(c, in)
	after, err := l.subject.numbers()
	switch {
	case err != nil:
		return err
	case failure == nil:
		l.succeeded, l.before = l.succeeded+1, after
		_, err = l.twinStep(eager.NewContext(), in)
		return err
	case !slices.ContainsFunc(kinds, func(kind error) bool { return errors.Is(failure, kind) }):
		return fmt.Errorf("want one of %v: %w", kinds, failure)
	case !slices.Equal(after, l.before):
		return fmt.Errorf("variables changed in a step that failed: %w", failure)
	}
	l.failed++
	return nil
}

func (l *ledger) audit() error {
	if l.failed < 10 || l.succeeded < 10 {
		return fmt.Errorf("%d steps failed and %d succeeded, which tests too little", l.failed, l.succeeded)
	}
	want, err := l.twin.numbers()
	return errors.Join(err, differ(l.before, want, 1e-8))
}

const trials = 1000

func TestFailuresAndPanicsAtRandomPoints(t *testing.T) {
	for _, w := range []world{{3}, {2, 1}} {
		t.Run(fmt.Sprint(w), func(t *testing.T) {
			inBothModes(t, func(t *testing.T, run mode) {
				expectNoLeak(t)
				err := w.run(func(c *eager.Context, task int) error { return failAtRandom(c, run, task) })
				if err != nil {
					t.Fatal(err)
				}
			})
		})
	}
}

func failAtRandom(c *eager.Context, run mode, task int) error {
	var fuse trigger
	var panics atomic.Bool
	l, err := newLedger(run, func(int) error {
		switch {
		case !fuse.pull():
			return nil
		case panics.Load():
			panic(errInjected)
		}
		return errInjected
	})
	if err != nil {
		return err
	}
	random, good := rand.New(rand.NewPCG(uint64(task), 2)), examples(0, 7)
	bad := list(good[0], eager.FromSlice([]int32{0, 1, 2, 3, 4, 5, classes}))
	for i := range trials {
		fuse.set(random.IntN(8))
		panics.Store(random.IntN(2) == 0)
		in := good
		if i%10 == 9 {
			in = bad
		}
		if err := l.try(c, in, errInjected, eager.ErrValue, collective.ErrPeer); err != nil {
			return fmt.Errorf("trial %d: %w", i, err)
		}
	}
	return l.audit()
}

// checksInAStep counts how often a step looks for cancellation.
func checksInAStep(c *eager.Context, l *ledger, in []*tensor) (int, error) {
	counter := &watchpoint{Context: context.Background()}
	if err := l.try(c, in); err != nil { // the first also traces
		return 0, err
	}
	eager.WithCancel(counter)(c)
	err := l.try(c, in)
	return int(-counter.remaining.Load()), err
}

func TestCancellationAtRandomPoints(t *testing.T) {
	for _, w := range []world{{3}, {2, 1}} {
		t.Run(fmt.Sprint(w), func(t *testing.T) {
			inBothModes(t, func(t *testing.T, run mode) {
				expectNoLeak(t)
				err := w.run(func(c *eager.Context, task int) error { return cancelAtRandom(c, run, task) })
				if err != nil {
					t.Fatal(err)
				}
			})
		})
	}
}

func cancelAtRandom(c *eager.Context, run mode, task int) error {
	l, err := newLedger(run, nil)
	if err != nil {
		return err
	}
	random, in := rand.New(rand.NewPCG(uint64(task), 3)), examples(0, 7)
	checks, err := checksInAStep(c, l, in)
	for i := 0; i < trials && err == nil; i++ {
		ctx, cancel := context.WithCancel(context.Background())
		point := &watchpoint{Context: ctx, action: cancel}
		point.set(random.IntN(checks * 3 / 2))
		eager.WithCancel(point)(c)
		err = l.try(c, in, context.Canceled, collective.ErrPeer)
		cancel()
	}
	if err != nil {
		return err
	}
	return l.audit()
}

func TestCloseOrAbortAtRandomPoints(t *testing.T) {
	inBothModes(t, func(t *testing.T, run mode) {
		expectNoLeak(t)
		together(t, 1, func(int) error { return closeAtRandom(run) })
	})
}

func closeAtRandom(run mode) error {
	l, err := newLedger(run, func(int) error { return nil }) // a user's op brings in the workers
	if err != nil {
		return err
	}
	random, in, checks := rand.New(rand.NewPCG(4, 4)), examples(0, 7), 0
	for i := 0; i < trials && err == nil; i++ {
		dev, failure := parallel.New(parallel.Config{Devices: 3})
		if failure != nil {
			return failure
		}
		if i == 0 {
			checks, err = checksInAStep(dev.Context(), l, in)
		}
		// Close comes from another goroutine, and has begun before the step goes on.
		var closing sync.WaitGroup
		point := &watchpoint{Context: context.Background(), action: func() {
			closing.Go(func() { dev.Close() })
			for dev.Context().Err() == nil {
				runtime.Gosched()
			}
		}}
		if i%4 == 3 {
			point.action = func() { dev.Abort(errInjected) }
		}
		point.set(random.IntN(checks*3/2 + 1))
		err = errors.Join(err, l.try(dev.Context(eager.WithCancel(point)), in, parallel.ErrClosed, errInjected))
		dev.Close()
		closing.Wait()
	}
	if err != nil {
		return err
	}
	return l.audit()
}
