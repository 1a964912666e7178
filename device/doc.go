// Package device describes the machine and puts its cores to work.
//
// [Detect] reports the processor, its caches, cores and NUMA nodes, and how
// much of it this process may use. [Cores] and [Memory] are the two figures
// that size a run, and [Kernels] picks the kernel set for the processor.
//
// A device is one core's share of the work. It has a [Name] in TensorFlow's
// form, and [Workers] gives each device a goroutine:
//
//	workers, err := device.NewWorkers(device.Cores(), nil)
//	if err != nil {
//		return err
//	}
//	defer workers.Close()
//	workers.Run(workers.Len(), func(worker int) { /* this worker's rows */ })
//
// Topology, affinity, quotas and pinning come from Linux. Elsewhere every CPU
// counts as usable, and pinning is an error.
package device
