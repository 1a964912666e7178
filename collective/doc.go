// Package collective combines slices that several devices hold.
//
// It has three layers, all of which reduce in a fixed order, so that the same
// inputs always give the same bits:
//
//   - [Reduce] is the arithmetic, on one goroutine.
//   - A [Group] joins goroutines of one process through shared memory. Each
//     takes its [Rank] and calls [AllReduce], [AllReduceShared], [AllGather],
//     [ReduceScatter], [Broadcast] or [Barrier].
//   - A [Cluster] joins processes. Package collective/mpi provides one, and
//     package parallel spreads a device over it.
//
// Nothing here hangs on a mistake: callers that disagree on a collective get an
// error that names them, and an abort releases every waiter.
package collective
