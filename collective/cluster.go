package collective

import (
	"context"
	"errors"
)

// ErrPeer matches an error that every task of a [Cluster] has been told of: one
// task's failure, a disagreement, an abort, or a task that has left. The caller
// need not pass it to Fail or Agree. On the task that failed, the error also wraps the cause.
var ErrPeer = errors.New("collective: the tasks failed together")

// Cluster is one process's link to the others that run the same program. Each
// process is a task. Package collective/mpi provides one.
//
// The Start methods, Broadcast, AllGather, Offer, Fail and Agree are collectives: every
// task issues the same ones in the same order, from one goroutine at a time.
// Tasks compare their requests before any data moves. If they differ, or one
// task carries a failure, all get an error that names the tasks, as in task:1,
// and the cluster stays usable. The other methods may be called at any time.
type Cluster interface {
	// Task returns this task's number, from 0.
	Task() int
	// Tasks returns how many tasks there are.
	Tasks() int
	// Cores returns this task's share of the cores of its host, at least 1.
	Cores() int

	// StartAllReduce begins to set dst to the reduction of every task's src, and
	// returns at once. The work goes on in the background, in the order issued;
	// leave both slices alone until wait returns. They must not overlap, and have
	// one length and one [Number] type. The op is Sum, Prod, Min or Max. Every
	// task gets the bits of [Reduce] over the tasks in order.
	StartAllReduce(dst, src any, op Op) (wait func() error)
	// StartReduceScatter begins to set each Part to this task's rows of the sum of every task's
	// Whole, with the bits that StartAllReduce gives. The two must not overlap.
	StartReduceScatter(arrays []Divided) (wait func() error)
	// StartGather begins to set each Whole to the Parts of all tasks. A Part may lie in its place there.
	StartGather(arrays []Divided) (wait func() error)
	// Broadcast copies root's data over the others', which has the same length.
	Broadcast(data []byte, root int) error
	// AllGather returns a copy of every task's bytes, by task. Sizes may differ.
	AllGather(mine []byte) ([][]byte, error)

	// Fail takes the place of whichever collective the others issue next, and
	// makes it fail with the cause. It returns the error that they get.
	Fail(cause error) error
	// Agree ends a step. It returns nil if all tasks pass nil, and otherwise an
	// error on all. Until every task has reached Agree, it answers the others'
	// collectives with its failure, or with a disagreement if it has none, so the
	// tasks are in step afterwards however far each had come.
	Agree(failure error) error

	// Offer lets the other tasks fetch bytes. read returns those from an offset on: at least count, if it has
	// so many. All tasks get the same number.
	Offer(read func(offset, count int) []byte) (offer int, err error)
	// Fetch fills each piece from another task's offer. The others take no action: they answer while
	// they are in their next collective, or close the cluster.
	Fetch(pieces []Piece) error
	// Withdraw says that this task will fetch no more of an offer. Once all have, it is dropped.
	Withdraw(offer int)

	// CheckHealth returns nil once every task has shown that it is alive, even
	// if it is busy. If ctx ends first, the error names the silent ones.
	CheckHealth(ctx context.Context) error
	// Abort makes every open and later collective, on every task, return the
	// cause. The cluster cannot be used again, and under MPI the job then ends.
	Abort(cause error)
}

// Divided is an array of which each task has some rows. Whole and Part are slices of one [Number] type.
type Divided struct {
	Whole, Part any
	Rows        int
}

// Piece is some bytes of a task's offer.
type Piece struct {
	Bytes               []byte
	Task, Offer, Offset int
}

// FirstRow returns the first row of one of so many parts. The first parts take one more each,
// where the rows do not divide evenly.
func FirstRow(part, parts, rows int) int { return part*(rows/parts) + min(part, rows%parts) }
