package nn_test

import (
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/parallel"
)

func newContext(t *testing.T, devices int) *eager.Context {
	dev := expect.Must(parallel.New(parallel.Config{Devices: devices}))
	t.Cleanup(func() { dev.Close() })
	return dev.Context()
}

func numbers(t *testing.T, c *eager.Context, x *eager.Tensor) []float64 {
	t.Helper()
	values, err := eager.ToSlice[float64](c.Cast(parallel.AllGather(c, x), eager.Float64))
	if err != nil {
		t.Fatal(err)
	}
	return values
}
