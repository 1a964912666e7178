package main

import (
	"runtime/debug"

	"github.com/pdev/pdev/device"
)

// limitGarbage makes the collector run before memory runs out. Left alone, it lets
// the heap grow to twice what is in use. A lower GOMEMLIMIT stays.
func limitGarbage() {
	debug.SetMemoryLimit(min(debug.SetMemoryLimit(-1), device.Memory()/2))
}
