// Package mpi joins the processes that an MPI launcher has started into a
// [collective.Cluster]:
//
//	cluster, err := mpi.Join(mpi.Config{})
//	if err != nil {
//		return err
//	}
//	defer cluster.Close()
//	dev, err := parallel.New(parallel.Config{Cluster: cluster})
//
// Start the program with mpirun or srun, as in
//
//	mpirun -np 4 --host a,b,c,d --bind-to none ./program
//
// Without a launcher, [Join] loads nothing and returns a cluster of one task.
//
// # The library
//
// Building needs neither MPI nor a C compiler. Join loads the libmpi that is
// installed with the launcher, or the file that PDEV_MPI_LIB names. It may have
// Open MPI's ABI, MPICH's, or the standard one of MPI 5. PDEV_MPI=off makes Join
// ignore the launcher.
//
// Importing this package makes a binary dynamic. With the build tag nompi, and
// anywhere but Linux and macOS on amd64 and arm64, it stays static and Join under
// a launcher is an error.
//
// # Failure
//
// When a task dies, mpirun ends the job, and so does srun with --kill-on-bad-exit.
// To find one that freezes, each task sends heartbeats to the next from a goroutine
// of its own, so a slow task is left alone.
// Silence for [Config].PeerTimeout, like [Cluster.Abort], makes every
// task's collectives return the cause; half a second later the job is ended
// with exit status 1. The cause goes to the logger, or without one to standard
// error, as the program may never get to report it.
package mpi
