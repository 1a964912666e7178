package array

import (
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"sync"
	"time"

	"github.com/pdev/pdev/device"
	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/internal/system/heap"
)

// LeastReserved is the size from which asking the Go runtime about its heap costs nothing
// beside filling the memory.
const LeastReserved = 256 << 10

// Reserve is the one budget of tensors, variables, arenas and files. It reports that what, of
// so many bytes, does not fit beside all that the process holds, since the Go runtime would
// end the process instead.
func Reserve(bytes int, what string) error {
	if bytes < LeastReserved {
		return nil
	}
	collectDiscarded()
	return process().reserve(int64(bytes), what)
}

// Available returns how many more bytes [Reserve] would grant, if all that the heap holds is in use.
func Available() int64 { return max(process().limit-heap.InUse(), 0) }

// The last eighth is for the runtime itself, threads, small objects and kernels' workspaces.
var process = sync.OnceValue(func() *budget {
	return &budget{limit: device.Memory() / 8 * 7, limited: heap.Limit() < math.MaxInt64}
})

type budget struct {
	limit   int64 // on what is in use
	limited bool  // by a resource limit, which counts the heap's gaps too

	mutex sync.Mutex
	// promised is what the heap's count of allocated bytes will be once every goroutine has
	// taken what it was granted.
	promised int64
	inGap    bool // the last grant relies on a gap in the heap, which nobody else may take
}

func (b *budget) reserve(bytes int64, what string) error {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	now, ceiling := heap.Read(), b.ceiling(bytes)
	owed := bytes + max(b.promised-now.Allocated, 0)
	if !b.inGap && now.InUse+owed <= b.limit && now.Mapped+owed <= ceiling {
		b.promised = now.Allocated + owed
		return nil
	}
	now = b.settle()
	if now.InUse+bytes > b.limit {
		debug.FreeOSMemory()
		now = heap.Read()
	}
	if now.InUse+bytes > b.limit {
		return fmt.Errorf("%w: %s needs %s of memory, and this process already uses %s of its %s",
			ErrTooLarge, what, message.Bytes(bytes), message.Bytes(now.InUse), message.Bytes(b.limit))
	}
	b.inGap = now.Mapped+bytes > ceiling
	if b.inGap && !heap.OpenGap(bytes, ceiling) {
		return fmt.Errorf("%w: %s needs %s of memory in one piece, "+
			"and this process has no such gap among the %s that it uses of its %s",
			ErrTooLarge, what, message.Bytes(bytes), message.Bytes(now.InUse), message.Bytes(b.limit))
	}
	b.promised = heap.Read().Allocated + bytes
	return nil
}

// watchSmall keeps the garbage of blocks that are too small to reserve within the budget, since the collector
// would let it double the heap. It looks about once for each LeastReserved bytes, by chance, so that cores
// share no counter.
func watchSmall(bytes int) {
	if bytes >= LeastReserved || rand.IntN(LeastReserved) >= bytes {
		return
	}
	b, now := process(), heap.Read()
	if now.InUse > b.limit || now.Free < 2*heap.Step && now.Mapped+heap.Step > b.ceiling(0) {
		runtime.GC()
	}
}

// ceiling returns how far a block may grow the heap.
func (b *budget) ceiling(bytes int64) int64 {
	if !b.limited {
		return math.MaxInt64
	}
	// The limit falls as the process starts threads, whose stacks may take 8 MB each.
	most := heap.Limit()
	most -= max(most/24, 20<<20)
	if bytes > heap.Step { // Small blocks get the rest, so that they seldom have to look for a gap.
		most -= most / 24
	}
	return most
}

// settle waits for the large grants to be taken. It gives up after some milliseconds, since a
// caller may have failed before it allocated.
func (b *budget) settle() heap.Usage {
	now, patience := heap.Read(), 20
	if b.limited { // where going ahead too soon is fatal
		patience = 2000
	}
	for waits := 0; waits < patience && b.promised-now.Allocated > heap.Step; waits++ {
		time.Sleep(time.Millisecond)
		now = heap.Read()
	}
	b.promised, b.inGap = 0, false
	return now
}
