package parallel_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/cluster/localcluster"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/tape"
)

type body = func(c *eager.Context) *eager.Tensor

// onTasks runs f on each task of a cluster with these numbers of devices.
func onTasks(t *testing.T, devices []int, f func(dev *parallel.Device)) {
	t.Helper()
	var tasks sync.WaitGroup
	for task, cluster := range localcluster.New(len(devices)) {
		tasks.Go(func() {
			dev, err := parallel.New(parallel.Config{Devices: devices[task], Cluster: cluster})
			if err != nil {
				t.Error(err)
				return
			}
			defer dev.Close()
			f(dev)
		})
	}
	tasks.Wait()
}

// eagerAndTraced returns what f gives in each mode.
func eagerAndTraced(c *eager.Context, f body) map[string]*eager.Tensor {
	results := map[string]*eager.Tensor{"eager": f(c)}
	out, err := c.Call(eager.NewFunction("f", func(c *eager.Context, _ []*eager.Tensor) ([]*eager.Tensor, error) {
		return []*eager.Tensor{f(c)}, nil
	}))
	results["traced"] = eager.Fail(err)
	if err == nil {
		results["traced"] = out[0]
	}
	return results
}

func vector(values ...float64) *eager.Tensor { return eager.FromSlice(values) }

// gradient returns the gradient of f at x.
func gradient(x *eager.Tensor, f func(c *eager.Context, x *eager.Tensor) *eager.Tensor) body {
	v := eager.NewVariable("x", x)
	return func(c *eager.Context) *eager.Tensor {
		_, grads, err := tape.Gradient(c, []*eager.Variable{v},
			func(c *eager.Context) *eager.Tensor { return f(c, c.Read(v)) })
		if err != nil {
			return eager.Fail(err)
		}
		return grads[0]
	}
}

func TestCollectivesKeepTheirMeaningOnThreeDevicesOfAnyTasks(t *testing.T) {
	pairs := func(c *eager.Context) *eager.Tensor { return parallel.Shard(c, vector(1, 6, 3, -2, 5, 4)) }
	reduced := func(op collective.Op) body {
		return func(c *eager.Context) *eager.Tensor { return parallel.AllReduce(c, pairs(c), op) }
	}
	weigh := func(c *eager.Context, x *eager.Tensor, w ...float64) *eager.Tensor {
		return c.Sum(c.Mul(x, vector(w...)))
	}
	cases := []struct {
		name string
		f    body
		want []float64
	}{
		{"sum", reduced(collective.Sum), []float64{9, 8}},
		{"product", reduced(collective.Prod), []float64{15, -48}},
		{"min", reduced(collective.Min), []float64{1, -2}},
		{"max", reduced(collective.Max), []float64{5, 6}},
		{"mean", reduced(collective.Mean), []float64{3, 8.0 / 3}},
		{"broadcast", func(c *eager.Context) *eager.Tensor {
			return parallel.Broadcast(c, pairs(c), 2)
		}, []float64{5, 4}},
		{"reduce-scatter", func(c *eager.Context) *eager.Tensor {
			return parallel.Broadcast(c, parallel.ReduceScatter(c, pairs(c), collective.Sum), 1)
		}, []float64{8}},
		{"ids", func(c *eager.Context) *eager.Tensor {
			return c.Cast(parallel.AllGather(c, parallel.DeviceIDs(c)), eager.Float64)
		}, []float64{0, 1, 2}},
		{"max skips an empty component", func(c *eager.Context) *eager.Tensor {
			return parallel.Max(c, parallel.Shard(c, vector(-7, -3)))
		}, []float64{-3}},
		{"each task's own rows", func(c *eager.Context) *eager.Tensor {
			lo, hi := parallel.LocalRows(c, 4)
			return parallel.AllGather(c, parallel.ShardLocal(c, vector([]float64{1, 2, 3, 4}[lo:hi]...), 4))
		}, []float64{1, 2, 3, 4}},
		{"gradient of a product with a zero",
			gradient(vector(2, 0, 5), func(c *eager.Context, x *eager.Tensor) *eager.Tensor {
				return c.Sum(parallel.AllReduce(c, parallel.Shard(c, x), collective.Prod))
			}), []float64{0, 10, 0}},
		{"ties share a minimum's gradient across devices",
			gradient(vector(1, 1, 1, 4, 7), func(c *eager.Context, x *eager.Tensor) *eager.Tensor {
				return parallel.Min(c, parallel.Shard(c, x))
			}), []float64{1.0 / 3, 1.0 / 3, 1.0 / 3, 0, 0}},
		{"gradient of an all-gather",
			gradient(vector(1, 2, 3, 4), func(c *eager.Context, x *eager.Tensor) *eager.Tensor {
				return weigh(c, parallel.AllGather(c, c.Square(parallel.Shard(c, x))), 1, 10, 100, 1000)
			}), []float64{2, 40, 600, 8000}},
	}
	for _, devices := range [][]int{{3}, {2, 1}, {1, 1, 1}} {
		onTasks(t, devices, func(dev *parallel.Device) {
			for _, tc := range cases {
				for mode, result := range eagerAndTraced(dev.Context(), tc.f) {
					got, err := eager.ToSlice[float64](result)
					if err != nil || !slices.EqualFunc(got, tc.want, func(a, b float64) bool {
						return math.Abs(a-b) < 1e-12
					}) {
						t.Errorf("%s, %s, on %v: got %v, %v; want %v", tc.name, mode, devices, got, err, tc.want)
					}
				}
			}
			if err := parallel.Barrier(dev.Context()); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestMisuseIsAnErrorThatSaysWhy(t *testing.T) {
	onTasks(t, []int{2}, func(dev *parallel.Device) {
		c := dev.Context()
		x := parallel.Shard(c, vector(1, 2, 3))
		for want, result := range map[string]*eager.Tensor{
			"use parallel.Mean in place of c.Mean": parallel.Mean(c, c.Mean(x)),
			"a scalar has no rows":                 parallel.Shard(c, eager.Scalar(1.0)),
			"already parallel":                     parallel.Shard(c, x),
			"must have one shape":                  parallel.AllReduce(c, x, collective.Prod),
			"is not a reduction":                   parallel.AllReduce(c, x, 99),
			"the root 2":                           parallel.Broadcast(c, x, 2),
			`no device "CPU:2"`:                    parallel.CopyTo(c, vector(1), "CPU:2"),
			"this task has 4 of the 4 rows":        parallel.ShardLocal(c, vector(1), 4),
			"the tensor is nil":                    parallel.Mean(c, nil),
		} {
			if err := result.Err(); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
	})
	for _, devices := range []int{-1, 4097} {
		if _, err := parallel.New(parallel.Config{Devices: devices}); !errors.Is(err, eager.ErrValue) {
			t.Errorf("%d devices: %v", devices, err)
		}
	}
}

func TestStartedWorkIsJoinedCancelledOrAborted(t *testing.T) {
	onTasks(t, []int{2}, func(dev *parallel.Device) {
		endless := func(c *eager.Context) ([]*eager.Tensor, error) {
			for {
				if sum := parallel.Sum(c, parallel.Shard(c, vector(1, 2))); sum.Err() != nil {
					return []*eager.Tensor{sum}, nil
				}
			}
		}
		ctx, cancel := context.WithCancel(t.Context())
		cancelled, aborted := dev.Start(endless, eager.WithCancel(ctx)), dev.Start(endless)
		cancel()
		if _, err := cancelled.Join(); !errors.Is(err, context.Canceled) {
			t.Errorf("cancelled: %v", err)
		}
		cause := errors.New("enough")
		dev.Abort(cause)
		if _, err := aborted.Join(); !errors.Is(err, cause) || !errors.Is(err, parallel.ErrAborted) {
			t.Errorf("aborted: %v", err)
		}
		_, err := dev.Start(func(*eager.Context) ([]*eager.Tensor, error) { panic("oops") }).Join()
		if !errors.Is(err, eager.ErrPanic) {
			t.Errorf("panicked: %v", err)
		}
		if err := dev.CheckHealth(t.Context()); err != nil {
			t.Errorf("after an abort, a new context: %v", err)
		}
	})
}

func Example() {
	dev, err := parallel.New(parallel.Config{Devices: 2})
	if err != nil {
		panic(err)
	}
	defer dev.Close()
	c := dev.Context()

	x := parallel.Shard(c, eager.FromSlice([]float32{1, 2, 3, 4, 5}))
	fmt.Println(x.Shape()) // 3 rows on one device, and 2 on the other
	fmt.Println(parallel.Mean(c, c.Square(x)).Item())
	// Output:
	// [-1]
	// 11 <nil>
}

// visitor is an op that calls a function on each device.
type visitor func()

func (visitor) Name() string                                            { return "Visitor" }
func (visitor) Infer(in []eager.Spec) ([]eager.Spec, error)             { return in, nil }
func (v visitor) Eval(*eager.Env, []eager.Buffer, []eager.Buffer) error { v(); return nil }

func TestAnOpMayUseOrCloseTheDeviceThatRunsIt(t *testing.T) {
	onTasks(t, []int{2}, func(dev *parallel.Device) {
		c := dev.Context()
		x := parallel.Shard(c, eager.FromSlice(slices.Repeat([]float64{1}, 1<<17)))
		c.Apply(visitor(func() {
			if sum, err := parallel.Sum(dev.Context(), x).Item(); sum != 1<<17 {
				t.Errorf("the sum is %v, %v", sum, err)
			}
		}), x)
		c.Apply(visitor(func() { dev.Close() }), x)
		if err := c.Neg(x).Err(); !errors.Is(err, parallel.ErrClosed) {
			t.Errorf("after Close: %v", err)
		}
	})
}
