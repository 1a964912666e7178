//go:build unix

package acceptance

import (
	"syscall"
	"testing"
	"time"
)

func processorTime(t *testing.T) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		t.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func TestIdleDeviceUsesNoCPU(t *testing.T) {
	const nap = 100 * time.Millisecond
	expectOneDevicesTraining(t, newDevice(t, 4).Context(), traced)
	for range 10 { // the collector may be busy at first
		before := processorTime(t)
		time.Sleep(nap)
		if processorTime(t)-before < nap/20 {
			return
		}
	}
	t.Error("the process keeps using the processor")
}
