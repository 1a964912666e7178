package protocol

import (
	"errors"
	"fmt"

	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/array"
)

// The transport only moves bytes, and the arithmetic is collective.Reduce in
// task order. MPI's own reductions promise neither one order, nor the same bits
// on every task, nor anything about NaN.
const (
	// segmentBytes bounds the scratch memory, and how long a heartbeat can be stuck behind data.
	segmentBytes = 16 << 20
	// smallBytes is the total over all tasks below which a second round costs
	// more than sending everything to everyone.
	smallBytes = 32 << 10
)

// StartAllReduce implements [collective.Cluster].
func (c *Cluster) StartAllReduce(dst, src any, op collective.Op) (wait func() error) {
	switch src := src.(type) {
	case []float32:
		return startAllReduce(c, dst, src, op, float32s)
	case []float64:
		return startAllReduce(c, dst, src, op, float64s)
	case []int32:
		return startAllReduce(c, dst, src, op, int32s)
	case []int64:
		return startAllReduce(c, dst, src, op, int64s)
	case []uint8:
		return startAllReduce(c, dst, src, op, uint8s)
	}
	return c.startFail(fmt.Errorf("all-reduce of %T: it takes a slice of float32, float64, int32, int64 or uint8", src))
}

func startAllReduce[T collective.Number](c *Cluster, anyDst any, src []T, op collective.Op, d dtype) func() error {
	dst, ok := anyDst.([]T)
	switch {
	case !ok:
		return c.startFail(fmt.Errorf("all-reduce of %T into %T: the types must be equal", src, anyDst))
	case len(dst) != len(src):
		return c.startFail(fmt.Errorf("all-reduce of %d elements into %d: the lengths must be equal",
			len(src), len(dst)))
	case array.Overlap(array.BytesOf(dst), array.BytesOf(src)):
		return c.startFail(errors.New("all-reduce in place: the source and the destination must not overlap"))
	case op < collective.Sum || op > collective.Max:
		return c.startFail(fmt.Errorf("all-reduce with %v: between tasks the op is Sum, Prod, Min or Max", op))
	}
	return c.transport.Start(func() error {
		err := c.meet(header{kind: allReduce, op: op, dtype: d, count: len(src)}, nil)
		step := segmentBytes / array.SizeOf[T]()
		for lo := 0; err == nil && lo < len(src); lo += step {
			hi := min(lo+step, len(src))
			err = reduceSegment(c, op, dst[lo:hi], src[lo:hi])
		}
		return err
	})
}

func reduceSegment[T collective.Number](c *Cluster, op collective.Op, dst, src []T) error {
	tasks, me := c.Tasks(), c.Task()
	srcs := make([][]T, tasks)
	if tasks <= 2 {
		// Swapping everything moves as many bytes as the two rounds below, and needs no scratch.
		for task := range tasks {
			srcs[task], c.send[task], c.recv[task] = dst, array.BytesOf(src), array.BytesOf(dst)
		}
		srcs[me] = src
		return exchangeAndReduce(c, op, dst, srcs)
	}
	if tasks*len(array.BytesOf(src)) <= smallBytes {
		all := scratch[T](c, tasks*len(src))
		if err := c.transport.AllGather(array.BytesOf(all), array.BytesOf(src)); err != nil {
			return err
		}
		for task := range tasks {
			srcs[task] = part(all, task, tasks)
		}
		collective.Reduce(c.kernelsFor(op), op, dst, srcs)
		return nil
	}

	// Each task reduces one part, and then hands it to the others. Like a ring,
	// this sends less than twice the data whatever the number of tasks.
	mine := part(dst, me, tasks)
	all := scratch[T](c, tasks*len(mine))
	for task := range tasks {
		srcs[task] = part(all, task, tasks)
		c.send[task], c.recv[task] = array.BytesOf(part(src, task, tasks)), array.BytesOf(srcs[task])
	}
	srcs[me] = part(src, me, tasks)
	if err := exchangeAndReduce(c, op, mine, srcs); err != nil {
		return err
	}
	for task := range tasks {
		c.send[task], c.recv[task] = array.BytesOf(mine), array.BytesOf(part(dst, task, tasks))
	}
	return c.exchange()
}

func exchangeAndReduce[T collective.Number](c *Cluster, op collective.Op, dst []T, srcs [][]T) error {
	if err := c.exchange(); err != nil {
		return err
	}
	collective.Reduce(c.kernelsFor(op), op, dst, srcs)
	return nil
}

// kernelsFor keeps Min and Max in plain Go. Tasks may have different instruction
// sets, which agree on sums and products but not on the greater of -0 and 0.
func (c *Cluster) kernelsFor(op collective.Op) *kernels.Set {
	if op == collective.Min || op == collective.Max {
		return nil
	}
	return c.kernels
}

// part returns the i-th of n nearly equal parts of s.
func part[T any](s []T, i, n int) []T { return s[len(s)*i/n : len(s)*(i+1)/n] }

func scratch[T collective.Number](c *Cluster, n int) []T {
	if words := (n*array.SizeOf[T]() + 7) / 8; words > len(c.scratch) {
		c.scratch = make([]int64, words)
	}
	return array.SliceOf[T](array.BytesOf(c.scratch))[:n]
}
