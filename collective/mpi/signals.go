package mpi

import "runtime"

// signalHandlers holds each signal's struct sigaction, as opaque bytes.
//
// MPI libraries install handlers for SIGUSR1, SIGSEGV and others. Those run on
// a goroutine's small stack, and take signals that Go and the program need.
type signalHandlers map[int][]byte

const (
	lastSignal    = 64
	sigactionSize = 256 // more than on any system
)

func saveSignalHandlers(f *frame) signalHandlers {
	var pins runtime.Pinner
	defer pins.Unpin()
	sigaction, saved := libcFunction("sigaction"), signalHandlers{}
	for signal := 1; signal <= lastSignal; signal++ {
		action := make([]byte, sigactionSize)
		if f.call(sigaction, uintptr(signal), 0, address(&pins, action)) == 0 {
			saved[signal] = action
		}
	}
	return saved
}

// restore puts every handler back.
func (saved signalHandlers) restore(f *frame) {
	var pins runtime.Pinner
	defer pins.Unpin()
	sigaction := libcFunction("sigaction")
	for signal, action := range saved {
		f.call(sigaction, uintptr(signal), address(&pins, action), 0) // SIGKILL and SIGSTOP refuse, harmlessly
	}
}
