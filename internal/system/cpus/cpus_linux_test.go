package cpus

import (
	"slices"
	"testing"

	"golang.org/x/sys/unix"
)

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
