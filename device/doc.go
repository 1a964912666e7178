// Package device describes the machine.
//
// [Detect] reports the processor, its caches, cores and NUMA nodes, and how
// much of it this process may use. [Cores] and [Memory] are the figures
// that size a run, and [Kernels] picks the kernel set for the processor.
//
// A device is one place of a parallel device. It has a [Name] in TensorFlow's form.
//
// Topology, affinity and quotas come from Linux. Elsewhere every CPU counts as usable.
package device
