package collective

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pdev/pdev/device"
	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/internal/system/spin"
	"github.com/pdev/pdev/kernels"
)

// Group is a fixed number of goroutines that call the same collectives in the
// same order, each with its own [Rank].
//
// If the ranks disagree on a collective, or one passes bad arguments, all get an
// error that names them, nothing is written, and the group stays usable. The end
// of a rank's context aborts the group, as that rank is then out of step.
// Whatever a collective returns, no other rank touches its slices afterwards.
type Group struct {
	ranks   []Rank
	kernels *kernels.Set

	abortOnce sync.Once
	aborted   atomic.Pointer[abortion]

	_        spin.Pad
	arrivals atomic.Uint64 // how many times any rank has entered a collective, and abortedBit
	_        spin.Pad
	opened   atomic.Uint64 // how many collectives the ranks have been let into
	verdict  error         // whether the ranks agreed on the last of those
	_        spin.Pad
	exits    atomic.Uint64
	_        spin.Pad
	closed   atomic.Uint64 // the last collective whose exit all ranks have reached
	_        spin.Pad
}

// Rank is one goroutine's place in a [Group]. It is for one goroutine at a time.
type Rank struct {
	group   *Group
	index   int
	request request
	waiter  spin.Waiter
	_       spin.Pad
	entered atomic.Uint64 // how many collectives it has called
	_       spin.Pad
}

// NewGroup returns a group of n ranks that reduce with the kernel set, or with
// the machine's own if it is nil. A group has no goroutines and needs no closing.
func NewGroup(n int, set *kernels.Set) (*Group, error) {
	if n < 1 || n > device.MaxDevices {
		return nil, fmt.Errorf("collective: a group of %d: the size must be from 1 to %d", n, device.MaxDevices)
	}
	if set == nil {
		var err error
		set, err = device.Kernels("")
		if err != nil {
			return nil, err
		}
	}
	g := &Group{ranks: make([]Rank, n), kernels: set}
	policy := spin.For(n, len(device.Detect().Affinity), false)
	for i := range g.ranks {
		r := &g.ranks[i]
		r.group, r.index = g, i
		r.waiter.Init(policy)
	}
	return g, nil
}

// Len returns the number of ranks.
func (g *Group) Len() int { return len(g.ranks) }

// Rank returns rank i, or nil if there is none.
func (g *Group) Rank(i int) *Rank {
	if i < 0 || i >= len(g.ranks) {
		return nil
	}
	return &g.ranks[i]
}

// Abort makes every waiting and later call return cause. A collective that all
// ranks had already entered waits for nobody, and completes. Only the first cause counts.
func (g *Group) Abort(cause error) {
	g.abortOnce.Do(func() {
		if cause == nil {
			cause = errors.New("collective: the group was aborted")
		}
		arrivals := g.arrivals.Or(abortedBit)
		g.aborted.Store(&abortion{cause: cause, completed: arrivals / uint64(len(g.ranks))})
		g.wakeAll()
	})
}

// CheckHealth returns nil once every rank has caught up with the one that is
// now furthest ahead. It returns the cause of an abort, and if ctx ends first,
// an error that names the ranks that keep the others waiting.
func (g *Group) CheckHealth(ctx context.Context) error {
	var furthest uint64
	for i := range g.ranks {
		furthest = max(furthest, g.ranks[i].entered.Load())
	}
	for {
		if a := g.aborted.Load(); a != nil {
			return a.cause
		}
		late := g.behind(furthest)
		if late == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return cancelled(ctx, late)
		case <-time.After(time.Millisecond):
		}
	}
}

// behind returns the ranks that have not entered the collective with that number.
func (g *Group) behind(number uint64) (late []int) {
	for i := range g.ranks {
		if g.ranks[i].entered.Load() < number {
			late = append(late, i)
		}
	}
	return late
}

// cancelled wraps both the context's error and its cause.
func cancelled(ctx context.Context, late []int) error {
	err := context.Cause(ctx)
	if !errors.Is(err, ctx.Err()) {
		err = fmt.Errorf("%w: %w", ctx.Err(), err)
	}
	if late == nil {
		return fmt.Errorf("collective: %w", err)
	}
	return fmt.Errorf("collective: waiting for %s: %w", message.Names("rank", late), err)
}
