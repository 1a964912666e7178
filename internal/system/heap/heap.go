// Package heap asks the Go runtime and the system how much memory the process holds, and
// how much more it may map.
package heap

import "runtime/metrics"

// Usage is the state of Go's heap, in bytes.
type Usage struct {
	InUse     int64 // by objects, with those not yet collected
	Free      int64 // in the gaps between them
	Mapped    int64 // all that the heap has grown to, which it never unmaps
	Allocated int64 // since the process began
}

// Read returns the present state.
func Read() Usage { return newMeter().read() }

// meter reads the state again and again without allocating.
type meter []metrics.Sample

func newMeter() meter {
	return meter{
		{Name: "/memory/classes/heap/objects:bytes"},
		{Name: "/memory/classes/heap/unused:bytes"},
		{Name: "/memory/classes/heap/stacks:bytes"},
		{Name: "/memory/classes/heap/free:bytes"},
		{Name: "/memory/classes/heap/released:bytes"},
		{Name: "/gc/heap/allocs:bytes"},
	}
}

func (m meter) read() Usage {
	metrics.Read(m)
	at := func(i int) int64 { return int64(m[i].Value.Uint64()) }
	return Usage{InUse: at(0), Free: at(3) + at(4), Mapped: at(0) + at(1) + at(2) + at(3) + at(4), Allocated: at(5)}
}

// InUse returns the bytes in the heap's objects, with those not yet collected.
func InUse() int64 { return Read().InUse }
