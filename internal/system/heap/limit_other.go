//go:build !linux

package heap

import "math"

// Limit returns math.MaxInt64: only on Linux does a resource limit bound what Go maps.
func Limit() int64 { return math.MaxInt64 }
