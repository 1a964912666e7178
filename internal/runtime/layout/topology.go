// Package layout says where the elements of a tensor live: on which devices of which
// tasks, and in which arrays. It computes nothing; package mesh runs ops on its values.
package layout

import (
	"errors"
	"sync/atomic"

	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/device"
)

// ErrClosed matches the use of a parallel device after Close.
var ErrClosed = errors.New("the parallel device is closed")

// Topology is the devices of every task of one parallel device.
type Topology struct {
	Cluster collective.Cluster // nil if there is one task

	names        []device.Name
	first, local int // this task's devices
	parallel     *Layout
	perTask      *Layout // nil if there is one task
	closed       atomic.Bool
}

// NewTopology returns the topology with devices[t] devices on task t.
func NewTopology(devices []int, cluster collective.Cluster) *Topology {
	t := new(Topology)
	job, self := "localhost", 0
	if len(devices) > 1 {
		t.Cluster, job, self = cluster, "worker", cluster.Task()
		t.perTask = &Layout{Topology: t, PerTask: true}
	}
	t.parallel = &Layout{Topology: t}
	for task, count := range devices {
		if task == self {
			t.first, t.local = len(t.names), count
		}
		if t.perTask != nil {
			t.perTask.Devices = append(t.perTask.Devices, len(t.names))
		}
		for index := range count {
			t.parallel.Devices = append(t.parallel.Devices, len(t.names))
			t.names = append(t.names, device.Name{Job: job, Task: task, Index: index})
		}
	}
	return t
}

// Len returns the number of devices on all tasks. A nil topology has one.
func (t *Topology) Len() int {
	if t == nil {
		return 1
	}
	return len(t.names)
}

// Local returns the range of this task's devices.
func (t *Topology) Local() (lo, hi int) { return t.first, t.first + t.local }

// Owns reports whether a device is this task's.
func (t *Topology) Owns(device int) bool { return t.first <= device && device < t.first+t.local }

// Name returns a device's name.
func (t *Topology) Name(device int) device.Name { return t.names[device] }

// Parallel returns the layout with one leaf on each device.
func (t *Topology) Parallel() *Layout { return t.parallel }

// PerTask returns the layout with one leaf on each task, or nil, which is shared, if there
// is one task.
func (t *Topology) PerTask() *Layout {
	if t == nil {
		return nil
	}
	return t.perTask
}

// On returns the layout with one leaf, on the device.
func (t *Topology) On(device int) *Layout {
	return &Layout{Topology: t, Devices: []int{device}, Placed: true}
}

// MarkClosed makes Closed report true from now on.
func (t *Topology) MarkClosed() { t.closed.Store(true) }

// Closed reports whether the parallel device has been closed.
func (t *Topology) Closed() bool { return t.closed.Load() }
