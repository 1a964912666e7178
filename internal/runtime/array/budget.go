package array

import (
	"fmt"
	"runtime/debug"

	"github.com/pdev/pdev/device"
	"github.com/pdev/pdev/internal/system/heap"
)

// LeastReserved is the size from which asking the Go runtime about its heap costs nothing
// beside filling the memory.
const LeastReserved = 256 << 10

// Reserve is the one budget of tensors, variables and arenas. It reports that what, of so
// many bytes, does not fit beside all that the process holds, since the Go runtime would
// end the process instead.
func Reserve(bytes int, what string) error {
	if bytes < LeastReserved {
		return nil
	}
	// The rest is for the runtime itself, kernels' workspaces, and gaps in the heap.
	return reserve(int64(bytes), what, device.Memory()/8*7)
}

func reserve(bytes int64, what string, limit int64) error {
	if heap.InUse()+bytes <= limit {
		return nil
	}
	debug.FreeOSMemory()
	if used := heap.InUse(); used+bytes > limit {
		return fmt.Errorf("%w: %s needs %d bytes, and this process uses %d of the %d that it has room for", ErrTooLarge, what, bytes, used, limit)
	}
	return nil
}
