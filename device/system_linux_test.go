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
	room, getErr := systemMemory(), unix.Getrlimit(unix.RLIMIT_DATA, &applied)
	if err := unix.Setrlimit(unix.RLIMIT_DATA, &old); err != nil || getErr != nil {
		t.Fatal(err, getErr)
	}
	if applied.Cur != limit {
		t.Skip("an emulator ignores the limit")
	}
	if uint64(room) >= limit {
		t.Errorf("%d bytes of room under a limit of %d, some of which is in use", room, limit)
	}
}
