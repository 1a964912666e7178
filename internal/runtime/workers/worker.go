package workers

import (
	"sync/atomic"

	"github.com/pdev/pdev/internal/runtime/op"
	"github.com/pdev/pdev/internal/system/spin"
)

// post is the team that a worker serves, if any, and its place there, which is also its own lane.
type post struct {
	team   *Team
	place  int
	closed bool // the helper is to end
}

// worker is a goroutine that computes: a helper of the pool, or the caller of a team.
type worker struct {
	// Others read these at each phase.
	post   atomic.Pointer[post]
	waiter spin.Waiter
	_      spin.Pad

	env     *op.Env
	restart func() // starts a helper's goroutine; nil for a caller
	held    holding
	core    courtesy
	_       spin.Pad
}

// holding is the work that a worker has taken.
type holding struct {
	*post
	turn          turn
	lane, at      int
	piece, pieces int // 0 pieces: nothing is held; 1: the lane, from the share at on
}

func (w *worker) init(p *Pool) {
	w.env = op.NewEnv(nil)
	w.waiter.Init(p.policy)
}

// serve works until the caller's run has ended, or the helper's pool is closed.
func (w *worker) serve() {
	defer w.survive()
	if w.held.pieces > 0 {
		w.work()
	}
	for {
		p := w.post.Load()
		switch {
		case p.closed:
			return
		case p.team == nil:
			w.waiter.Wait(func() bool { return w.post.Load() != p }, nil)
			continue
		}
		t := p.team
		o := opening(t.open.Load())
		if o.lanes() == 0 && w.restart == nil {
			return
		}
		if p.place < o.lanes() && w.try(p, o, p.place) {
			continue
		}
		// The other lanes' own workers get a moment to take them.
		moved := func() bool { return opening(t.open.Load()) != o || w.post.Load() != p }
		if w.waiter.Glance(moved) {
			continue
		}
		lane := -1
		w.waiter.Wait(func() bool {
			lane = t.find(o, p.place)
			return lane >= 0 || moved()
		}, nil)
		if lane >= 0 {
			w.try(p, o, lane)
		}
	}
}

// survive, when deferred, ends the run of a job that has called runtime.Goexit. That cannot be
// stopped, so a new goroutine takes a helper's place.
func (w *worker) survive() {
	if w.held.pieces == 0 {
		return
	}
	if cause := recover(); cause != nil {
		panic(cause) // a fault in this package, which going on would hide
	}
	w.held.team.exited.Store(true)
	if w.restart != nil {
		w.restart()
	} else {
		w.serve()
	}
}

// try takes work from a lane and does it, and reports whether there was any.
func (w *worker) try(p *post, o opening, lane int) bool {
	at, piece, pieces := p.team.lanes[lane].take(o.turn())
	if pieces > 0 {
		w.held = holding{p, o.turn(), lane, at, piece, pieces}
		w.work()
	}
	return pieces > 0
}

// work goes along the held lane until that has ended, or is another's to go on with.
func (w *worker) work() {
	h, t := &w.held, w.held.team
	l, shares := &t.lanes[h.lane], t.phases[0][h.lane]
	for ; h.at < len(shares); h.at++ {
		s := &shares[h.at]
		if h.pieces == 1 {
			if w.leaves(l) {
				return
			}
			if n := t.piecesOf(s); n > 1 {
				h.piece, h.pieces = 0, n
				l.offer(h.turn, h.at, n)
				t.wake(len(t.lanes))
			}
		}
		lo, hi := s.Lo, s.Hi
		if h.pieces > 1 {
			lo, hi = s.Piece(h.piece, h.pieces)
		}
		if !t.exited.Load() && (lo < hi || h.pieces == 1) {
			t.job.Do(w.env, h.place, s.Item, lo, hi)
		}
		w.core.worked += s.Cost / h.pieces
		if h.pieces > 1 && l.undone.Add(-1) > 0 {
			h.pieces = 0
			return
		}
		h.pieces = 1
	}
	h.pieces = 0
	if t.left.Add(-1) == 0 {
		t.begin(t.phases[1:], w, h.place)
	}
}

// leaves puts the held lane down if the worker has been dealt to another team, or should let
// another process have its core.
func (w *worker) leaves(l *lane) bool {
	h, t := &w.held, w.held.team
	dealt := w.post.Load() != h.post
	givesWay := w.core.due() && t.size.Load()-t.away.Load() > 1
	if !dealt && !givesWay {
		return false
	}
	h.pieces = 0
	l.putDown(h.turn, h.at)
	t.wake(len(t.lanes))
	if !dealt {
		t.away.Add(1)
		w.giveWay(t)
		t.away.Add(-1)
	}
	return true
}
