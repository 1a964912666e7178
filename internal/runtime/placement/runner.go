package placement

import (
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/runtime/mesh"
)

// This file has what the trainer sets in a context's runner, which it cannot reach itself.

// WithGuard is the option of a context whose steps in a cluster commit only if check returns nil.
func WithGuard(check func() error) eager.Option {
	return func(c *eager.Context) { mesh.RunnerOf(c).Guard = check }
}

// Once marks the functions that c compiles until end as ones that will not be called again.
func Once(c *eager.Context) (end func()) {
	r := mesh.RunnerOf(c)
	r.Once = true
	return func() { r.Once = false }
}
