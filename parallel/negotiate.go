package parallel

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"slices"

	"github.com/pdev/pdev/device"
	"github.com/pdev/pdev/kernels"
)

// offer is what a task brings to a parallel device.
type offer struct {
	Devices int
	ISAs    []kernels.ISA // best first
}

// negotiate returns each task's number of devices, and the best kernel set that all
// can run, since copies of a shared tensor would drift apart on different sets.
func negotiate(cfg Config, failure error) (counts []int, isa kernels.ISA, err error) {
	set, err := device.Kernels("")
	failure = cmp.Or(failure, err)
	alone := cfg.Cluster == nil || cfg.Cluster.Tasks() == 1
	switch {
	case failure != nil && alone:
		return nil, "", failure
	case failure != nil:
		return nil, "", cfg.Cluster.Fail(failure)
	case alone:
		return []int{cfg.Devices}, set.ISA(), nil
	}

	mine := offer{cfg.Devices, kernels.Available()}
	if os.Getenv("PDEV_ISA") != "" {
		mine.ISAs = []kernels.ISA{set.ISA()}
	}
	message, _ := json.Marshal(mine) // numbers and strings cannot fail
	messages, err := cfg.Cluster.AllGather(message)
	if err != nil {
		return nil, "", err
	}
	var common []kernels.ISA
	for task, message := range messages {
		var theirs offer
		if err := json.Unmarshal(message, &theirs); err != nil || theirs.Devices < 1 || theirs.Devices > device.MaxDevices {
			return nil, "", fmt.Errorf("task:%d is not starting a parallel device", task)
		}
		if task == 0 {
			common = theirs.ISAs
		}
		common = slices.DeleteFunc(common, func(isa kernels.ISA) bool { return !slices.Contains(theirs.ISAs, isa) })
		if len(common) == 0 {
			return nil, "", fmt.Errorf("task:%d runs only the kernel sets %q, which the tasks before it do not; give PDEV_ISA one value on all", task, theirs.ISAs)
		}
		counts = append(counts, theirs.Devices)
	}
	return counts, common[0], nil
}
