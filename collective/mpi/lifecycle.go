package mpi

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"time"

	"go.uber.org/zap"

	"github.com/pdev/pdev/internal/cluster/protocol"
	"github.com/pdev/pdev/internal/message"
)

const (
	// abortGrace lets programs report the error that their collectives returned.
	abortGrace = 500 * time.Millisecond
	// stuckGrace is how much longer than expected a blocking call of MPI's may take.
	stuckGrace = 2 * time.Second
	// quietTime lets every task stop polling before any calls MPI_Finalize. MPICH
	// 4.0 on UCX over TCP hangs otherwise: a task that has been answered early goes
	// on to a barrier in which it no longer answers the others' disconnections.
	quietTime = 200 * time.Millisecond
)

// connect starts the link's goroutine, and waits until it has met the other tasks.
func connect(from *launcher, cfg Config) (*link, error) {
	l := &link{cfg: cfg, wakeUp: make(chan struct{}, 1), finalized: make(chan struct{})}
	l.open, l.end = context.WithCancelCause(context.Background())
	ready := make(chan error, 1)
	go func() {
		runtime.LockOSThread() // never unlocked: the thread holds MPI's thread-local state
		err := l.initialize(from)
		ready <- err
		if err == nil {
			if err := l.serve(); err != nil {
				l.endJob(err)
			}
			l.finalize()
		}
		select {} // if the thread ended, it would run that state's destructors, whose code has been unloaded
	}()
	select {
	case err := <-ready:
		if err != nil {
			return nil, err
		}
	case <-time.After(cfg.JoinTimeout):
		return nil, fmt.Errorf("task:%d waited %v for the other tasks to join: one is frozen or cannot be reached",
			max(from.task, 0), cfg.JoinTimeout)
	}
	var err error
	l.cores, err = divideCores(protocol.New(l), cfg.Logger)
	if err != nil {
		return nil, err
	}
	return l, nil
}

func (l *link) initialize(from *launcher) error {
	lib, err := openLibrary(from)
	if err != nil {
		return err
	}
	l.lib, l.transfer.lib = lib, lib
	code := lib.frame.call(lib.fn.initThread, 0, 0, lib.threadFunneled, lib.frame.first)
	lib.signals.restore(lib.frame)
	if code != 0 {
		return fmt.Errorf("%s did not start under %s (error %d): set PDEV_MPI_LIB to the launcher's own libmpi",
			lib.file, from.name, code)
	}
	if err := lib.call(lib.fn.commSetErrhandler, lib.world, lib.errorsReturn); err != nil {
		return err
	}
	var task, tasks, control uintptr
	for _, q := range []struct {
		fn     function
		result *uintptr
	}{{lib.fn.commRank, &task}, {lib.fn.commSize, &tasks}, {lib.fn.commDup, &control}} {
		*q.result, err = lib.query(q.fn, lib.world)
		if err != nil {
			return err
		}
	}
	l.task, l.tasks = int(task), int(tasks)
	if err := from.check(lib, l.task, l.tasks); err != nil {
		l.finalize()
		return err
	}
	return l.monitor.start(l, control)
}

// disconnect follows the protocol's Leave. After an abort it waits for the end of the process.
func (l *link) disconnect() {
	_ = l.Start(l.monitor.sayGoodbye)() // a failure ends the job
	<-l.finalized
}

func (l *link) finalize() {
	var others []int
	for task := range l.tasks {
		if task != l.task {
			others = append(others, task)
		}
	}
	if l.tasks > 1 {
		time.Sleep(quietTime)
	}
	// MPI_Finalize waits for every task, and heartbeats have stopped.
	limit := l.cfg.PeerTimeout + stuckGrace
	watchdog := time.AfterFunc(limit, func() {
		l.reportEnd(fmt.Errorf("MPI has not shut down in %v: one of %s is frozen", limit,
			message.Names("task", others)))
		os.Exit(1)
	})
	defer watchdog.Stop()
	l.lib.signals = saveSignalHandlers(l.lib.frame)
	if err := l.lib.call(l.lib.fn.finalize); err != nil {
		l.cfg.Logger.Warn("MPI did not shut down cleanly", zap.Error(err))
	}
	l.lib.unload()
	l.lib.signals.restore(l.lib.frame)
	close(l.finalized)
}

// endJob aborts all tasks, since MPI cannot shut down with requests that will never
// complete. It polls those no more, so MPI does not touch their buffers again.
func (l *link) endJob(cause error) {
	if l.monitor.abortedByPeer {
		time.Sleep(2 * abortGrace) // the task that gave the reason goes first
	}
	l.reportEnd(cause)
	time.Sleep(abortGrace)
	time.AfterFunc(stuckGrace, func() { os.Exit(1) })
	l.lib.frame.call(l.lib.fn.abort, l.lib.world, 1)
	runtime.KeepAlive(l) // which keeps the buffers pinned until here
	os.Exit(1)
}

// reportEnd makes sure that a job never ends without its reason.
func (l *link) reportEnd(cause error) {
	if entry := l.cfg.Logger.Check(zap.ErrorLevel, "ending the job"); entry != nil {
		entry.Write(zap.Error(cause))
		_ = l.cfg.Logger.Sync() // there is nowhere else to report to
		return
	}
	fmt.Fprintf(os.Stderr, "mpi: ending the job: %v\n", cause)
}
