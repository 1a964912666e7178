package cpus

import (
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Allowed returns the mask of the process's first thread, which is what
// taskset shows and which GoPinned never changes.
func Allowed() []int { return readAffinity(unix.SchedGetaffinityDynamic) }

// readAffinity passes a mask for the most CPUs that a kernel can have, because
// the call fails on one that is smaller than the kernel's own.
func readAffinity(get func(pid int, set unix.CPUSetDynamic) error) []int {
	set := unix.NewCPUSet(Most)
	if get(os.Getpid(), set) != nil {
		return all()
	}
	cpus := make([]int, 0, set.Count())
	for cpu := 0; len(cpus) < cap(cpus); cpu++ {
		if set.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	return cpus
}

// GoPinned starts a goroutine that tries to pin its thread to the CPU and
// calls f with the outcome. The thread stays locked, so it ends with the
// goroutine and its affinity cannot leak into Go's pool.
func GoPinned(cpu int, f func(error)) {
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

// Yield lets a thread that is waiting for this CPU have it. If none is waiting, it takes under a microsecond.
// Go's scheduler is not told, since it could only start one more thread to compete.
func Yield() { _, _ = unix.RawSyscallNoError(unix.SYS_SCHED_YIELD, 0, 0, 0) }

// Current returns the CPU that the calling thread is on, or -1.
func Current() int {
	var cpu uint32
	// The kernel writes the one number, and keeps no pointer.
	if _, _, failed := unix.RawSyscall(unix.SYS_GETCPU, uintptr(unsafe.Pointer(&cpu)), 0, 0); failed != 0 {
		return -1
	}
	return int(cpu)
}

// Avoid moves the calling thread to a CPU that it may use and that is not listed, if there is one. The
// thread's affinity is as it was when this returns.
func Avoid(taken []int) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var allowed unix.CPUSet
	if unix.SchedGetaffinity(0, &allowed) != nil {
		return
	}
	others := allowed
	for _, cpu := range taken {
		others.Clear(cpu)
	}
	if others.Count() > 0 && unix.SchedSetaffinity(0, &others) == nil {
		_ = unix.SchedSetaffinity(0, &allowed) // it was valid a moment ago
	}
}
