// Package protocol builds a [collective.Cluster] on a [Transport] that only moves bytes.
//
// Every collective starts with a round in which the tasks gather each other's
// fixed-size header. All see the same headers and so reach the same verdict:
// move the data, report a disagreement, or fetch and report the failures that
// some tasks carry. Since every collective starts alike, any one can answer any
// other, and that is what keeps a mistake from becoming a hang.
package protocol

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/device"
	"github.com/pdev/pdev/internal/kernels"
)

// Transport connects the tasks. AllGather, Broadcast and Exchange are called
// only from functions given to Start, by all tasks in the same order with matching sizes. They
// block, and fail only when the transport is broken for good.
type Transport interface {
	Task() int
	Tasks() int
	Cores() int
	CheckHealth(ctx context.Context) error
	Abort(cause error)

	// Start queues a function. These run in the background, one at a time and in order.
	Start(run func() error) (wait func() error)
	// AllGather fills all with the bytes that each task passes as mine, in task order.
	AllGather(all, mine []byte) error
	// Broadcast copies root's data over the others'.
	Broadcast(data []byte, root int) error
	// Exchange sends send[t] to, and receives recv[t] from, each other task t.
	// An empty slice is no message. The lists may hold several such rounds, which travel together.
	Exchange(send, recv [][]byte) error
}

// Cluster is a [collective.Cluster]. Only the functions that it gives to the
// transport's Start touch its fields, apart from the offers.
type Cluster struct {
	transport Transport
	kernels   *kernels.Set

	headers    []byte
	send, recv [][]byte
	scratch    []int64 // int64 so that it is aligned for any dtype
	peerLeft   error   // set once a task has left, after which nothing but Leave communicates
	offers     offers
}

var _ collective.Cluster = (*Cluster)(nil)

// New returns the cluster as the transport's task sees it.
func New(t Transport) *Cluster {
	set, _ := device.Kernels("") // without a set, reductions are slower and give the same bits
	return &Cluster{
		transport: t,
		kernels:   set,
		headers:   make([]byte, t.Tasks()*headerSize),
		send:      make([][]byte, t.Tasks()),
		recv:      make([][]byte, t.Tasks()),
	}
}

// Task implements [collective.Cluster].
func (c *Cluster) Task() int { return c.transport.Task() }

// Tasks implements [collective.Cluster].
func (c *Cluster) Tasks() int { return c.transport.Tasks() }

// Cores implements [collective.Cluster].
func (c *Cluster) Cores() int { return c.transport.Cores() }

// CheckHealth implements [collective.Cluster].
func (c *Cluster) CheckHealth(ctx context.Context) error { return c.transport.CheckHealth(ctx) }

// Abort implements [collective.Cluster].
func (c *Cluster) Abort(cause error) {
	if cause == nil {
		cause = errNoCause
	}
	c.transport.Abort(Shared(fmt.Sprintf("task:%d aborted the job: %v", c.Task(), cause), cause))
}

var errNoCause = errors.New("no cause was given")

// Broadcast implements [collective.Cluster].
func (c *Cluster) Broadcast(data []byte, root int) error {
	if root < 0 || root >= c.Tasks() {
		return c.Fail(fmt.Errorf("broadcast from task %d, but the tasks are 0 to %d", root, c.Tasks()-1))
	}
	return c.transport.Start(func() error {
		if err := c.meet(header{kind: broadcast, root: root, count: len(data)}, nil); err != nil || len(data) == 0 {
			return err
		}
		return c.transport.Broadcast(data, root)
	})()
}

// AllGather implements [collective.Cluster].
func (c *Cluster) AllGather(mine []byte) (all [][]byte, err error) {
	err = c.transport.Start(func() (err error) {
		if err := c.meet(header{kind: allGather, count: len(mine)}, nil); err != nil {
			return err
		}
		all, err = c.gather(mine, func(h header) int { return h.count })
		return err
	})()
	return all, err
}

// gather collects a slice from each task, of the size that its last header gives.
func (c *Cluster) gather(mine []byte, size func(header) int) ([][]byte, error) {
	all := make([][]byte, c.Tasks())
	for task := range all {
		all[task] = make([]byte, size(c.header(task)))
		c.send[task], c.recv[task] = mine, all[task]
	}
	copy(all[c.Task()], mine)
	if err := c.exchange(); err != nil {
		return nil, err
	}
	return all, nil
}

// exchange moves what send and recv hold, and then clears both so that the data can be freed.
func (c *Cluster) exchange() error {
	defer clear(c.send)
	defer clear(c.recv)
	c.send[c.Task()], c.recv[c.Task()] = nil, nil
	return c.transport.Exchange(c.send, c.recv)
}

// Fail implements [collective.Cluster].
func (c *Cluster) Fail(cause error) error { return c.startFail(cause)() }

func (c *Cluster) startFail(cause error) (wait func() error) {
	if cause == nil {
		cause = errNoCause
	}
	return c.transport.Start(func() error { return c.meet(header{kind: fail}, cause) })
}

// Agree implements [collective.Cluster].
func (c *Cluster) Agree(failure error) error {
	return c.transport.Start(func() error {
		if c.peerLeft != nil {
			return withCause(c.peerLeft, failure)
		}
		withdrawn := c.offers.takeWithdrawn()
		for {
			verdict, err := c.round(header{kind: agree, count: len(withdrawn)}, failure)
			switch {
			case err != nil:
				return err
			case c.peerLeft != nil:
				return verdict
			case c.all(agree):
				return cmp.Or(c.dropOffers(withdrawn), verdict)
			}
			if failure == nil {
				failure = verdict // so that the step fails even if the others ignore their error
			}
		}
	})()
}

// Leave is a task's last collective. It returns when every task has called it,
// and a collective that another task issues meanwhile fails. Then Leave fails too.
func (c *Cluster) Leave() error {
	return c.transport.Start(func() error {
		before := c.peerLeft
		for {
			if _, err := c.round(header{kind: leave}, nil); err != nil {
				return err
			}
			if !c.all(leave) {
				continue
			}
			early := c.peerLeft
			c.peerLeft = errClosed
			if before != nil {
				return nil // a collective has reported it already
			}
			return early
		}
	})()
}

var errClosed = errors.New("the cluster is closed")
