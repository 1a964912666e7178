package parallel

import (
	"fmt"
	"os"
	"slices"
	"strconv"

	"github.com/pdev/pdev/device"
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/runtime/workers"
)

// countWorkers returns how many workers a parallel device runs on so many cores: one for each,
// unless PDEV_WORKERS asks for another number. That lets a program be tried as on a larger machine.
func countWorkers(cores int) (int, error) {
	asked := os.Getenv("PDEV_WORKERS")
	if asked == "" {
		return cores, nil
	}
	n, err := strconv.Atoi(asked)
	if err != nil || n < 1 || n > device.MaxDevices {
		return 0, fmt.Errorf("PDEV_WORKERS is %q, and must be a number from 1 to %d", asked, device.MaxDevices)
	}
	return n, nil
}

func startWorkers(cfg Config, count int) (*workers.Pool, error) {
	if cfg.Devices < 0 || cfg.Devices > device.MaxDevices {
		return nil, fmt.Errorf("%w: %d devices; choose 1 to %d, or 0 for one per core",
			eager.ErrValue, cfg.Devices, device.MaxDevices)
	}
	if !cfg.Pin {
		return workers.New(count, nil)
	}
	cpus := pinOrder(device.Detect())
	if cfg.Cluster != nil && len(cpus) > cfg.Cluster.Cores() && cfg.Cluster.Tasks() > 1 {
		return nil, fmt.Errorf("%w: Pin would put the tasks of this host on the same CPUs; let the launcher bind them",
			eager.ErrValue)
	}
	return workers.New(count, slices.Repeat(cpus, count/len(cpus)+1)[:count])
}

// pinOrder returns the CPUs of the affinity mask in the order to give them to
// workers: one on each physical core, and only then their SMT siblings.
func pinOrder(m device.Machine) []int {
	siblingsBefore := map[int]int{}
	for _, core := range m.Cores {
		usable := 0
		for _, cpu := range core.CPUs {
			if slices.Contains(m.Affinity, cpu) {
				siblingsBefore[cpu] = usable
				usable++
			}
		}
	}
	order := slices.Clone(m.Affinity)
	slices.SortStableFunc(order, func(a, b int) int { return siblingsBefore[a] - siblingsBefore[b] })
	return order
}
