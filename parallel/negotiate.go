package parallel

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"slices"

	"github.com/pdev/pdev/device"
	"github.com/pdev/pdev/internal/kernels"
)

// offer is what a task brings to a parallel device.
type offer struct {
	Devices int
	ISAs    []kernels.ISA // best first
	// Whether it asks for bfloat16, and the sets that multiply it there.
	Bfloat16     bool
	Bfloat16ISAs []kernels.ISA
}

// terms is what the tasks agree on.
type terms struct {
	counts []int // each task's devices
	isa    kernels.ISA
	// hasBfloat16 says that every task can multiply bfloat16 with that set.
	hasBfloat16 bool
}

// negotiate chooses the best kernel set and precision that all tasks
// can run, since copies of a shared tensor would drift apart on different sets.
func negotiate(cfg Config, failure error) (agreed terms, err error) {
	set, err := device.Kernels("")
	failure = cmp.Or(failure, err)
	alone := cfg.Cluster == nil || cfg.Cluster.Tasks() == 1
	switch {
	case failure != nil && alone:
		return terms{}, failure
	case failure != nil:
		return terms{}, cfg.Cluster.Fail(failure)
	case alone:
		return terms{[]int{cfg.Devices}, set.ISA(), kernels.HasBfloat16(set.ISA())}, nil
	}

	mine := offer{Devices: cfg.Devices, ISAs: kernels.Available(), Bfloat16: cfg.Bfloat16}
	lacksBfloat16 := func(isa kernels.ISA) bool { return !kernels.HasBfloat16(isa) }
	mine.Bfloat16ISAs = slices.DeleteFunc(kernels.Available(), lacksBfloat16)
	if os.Getenv("PDEV_ISA") != "" {
		mine.ISAs = []kernels.ISA{set.ISA()}
	}
	message, _ := json.Marshal(mine) // numbers and strings cannot fail
	messages, err := cfg.Cluster.AllGather(message)
	if err != nil {
		return terms{}, err
	}
	return agree(messages)
}

// agree gives the same result on every task, from the offers of all.
func agree(messages [][]byte) (agreed terms, err error) {
	var common offer
	for task, message := range messages {
		var theirs offer
		err := json.Unmarshal(message, &theirs)
		if err != nil || theirs.Devices < 1 || theirs.Devices > device.MaxDevices {
			return terms{}, fmt.Errorf("task:%d is not starting a parallel device", task)
		}
		if task == 0 {
			common = theirs
		}
		common.ISAs = inBoth(common.ISAs, theirs.ISAs)
		if len(common.ISAs) == 0 {
			return terms{}, fmt.Errorf("task:%d runs only the kernel sets %q, which the tasks before it do not; "+
				"give PDEV_ISA one value on all", task, theirs.ISAs)
		}
		if names := map[bool]string{false: "float32", true: "bf16"}; theirs.Bfloat16 != common.Bfloat16 {
			return terms{}, fmt.Errorf("task:%d asks for %s, and task:0 for %s; give all tasks one precision",
				task, names[theirs.Bfloat16], names[common.Bfloat16])
		}
		common.Bfloat16ISAs = inBoth(common.Bfloat16ISAs, theirs.Bfloat16ISAs)
		agreed.counts = append(agreed.counts, theirs.Devices)
	}
	agreed.isa, agreed.hasBfloat16 = common.ISAs[0], slices.Contains(common.Bfloat16ISAs, common.ISAs[0])
	return agreed, nil
}

func inBoth(a, b []kernels.ISA) []kernels.ISA {
	return slices.DeleteFunc(slices.Clone(a), func(isa kernels.ISA) bool { return !slices.Contains(b, isa) })
}
