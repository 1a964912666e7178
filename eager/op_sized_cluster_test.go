package eager_test

import (
	"sync"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/cluster/localcluster"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/tape"
)

// detect passes rows [5 4] through the ops of signals and detectors, and returns their results and a gradient.
func detect(c *eager.Context, x *eager.Tensor) []*eager.Tensor {
	var recorder tape.Tape
	var results []*eager.Tensor
	loss := eager.Scalar(0.0)
	recorder.Watch(x)
	recorder.Record(c, func() {
		images, pool := c.Reshape(x, 5, 2, 2, 1), eager.PoolNDOptions{Window: []int{2, 1}}
		large := c.Greater(x, eager.Scalar(1.0))
		labels, _, _ := c.Unique(c.Round(x), 0)
		results = []*eager.Tensor{
			c.MaskedSelect(x, large), c.Compress(x, c.Select(large, 1, 0), 0), labels,
			c.Cast(c.NonZero(large), eager.Float64), c.Gather(x, c.NMS(x, c.Sum(x, 1), 0.1, 0), 0),
			c.RoiAlign(images, x, c.ArgMax(x, 1), eager.RoiOptions{Size: [2]int{2, 1}}),
			c.MaxUnpool(c.MaxPoolND(images, pool), c.MaxPoolIndices(images, pool), 2, 2),
			c.STFT(x, positiveTensor(2, 3), 1, true), c.RFFT(c.Transpose(x)),
		}
		for _, y := range results {
			loss = c.Add(loss, c.Sum(c.Sin(y)))
		}
	})
	grads, err := recorder.Gradient(c, loss, x)
	if err != nil {
		return append(results, eager.Fail(err))
	}
	return append(results, grads[0])
}

func TestSignalAndDetectionOpsSeeAllRowsOfACluster(t *testing.T) {
	x := positiveTensor(1, 5, 4)
	want := detect(eager.NewContext(), x)
	var tasks sync.WaitGroup
	for _, cluster := range localcluster.New(2) {
		tasks.Go(func() {
			dev := expect.Must(parallel.New(parallel.Config{Devices: 1, Cluster: cluster}))
			defer dev.Close()
			c := dev.Context()
			for i, got := range detect(c, parallel.Split(c, x)) {
				data, err := eager.ToSlice[float64](got)
				if err != nil {
					t.Errorf("result %d: %v", i, err)
					continue
				}
				expect.Tensor(t, "a result", eager.FromSlice(data, got.Shape()...), want[i], 1e-12)
			}
		})
	}
	tasks.Wait()
}
