package plan

import (
	"testing"
	"time"
)

func TestPaceKeepsToTheFasterWayAndFollowsAChange(t *testing.T) {
	const us = time.Microsecond
	var p pace
	for _, round := range []struct {
		team, caller time.Duration
		alone        int
	}{
		{20 * us, 40 * us, trialRuns},
		{60 * us, 40 * us, paceRound - trialRuns},
		{20 * us, 40 * us, trialRuns},
		{5000 * us, 40 * us, 0}, // a long plan is never tried alone
	} {
		count := 0
		for range paceRound {
			alone, timed := p.next()
			took := round.team
			if alone {
				count, took = count+1, round.caller
			}
			if timed {
				p.record(alone, took)
			}
		}
		if count != round.alone {
			t.Errorf("%+v: %d runs alone", round, count)
		}
	}
}

func TestAPlanIsNotTriedAloneBeforeItIsKnownToBeShort(t *testing.T) {
	var p pace
	for run := range 3 * trialRuns { // as when many callers begin before any has ended
		if alone, _ := p.next(); alone {
			t.Errorf("run %d is alone", run)
		}
	}
}
