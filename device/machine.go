package device

import (
	"cmp"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/klauspost/cpuid/v2"

	"github.com/pdev/pdev/internal/system/cpus"
	"github.com/pdev/pdev/kernels"
)

// MaxDevices is the most devices, and the most workers, that one process may have.
const MaxDevices = 4096

// Machine is the hardware, and the part of it that this process may use.
// A CPU is a hardware thread, numbered as the operating system numbers it.
type Machine struct {
	Brand  string        `json:"brand"`
	OS     string        `json:"os"`
	Arch   string        `json:"arch"`
	ISAs   []kernels.ISA `json:"isas"` // the kernel sets that run here
	Caches Caches        `json:"caches"`
	Cores  []Core        `json:"cores"` // every physical core, usable or not
	Nodes  []Node        `json:"numa_nodes"`

	Affinity []int   `json:"affinity"`     // the CPUs that this process may run on
	Quota    float64 `json:"quota"`        // the cgroup's limit in CPUs; 0 for none
	MaxProcs int     `json:"gomaxprocs"`   // GOMAXPROCS
	Usable   int     `json:"usable_cores"` // as from the function Cores
	Memory   int64   `json:"memory_bytes"` // as from the function Memory
}

// Caches holds the sizes in bytes of the data caches that one core sees; 0 if unknown.
type Caches struct {
	L1 int `json:"l1_bytes"`
	L2 int `json:"l2_bytes"`
	L3 int `json:"l3_bytes"`
}

// Core is a physical core.
type Core struct {
	Socket int   `json:"socket"`
	CPUs   []int `json:"cpus"` // its SMT siblings
}

// Node is a NUMA node.
type Node struct {
	ID   int   `json:"id"`
	CPUs []int `json:"cpus"`
}

// Detect examines the machine. What the system does not tell is left zero,
// except that the topology falls back to one node with a core for each CPU.
func Detect() Machine {
	root := os.DirFS("/")
	m := Machine{
		Brand:    cmp.Or(strings.TrimSpace(cpuid.CPU.BrandName), runtime.GOARCH),
		OS:       runtime.GOOS,
		Arch:     runtime.GOARCH,
		ISAs:     kernels.Available(),
		Caches:   caches(),
		Cores:    readCores(root),
		Nodes:    readNodes(root),
		Affinity: cpus.Allowed(),
		Quota:    quota(),
		MaxProcs: runtime.GOMAXPROCS(0),
		Usable:   Cores(),
		Memory:   Memory(),
	}
	if m.Cores == nil {
		for _, cpu := range m.Affinity {
			m.Cores = append(m.Cores, Core{CPUs: []int{cpu}})
		}
	}
	if m.Nodes == nil {
		m.Nodes = []Node{{CPUs: slices.Clone(m.Affinity)}}
	}
	return m
}

// Cores returns how many workers can run at once: the least of the CPUs in the
// affinity mask, GOMAXPROCS, and the whole CPUs in the quota of the process's cgroup
// or of a parent's. The quota is read on the first call.
func Cores() int { return usableCores(len(cpus.Allowed()), runtime.GOMAXPROCS(0), quota()) }

// usableCores applies the quota itself, because GOMAXPROCS ignores the parent
// cgroups, rounds up, and is at least 2. A process that overdraws its quota has
// all of its workers stopped until the period ends.
func usableCores(allowed, maxProcs int, quota float64) int {
	cores := min(allowed, maxProcs, MaxDevices)
	if quota > 0 && quota < float64(cores) {
		return max(int(quota), 1)
	}
	return cores
}

var quota = sync.OnceValue(func() float64 { return cgroupQuota(os.DirFS("/")) })

// Memory returns the most bytes that this process could hold: the least of the
// RAM, the cgroup's memory.max and memory.high, and what RLIMIT_AS and RLIMIT_DATA
// leave. It is measured on the first call.
func Memory() int64 { return memory() }

var memory = sync.OnceValue(func() int64 {
	return min(systemMemory(), cgroupMemory(os.DirFS("/")))
})

// caches asks the processor, and the system for what the processor does not say, as on arm64.
var caches = sync.OnceValue(func() Caches {
	system, cpu := readCaches(os.DirFS("/")), cpuid.CPU.Cache
	return Caches{
		L1: cmp.Or(max(cpu.L1D, 0), system.L1),
		L2: cmp.Or(max(cpu.L2, 0), system.L2),
		L3: cmp.Or(max(cpu.L3, 0), system.L3),
	}
})
