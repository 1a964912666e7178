package parallel

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/device"
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/mesh"
	"github.com/pdev/pdev/internal/runtime/workers"
)

var (
	// ErrClosed matches the use of a device, or of its tensors, after Close.
	ErrClosed = layout.ErrClosed
	// ErrAborted matches work that [Device.Abort] ended.
	ErrAborted = errors.New("aborted")
)

// Config describes a [Device]. The zero value uses every core of this process.
type Config struct {
	// Devices is how many devices this process has; 0 for one per worker. There is a worker for each
	// usable core, or as many as PDEV_WORKERS says, and each runs several devices in turn if need be.
	Devices int
	// Pin binds each worker to a CPU. It helps only on a machine that runs nothing else.
	Pin bool
	// Cluster joins the devices of other processes, each of which calls New too.
	// The caller closes it, after the device.
	Cluster collective.Cluster
	// Bfloat16 gives every context [eager.WithBfloat16]. All tasks must agree on it, and
	// they all keep to float32 unless they all can multiply bfloat16.
	Bfloat16 bool
}

// Device is a parallel device. It is safe to share: a lone call has all of its cores, and
// concurrent calls divide them.
type Device struct {
	mesh     *mesh.Mesh
	terms    *terms
	bfloat16 bool
}

// New starts a parallel device.
func New(cfg Config) (*Device, error) {
	cores := device.Cores()
	if cfg.Cluster != nil {
		cores = min(cores, cfg.Cluster.Cores())
	}
	var pool *workers.Pool
	count, err := countWorkers(cores)
	cfg.Devices = cmp.Or(cfg.Devices, count)
	if err != nil {
		err = fmt.Errorf("%w: %w", eager.ErrValue, err)
	} else {
		pool, err = startWorkers(cfg, min(cfg.Devices, count))
	}
	agreed, err := negotiate(cfg, err)
	if err != nil {
		if pool != nil {
			pool.Close()
		}
		return nil, err
	}
	return &Device{mesh.New(agreed.counts, cfg.Cluster, pool), &agreed, cfg.Bfloat16}, nil
}

var errNoDevice = fmt.Errorf("%w: the device was not made by parallel.New", eager.ErrValue)

func (d *Device) made() bool { return d.mesh != nil }

// Close stops the work in progress and ends the workers. It may be called again.
func (d *Device) Close() error {
	if !d.made() {
		return errNoDevice
	}
	d.mesh.Close()
	return nil
}

// Context returns a new context that runs on the device.
func (d *Device) Context(opts ...eager.Option) *eager.Context {
	if !d.made() {
		return eager.NewContext(func(c *eager.Context) { mesh.RunnerOf(c).Broken = errNoDevice })
	}
	c := eager.NewContext(append([]eager.Option{eager.WithISA(d.terms.isa)}, opts...)...)
	if r := mesh.RunnerOf(c); c.Bfloat16() && !d.terms.hasBfloat16 {
		r.Kernels, r.Broken = device.Kernels(c.ISA())
	} else if d.bfloat16 && d.terms.hasBfloat16 {
		eager.WithBfloat16()(c)
	}
	mesh.RunnerOf(c).Attach(d.mesh)
	return c
}

// Len returns the number of devices, on all tasks.
func (d *Device) Len() int {
	if !d.made() {
		return 0
	}
	return d.mesh.Len()
}

// Workers returns the number of goroutines that compute for this task's devices.
func (d *Device) Workers() int {
	if !d.made() {
		return 0
	}
	return d.mesh.Workers()
}

// Names returns the name of each device, in the order of a tensor's components.
func (d *Device) Names() []device.Name {
	names := make([]device.Name, d.Len())
	for i := range names {
		names[i] = d.mesh.Name(i)
	}
	return names
}

// Task returns this process's number in the cluster, or 0.
func (d *Device) Task() int {
	if !d.made() {
		return 0
	}
	first, _ := d.mesh.Local()
	return d.mesh.Name(first).Task
}

// Tasks returns the number of processes.
func (d *Device) Tasks() int {
	if !d.made() {
		return 0
	}
	return d.mesh.Name(d.Len()-1).Task + 1
}

// Cluster returns the link to the other tasks, or nil if there are none.
func (d *Device) Cluster() collective.Cluster {
	if !d.made() {
		return nil
	}
	return d.mesh.Cluster
}

// Abort makes all work on the contexts that exist now fail, with an error that
// matches [ErrAborted] and the cause. A step that fails so changes no variable.
// New contexts work, except in a cluster, where an abort ends the job.
func (d *Device) Abort(cause error) {
	switch {
	case !d.made():
	case cause == nil:
		d.mesh.Abort(ErrAborted)
	default:
		d.mesh.Abort(fmt.Errorf("%w: %w", ErrAborted, cause))
	}
}

// CheckHealth returns nil if the device is open and every task answers before ctx ends.
func (d *Device) CheckHealth(ctx context.Context) error {
	if err := d.Context().Err(); err != nil || d.mesh.Cluster == nil {
		return err
	}
	return d.mesh.Cluster.CheckHealth(ctx)
}

// topologyOf returns the devices of a context, or nil if it is not on a parallel device.
func topologyOf(c *eager.Context) *layout.Topology { return mesh.RunnerOf(c).Topology() }

// visibleTo returns the devices that a program is to see, which under [AsOneDevice] is nil.
func visibleTo(c *eager.Context) *layout.Topology {
	if mesh.RunnerOf(c).OneDevice {
		return nil
	}
	return topologyOf(c)
}

// Len returns the number of devices that a context runs on.
func Len(c *eager.Context) int { return visibleTo(c).Len() }
