//go:build unix

package main

import (
	"os"
	"os/signal"
	"syscall"
)

// notifyOfWarning listens for SIGUSR1, which launchers pass on without killing the job.
func notifyOfWarning(signals chan<- os.Signal) { signal.Notify(signals, syscall.SIGUSR1) }
