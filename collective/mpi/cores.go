package mpi

import (
	"encoding/json"
	"fmt"
	"math/bits"
	"os"
	"strconv"
	"strings"

	"go.uber.org/zap"

	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/device"
)

// placement is where a task may run.
type placement struct {
	Host string
	CPUs []int
}

// divideCores returns this task's share of its host, and warns if the launcher's binding idles cores.
func divideCores(c collective.Cluster, log *zap.Logger) (int, error) {
	machine := device.Detect()
	host, _ := os.Hostname()
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // tells apart hosts of one name
	mine, err := json.Marshal(placement{Host: host + string(boot), CPUs: machine.Affinity})
	if err != nil {
		return 0, err
	}
	encoded, err := c.AllGather(mine)
	if err != nil {
		return 0, err
	}
	all := make([]placement, len(encoded))
	for task := range all {
		if err := json.Unmarshal(encoded[task], &all[task]); err != nil {
			return 0, fmt.Errorf("task:%d runs another program: %w", task, err)
		}
	}
	s := shareOf(all, c.Task(), machine.Quota)
	if offered := launcherCPUs(); s.place == 0 && s.hostCPUs < offered && machine.Quota == 0 {
		log.Warn("the launcher bound the tasks to some of this host's cores and the rest are idle: "+
			"pass --bind-to none to mpirun",
			zap.String("host", host), zap.Int("used", s.hostCPUs), zap.Int("available", offered))
	}
	return min(s.cores, machine.Usable), nil
}

type share struct {
	cores    int
	place    int // this task's number among the tasks of its host
	hostCPUs int // how many CPUs those tasks may use between them
}

// shareOf splits each CPU evenly between the tasks that may use it. The tasks
// of a host are taken to be under one quota, as they are in a container or a job.
func shareOf(all []placement, task int, quota float64) share {
	var s share
	users, neighbours := map[int]int{}, 0
	for other, p := range all {
		if p.Host != all[task].Host {
			continue
		}
		neighbours++
		if other < task {
			s.place++
		}
		for _, cpu := range p.CPUs {
			users[cpu]++
		}
	}
	var cpus float64
	for _, cpu := range all[task].CPUs {
		cpus += 1 / float64(users[cpu])
	}
	if quota > 0 {
		cpus = min(cpus, quota/float64(neighbours))
	}
	const rounding = 1e-6 // so that thirds add up to one
	s.cores, s.hostCPUs = max(1, int(cpus+rounding)), len(users)
	return s
}

// launcherCPUs returns how many CPUs the parent process may use, or 0 if that cannot be told.
func launcherCPUs() (count int) {
	for word := range strings.SplitSeq(processStatus(os.Getppid(), "Cpus_allowed"), ",") {
		n, _ := strconv.ParseUint(word, 16, 32)
		count += bits.OnesCount64(n)
	}
	return count
}
