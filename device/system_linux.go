package device

import (
	"golang.org/x/sys/unix"

	"github.com/pdev/pdev/internal/system/heap"
)

// systemMemory returns the least of the RAM and what the resource limits leave.
func systemMemory() int64 {
	least := uint64(noLimit)
	var info unix.Sysinfo_t
	if unix.Sysinfo(&info) == nil {
		least = min(least, uint64(info.Totalram)*uint64(info.Unit)) //nolint:unconvert // 32 bits on some platforms
	}
	return min(int64(least), heap.Limit())
}
