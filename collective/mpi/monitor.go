package mpi

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/pdev/pdev/internal/cluster/protocol"
	"github.com/pdev/pdev/internal/message"
)

// A control message is a kind, the sender, a number, and for an abort that many bytes of text.
const (
	heartbeat byte = iota
	ping           // the number comes back in a pong
	pong
	abort
	goodbye // the sender's last message

	messageHeader = 1 + 4 + 8
	maxAbortText  = 1000 // small enough to be sent without the receiver's help
)

const (
	// longestInterval is the most time between heartbeats. It also bounds how long a ping or an abort lies unread.
	longestInterval = 100 * time.Millisecond
	// inboxPolls is enough for Open MPI, which looks at its sockets only on some polls.
	inboxPolls = 16
	// abortFlush is how long an abort tries to reach the others.
	abortFlush = 200 * time.Millisecond
)

// monitor watches the other tasks over a communicator of its own, which works
// whatever collective is open. Each task sends heartbeats to the next in a ring, so
// their number is linear in the tasks. A task that misses them tells all the others.
type monitor struct {
	// Any goroutine may use these.
	urgent     atomic.Bool // poll has something to do before the next heartbeat
	abortCause atomic.Pointer[error]
	pingWanted atomic.Uint64
	ponged     []atomic.Uint64 // the newest ping that each task has answered

	link          *link
	comm          uintptr
	inbox, outbox batch
	message       []byte
	pingSent      uint64

	interval           time.Duration
	lastBeat, nextBeat time.Time
	silence            time.Duration // how long the previous task in the ring has been silent

	present       []int // the other tasks that have not said goodbye
	saidGoodbye   bool
	failure       error
	abortedByPeer bool
}

func (m *monitor) start(l *link, comm uintptr) error {
	m.link, m.comm, m.inbox.lib, m.outbox.lib = l, comm, l.lib, l.lib
	m.ponged = make([]atomic.Uint64, l.tasks)
	m.message = make([]byte, messageHeader+maxAbortText)
	m.interval, m.lastBeat = min(l.cfg.PeerTimeout/8, longestInterval), time.Now()
	for task := range l.tasks {
		if task != l.task {
			m.present = append(m.present, task)
		}
	}
	m.listen()
	return m.inbox.err
}

func (m *monitor) listen() {
	if len(m.present) > 0 {
		m.inbox.receive(m.message, m.link.lib.anySource, m.comm)
	}
}

func (m *monitor) send(to int, kind byte, number uint64, text string) {
	if m.saidGoodbye && kind != abort || to == m.link.task {
		return
	}
	message := binary.LittleEndian.AppendUint32([]byte{kind}, uint32(m.link.task))
	message = binary.LittleEndian.AppendUint64(message, number)
	m.outbox.send(append(message, text...), to, m.comm)
}

func (m *monitor) sendAll(kind byte, number uint64, text string) {
	for task := range m.link.tasks {
		m.send(task, kind, number, text)
	}
}

// poll sends the messages that are due and reads those that have come. It returns
// an error once the cluster is broken.
func (m *monitor) poll(now time.Time) error {
	due := !now.Before(m.nextBeat)
	if m.failure != nil || !due && !m.urgent.Load() {
		return m.failure
	}
	m.urgent.Store(false)
	if cause := m.abortCause.Load(); cause != nil {
		return m.fail(*cause)
	}
	l := m.link
	if wanted := m.pingWanted.Load(); wanted > m.pingSent {
		m.pingSent = wanted
		m.sendAll(ping, wanted, "")
	}
	if due {
		m.send((l.task+1)%l.tasks, heartbeat, 0, "")
		// A long gap means that this task was stopped too, and must not blame another.
		m.silence += min(now.Sub(m.lastBeat), l.cfg.PeerTimeout/3)
		m.lastBeat, m.nextBeat = now, now.Add(m.interval)
	}
	if err := m.readInbox(); err != nil {
		return err
	}
	if _, err := m.outbox.poll(); err != nil {
		return m.broken(err)
	}
	if m.silence > l.cfg.PeerTimeout {
		if silent := m.watched(); len(silent) > 0 {
			text := fmt.Sprintf("%s has been silent for %v: it is frozen or cannot be reached",
				message.Names("task", silent), l.cfg.PeerTimeout)
			return m.fail(protocol.Shared(text, nil))
		}
	}
	return nil
}

func (m *monitor) previous() int { return (m.link.task + m.link.tasks - 1) % m.link.tasks }

// watched returns the tasks that this one expects to hear from.
func (m *monitor) watched() []int {
	switch {
	case m.saidGoodbye:
		return m.present
	case slices.Contains(m.present, m.previous()):
		return []int{m.previous()}
	}
	return nil
}

func (m *monitor) readInbox() error {
	for empty := 0; empty < inboxPolls && len(m.present) > 0; empty++ {
		arrived, err := m.inbox.poll()
		if err != nil {
			return m.broken(err)
		}
		if !arrived {
			continue
		}
		from, number := int(binary.LittleEndian.Uint32(m.message[1:])), binary.LittleEndian.Uint64(m.message[5:])
		if from == m.previous() && !m.saidGoodbye {
			m.silence = 0
		}
		switch m.message[0] {
		case ping:
			m.send(from, pong, number, "")
		case pong:
			m.ponged[from].Store(number)
		case goodbye:
			m.present = slices.DeleteFunc(m.present, func(task int) bool { return task == from })
		case abort:
			m.abortedByPeer = true
			return m.fail(protocol.Shared(string(m.message[messageHeader:][:number]), nil))
		}
		m.listen()
		empty = 0
	}
	return nil
}

// broken is like fail, for an error from MPI itself.
func (m *monitor) broken(err error) error {
	return m.fail(protocol.Shared(fmt.Sprintf("task:%d: %v", m.link.task, err), err))
}

// fail sends the cause to the other tasks, and then gives it to this task's waiting goroutines.
func (m *monitor) fail(cause error) error {
	if !m.abortedByPeer {
		text := protocol.Shorten(cause.Error(), maxAbortText)
		m.sendAll(abort, uint64(len(text)), text)
		for start := time.Now(); time.Since(start) < abortFlush; time.Sleep(time.Millisecond) {
			if sent, err := m.outbox.poll(); sent || err != nil {
				break
			}
		}
	}
	m.failure = cause
	m.link.end(cause)
	return cause
}

// sayGoodbye leaves no message in flight, as MPI_Finalize requires.
func (m *monitor) sayGoodbye() error {
	m.sendAll(goodbye, 0, "")
	m.saidGoodbye, m.silence = true, 0
	for {
		m.urgent.Store(true)
		if err := m.poll(time.Now()); err != nil || len(m.present) == 0 && len(m.outbox.requests) == 0 {
			return err
		}
		m.link.sleep(shortestSleep)
	}
}

func (l *link) alert() {
	l.monitor.urgent.Store(true)
	l.wake()
}

// Abort returns once the others have been told, so that the caller may exit.
func (l *link) Abort(cause error) {
	l.monitor.abortCause.CompareAndSwap(nil, &cause)
	l.alert()
	<-l.open.Done()
}

func (l *link) CheckHealth(ctx context.Context) error {
	number := l.monitor.pingWanted.Add(1)
	for l.open.Err() == nil {
		var silent []int
		for task := range l.tasks {
			if task != l.task && l.monitor.ponged[task].Load() < number {
				silent = append(silent, task)
			}
		}
		if silent == nil {
			return nil
		}
		if ctx.Err() != nil {
			return fmt.Errorf("mpi: no answer from %s: %w", message.Names("task", silent), ctx.Err())
		}
		l.alert()
		time.Sleep(2 * time.Millisecond)
	}
	return context.Cause(l.open)
}
