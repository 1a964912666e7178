package bench

import (
	"fmt"

	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/device"
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/parallel"
)

func allReduceBenchmarks() []benchmark {
	return []benchmark{
		allReduceBenchmark("1KiB", 1<<8),
		allReduceBenchmark("4MiB", 1<<20),
		allReduceBenchmark("64MiB", 1<<24),
	}
}

// allReduceBenchmark times parallel.AllReduce in a compiled function, as a training step runs it.
func allReduceBenchmark(size string, floats int) benchmark {
	return benchmark{name: "allreduce/" + size, measure: func(r *runner) (Line, error) {
		if need := int64(r.Devices+3) * int64(floats) * 4; need > device.Memory() {
			return Line{}, fmt.Errorf("%d devices need %s, more than this process may hold; use fewer",
				r.Devices, message.Bytes(need))
		}
		dev, err := r.newDevice()
		if err != nil {
			return Line{}, err
		}
		defer dev.Close()
		a := newAllReduce(dev.Context(), floats)
		t, err := r.time(a.loop)
		line := t.microseconds()
		line.Devices = dev.Len()
		return line, err
	}}
}

// allReduce sums a vector from each device into one that all of them can read.
type allReduce struct {
	c   *eager.Context
	sum *eager.Function
	in  []*eager.Tensor
}

// newAllReduce fills device i's vector with i+1.
func newAllReduce(c *eager.Context, floats int) *allReduce {
	// The addition gives each device memory of its own, where Replicate would share one block.
	x := c.Add(c.Fill(eager.Float32, 1, floats), c.Cast(parallel.DeviceIDs(c), eager.Float32))
	sum := eager.NewFunction("allreduce", func(c *eager.Context, in []*eager.Tensor) ([]*eager.Tensor, error) {
		return []*eager.Tensor{parallel.AllReduce(c, in[0], collective.Sum)}, nil
	})
	return &allReduce{c: c, sum: sum, in: []*eager.Tensor{x}}
}

func (a *allReduce) loop(calls int) error {
	once := func() error {
		_, err := a.c.Call(a.sum, a.in...)
		return err
	}
	for range calls {
		if err := a.c.Scope(once); err != nil { // which frees the result for the next call
			return err
		}
	}
	return nil
}
