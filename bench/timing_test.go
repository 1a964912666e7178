package bench

import (
	"context"
	"errors"
	"math"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func testRunner(t *testing.T, cfg Config) *runner {
	t.Helper()
	r, err := newRunner(t.Context(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func near(a, b float64) bool { return math.Abs(a-b) <= 1e-4*math.Abs(b) }

// The clock is synctest's, so each call takes exactly as long as it is told to.
func TestTheTimingRule(t *testing.T) {
	const ms, us = time.Millisecond, time.Microsecond
	for name, test := range map[string]struct {
		perCall        []time.Duration // in each run of the loop
		calls          []int
		median, spread float64
	}{
		"the warm-up does not count": {[]time.Duration{900 * ms, 30 * ms, 10 * ms, 50 * ms, 20 * ms, 11 * ms, 40 * ms},
			[]int{3, 5, 13, 13, 13, 13, 13}, 20e-3, 2},
		"slow calls come in twos": {slices.Repeat([]time.Duration{time.Second}, 7),
			[]int{3, 5, 2, 2, 2, 2, 2}, 1, 0},
		"short calls are probed twice": {append([]time.Duration{90 * us, 90 * us},
			slices.Repeat([]time.Duration{30 * us}, 6)...),
			[]int{3, 5, 444, 13333, 13333, 13333, 13333, 13333}, 30e-6, 0},
	} {
		r := testRunner(t, Config{})
		synctest.Test(t, func(t *testing.T) {
			var calls []int
			got, err := r.time(func(n int) error {
				time.Sleep(time.Duration(n) * test.perCall[len(calls)])
				calls = append(calls, n)
				return nil
			})
			line := got.microseconds()
			if err != nil || !slices.Equal(calls, test.calls) || !near(line.Value, 1e6*test.median) ||
				!near(line.Spread, test.spread) {
				t.Errorf("%s: calls %v gave %+v, %v; want %v, %v s and a spread of %v",
					name, calls, line, err, test.calls, test.median, test.spread)
			}
		})
	}
}

func TestAllocationsArePerCall(t *testing.T) {
	var kept [3][]byte
	got, err := testRunner(t, Config{Window: 5 * time.Millisecond}).time(repeat(func() {
		for i := range kept {
			kept[i] = make([]byte, 1024)
		}
	}))
	// The runtime allocates a little of its own.
	if err != nil || got.objects < 3 || got.objects >= 6 || got.bytes < 3*1024 || got.bytes >= 6*1024 {
		t.Errorf("got %+v, %v; want 3 objects of 1024 bytes", got, err)
	}
}

func TestAFailureOrCancellationEndsTheTiming(t *testing.T) {
	for failAt := range 6 {
		r, runs, broken := testRunner(t, Config{Window: time.Nanosecond}), 0, errors.New("broken")
		_, err := r.time(func(int) error {
			runs++
			if runs > failAt {
				return broken
			}
			return nil
		})
		if !errors.Is(err, broken) || runs != failAt+1 {
			t.Errorf("got %v after %d runs, want the failure of run %d", err, runs, failAt+1)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := Run(ctx, []string{"kernel/sum"}, Config{}, nil); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want the cancellation", err)
	}
}
