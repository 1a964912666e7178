package workers

import (
	"os"
	"slices"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/pdev/pdev/internal/system/cpus"
)

func cpusOfThread(id int) (set unix.CPUSet) {
	_ = unix.SchedGetaffinity(id, &set) // a thread that has ended has none
	return set
}

func TestPinningLeavesNoAffinityBehind(t *testing.T) {
	before, allowed := cpusOfThread(os.Getpid()), cpus.Allowed()
	pinTo := slices.Repeat(allowed[:min(len(allowed), 2)], 3)
	for range 20 {
		p := newPool(t, len(pinTo), pinTo)
		together(p, len(pinTo), func(worker int) {
			set := cpusOfThread(0)
			if worker == 0 && set != before || worker > 0 && (set.Count() != 1 || !set.IsSet(pinTo[worker])) {
				t.Errorf("worker %d runs on %v", worker, set)
			}
		})
		p.Close()
	}
	eventually(t, "every thread has the process's mask", func() bool {
		threads, err := os.ReadDir("/proc/self/task")
		return err == nil && !slices.ContainsFunc(threads, func(thread os.DirEntry) bool {
			id, _ := strconv.Atoi(thread.Name())
			return cpusOfThread(id) != before
		})
	})
}
