//go:build !linux && !darwin && !windows

package device

func systemMemory() int64 { return noLimit }
