package workers

import (
	"github.com/pdev/pdev/internal/runtime/op"
	"github.com/pdev/pdev/internal/system/cpus"
)

const stint = 128 * op.WorthACore

// courtesy decides when a worker offers its core to other processes.
type courtesy struct {
	worked int // the cost of the work since it last did
}

func (c *courtesy) due() bool { return c.worked >= stint }

func (c *courtesy) giveWay() {
	c.worked = 0
	cpus.Yield()
}
