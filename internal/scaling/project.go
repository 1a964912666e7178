// Package scaling estimates how long a call would take on more cores than there are, and finds where its time goes.
//
// A call is compiled for the larger number of workers, and one goroutine runs their shares in turn. That
// leaves out the memory's bandwidth, so the speed is an upper estimate.
package scaling

import (
	"slices"
	"time"

	"github.com/pdev/pdev/internal/runtime/mesh"
	"github.com/pdev/pdev/internal/runtime/workers"
	"github.com/pdev/pdev/parallel"
)

// forkAndJoin is what a projection charges for starting the workers and waiting for them.
const forkAndJoin = 5 * time.Microsecond

// Stage is a device whose workers' shares are run one after another, and timed.
type Stage struct {
	*parallel.Device
	rehearsal *workers.Rehearsal
}

// NewStage returns a stage of so many workers. The caller closes it.
func NewStage(count int, bfloat16 bool) (Stage, error) {
	dev, err := parallel.New(parallel.Config{Devices: count, Bfloat16: bfloat16})
	if err != nil {
		return Stage{}, err
	}
	s := Stage{dev, new(workers.Rehearsal)}
	mesh.RunnerOf(dev.Context()).Mesh.Rehearse(count, s.rehearsal)
	return s, nil
}

// OwnScratch says whether each worker has its own scratch memory. Memory is truer with it, and times without.
func (s Stage) OwnScratch(own bool) { s.rehearsal.OwnScratch = own }

// Call is the times of one call on a stage.
type Call struct {
	Serial time.Duration     // outside the forks
	Forks  [][]time.Duration // for each phase, those of its shares
}

// Time runs f, which uses the stage.
func (s Stage) Time(f func() error) (Call, error) {
	s.rehearsal.Forks, s.rehearsal.Spent = nil, 0
	start := time.Now()
	err := f()
	return Call{time.Since(start) - s.rehearsal.Spent, s.rehearsal.Forks}, err
}

// Projection is the seconds that a call would take, by what a worker does in them on average.
type Projection struct {
	Computing float64
	Waiting   float64 // for a phase to start, and for its slowest share
	Serial    float64 // idle, while the caller works alone
	Phases    int
}

// Seconds returns the whole time, which is never 0.
func (p Projection) Seconds() float64 { return max(p.Computing+p.Waiting+p.Serial, 1e-9) }

// Project adds up the caller's own time and, for each phase, its slowest share and one fork and join. Each
// time is a median over the calls, because otherwise the slowest of many shares would be mostly noise.
// It takes at least one call.
func (s Stage) Project(calls []Call) Projection { return project(calls, s.Workers()) }

func project(calls []Call, count int) Projection {
	calls = usual(calls)
	medianOf := func(part func(Call) time.Duration) float64 {
		seconds := make([]float64, len(calls))
		for i, call := range calls {
			seconds[i] = part(call).Seconds()
		}
		slices.Sort(seconds)
		return (seconds[(len(calls)-1)/2] + seconds[len(calls)/2]) / 2
	}
	p := Projection{Serial: medianOf(func(c Call) time.Duration { return c.Serial }), Phases: len(calls[0].Forks)}
	for phase, shares := range calls[0].Forks {
		var slowest, mean float64
		for worker := range shares {
			seconds := medianOf(func(c Call) time.Duration { return c.Forks[phase][worker] })
			slowest, mean = max(slowest, seconds), mean+seconds/float64(count)
		}
		p.Computing, p.Waiting = p.Computing+mean, p.Waiting+slowest-mean+forkAndJoin.Seconds()
	}
	return p
}

// usual returns the calls that have the most common phases. Now and then a step has more, to check something.
func usual(calls []Call) (most []Call) {
	asMany := func(a, b []time.Duration) bool { return len(a) == len(b) }
	for len(calls) > len(most) {
		var alike, others []Call
		for _, call := range calls {
			if slices.EqualFunc(call.Forks, calls[0].Forks, asMany) {
				alike = append(alike, call)
			} else {
				others = append(others, call)
			}
		}
		if len(alike) > len(most) {
			most = alike
		}
		calls = others
	}
	return most
}
