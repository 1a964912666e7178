// Package parallel is one logical device that fans each op out to a device per core.
//
//	dev, err := parallel.New(parallel.Config{})
//	if err != nil {
//		return err
//	}
//	defer dev.Close()
//	c := dev.Context()
//
//	x := parallel.Split(c, batch)       // the devices share the rows
//	loss := c.Mean(c.Square(c.Exp(x))) // and this is the whole batch's mean
//
// A tensor from [Split] is still one tensor, and every op gives what it gives on one
// device, up to rounding. So does an op on shared tensors, which all devices see.
//
// A parallel tensor, from [Shard] or [Pack], is for code that means each device to have a
// value of its own. An op runs on each component, and the components meet only in this
// package's functions, such as [Mean] and [AllReduce]. Those are ops, which are traced and
// differentiated, and they also work on a context with one device.
//
// With a Config.Cluster the device spans every task's cores. Each task then runs
// the same program, on one context at a time.
package parallel
