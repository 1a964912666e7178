package bench

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/device"
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/message"
)

// Config says how to measure. The zero value matches the peers' scripts.
type Config struct {
	// Devices is how many devices this process has; 0 for one per usable core.
	Devices int
	// Cluster spreads the devices over several tasks, all of which call Run with the
	// same names. Task 0 alone measures what needs one core, and alone reports.
	Cluster collective.Cluster
	// Batch is the number of rows in a training step, over all devices; 0 for each
	// workload's own, which is the one that the peers use.
	Batch int
	// Bfloat16 multiplies in bfloat16, if every task can. A line's Precision says whether it did.
	Bfloat16 bool
	// Project, if positive, estimates the rates of traced models on so many cores, in place of
	// measuring them. Each worker's share of each phase is timed alone. Memory bandwidth is
	// ignored, so it is an upper estimate.
	Project int
	// Window is about how long each of a figure's five windows lasts; 0 for 0.4 s.
	Window time.Duration
	// Brief leaves out what takes measurements of its own: a line's Ceiling,
	// Scaling and Gonum.
	Brief bool
	// Profile, if set, gets the time per op of each training benchmark. That comes
	// from one more window, so the figure does not pay for it.
	Profile func(name string, p *eager.Profile) error
}

// maxBatch keeps the random batches within a few gigabytes.
const maxBatch = 1 << 16

// Run measures the named benchmarks in turn, and reports each as it ends. Nothing
// else should run meanwhile: allocations are counted for the whole process, and
// GOMAXPROCS is 1 while gonum is timed.
func Run(ctx context.Context, names []string, cfg Config, report func(Line) error) error {
	r, err := newRunner(ctx, cfg)
	if err != nil {
		return err
	}
	all := catalog()
	chosen := make([]benchmark, len(names))
	for i, name := range names {
		at := slices.IndexFunc(all, func(b benchmark) bool { return b.name == name })
		if at < 0 {
			return fmt.Errorf("no benchmark is named %s", message.Quote(name))
		}
		chosen[i] = all[at]
		if cfg.Project > 0 && !chosen[i].projects {
			return fmt.Errorf("%s cannot be projected; choose among train/ and infer/", name)
		}
	}
	for _, b := range chosen {
		if err := r.agree(r.runOne(b, report)); err != nil {
			return fmt.Errorf("%s: %w", b.name, err)
		}
	}
	return nil
}

// runner is a Config with its defaults filled in.
type runner struct {
	Config
	ctx      context.Context
	set      *kernels.Set
	cores    int             // this task's share of the machine
	ceilings map[team]timing // measured once for each team
	current  string          // the benchmark that is running
}

func newRunner(ctx context.Context, cfg Config) (*runner, error) {
	if cfg.Devices < 0 || cfg.Devices > device.MaxDevices {
		return nil, fmt.Errorf("%d devices: the count is from 1 to %d, or 0 for every core",
			cfg.Devices, device.MaxDevices)
	}
	if cfg.Batch < 0 || cfg.Batch > maxBatch {
		return nil, fmt.Errorf("%d rows: a batch has from 1 to %d, or 0 for each workload's own", cfg.Batch, maxBatch)
	}
	if cfg.Project < 0 || cfg.Project > device.MaxDevices {
		return nil, fmt.Errorf("%d workers: a projection is for 1 to %d", cfg.Project, device.MaxDevices)
	}
	if cfg.Project > 0 && cfg.Cluster != nil && cfg.Cluster.Tasks() > 1 {
		return nil, errors.New("a projection is for one process, so run it without a launcher")
	}
	if cfg.Window < 0 {
		return nil, fmt.Errorf("the window, %v, is negative", cfg.Window)
	}
	set, err := device.Kernels("")
	if err != nil {
		return nil, err
	}
	r := &runner{Config: cfg, ctx: ctx, set: set, cores: device.Cores(), ceilings: map[team]timing{}}
	if r.Cluster != nil && r.Cluster.Tasks() == 1 {
		r.Cluster = nil
	}
	if r.Cluster != nil {
		r.cores = r.Cluster.Cores()
	}
	r.Devices = cmp.Or(r.Devices, r.cores)
	r.Window = cmp.Or(r.Window, peersWindow)
	if r.Bfloat16 {
		dev, err := r.newDevice() // on which the tasks agree
		if err != nil {
			return nil, err
		}
		defer dev.Close()
		r.Bfloat16 = dev.Context().Bfloat16()
		if r.Bfloat16 {
			r.set = device.Bfloat16Kernels(set)
		}
	}
	return r, nil
}

func (r *runner) runOne(b benchmark, report func(Line) error) error {
	r.current = b.name
	on := r
	switch {
	case (b.oneCore || b.oneTask) && !r.leads():
		return nil
	case b.oneCore:
		on = r.oneCore()
	case b.oneTask:
		on = r.oneTask()
	}
	line, err := b.measure(on)
	if err != nil || !r.leads() {
		return err
	}
	line.Name, line.Peer, line.ISA = b.name, self, string(r.set.ISA())
	if r.Bfloat16 {
		line.Precision = "bf16"
	}
	line.Devices = max(line.Devices, 1)
	return report(line.rounded())
}

// oneCore returns a runner with one device and no cluster.
func (r *runner) oneCore() *runner {
	alone := r.oneTask()
	alone.Devices = 1
	return alone
}

// oneTask returns a runner with no cluster.
func (r *runner) oneTask() *runner {
	alone := *r
	alone.Cluster = nil
	return &alone
}

// leads tells whether this is the task that reports.
func (r *runner) leads() bool { return r.Cluster == nil || r.Cluster.Task() == 0 }

// agree waits for all tasks, and returns an error on all if any has one.
func (r *runner) agree(failure error) error {
	if r.Cluster == nil {
		return failure
	}
	return r.Cluster.Agree(failure)
}

// fromLeader returns task 0's n.
func (r *runner) fromLeader(n int) (int, error) {
	if r.Cluster == nil {
		return n, nil
	}
	message := binary.LittleEndian.AppendUint64(nil, uint64(n))
	err := r.Cluster.Broadcast(message, 0)
	return int(min(binary.LittleEndian.Uint64(message), math.MaxInt32)), err
}

// sumOverTasks returns the sum of every task's n.
func (r *runner) sumOverTasks(n int) (int, error) {
	if r.Cluster == nil {
		return n, nil
	}
	sum := []int64{0}
	err := r.Cluster.StartAllReduce(sum, []int64{int64(n)}, collective.Sum)()
	return int(sum[0]), err
}
