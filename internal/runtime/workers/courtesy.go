package workers

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/pdev/pdev/internal/runtime/op"
	"github.com/pdev/pdev/internal/system/cpus"
)

// stint is how long a worker computes before it offers its core to other processes. Linux would take the core
// after some 3 to 4 ms, and charges a whole time slice for each offer. Of 1 and 1.8 ms, this gave more.
const stint = 1800 * time.Microsecond

// courtesy decides when a worker offers its core.
type courtesy struct {
	since  time.Time    // it last did
	worked int          // the cost of its work since it last read the clock
	cpu    atomic.Int32 // on which it was then, plus 1
	taken  []int
}

func (c *courtesy) due() bool {
	if c.worked < 8*op.WorthACore {
		return false
	}
	c.worked = 0
	return time.Since(c.since) >= stint
}

// giveWay offers the worker's core to other processes. If a helper finds an earlier worker of its team there,
// it moves. Beside a busy process the system is as content with two workers on one core as with one
// on each, but they then have only that core between them.
func (w *worker) giveWay(t *Team) {
	c, here := &w.core, cpus.Current()
	c.taken = c.taken[:0]
	if w.restart != nil && t.pool.spread {
		c.taken = append(c.taken, int(t.caller.core.cpu.Load())-1)
		for i := 0; &t.pool.helpers[i] != w; i++ {
			if other := &t.pool.helpers[i]; other.post.Load().team == t {
				c.taken = append(c.taken, int(other.core.cpu.Load())-1)
			}
		}
	}
	if here >= 0 && slices.Contains(c.taken, here) {
		cpus.Avoid(slices.DeleteFunc(c.taken, func(cpu int) bool { return cpu < 0 }))
	} else {
		cpus.Yield()
	}
	c.cpu.Store(int32(cpus.Current()) + 1)
	c.since = time.Now()
}
