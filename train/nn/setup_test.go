package nn_test

import (
	"strings"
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

type body = func(c *eager.Context, in []*eager.Tensor) ([]*eager.Tensor, error)

// caller runs a body.
type caller func(c *eager.Context, in ...*eager.Tensor) ([]*eager.Tensor, error)

// bothModes runs a test with bodies that run op by op, and with bodies that are traced.
func bothModes(t *testing.T, test func(t *testing.T, prepare func(body) caller)) {
	t.Run("eager", func(t *testing.T) {
		test(t, func(b body) caller {
			return func(c *eager.Context, in ...*eager.Tensor) ([]*eager.Tensor, error) { return b(c, in) }
		})
	})
	t.Run("traced", func(t *testing.T) {
		test(t, func(b body) caller {
			f := eager.NewFunction("test", b)
			return func(c *eager.Context, in ...*eager.Tensor) ([]*eager.Tensor, error) { return c.Call(f, in...) }
		})
	})
}

func numbers(t *testing.T, c *eager.Context, x *eager.Tensor) []float64 {
	t.Helper()
	values, err := eager.ToSlice[float64](c.Cast(parallel.AllGather(c, x), eager.Float64))
	if err != nil {
		t.Fatal(err)
	}
	return values
}

func wantError(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("got the error %v, want one with %q", err, words)
	}
}
