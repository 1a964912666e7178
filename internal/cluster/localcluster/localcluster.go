// Package localcluster is a cluster whose tasks are goroutines of one process.
// It speaks the same protocol as the one on MPI. A program without a launcher
// gets one of a single task, and tests run several under the race detector.
package localcluster

import (
	"bytes"
	"context"
	"sync"

	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/device"
	"github.com/pdev/pdev/internal/cluster/protocol"
)

// New returns a new cluster, as each of its tasks sees it. Nothing needs closing.
func New(tasks int) []collective.Cluster {
	clusters := make([]collective.Cluster, tasks)
	for task, t := range Transports(tasks) {
		clusters[task] = protocol.New(t)
	}
	return clusters
}

// Transports returns a new transport, as each of its tasks sees it.
func Transports(tasks int) []protocol.Transport {
	net := &network{mail: make([][]chan []byte, tasks)}
	net.life, net.abort = context.WithCancelCause(context.Background())
	transports := make([]protocol.Transport, tasks)
	for task := range tasks {
		for range tasks {
			net.mail[task] = append(net.mail[task], make(chan []byte, 1))
		}
		transports[task] = &transport{network: net, task: task}
	}
	return transports
}

type network struct {
	mail  [][]chan []byte // by sender, then receiver
	life  context.Context // cancelled by an abort
	abort context.CancelCauseFunc
}

type transport struct {
	*network
	task int

	mu   sync.Mutex
	last chan struct{} // closed when the newest function given to Start has ended
}

func (t *transport) Task() int         { return t.task }
func (t *transport) Tasks() int        { return len(t.mail) }
func (t *transport) Cores() int        { return max(1, device.Cores()/t.Tasks()) }
func (t *transport) Abort(cause error) { t.abort(cause) }

// CheckHealth has nobody to ask: the tasks live as long as the process.
func (t *transport) CheckHealth(context.Context) error { return context.Cause(t.life) }

func (t *transport) Start(run func() error) (wait func() error) {
	done := make(chan struct{})
	t.mu.Lock()
	previous := t.last
	t.last = done
	t.mu.Unlock()
	var err error
	go func() {
		defer close(done)
		if previous != nil {
			<-previous
		}
		err = context.Cause(t.life)
		if err == nil {
			err = run()
		}
	}()
	return func() error {
		<-done
		return err
	}
}

func (t *transport) AllGather(all, mine []byte) error {
	send, recv := make([][]byte, t.Tasks()), make([][]byte, t.Tasks())
	for task := range send {
		send[task], recv[task] = mine, all[task*len(mine):][:len(mine)]
	}
	return t.Exchange(send, recv)
}

func (t *transport) Broadcast(data []byte, root int) error {
	send, recv := make([][]byte, t.Tasks()), make([][]byte, t.Tasks())
	if t.task == root {
		for task := range send {
			send[task] = data
		}
	}
	recv[root] = data
	return t.Exchange(send, recv)
}

func (t *transport) Exchange(send, recv [][]byte) (err error) {
	for first := 0; err == nil && first < len(send); first += t.Tasks() {
		err = t.exchangeRound(send[first:][:t.Tasks()], recv[first:][:t.Tasks()])
	}
	return err
}

// exchangeRound cannot deadlock: a full mailbox holds a message of an earlier
// round, which its receiver can finish without this task.
func (t *transport) exchangeRound(send, recv [][]byte) error {
	for task, message := range send {
		if len(message) == 0 {
			continue
		}
		select {
		case t.mail[t.task][task] <- bytes.Clone(message):
		case <-t.life.Done():
			return context.Cause(t.life)
		}
	}
	for task, buffer := range recv {
		if len(buffer) == 0 {
			continue
		}
		select {
		case message := <-t.mail[task][t.task]:
			copy(buffer, message)
		case <-t.life.Done():
			return context.Cause(t.life)
		}
	}
	return nil
}
