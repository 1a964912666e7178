package workers

import (
	"runtime"
	"sync/atomic"

	"github.com/pdev/pdev/internal/runtime/op"
	"github.com/pdev/pdev/internal/system/spin"
)

// leastPiece is the cost of the smallest piece of a share, about 16 µs. Below it, moving the data to
// another core takes much of what is gained.
const leastPiece = 8 * op.WorthACore

// Team is the workers of one call: its caller, and the helpers that the pool deals to it, which
// change as other calls come and go.
type Team struct {
	pool   *Pool
	size   atomic.Int32
	exited atomic.Bool // the job has called runtime.Goexit
	lanes  []lane
	caller worker

	// Workers read job and phases only while they hold work, which keeps the phase open.
	_      spin.Pad
	open   atomic.Uint64 // an opening
	job    Job
	phases []Phase // from the open one on

	_    spin.Pad
	left atomic.Int32 // lanes of the open phase that have not ended
	away atomic.Int32 // workers that have given way to another process
	_    spin.Pad
}

// opening is a turn and the number of its lanes, which is 0 between two runs.
type opening uint64

const laneBits = 13

func (o opening) turn() turn { return turn(o >> laneBits) }
func (o opening) lanes() int { return int(o & (1<<laneBits - 1)) }

func newTeam(p *Pool) *Team {
	t := &Team{pool: p, lanes: make([]lane, p.size)}
	t.caller.init(p)
	t.caller.post.Store(&post{team: t})
	return t
}

// Env returns the caller's Env.
func (t *Team) Env() *op.Env { return t.caller.env }

// Run does the phases in order, and returns when all have ended. None has more lanes than the pool has
// workers. It allocates nothing. If the job calls runtime.Goexit on any worker, the shares that have
// not begun are skipped, and the caller exits.
func (t *Team) Run(phases []Phase, job Job) {
	if r := t.pool.rehearsal; r != nil {
		r.run(phases, job)
		return
	}
	defer func() {
		if t.exited.Load() {
			t.exited.Store(false)
			runtime.Goexit()
		}
	}()
	t.job = job
	t.begin(phases, &t.caller, 0)
	t.caller.serve()
}

// begin opens the first of the phases that is worth telling the others of, or else ends the run. The worker
// runs those before it itself.
func (t *Team) begin(phases []Phase, w *worker, place int) {
	for ; len(phases) > 0 && phases[0].isBrief(); phases = phases[1:] {
		if len(phases[0]) > 0 && !t.exited.Load() {
			runLane(phases[0][0], t.job, w.env, place)
		}
	}
	lanes := 0
	next := opening(t.open.Load()).turn() + 1
	if len(phases) > 0 {
		lanes = len(phases[0])
		t.left.Store(int32(lanes))
		t.phases = phases // just before the opening, so that the pollers lose their cache line only once
	}
	t.open.Store(uint64(next)<<laneBits | uint64(lanes))
	t.wake(lanes)
}

// wake wakes the caller, and the helpers whose places are below so many.
func (t *Team) wake(places int) {
	t.caller.waiter.Wake()
	if places <= 1 || t.size.Load() == 1 {
		return
	}
	for i := range t.pool.helpers {
		w := &t.pool.helpers[i]
		if p := w.post.Load(); p.team == t && p.place < places {
			w.waiter.Wake()
		}
	}
}

// find returns a lane that has work, or -1. Each worker looks from its own place on, so that
// they seldom go for the same one.
func (t *Team) find(o opening, place int) int {
	for i := range o.lanes() {
		if lane := (place + i) % o.lanes(); t.lanes[lane].hasWork(o.turn()) {
			return lane
		}
	}
	return -1
}

// piecesOf returns into how many pieces to cut a share, so that the lanes that are left
// divide the workers among them.
func (t *Team) piecesOf(s *Share) int {
	if s.Cost < 2*leastPiece || s.Grain == 0 {
		return 1
	}
	workers := int(t.size.Load()-t.away.Load()) / int(t.left.Load())
	return min(workers, s.Cost/leastPiece, (s.Hi-s.Lo)/s.Grain, mostPieces)
}

// Release gives the team back to its pool.
func (t *Team) Release() {
	t.job, t.phases = nil, nil
	t.pool.release(t)
}
