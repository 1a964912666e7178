package collective

import (
	"context"
)

// Every collective has an entry barrier and, if the ranks share the work, an exit barrier.
//
// Before the entry, each rank writes its request. The last to arrive checks that
// they agree and releases the others, so the cost is linear in the ranks.
// After the entry, ranks read each other's requests and sources, and write
// disjoint parts of the destinations. The exit keeps a rank from returning while
// another may still use its slices. Only the entry can be aborted: after it, every
// rank is present and has a bounded amount to do.

// soloBytes is the most data for which the last rank to arrive does the whole
// collective itself. That takes less time than the exit barrier would.
const soloBytes = 16 << 10

// abortedBit is kept in the count of arrivals, so that an abort and the last
// arrival of a collective have one order that all ranks see.
const abortedBit = 1 << 63

type abortion struct {
	cause     error
	completed uint64 // the collectives that all ranks had entered, and which go ahead
}

// work does part i of n of the collective that the group's requests describe.
type work func(g *Group, i, n int)

func (r *Rank) run(ctx context.Context, req request, do work) error {
	g := r.group
	if ctx.Err() != nil {
		g.Abort(cancelled(ctx, nil))
	}
	if g.aborted.Load() != nil {
		return g.aborted.Load().cause
	}
	if !r.request.identical(&req) { // a loop's unchanged request stays in the others' caches
		r.request = req
	}
	n := len(g.ranks)
	number := r.entered.Add(1)
	solo := n == 1 || n*max(len(req.src), len(req.dst)) <= soloBytes

	if g.arrivals.Add(1) == number*uint64(n) {
		verdict := g.judge()
		if verdict == nil && solo {
			do(g, 0, 1)
		}
		g.verdict = verdict
		g.opened.Store(number)
		g.wakeAll()
	} else if err := r.awaitOpening(ctx, number); err != nil {
		return err
	}
	if g.verdict != nil || solo {
		return g.verdict
	}

	do(g, r.index, n)
	if g.exits.Add(1)%uint64(n) == 0 {
		g.closed.Store(number)
		g.wakeAll()
	} else {
		r.waiter.Wait(func() bool { return g.closed.Load() == number }, nil)
	}
	return nil
}

func (r *Rank) awaitOpening(ctx context.Context, number uint64) error {
	g := r.group
	decided := func() bool {
		if g.opened.Load() == number {
			return true
		}
		a := g.aborted.Load()
		return a != nil && a.completed < number
	}
	if !r.waiter.Wait(decided, ctx.Done()) {
		if g.aborted.Load() == nil {
			g.Abort(cancelled(ctx, g.behind(number)))
		}
		r.waiter.Wait(decided, nil)
	}
	if g.opened.Load() != number {
		return g.aborted.Load().cause
	}
	return nil
}

func (g *Group) wakeAll() {
	for i := range g.ranks {
		g.ranks[i].waiter.Wake()
	}
}
