package array

import (
	"runtime"
	"sync/atomic"

	"github.com/pdev/pdev/internal/system/heap"
)

// discarded counts the bytes of Discard since the last collection that it caused.
var discarded atomic.Int64

// Discard notes that a block has become garbage, as the source of a variable's copy does. Go would collect
// it only once the heap has doubled, so a model would take twice its size while it is made or loaded.
func Discard(bytes int) {
	if bytes >= LeastReserved {
		discarded.Add(int64(bytes))
	}
}

// collectDiscarded comes before a large allocation. A collection takes time in proportion to the heap,
// so it waits for a share of that.
func collectDiscarded() {
	const least, share = 32 << 20, 16
	if garbage := discarded.Load(); garbage >= least && garbage >= heap.InUse()/share {
		discarded.Store(0)
		runtime.GC()
	}
}
