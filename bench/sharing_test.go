package bench

import (
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/pdev/pdev/bench/internal/everyday"
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/system/heap"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/models"
	"github.com/pdev/pdev/train/nn"
)

// BenchmarkCallers times requests to a model of 1 MB: from one goroutine and from 50 through a Predictor, and
// as the best that can be, from a goroutine for each core that calls a function on that core alone.
func BenchmarkCallers(b *testing.B) {
	shape := []int{32, 32, 3}
	model := expect.Must(models.Build(models.Description{Kind: models.ResNet, Input: shape, Outputs: 10}, 0))
	encoding := &data.Encoding{Version: 1, Task: data.Regression, Shape: shape, Outputs: 10}
	for _, rows := range []int{1, 64} {
		images := slices.Repeat([][]float32{generate(32*32*3, newRandom().Float32)}, rows)
		b.Run(fmt.Sprint("rows=", rows, "/a call on each core"), func(b *testing.B) {
			x := eager.FromSlice(slices.Concat(images...), rows, 32, 32, 3)
			f := eager.NewFunction("model", func(c *eager.Context, in []*eager.Tensor) ([]*eager.Tensor, error) {
				return []*eager.Tensor{model.Forward(nn.Evaluation(c), in[0])}, nil
			})
			callFrom(b, runtime.GOMAXPROCS(0), func() func() {
				c := eager.NewContext()
				return func() { expect.Must(c.Call(f, x)) }
			})
		})
		for _, goroutines := range []int{1, 50} {
			b.Run(fmt.Sprint("rows=", rows, "/goroutines=", goroutines), func(b *testing.B) {
				p := expect.Must(models.NewPredictor(model, encoding))
				callFrom(b, goroutines, func() func() {
					return func() { expect.Must(p.PredictArrays(b.Context(), images...)) }
				})
			})
		}
	}
}

// callFrom makes b.N calls from so many goroutines, after a few that compile, and reports the memory then held.
func callFrom(b *testing.B, goroutines int, prepare func() (call func())) {
	runtime.GC()
	before, calls := heap.InUse(), generate(goroutines, prepare)
	for _, count := range []int{4, b.N} {
		var made atomic.Int64
		var group sync.WaitGroup
		b.ResetTimer()
		for _, call := range calls {
			group.Go(func() {
				for made.Add(1) <= int64(count) {
					call()
				}
			})
		}
		group.Wait()
	}
	b.StopTimer()
	runtime.GC()
	b.ReportMetric(float64(heap.InUse()-before)/1e6, "MB")
	runtime.KeepAlive(calls)
}

// BenchmarkBusyGoroutine times a model on one idle core, and on all cores beside a goroutine that never rests.
func BenchmarkBusyGoroutine(b *testing.B) {
	for _, w := range served(everyday.Workloads()) {
		model, row := w.New(nn.NewInitializer(0)), w.Rows(newRandom(), 1)
		f := eager.NewFunction(w.Name, func(c *eager.Context, in []*eager.Tensor) ([]*eager.Tensor, error) {
			return []*eager.Tensor{model.Logits(nn.Evaluation(c), in)}, nil
		})
		for _, busy := range []bool{false, true} {
			b.Run(fmt.Sprint(w.Name, "/busy=", busy), func(b *testing.B) {
				config := parallel.Config{Devices: 1}
				if busy {
					config.Devices = 0
					var done atomic.Bool
					defer done.Store(true)
					go func() {
						for !done.Load() {
							continue
						}
					}()
				}
				dev := expect.Must(parallel.New(config))
				defer dev.Close()
				c := dev.Context()
				expect.Must(c.Call(f, row[:len(row)-1]...))
				for b.Loop() {
					expect.Must(c.Call(f, row[:len(row)-1]...))
				}
			})
		}
	}
}
