// Package heap asks the Go runtime how much memory the process holds.
package heap

import "runtime/metrics"

// InUse returns the bytes in the heap's objects, with those not yet collected.
func InUse() int64 {
	sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	metrics.Read(sample)
	return int64(sample[0].Value.Uint64())
}
