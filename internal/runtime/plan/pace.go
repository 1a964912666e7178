package plan

import (
	"sync"
	"time"

	"github.com/pdev/pdev/internal/runtime/op"
)

// A step of some microseconds gains from more cores only while they pass cache lines
// quickly and are free to run, which changes as a host moves its virtual CPUs or a
// neighbour gets busy. The caller alone computes the same bits, so a short plan times
// both ways now and then, and keeps to the faster.
const (
	longestPaced = 300 * time.Microsecond // beyond it, meeting costs are lost in the work
	trialRuns    = 8                      // each way
	paceRound    = 2048                   // runs from one trial to the next

	// costliestPaced is about the cost of longestPaced. Up to it, the caller has a schedule of its
	// own, which packs no weights twice.
	costliestPaced = 150 * op.WorthACore
)

// pace chooses how a plan runs. The zero value starts with a trial of the team.
type pace struct {
	mutex        sync.Mutex
	run          int // within the round
	team, caller time.Duration
}

// next reports whether the caller should run alone, and whether to time the run.
func (p *pace) next() (alone, timed bool) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	run := p.run
	p.run = (run + 1) % paceRound
	if run == 0 {
		p.team, p.caller = 0, 0
	}
	// The first half of a trial only warms the caches.
	timed, short := run%trialRuns >= trialRuns/2, p.team > 0 && p.team <= longestPaced
	switch {
	case run < trialRuns:
		return false, timed
	case run < 2*trialRuns && short:
		return true, timed
	}
	return short && p.caller > 0 && p.caller < p.team, false
}

// record notes a timed run.
func (p *pace) record(alone bool, took time.Duration) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	best := &p.team
	if alone {
		best = &p.caller
	}
	if *best == 0 || took < *best {
		*best = max(took, 1)
	}
}
