// Package parallel is one logical device that fans each op out to a device per core.
//
//	dev, err := parallel.New(parallel.Config{})
//	if err != nil {
//		return err
//	}
//	defer dev.Close()
//	c := dev.Context()
//
//	x := parallel.Shard(c, batch)                 // each device holds some rows
//	loss := parallel.Mean(c, c.Square(c.Exp(x))) // the whole batch's mean
//
// A tensor is shared, one value that all devices see, or parallel, with a component
// on each. An op with a parallel input runs on each component. An op on shared
// inputs is computed once, split over the cores if it is big enough.
//
// N devices give the result of one, up to rounding, as long as rows of a batch are
// combined only through this package: use [Mean] where one device would use c.Mean.
// Its functions are ops, which are traced and differentiated, and they also work on
// a context with one device.
//
// With a Config.Cluster the device spans every task's cores. Each task then runs
// the same program, on one context at a time.
package parallel
