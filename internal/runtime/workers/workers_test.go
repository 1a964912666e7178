package workers

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pdev/pdev/internal/runtime/op"
)

type jobFunc func(worker, item, lo, hi int)

func (f jobFunc) Do(_ *op.Env, worker, item, lo, hi int) { f(worker, item, lo, hi) }

func newPool(t testing.TB, n int, pinTo []int) *Pool {
	p, err := New(n, pinTo)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Close)
	return p
}

func run(p *Pool, job jobFunc, phases ...Phase) {
	team := p.Acquire(nil, nil)
	defer team.Release()
	team.Run(phases, job)
}

// together runs lanes that wait for each other, so that each is on a worker of its own.
func together(p *Pool, lanes int, job func(worker int)) {
	var started sync.WaitGroup
	started.Add(lanes)
	phase := make(Phase, lanes)
	for lane := range phase {
		phase[lane] = []Share{{Hi: 1}}
	}
	run(p, func(worker, _, _, _ int) {
		started.Done()
		started.Wait()
		job(worker)
	}, phase)
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("never true: " + what)
		}
	}
}

// ledger is random phases, and a job that notes each unit and looks at the units that must precede it.
// Its counts are plain memory, so the race detector checks the order too.
type ledger struct {
	phases []Phase
	done   [][]int // by item and unit
	after  [][]int // the items that must have ended before each
	wrong  atomic.Bool
}

func newLedger(random *rand.Rand, lanes int) *ledger {
	l := new(ledger)
	var previous []int
	for range random.IntN(6) {
		phase, ends := make(Phase, random.IntN(lanes+1)), []int(nil)
		for lane := range phase {
			before := previous
			for range random.IntN(4) {
				item, units := len(l.done), 1+random.IntN(40)
				phase[lane] = append(phase[lane], Share{item, 0, units, random.IntN(4), random.IntN(12) * leastPiece})
				l.done, l.after, before = append(l.done, make([]int, units)), append(l.after, before), []int{item}
			}
			ends = append(ends, before...)
		}
		l.phases = append(l.phases, phase)
		if len(ends) > 0 {
			previous = ends[max(0, len(ends)-8):]
		}
	}
	return l
}

func (l *ledger) ended(item int) bool {
	for _, count := range l.done[item] {
		if count != 1 {
			return false
		}
	}
	return true
}

func (l *ledger) do(_, item, lo, hi int) {
	for _, earlier := range l.after[item] {
		if !l.ended(earlier) {
			l.wrong.Store(true)
		}
	}
	if (item+lo)%5 == 0 {
		runtime.Gosched()
	}
	for unit := lo; unit < hi; unit++ {
		l.done[item][unit]++
	}
}

func TestEveryUnitRunsOnceAndInOrderWhileCallsComeAndGo(t *testing.T) {
	for _, c := range []struct{ procs, size, callers int }{
		{1, 2, 1}, {2, 2, 1}, {2, 2, 5}, {2, 9, 3}, {16, 9, 1}, {16, 9, 12}, {2, 64, 2},
	} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(c.procs))
			p := newPool(t, c.size, nil)
			var callers sync.WaitGroup
			for caller := range c.callers {
				callers.Go(func() {
					random := rand.New(rand.NewPCG(uint64(caller), 1))
					for round := range 300 / c.callers {
						if round%50 == 49 {
							time.Sleep(2 * time.Millisecond) // the helpers park
						}
						l := newLedger(random, c.size)
						run(p, l.do, l.phases...)
						for item := range l.done {
							if l.wrong.Load() || !l.ended(item) {
								t.Errorf("round %d: item %d ran %v times, or something ran too soon",
									round, item, l.done[item])
								return
							}
						}
					}
				})
			}
			callers.Wait()
		})
	}
}

func TestALoneCallHasEveryWorkerAlsoAfterACrowd(t *testing.T) {
	p := newPool(t, 5, nil)
	var teams []*Team
	for range 5 {
		teams = append(teams, p.TryAcquire())
	}
	if p.TryAcquire() != nil || p.Expected() > 1 {
		t.Error("a sixth call finds room among five workers")
	}
	for _, team := range teams[1:] {
		team.Release()
	}
	together(p, 2, func(int) {}) // beside the first call
	teams[0].Release()
	var seen [5]atomic.Bool
	together(p, 5, func(worker int) { seen[worker].Store(true) })
	for worker := range seen {
		if !seen[worker].Load() || p.Expected() != 5 {
			t.Errorf("worker %d took no part, of %d expected", worker, p.Expected())
		}
	}
}

func TestIdleWorkersHelpWithALongLane(t *testing.T) {
	var pieces sync.WaitGroup
	pieces.Add(4)
	run(newPool(t, 4, nil), func(_, _, _, _ int) {
		pieces.Done()
		pieces.Wait() // only four workers can end this
	}, Phase{{{Hi: 100, Grain: 1, Cost: 100 * leastPiece}}})
}

func TestWaitingCallsAreServedInOrderOrCancelled(t *testing.T) {
	p, cancel, served := newPool(t, 1, nil), make(chan struct{}), make(chan int, 4)
	first := p.Acquire(nil, nil)
	for i, stop := range []chan struct{}{nil, cancel, nil, nil} {
		go func() {
			if team := p.Acquire(stop, nil); team == nil {
				served <- -i
			} else {
				served <- i
				team.Release()
			}
		}()
		eventually(t, "the call waits", func() bool { return int(p.calls.Load()) == i+2 })
	}
	close(cancel)
	got := []int{<-served}
	first.Release()
	got = append(got, <-served, <-served, <-served)
	if fmt.Sprint(got) != "[-1 0 2 3]" {
		t.Errorf("the calls ended as %v", got)
	}
}

func TestGoexitReachesTheCallerAfterTheOthersHaveEnded(t *testing.T) {
	p := newPool(t, 3, nil)
	for exiting := range 3 {
		var finished atomic.Int32
		returned := make(chan bool, 2)
		go func() {
			defer func() { returned <- false }()
			together(p, 3, func(worker int) {
				if worker == exiting {
					runtime.Goexit()
				}
				time.Sleep(time.Millisecond)
				finished.Add(1)
			})
			returned <- true
		}()
		if got := <-returned; got || finished.Load() != 2 {
			t.Fatalf("worker %d: Run returned %v, with %d lanes finished", exiting, got, finished.Load())
		}
		if together(p, 3, func(int) { finished.Add(1) }); finished.Load() != 5 {
			t.Fatal("the pool lost a worker")
		}
	}
}

func TestACallAllocatesNothing(t *testing.T) {
	p, long := newPool(t, 3, nil), Share{Hi: 100, Grain: 1, Cost: 100 * leastPiece}
	phases := []Phase{{{long}, {long, long}}, {{long}}}
	if n := testing.AllocsPerRun(200, func() { run(p, func(_, _, _, _ int) {}, phases...) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestIdleWorkersSleepAndClosedOnesAreGone(t *testing.T) {
	parked := regexp.MustCompile(`\[select.*\]:\n.*spin\.\(\*Waiter\)\.park`)
	before := runtime.NumGoroutine()
	p := newPool(t, 2, nil)
	together(p, 2, func(int) {})
	eventually(t, "the helper sleeps", func() bool {
		stacks := make([]byte, 1<<16)
		return len(parked.FindAll(stacks[:runtime.Stack(stacks, true)], -1)) == 1
	})
	p.Close()
	eventually(t, "no goroutine is left", func() bool { return runtime.NumGoroutine() <= before })
	lanes := 0
	if run(p, func(_, _, _, _ int) { lanes++ }, Phase{{{}}, {{}}}); lanes != 2 {
		t.Errorf("after Close a call ran %d lanes of 2", lanes)
	}
}

func TestAnImpossibleCPUIsRefused(t *testing.T) {
	if _, err := New(2, []int{0, 1 << 20}); err == nil {
		t.Error("it was accepted")
	}
}

// BenchmarkPhase has next to no work, and so times the meeting of the workers.
func BenchmarkPhase(b *testing.B) {
	for _, n := range []int{runtime.NumCPU(), 4 * runtime.NumCPU()} {
		b.Run(fmt.Sprint(n, " workers"), func(b *testing.B) {
			p, phase := newPool(b, n, nil), make(Phase, n)
			for b.Loop() {
				run(p, nil, phase)
			}
		})
	}
}
