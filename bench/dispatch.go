package bench

import (
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/parallel"
)

const (
	// dispatchFloats is the length of the operands. It is so small that an op's time is all overhead.
	dispatchFloats = 64
	// opsPerScope is about the number of ops in an eager step of a small model.
	opsPerScope = 100
)

func dispatchBenchmarks() []benchmark {
	alone := func(add addLoop) func(*runner) (Line, error) {
		return func(r *runner) (Line, error) {
			return r.timeAdd(add, eager.NewContext(), eager.FromSlice(normal(dispatchFloats)))
		}
	}
	return []benchmark{
		{name: "dispatch/cpu", oneCore: true, measure: alone(addInScopes)},
		{name: "dispatch/parallel", measure: func(r *runner) (Line, error) {
			dev, err := r.newDevice()
			if err != nil {
				return Line{}, err
			}
			defer dev.Close()
			c := dev.Context()
			return r.timeAdd(addInScopes, c, parallel.Shard(c, eager.FromSlice(normal(dispatchFloats*dev.Len()))))
		}},
		{name: "variant/dispatch-unscoped", oneCore: true, extra: true, measure: alone(add)},
	}
}

type addLoop func(c *eager.Context, x *eager.Tensor, calls int) error

// add leaves each result to the garbage collector.
func add(c *eager.Context, x *eager.Tensor, calls int) error {
	for range calls {
		if err := c.Add(x, x).Err(); err != nil {
			return err
		}
	}
	return nil
}

// addInScopes frees the results as an eager training loop does. PyTorch frees them
// by counting references.
func addInScopes(c *eager.Context, x *eager.Tensor, calls int) error {
	for ; calls > 0; calls -= opsPerScope {
		if err := c.Scope(func() error { return add(c, x, min(calls, opsPerScope)) }); err != nil {
			return err
		}
	}
	return nil
}

func (r *runner) timeAdd(loop addLoop, c *eager.Context, x *eager.Tensor) (Line, error) {
	t, err := r.time(func(calls int) error { return loop(c, x, calls) })
	line := t.microseconds()
	line.Devices = parallel.Len(c)
	return line, err
}

func (r *runner) newDevice() (*parallel.Device, error) {
	return parallel.New(parallel.Config{Devices: r.Devices, Cluster: r.Cluster, Bfloat16: r.Bfloat16})
}
