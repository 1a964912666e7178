package mpi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/internal/cluster/localcluster"
	"github.com/pdev/pdev/internal/cluster/protocol"
)

// Config configures [Join]. The zero value works.
type Config struct {
	// PeerTimeout is how long a task may stay silent before the job is ended.
	// 0 means one minute. It is at least 100 ms.
	PeerTimeout time.Duration
	// JoinTimeout is how long Join waits for the other tasks to call it. Until
	// then there are no heartbeats to tell slow from frozen. 0 means the longer
	// of PeerTimeout and two minutes.
	JoinTimeout time.Duration
	// Logger receives warnings, and the cause of an abort. It may be nil.
	Logger *zap.Logger
}

const minPeerTimeout = 100 * time.Millisecond

// Cluster is this process's link to the other tasks. It implements [collective.Cluster].
type Cluster struct {
	protocol *protocol.Cluster
	library  string
	close    func() error
}

var _ collective.Cluster = (*Cluster)(nil)

// joined belongs to the process, because MPI can be initialized only once in a process.
var joined atomic.Bool

// Launched reports whether an MPI launcher started this process. It is false for
// the only task of a batch system's job, and when PDEV_MPI is "off".
func Launched() bool {
	l, err := findLauncher(os.Getenv)
	return l != nil || err != nil
}

// Join connects to the other tasks, and returns when all have called it. Under
// a launcher a process can join only once, and must call Close before it exits.
func Join(cfg Config) (*Cluster, error) {
	cfg.PeerTimeout = cmp.Or(cfg.PeerTimeout, time.Minute)
	cfg.JoinTimeout = cmp.Or(cfg.JoinTimeout, max(cfg.PeerTimeout, 2*time.Minute))
	cfg.Logger = cmp.Or(cfg.Logger, zap.NewNop())
	if cfg.PeerTimeout < minPeerTimeout {
		return nil, fmt.Errorf("mpi: a peer timeout of %v is too short: the least is %v",
			cfg.PeerTimeout, minPeerTimeout)
	}
	if cfg.JoinTimeout < 0 {
		return nil, fmt.Errorf("mpi: the join timeout %v is negative", cfg.JoinTimeout)
	}
	launcher, err := findLauncher(os.Getenv)
	if err != nil {
		return nil, fmt.Errorf("mpi: %w", err)
	}
	if launcher == nil {
		alone := protocol.New(localcluster.Transports(1)[0])
		return &Cluster{protocol: alone, close: sync.OnceValue(alone.Leave)}, nil
	}
	if joined.Swap(true) {
		return nil, errors.New("mpi: this process has called Join before, and MPI starts only once: " +
			"share the first cluster")
	}
	if launcher.doubtful {
		// Open MPI may end the process as it starts, so this cannot wait for an error.
		cfg.Logger.Warn("Slurm names several tasks but offers neither PMI nor PMIx: pass --mpi to srun, or " + runAlone)
	}
	link, err := connect(launcher, cfg)
	if err != nil {
		return nil, fmt.Errorf("mpi: %w", err)
	}
	c := &Cluster{protocol: protocol.New(link), library: link.lib.version}
	c.close = sync.OnceValue(func() error {
		err := c.protocol.Leave()
		link.disconnect()
		return err
	})
	cfg.Logger.Debug("joined the cluster", zap.Int("task", link.task), zap.Int("tasks", link.tasks),
		zap.Int("cores", link.cores), zap.String("library", c.library))
	return c, nil
}

// Close waits until every task has called it, and shuts MPI down. Tasks that
// issue a collective instead get an error, and then so does Close. After an
// abort under a launcher it does not return, because the job is being ended.
func (c *Cluster) Close() error { return c.close() }

// Library returns the name and version of the loaded MPI library, or "" without a launcher.
func (c *Cluster) Library() string { return c.library }

// Task returns this task's number, which is its MPI rank.
func (c *Cluster) Task() int { return c.protocol.Task() }

// Tasks returns how many tasks there are.
func (c *Cluster) Tasks() int { return c.protocol.Tasks() }

// Cores returns this task's share of its host: tasks that may run on the same CPUs divide them.
func (c *Cluster) Cores() int { return c.protocol.Cores() }

// StartAllReduce implements [collective.Cluster].
func (c *Cluster) StartAllReduce(dst, src any, op collective.Op) (wait func() error) {
	return setOff(c.protocol.StartAllReduce(dst, src, op))
}

// StartReduceScatter implements [collective.Cluster].
func (c *Cluster) StartReduceScatter(arrays []collective.Divided) (wait func() error) {
	return setOff(c.protocol.StartReduceScatter(arrays))
}

// StartGather implements [collective.Cluster].
func (c *Cluster) StartGather(arrays []collective.Divided) (wait func() error) {
	return setOff(c.protocol.StartGather(arrays))
}

// setOff lets a collective begin on a single core, where nothing would otherwise reach the
// network until the caller blocks or is preempted.
func setOff(wait func() error) func() error {
	if runtime.GOMAXPROCS(0) == 1 {
		runtime.Gosched()
	}
	return wait
}

// Offer implements [collective.Cluster].
func (c *Cluster) Offer(read func(offset, count int) []byte) (offer int, err error) {
	return c.protocol.Offer(read)
}

// Fetch implements [collective.Cluster].
func (c *Cluster) Fetch(pieces []collective.Piece) error { return c.protocol.Fetch(pieces) }

// Withdraw implements [collective.Cluster].
func (c *Cluster) Withdraw(offer int) { c.protocol.Withdraw(offer) }

// Broadcast implements [collective.Cluster].
func (c *Cluster) Broadcast(data []byte, root int) error { return c.protocol.Broadcast(data, root) }

// AllGather implements [collective.Cluster].
func (c *Cluster) AllGather(mine []byte) ([][]byte, error) { return c.protocol.AllGather(mine) }

// Fail implements [collective.Cluster].
func (c *Cluster) Fail(cause error) error { return c.protocol.Fail(cause) }

// Agree implements [collective.Cluster].
func (c *Cluster) Agree(failure error) error { return c.protocol.Agree(failure) }

// CheckHealth implements [collective.Cluster]. A healthy task answers within about 100 ms.
func (c *Cluster) CheckHealth(ctx context.Context) error { return c.protocol.CheckHealth(ctx) }

// Abort implements [collective.Cluster].
func (c *Cluster) Abort(cause error) { c.protocol.Abort(cause) }
