package eager

import (
	"github.com/pdev/pdev/device"
	"github.com/pdev/pdev/internal/kernels"
)

// WithBfloat16 makes float32 products, convolutions and attention round their operands to
// bfloat16 and sum in float32, which is up to twice as fast. Tensors stay float32. If the
// processor cannot multiply bfloat16, nothing changes; [Context.Bfloat16] tells which it is.
func WithBfloat16() Option {
	return func(c *Context) {
		if r := c.runner(); r.Kernels != nil {
			r.Kernels = device.Bfloat16Kernels(r.Kernels)
		}
	}
}

// Bfloat16 reports whether the context multiplies in bfloat16.
func (c *Context) Bfloat16() bool { return inBfloat16(c.runner().Kernels) }

func inBfloat16(set *kernels.Set) bool { return set != nil && set.Bfloat16() }
