package workers

import (
	"sync/atomic"

	"github.com/pdev/pdev/internal/system/spin"
)

// turn numbers the phases that a team has opened. A worker may look at a lane long after the
// phase that it has in mind has ended, and the turn keeps it from taking anything then.
type turn uint64

const (
	pieceBits  = 6
	mostPieces = 1<<pieceBits - 1
)

// lane is where workers take the work of one lane of the open phase.
type lane struct {
	// state is the turn in which the lane was last taken, the number of pieces on offer, and how
	// many of those have been taken. A lane of an earlier turn has not been begun.
	state  atomic.Uint64
	undone atomic.Int32 // pieces that have not ended
	at     int          // the share that is on offer
	_      spin.Pad
}

func packState(t turn, pieces, taken int) uint64 {
	return uint64(t)<<(2*pieceBits) | uint64(pieces)<<pieceBits | uint64(taken)
}

func unpackState(state uint64) (t turn, pieces, taken int) {
	return turn(state >> (2 * pieceBits)), int(state >> pieceBits & mostPieces), int(state & mostPieces)
}

// hasWork reports whether take might succeed.
func (l *lane) hasWork(now turn) bool {
	last, pieces, taken := unpackState(l.state.Load())
	return last < now || last == now && taken < pieces
}

// take returns one of so many pieces of a share, or no pieces if there is none to take. Whoever gets
// the only piece holds the lane.
func (l *lane) take(now turn) (at, piece, pieces int) {
	for {
		state := l.state.Load()
		switch last, pieces, taken := unpackState(state); {
		case last < now:
			if l.state.CompareAndSwap(state, packState(now, 1, 1)) {
				return 0, 0, 1
			}
		case last > now || taken == pieces:
			return 0, 0, 0
		case l.state.CompareAndSwap(state, state+1):
			return l.at, taken, pieces
		}
	}
}

// putDown leaves the lane, from a share on, to whoever takes it.
func (l *lane) putDown(now turn, at int) {
	l.at = at
	l.state.Store(packState(now, 1, 0))
}

// offer cuts a share into pieces, of which the holder keeps the first.
func (l *lane) offer(now turn, at, pieces int) {
	l.at = at
	l.undone.Store(int32(pieces))
	l.state.Store(packState(now, pieces, 1))
}
