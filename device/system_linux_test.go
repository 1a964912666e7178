package device

import (
	"os"
	"slices"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"
)

func cpusOfThread(id int) (set unix.CPUSet) {
	_ = unix.SchedGetaffinity(id, &set) // a thread that has ended has none
	return set
}

func TestPinningLeavesNoAffinityBehind(t *testing.T) {
	before, cpus := cpusOfThread(os.Getpid()), affinity()
	pinTo := slices.Repeat(cpus[:min(len(cpus), 2)], 3)
	for range 20 {
		w := newWorkers(t, len(pinTo), pinTo)
		w.Run(len(pinTo), func(worker int) {
			set := cpusOfThread(0)
			if worker == 0 && set != before || worker > 0 && (set.Count() != 1 || !set.IsSet(pinTo[worker])) {
				t.Errorf("worker %d runs on %v", worker, set)
			}
		})
		w.Close()
	}
	eventually(t, "every thread has the process's mask", func() bool {
		threads, err := os.ReadDir("/proc/self/task")
		return err == nil && !slices.ContainsFunc(threads, func(thread os.DirEntry) bool {
			id, _ := strconv.Atoi(thread.Name())
			return cpusOfThread(id) != before
		})
	})
}

func TestAffinityOnAKernelWithThousandsOfCPUs(t *testing.T) {
	const possible = 8192
	want := []int{3, 1024, 5000, possible - 1}
	got := readAffinity(func(_ int, set unix.CPUSetDynamic) error {
		if len(set) < len(unix.NewCPUSet(possible)) {
			return unix.EINVAL // as sched_getaffinity(2) says
		}
		for _, cpu := range want {
			set.Set(cpu)
		}
		return nil
	})
	if !slices.Equal(got, want) {
		t.Errorf("got CPUs %v, want %v", got, want)
	}
}

func TestMemoryStaysUnderTheResourceLimit(t *testing.T) {
	var old unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_DATA, &old); err != nil {
		t.Fatal(err)
	}
	limit := uint64(systemMemory())
	if err := unix.Setrlimit(unix.RLIMIT_DATA, &unix.Rlimit{Cur: limit, Max: old.Max}); err != nil {
		t.Fatal(err)
	}
	var applied unix.Rlimit
	usable, getErr := systemMemory(), unix.Getrlimit(unix.RLIMIT_DATA, &applied)
	if err := unix.Setrlimit(unix.RLIMIT_DATA, &old); err != nil || getErr != nil {
		t.Fatal(err, getErr)
	}
	if applied.Cur != limit {
		t.Skip("an emulator ignores the limit")
	}
	if uint64(usable) >= limit {
		t.Errorf("%d bytes are usable under a limit of %d, some of which is in use", usable, limit)
	}
}
