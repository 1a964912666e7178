// Package clustertest holds the behaviour that every [collective.Cluster] must
// have, so that the one in memory and the one on MPI pass the same checks.
package clustertest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/pdev/pdev/collective"
)

// Check is run by every task of a cluster of at least two, and returns the first fault that it finds.
func Check(c collective.Cluster) error {
	for _, check := range []struct {
		name string
		run  func(collective.Cluster) error
	}{
		{"every type and op", everyTypeAndOp},
		{"task order", reducesInTaskOrder},
		{"NaN", propagatesNaN},
		{"buckets", bucketsInFlight},
		{"bytes", movesBytes},
		{"divided arrays", scattersAndGathers},
		{"fetches", answersFetches},
		{"disagreements", namesDisagreements},
		{"bad arguments", reportsBadArguments},
		{"Fail", spreadsFailure},
		{"Agree", agreeRestoresStep},
		{"health", isHealthy},
	} {
		// Agree also shows that each check leaves the cluster usable.
		if err := c.Agree(check.run(c)); err != nil {
			return fmt.Errorf("%s: %w", check.name, err)
		}
	}
	return nil
}

func everyTypeAndOp(c collective.Cluster) error {
	return errors.Join(
		everyOp[float32](c), everyOp[float64](c), everyOp[int32](c), everyOp[int64](c), everyOp[uint8](c))
}

func everyOp[T collective.Number](c collective.Cluster) error {
	value := func(task, i int) T { return T(1 + (i+2*task)%5) }
	for op, combine := range []func(a, b T) T{
		collective.Sum:  func(a, b T) T { return a + b },
		collective.Prod: func(a, b T) T { return a * b },
		collective.Min:  func(a, b T) T { return min(a, b) },
		collective.Max:  func(a, b T) T { return max(a, b) },
	} {
		for _, n := range []int{0, 1, 20_011} {
			if err := reduces(c, collective.Op(op), n, value, combine); err != nil {
				return err
			}
		}
	}
	return nil
}

func reduces[T collective.Number](
	c collective.Cluster, op collective.Op, n int, value func(task, i int) T, combine func(a, b T) T,
) error {
	dst, src := make([]T, n), make([]T, n)
	for i := range src {
		src[i] = value(c.Task(), i)
	}
	if err := c.StartAllReduce(dst, src, op)(); err != nil {
		return err
	}
	for i, got := range dst {
		want := value(0, i)
		for task := 1; task < c.Tasks(); task++ {
			want = combine(want, value(task, i))
		}
		if got != want && !(math.IsNaN(float64(got)) && math.IsNaN(float64(want))) {
			return fmt.Errorf("%v of %d %T: element %d is %v, want %v", op, n, got, i, got, want)
		}
	}
	return nil
}

// reducesInTaskOrder adds values whose rounding shows the order, in more than one segment.
func reducesInTaskOrder(c collective.Cluster) error {
	value := func(task, i int) float64 { return float64(i+1) / float64(3+4*task) }
	add := func(a, b float64) float64 { return a + b }
	return errors.Join(reduces(c, collective.Sum, 100, value, add), reduces(c, collective.Sum, 2<<20+1, value, add))
}

func propagatesNaN(c collective.Cluster) error {
	value := func(task, i int) float32 {
		if i%(c.Tasks()+1) == task {
			return float32(math.NaN())
		}
		return float32(task)
	}
	return errors.Join(
		reduces(c, collective.Min, 67, value, func(a, b float32) float32 { return min(a, b) }),
		reduces(c, collective.Max, 67, value, func(a, b float32) float32 { return max(a, b) }))
}

func bucketsInFlight(c collective.Cluster) error {
	var dsts [5][]int32
	var waits [5]func() error
	for i := range dsts {
		dsts[i] = make([]int32, 30_000*i+1)
		waits[i] = c.StartAllReduce(dsts[i], slices.Repeat([]int32{int32(i)}, len(dsts[i])), collective.Sum)
	}
	for i, wait := range slices.Backward(waits[:]) {
		if err := errors.Join(wait(), wait()); err != nil {
			return err
		}
		if want := int32(i * c.Tasks()); slices.Min(dsts[i]) != want || slices.Max(dsts[i]) != want {
			return fmt.Errorf("bucket %d is not all %d", i, want)
		}
	}
	return nil
}

func movesBytes(c collective.Cluster) error {
	of := func(task int) []byte { return bytes.Repeat([]byte{byte(task), 7}, 50_000*task) }
	all, err := c.AllGather(of(c.Task()))
	if err != nil {
		return err
	}
	for task := range c.Tasks() {
		data := make([]byte, len(of(task)))
		if task == c.Task() {
			data = of(task)
		}
		if err := c.Broadcast(data, task); err != nil {
			return err
		}
		if !bytes.Equal(all[task], of(task)) || !bytes.Equal(data, of(task)) {
			return fmt.Errorf("the bytes of task %d did not arrive intact", task)
		}
	}
	return nil
}

// shared returns nil if err is one that all tasks have seen, and says all of the parts.
func shared(err error, parts ...string) error {
	if !errors.Is(err, collective.ErrPeer) {
		return fmt.Errorf("got %q, want an ErrPeer that says %q", fmt.Sprint(err), parts)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			return fmt.Errorf("%q does not say %q", err.Error(), part)
		}
	}
	return nil
}

func sum[T collective.Number](c collective.Cluster, n int) error {
	return c.StartAllReduce(make([]T, n), make([]T, n), collective.Sum)()
}

// deviate has task 1 do something else while the others sum three float32.
func deviate(c collective.Cluster, instead func() error) error {
	if c.Task() == 1 {
		return instead()
	}
	dst := []float32{9, 9, 9}
	err := c.StartAllReduce(dst, make([]float32, 3), collective.Sum)()
	if slices.Min(dst) != 9 {
		return errors.New("data moved")
	}
	return err
}

func namesDisagreements(c collective.Cluster) error {
	differs := func(says string, instead func() error) error {
		return shared(deviate(c, instead), "task:0", "all-reduce (Sum) of 3 float32", "task:1: "+says)
	}
	return errors.Join(
		differs("all-reduce (Sum) of 4 float32", func() error { return sum[float32](c, 4) }),
		differs("all-reduce (Sum) of 3 int32", func() error { return sum[int32](c, 3) }),
		differs("all-reduce (Max) of 3", func() error {
			return c.StartAllReduce(make([]float32, 3), make([]float32, 3), collective.Max)()
		}),
		differs("broadcast of 2 bytes", func() error { return c.Broadcast(make([]byte, 2), 0) }),
		differs("all-gather", func() error { _, err := c.AllGather(nil); return err }),
		shared(c.Broadcast(nil, c.Task()), "task:1: broadcast of 0 bytes from task 1"))
}

func reportsBadArguments(c collective.Cluster) error {
	x := make([]float32, 4)
	refuses := func(says string, dst, src any, op collective.Op) error {
		return shared(deviate(c, func() error { return c.StartAllReduce(dst, src, op)() }), "task:1: ", says)
	}
	return errors.Join(
		refuses("[]string", []string{}, []string{}, collective.Sum),
		refuses("types", make([]float64, 4), x, collective.Sum),
		refuses("lengths", make([]float32, 3), x, collective.Sum),
		refuses("overlap", x[1:], x[:3], collective.Sum),
		refuses("Mean", make([]float32, 4), x, collective.Mean),
		shared(deviate(c, func() error { return c.Broadcast(nil, -1) }), "task:1: broadcast from task -1"))
}

var errCause = errors.New("label 12 in row 3")

// blamesTask1 checks that err is task 1's failure, with nothing added on the way.
func blamesTask1(c collective.Cluster, err error) error {
	if want := "task:1: " + errCause.Error(); !errors.Is(err, collective.ErrPeer) || err.Error() != want {
		return fmt.Errorf("got %q, want %q", fmt.Sprint(err), want)
	}
	if errors.Is(err, errCause) != (c.Task() == 1) {
		return errors.New("the error should wrap the cause on task 1 alone")
	}
	return nil
}

func spreadsFailure(c collective.Cluster) error {
	err := deviate(c, func() error { return c.Fail(errCause) })
	return errors.Join(
		blamesTask1(c, err),
		blamesTask1(c, c.Agree(err)),
		shared(c.Fail(fmt.Errorf("cause %d", c.Task())), "task:0: cause 0; task:1: cause 1"),
		shared(c.Fail(errors.New("")), "task:0, task:1"),
		shared(c.Fail(errors.New(strings.Repeat("é", 100_000))), "é..."))
}

func agreeRestoresStep(c collective.Cluster) error {
	if c.Task() == 1 {
		return errors.Join(blamesTask1(c, c.Agree(errCause)), shared(c.Agree(nil), "task:1: the end of the step"))
	}
	// The others carry on for three collectives, and later ignore an error altogether.
	first, second, third := sum[float32](c, 3), c.Broadcast(nil, 0), sum[int64](c, 1)
	return errors.Join(
		blamesTask1(c, first), blamesTask1(c, second), blamesTask1(c, third), blamesTask1(c, c.Agree(third)),
		shared(sum[float32](c, 3), "task:1: the end of the step"),
		shared(c.Agree(nil), "task:1: the end of the step"))
}

func isHealthy(c collective.Cluster) error {
	if c.Task() != 1 { // the others are waiting in a collective meanwhile
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	return c.CheckHealth(ctx)
}
