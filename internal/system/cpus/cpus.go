// Package cpus talks to the system's scheduler: which CPUs the process may use, pinning a
// thread to one, and letting another process have it.
package cpus

import "runtime"

// Most is above the number of CPUs that any kernel can have.
const Most = 1 << 16

// all stands in for the affinity mask where there is none to read.
func all() []int {
	cpus := make([]int, runtime.NumCPU())
	for i := range cpus {
		cpus[i] = i
	}
	return cpus
}
