package main

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"

	"github.com/pdev/pdev/device"
)

// limitGarbage makes the collector run before memory runs out. Left alone, it lets
// the heap grow to twice what is in use. A lower GOMEMLIMIT stays.
//
// The limit is half of the memory. A model may need more, and the collector would then never stop,
// so after each collection the limit leaves garbage a quarter of what is still free.
func limitGarbage() {
	given, memory := debug.SetMemoryLimit(-1), device.Memory()
	var adjust func(struct{})
	adjust = func(struct{}) {
		sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		metrics.Read(sample)
		live := int64(sample[0].Value.Uint64())
		debug.SetMemoryLimit(min(given, max(memory/2, live+(memory-live)/4)))
		runtime.AddCleanup(new(*byte), adjust, struct{}{}) // which the next collection finds dead
	}
	adjust(struct{}{})
}
