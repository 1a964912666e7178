package device

import (
	"fmt"
	"regexp"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pdev/pdev/internal/system/spin"
)

func newWorkers(t testing.TB, n int, pinTo []int) *Workers {
	w, err := NewWorkers(n, pinTo)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(w.Close)
	return w
}

// together runs jobs that wait for each other, so that each is on its own worker.
func together(w *Workers, n int, job func(worker int)) {
	var started sync.WaitGroup
	started.Add(n)
	w.Run(n, func(worker int) {
		started.Done()
		started.Wait()
		job(worker)
	})
}

func TestEveryJobRunsOnce(t *testing.T) {
	for _, procs := range []int{1, 2, 16} {
		for _, size := range []int{1, 2, 9} {
			t.Run(fmt.Sprintf("%d workers on %d", size, procs), func(t *testing.T) {
				defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(procs))
				w := newWorkers(t, size, nil)
				for round := range 600 {
					n := round % (size + 2) // from none to more than the team has
					calls, run := make([]int, n), w.Run
					if round%5 == 0 {
						run = func(n int, job func(int)) { together(w, n, job) }
					}
					if round%200 == 199 {
						time.Sleep(2 * time.Millisecond) // the workers park
					}
					if round == 550 {
						w.Close()
					}
					run(n, func(worker int) { calls[worker]++ })
					if !slices.Equal(calls, slices.Repeat([]int{1}, n)) {
						t.Fatalf("round %d made the calls %v", round, calls)
					}
				}
			})
		}
	}
}

func TestPanicAndGoexitReachTheCallerAfterTheJoin(t *testing.T) {
	w := newWorkers(t, 3, nil)
	for want, exit := range map[any]func(){"boom": func() { panic("boom") }, nil: runtime.Goexit} {
		for failing := range 3 {
			var finished atomic.Int32
			outcome := make(chan any, 2)
			go func() {
				defer func() { outcome <- recover() }()
				together(w, 3, func(worker int) {
					if worker == failing {
						exit()
					}
					time.Sleep(time.Millisecond)
					finished.Add(1)
				})
				outcome <- "Run returned"
			}()
			if got := <-outcome; got != want || finished.Load() != 2 {
				t.Fatalf("worker %d: got %v with %d jobs finished, want %v", failing, got, finished.Load(), want)
			}
			if together(w, 3, func(int) { finished.Add(1) }); finished.Load() != 5 {
				t.Fatal("the team lost a worker")
			}
		}
	}
}

func TestRunAllocatesNothing(t *testing.T) {
	w := newWorkers(t, 3, nil)
	if n := testing.AllocsPerRun(200, func() { w.Run(3, func(int) {}) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(10 * time.Second); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("never true: " + what)
		}
	}
}

func TestIdleWorkersSleepAndClosedOnesAreGone(t *testing.T) {
	before := runtime.NumGoroutine()
	w := newWorkers(t, 4, nil)
	together(w, 4, func(int) {})
	eventually(t, "three workers sleep", func() bool {
		stacks := make([]byte, 1<<16)
		return len(parked.FindAll(stacks[:runtime.Stack(stacks, true)], -1)) == 3
	})
	w.Close()
	eventually(t, "no goroutine is left", func() bool { return runtime.NumGoroutine() <= before })
}

var parked = regexp.MustCompile(`\[select.*\]:\n.*spin\.\(\*Waiter\)\.park`)

func TestBadTeamsAreRefused(t *testing.T) {
	for _, c := range []struct {
		n     int
		pinTo []int
	}{{0, nil}, {-1, nil}, {MaxDevices + 1, nil}, {2, []int{0}}, {1, []int{}}, {1, []int{-1}}, {1, []int{1 << 20}}} {
		if _, err := NewWorkers(c.n, c.pinTo); err == nil {
			t.Errorf("%+v was accepted", c)
		}
	}
}

// BenchmarkForkJoin gives the cores about 10 µs of work each, in two halves with a barrier between or none.
func BenchmarkForkJoin(b *testing.B) {
	for _, n := range slices.Compact([]int{1, Cores(), 4 * Cores()}) {
		for _, meet := range []bool{false, true} {
			b.Run(fmt.Sprintf("workers=%d/barrier=%v", n, meet), func(b *testing.B) {
				w, waiters := newWorkers(b, n, nil), make([]spin.Waiter, n)
				for i := range waiters {
					waiters[i].Init(spin.For(n, len(affinity()), false))
				}
				var arrivals atomic.Int64
				half := 5000 * min(n, Cores()) / n
				job := func(worker int) {
					if compute(half); meet {
						all := (arrivals.Add(1) + int64(n) - 1) / int64(n) * int64(n)
						if arrivals.Load() >= all {
							for i := range waiters {
								waiters[i].Wake()
							}
						}
						waiters[worker].Wait(func() bool { return arrivals.Load() >= all }, nil)
					}
					compute(half)
				}
				for b.Loop() {
					w.Run(n, job)
				}
			})
		}
	}
}

//go:noinline
func compute(steps int) {
	var x uint64
	for range steps {
		x = x*6364136223846793005 + 1
	}
	runtime.KeepAlive(x)
}
