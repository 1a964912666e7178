package message

import "fmt"

// Bytes formats an amount of memory in MB or GB, which are powers of ten, to about three figures.
func Bytes[T int | int64 | float64](bytes T) string {
	switch n := float64(bytes); {
	case n < 100e6:
		return fmt.Sprintf("%.1f MB", n/1e6)
	case n < 10e9:
		return fmt.Sprintf("%.0f MB", n/1e6)
	default:
		return fmt.Sprintf("%.0f GB", n/1e9)
	}
}
