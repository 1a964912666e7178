package bench

import (
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/parallel"
)

// dispatchFloats is so few that an op's time is its overhead.
const dispatchFloats = 64

func dispatchBenchmarks() []benchmark {
	return []benchmark{
		{name: "dispatch/cpu", oneCore: true, measure: func(r *runner) (Line, error) {
			return r.timeAdd(eager.NewContext(), eager.FromSlice(normal(dispatchFloats)))
		}},
		{name: "dispatch/parallel", measure: func(r *runner) (Line, error) {
			dev, err := r.newDevice()
			if err != nil {
				return Line{}, err
			}
			defer dev.Close()
			c := dev.Context()
			return r.timeAdd(c, parallel.Shard(c, eager.FromSlice(normal(dispatchFloats*dev.Len()))))
		}},
	}
}

// timeAdd times an Add as a user writes it: with no scope, so each allocates its result.
func (r *runner) timeAdd(c *eager.Context, x *eager.Tensor) (Line, error) {
	t, err := r.time(func(calls int) error {
		for range calls {
			if err := c.Add(x, x).Err(); err != nil {
				return err
			}
		}
		return nil
	})
	line := t.microseconds()
	line.Devices = parallel.Len(c)
	return line, err
}

func (r *runner) newDevice() (*parallel.Device, error) {
	return parallel.New(parallel.Config{Devices: r.Devices, Cluster: r.Cluster})
}
