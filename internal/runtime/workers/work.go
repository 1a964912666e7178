// Package workers shares the cores among the calls that want them, and each call's work among
// its cores.
//
// A call takes a [Team] from the [Pool], and gives it phases to run. A phase is lanes that do not
// depend on each other, and a lane is shares that run in order. Each worker starts on a lane of its
// own, whose data is in its cache. Nothing else ties work to a worker, so a slow or absent one holds
// nobody up for long:
//
//   - A worker that has finished takes the lanes that nobody has begun, or that were put down.
//   - When workers are idle, a lane's next share is cut into pieces for them.
//   - Whoever ends a share's last piece goes on with its lane, and whoever ends a phase's last
//     lane opens the next phase. So no worker waits while it holds work.
//   - A worker that shares its core with another process gives way between two shares, with its
//     lane put down, before the system takes the core from it in the middle of one.
package workers

import "github.com/pdev/pdev/internal/runtime/op"

// Phase is lanes that may run at the same time. It starts when the phase before it has ended.
type Phase [][]Share

// Share is the units Lo to Hi-1 of one of a job's items.
type Share struct {
	Item   int
	Lo, Hi int
	Grain  int // pieces of the share begin at multiples of this; 0 if it must stay whole
	Cost   int // as in op.Work
}

// Job computes the items of its phases.
type Job interface {
	// Do computes the units lo to hi-1 of an item. The worker is a number below the size of
	// the pool, and 0 for the caller. Do does not panic.
	Do(env *op.Env, worker, item, lo, hi int)
}

// isBrief reports whether a phase is at most one lane, of less work than handing it over takes. A user's op, which
// may not return, never counts as that little.
func (p Phase) isBrief() bool {
	if len(p) != 1 {
		return len(p) == 0
	}
	cost := 0
	for i := 0; i < len(p[0]) && cost < op.WorthACore; i++ {
		cost += p[0][i].Cost
	}
	return cost < op.WorthACore
}

// Piece returns the units of one of so many pieces.
func (s *Share) Piece(piece, pieces int) (lo, hi int) {
	cut := func(at int) int {
		if at == pieces {
			return s.Hi
		}
		return max(s.Lo, (s.Lo+(s.Hi-s.Lo)*at/pieces)/s.Grain*s.Grain)
	}
	return cut(piece), cut(piece + 1)
}

// runLane does a lane's shares on the calling goroutine.
func runLane(shares []Share, job Job, env *op.Env, worker int) {
	for i := range shares {
		job.Do(env, worker, shares[i].Item, shares[i].Lo, shares[i].Hi)
	}
}

// RunAlone does all of the phases on the calling goroutine.
func RunAlone(phases []Phase, job Job, env *op.Env) {
	for _, phase := range phases {
		for _, lane := range phase {
			runLane(lane, job, env, 0)
		}
	}
}
