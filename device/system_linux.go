package device

import (
	"os"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/pdev/pdev/internal/system/heap"
)

// affinity returns the mask of the process's first thread, which is what
// taskset shows and which onPinnedThread never changes.
func affinity() []int { return readAffinity(unix.SchedGetaffinityDynamic) }

// readAffinity passes a mask for the most CPUs that a kernel can have, because
// the call fails on one that is smaller than the kernel's own.
func readAffinity(get func(pid int, set unix.CPUSetDynamic) error) []int {
	set := unix.NewCPUSet(maxCPUs)
	if get(os.Getpid(), set) != nil {
		return allCPUs()
	}
	cpus := make([]int, 0, set.Count())
	for cpu := 0; len(cpus) < cap(cpus); cpu++ {
		if set.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	return cpus
}

// onPinnedThread starts a goroutine that tries to pin its thread to the CPU and
// calls f with the outcome. The thread stays locked, so it ends with the
// goroutine and its affinity cannot leak into Go's pool.
func onPinnedThread(cpu int, f func(error)) {
	leftFirstThread := make(chan struct{})
	var start func()
	start = func() {
		runtime.LockOSThread()
		if unix.Gettid() == os.Getpid() {
			// The first thread never ends, so it must not be pinned. Occupy it until
			// a new goroutine has started on another thread.
			go start()
			<-leftFirstThread
			runtime.UnlockOSThread()
			return
		}
		close(leftFirstThread)
		set := unix.NewCPUSet(cpu + 1)
		set.Set(cpu)
		f(unix.SchedSetaffinityDynamic(0, set))
	}
	go start()
}

// systemMemory returns the least of the RAM and what the resource limits leave.
func systemMemory() int64 {
	least := uint64(noLimit)
	var info unix.Sysinfo_t
	if unix.Sysinfo(&info) == nil {
		least = min(least, uint64(info.Totalram)*uint64(info.Unit)) //nolint:unconvert // 32 bits on some platforms
	}
	return min(int64(least), heap.Limit())
}
