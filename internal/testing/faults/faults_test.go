//go:build linux && faults

package faults

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/collective/mpi"
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/internal/testing/mpitest"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/train"
	"github.com/pdev/pdev/train/checkpoint"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/optim"
)

// A run saves after every second step, and its fault comes after the first save.
const (
	savedStep   = 2
	lastStep    = 5
	peerTimeout = 3 * time.Second
)

// fault says which task fails, how and where.
type fault struct {
	How, Where string
	Task       int
	Shard      train.Sharding
	Checkpoint string
}

const faultVariable = "PDEV_TEST_FAULT"

func TestMain(m *testing.M) {
	var f fault
	if json.Unmarshal([]byte(os.Getenv(faultVariable)), &f) != nil {
		m.Run()
		return
	}
	cluster := expect.Must(mpi.Join(mpi.Config{PeerTimeout: peerTimeout}))
	link := &faulty{Cluster: cluster, fault: f}
	_, err := fit(link, f.Shard, f.Checkpoint, link.afterStep)
	fmt.Printf("task %d ended with: %v\n", cluster.Task(), err)
	_ = cluster.Close()
	if err != nil {
		os.Exit(1)
	}
}

// fit trains up to the last step, and returns the losses of the steps that it takes.
func fit(cluster collective.Cluster, shard train.Sharding, path string, onStep func(int, nn.Sequential) error) (
	losses []float64, err error,
) {
	init := nn.NewInitializer(1)
	model := nn.Sequential{nn.NewLinear(init, 300, 601), nn.Tanh{}, nn.NewLinear(init, 601, 300)}
	rows := init.Normal(1, 12, 300)
	dev := expect.Must(parallel.New(parallel.Config{Devices: 1, Cluster: cluster}))
	defer dev.Close()
	trainer := expect.Must(train.New(dev, model, train.Config{Optimizer: optim.Adam{Eps: 1e-4}, Shard: shard}))
	_, err = trainer.Fit(context.Background(), expect.Must(data.FromTensors(rows, rows)), train.FitConfig{
		Steps: lastStep, Batch: 4, Checkpoint: checkpoint.Path(path), CheckpointEvery: savedStep,
		OnStep: func(e train.StepEvent) error {
			losses = append(losses, e.Loss)
			return onStep(e.Step, model)
		},
	})
	return losses, err
}

// faulty is a cluster that has the fault at its place.
type faulty struct {
	collective.Cluster
	fault     fault
	steps     atomic.Int32
	scattered bool
	ballast   []byte
}

func (f *faulty) strike(where string, afterStep int32) {
	if where != f.fault.Where || f.Task() != f.fault.Task || f.steps.Load() != afterStep {
		return
	}
	switch f.fault.How {
	case "killed":
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
	case "frozen":
		_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
		time.Sleep(time.Minute) // until the signal has reached this thread
	default: // its pages are never touched
		runtime.GC()
		f.ballast = make([]byte, array.Available()+4<<20)
	}
}

func (f *faulty) StartGather(arrays []collective.Divided) func() error {
	wait := f.Cluster.StartGather(arrays)
	if f.fault.How != "out of memory" {
		f.strike("gather", savedStep+1)
	}
	return wait
}

func (f *faulty) StartReduceScatter(arrays []collective.Divided) func() error {
	f.scattered = true
	return f.Cluster.StartReduceScatter(arrays)
}

// Agree strikes when the other tasks are already writing their rows.
func (f *faulty) Agree(failure error) error {
	err := f.Cluster.Agree(failure)
	if f.scattered && f.fault.How != "out of memory" {
		f.strike("update", savedStep+1)
	}
	f.scattered = false
	return err
}

// Offer strikes a task that is asked for its rows, and Fetch the one that is writing the file.
func (f *faulty) Offer(read func(offset, count int) []byte) (int, error) {
	return f.Cluster.Offer(func(offset, count int) []byte {
		f.strike("save", 2*savedStep)
		return read(offset, count)
	})
}

func (f *faulty) Fetch(pieces []collective.Piece) error {
	f.strike("save", 2*savedStep)
	return f.Cluster.Fetch(pieces)
}

// afterStep makes memory run out. A compiled step has all that it needs, until a callback reads a weight.
func (f *faulty) afterStep(step int, model nn.Sequential) error {
	f.steps.Store(int32(step))
	if f.fault.How != "out of memory" {
		return nil
	}
	read := func() error { return eager.NewContext().Read(model[0].(*nn.Linear).Weight.Variable).Err() }
	f.strike("save", 2*savedStep)
	f.strike("gather", savedStep+1)
	f.strike("update", savedStep+1)
	if step == savedStep+1 && f.fault.Where != "save" {
		return read() // which gathers a divided weight, and makes the update copy a whole one
	}
	return nil
}

func TestAFaultEndsTheJobWithItsTaskAndLeavesWholeSteps(t *testing.T) {
	ignore := func(int, nn.Sequential) error { return nil }
	unbroken := expect.Must(fit(nil, train.ShardNone, filepath.Join(t.TempDir(), "state"), ignore))
	try := func(t *testing.T, m mpitest.MPI, f fault, job mpitest.Job) {
		t.Parallel()
		f.Checkpoint = filepath.Join(t.TempDir(), "state")
		job.Tasks, job.Env = 3, []string{faultVariable + "=" + string(expect.Must(json.Marshal(f)))}
		job.Command = []string{"sh", "-c", `ulimit -d 1000000; exec "$0"`, expect.Must(os.Executable())}
		run := m.Start(t, job)
		if run.Wait() == 0 {
			t.Fatalf("exit status 0:\n%s", run.Output())
		}
		task := strconv.Itoa(f.Task)
		named := map[string]string{
			"frozen":        "task:" + task + " has been silent",
			"out of memory": "task:" + task + ": .* MB of memory",
			// The launcher ends the others at once. Open MPI's names the rank, and MPICH's only the host.
			"killed": "process rank " + task + " |RUNNING AT 127.0.0.1",
		}[f.How]
		if !regexp.MustCompile(named).MatchString(run.Output()) {
			t.Errorf("the output lacks %q:\n%s", named, run.Output())
		}
		// A launcher may return while a task that it has killed still holds the lock.
		resumed, err := fit(nil, train.ShardNone, f.Checkpoint, ignore)
		for end := time.Now().Add(peerTimeout); errors.Is(err, checkpoint.ErrInUse) && time.Now().Before(end); {
			time.Sleep(20 * time.Millisecond)
			resumed, err = fit(nil, train.ShardNone, f.Checkpoint, ignore)
		}
		if err != nil {
			t.Fatal(err)
		}
		expect.Near(t, "the losses after the last whole checkpoint", resumed, unbroken[savedStep:], 1e-5)
	}
	mpitest.Each(t, func(t *testing.T, m mpitest.MPI) {
		t.Parallel()
		for _, f := range []fault{
			{How: "killed", Where: "gather", Task: 1, Shard: train.ShardState},
			{How: "killed", Where: "update", Task: 2, Shard: train.ShardWeights},
			{How: "killed", Where: "save", Task: 0, Shard: train.ShardState},
			{How: "frozen", Where: "gather", Task: 2, Shard: train.ShardWeights},
			{How: "frozen", Where: "update", Task: 0, Shard: train.ShardState},
			{How: "frozen", Where: "save", Task: 1, Shard: train.ShardWeights},
			{How: "out of memory", Where: "gather", Task: 1, Shard: train.ShardWeights},
			{How: "out of memory", Where: "update", Task: 2, Shard: train.ShardState},
			{How: "out of memory", Where: "save", Task: 0, Shard: train.ShardWeights},
		} {
			t.Run(f.How+" in the "+f.Where, func(t *testing.T) { try(t, m, f, mpitest.Job{}) })
		}
		t.Run("frozen behind a slow link", func(t *testing.T) {
			try(t, m, fault{How: "frozen", Where: "gather", Task: 1, Shard: train.ShardWeights},
				mpitest.Job{Network: mpitest.TwoHosts, Rate: "50mbit"})
		})
	})
}
