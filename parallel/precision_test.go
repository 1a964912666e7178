package parallel_test

import (
	"strings"
	"sync"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/cluster/localcluster"
	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/parallel"
)

// 1 + 2⁻⁹ is 1 in bfloat16, so its square tells the precision.
func TestBfloat16IsUsedOnlyWhenAskedForAndFast(t *testing.T) {
	const x = 1 + 0x1p-9
	square := eager.NewFunction("square", func(c *eager.Context, in []*eager.Tensor) ([]*eager.Tensor, error) {
		return []*eager.Tensor{c.MatMul(in[0], in[0])}, nil
	})
	dev := expect.Must(parallel.New(parallel.Config{}))
	rounding := expect.Must(parallel.New(parallel.Config{Bfloat16: true}))
	defer dev.Close()
	defer rounding.Close()
	fast, portable := kernels.HasBfloat16(dev.Context().ISA()), eager.WithISA(kernels.Portable)
	for i, test := range []struct {
		c    *eager.Context
		want bool
	}{
		{eager.NewContext(), false}, {eager.NewContext(eager.WithBfloat16()), fast},
		{dev.Context(), false}, {dev.Context(eager.WithBfloat16()), fast}, {rounding.Context(), fast},
		{eager.NewContext(eager.WithBfloat16(), eager.WithISA(dev.Context().ISA())), fast},
		{eager.NewContext(eager.WithBfloat16(), portable), false}, {rounding.Context(portable), false},
	} {
		want := map[bool]float32{true: 1, false: x * x}[test.want]
		single := eager.FromSlice([]float32{x}, 1, 1)
		for _, got := range []*eager.Tensor{
			test.c.MatMul(single, single), expect.Must(test.c.Call(square, single))[0],
		} {
			if got := expect.Must(eager.ToSlice[float32](got))[0]; got != want || test.c.Bfloat16() != test.want {
				t.Errorf("context %d gives %v, and says that bfloat16 is %v; want %v and %v",
					i, got, test.c.Bfloat16(), want, test.want)
			}
		}
		double := eager.FromSlice([]float64{x}, 1, 1)
		if got := expect.Must(eager.ToSlice[float64](test.c.MatMul(double, double)))[0]; got != x*x {
			t.Errorf("context %d rounds float64 to %v", i, got)
		}
	}
}

func TestTasksMustAskForOnePrecision(t *testing.T) {
	var tasks sync.WaitGroup
	for task, cluster := range localcluster.New(2) {
		tasks.Go(func() {
			_, err := parallel.New(parallel.Config{Devices: 1, Cluster: cluster, Bfloat16: task == 1})
			if err == nil || !strings.Contains(err.Error(), "task:1 asks for bf16") {
				t.Errorf("task %d got the error %v", task, err)
			}
		})
	}
	tasks.Wait()
}
