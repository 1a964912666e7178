package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// stopper asks a run to finish its step, save and stop.
type stopper struct {
	context.Context
	request func()
}

// stopOnSignals listens for SIGINT and SIGTERM, and for a scheduler's warning if the
// run has a checkpoint: without one, to stop early would only lose more.
func stopOnSignals(hasCheckpoint bool) *stopper {
	ctx, request := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if hasCheckpoint {
		notifyOfWarning(signals)
	}
	go func() {
		<-signals
		request()
		// A second Ctrl-C ends the process at once, but not the echo of the first that
		// wrappers such as timeout send to the whole process group.
		time.Sleep(time.Second)
		signal.Reset(os.Interrupt)
	}()
	return &stopper{ctx, request}
}
