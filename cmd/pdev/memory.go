package main

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/pdev/pdev/device"
	"github.com/pdev/pdev/internal/system/heap"
)

// limitGarbage makes the collector run before memory runs out. Left alone, it lets
// the heap grow to twice what is in use. A lower GOMEMLIMIT stays.
func limitGarbage() {
	debug.SetMemoryLimit(min(debug.SetMemoryLimit(-1), device.Memory()/2))
}

// peakCopies is how many times its weights a run holds at its peak, as measured by
// the resident memory of MLPs whose weights dwarf their activations.
func (o *trainOptions) peakCopies(devices int) int {
	state := 3 // the weights, and Adam's two moments
	if plain, ok := map[string]int{"sgd": 1, "rmsprop": 2, "adagrad": 2}[o.optimizer]; ok {
		if state = plain; o.sgd.Momentum > 0 {
			state++
		}
	}
	copies := 3                   // the gradient, a spare set of weights, and room for the collector's lag
	if o.optimizer == "rmsprop" { // which computes its new state, and its step, beside the old
		copies += 2
	}
	if o.trainer.Clip > 0 {
		copies++
	}
	if o.trainer.Accumulate > 1 {
		copies += 2
	}
	if o.trainer.Eager { // nothing is updated in place, and each device has a whole gradient
		copies += state + 2 + devices
	}
	if o.trainer.EMA > 0 {
		state++
	}
	if o.fit.Patience > 0 {
		state++
	}
	if o.checkpoint != "" { // the file's bytes, and the state that replaces the one saved
		copies += 2 * state
	} else if o.outPath != "" {
		copies++
	}
	return copies + state
}

// checkMemory refuses a run that would exhaust the memory, which Go cannot recover from.
func (t *training) checkMemory(weights float64) error {
	runtime.GC()
	copies := t.peakCopies(cmp.Or(t.device.Devices, t.cluster.Cores()))
	// The last quarter is for activations, threads and the gaps between large blocks.
	needed, free := 4*weights*float64(copies), 0.75*float64(device.Memory())-float64(heap.InUse())
	if needed <= free {
		return nil
	}
	advice := "choose a smaller --hidden"
	if t.trainer.Eager {
		advice += ", or leave out --eager"
	}
	return fmt.Errorf("training %.3g parameters takes about %.1f GB of memory, %d times the weights, and there is room for %.1f GB; %s",
		weights, needed/1e9, copies, free/1e9, advice)
}
