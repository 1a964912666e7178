package spin

import (
	"sync/atomic"
	"testing"
	"time"
)

func TestNoWakeUpIsLost(t *testing.T) {
	for _, policy := range []Policy{{}, {patience: time.Microsecond}, {burst: burst, patience: patience}} {
		var waiters [2]Waiter
		var round atomic.Int64
		play := func(me int64) {
			for next := me; next < 4000; next += 2 {
				waiters[me].Wait(func() bool { return round.Load() == next }, nil)
				round.Add(1)
				waiters[1-me].Wake()
			}
		}
		waiters[0].Init(policy)
		waiters[1].Init(policy)
		go play(0)
		play(1)
		if round.Load() != 4000 {
			t.Errorf("%+v: stopped at round %d", policy, round.Load())
		}
	}
}

func TestCancelEndsAWait(t *testing.T) {
	var w Waiter
	w.Init(For(1, 1, false))
	cancel := make(chan struct{})
	time.AfterFunc(time.Millisecond, func() { close(cancel) })
	if w.Wait(func() bool { return false }, cancel) {
		t.Error("Wait says that the condition came true")
	}
}
