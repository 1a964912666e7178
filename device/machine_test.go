package device

import (
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/pdev/pdev/internal/system/cpus"

	"github.com/pdev/pdev/kernels"
)

func files(texts map[string]string) fstest.MapFS {
	root := fstest.MapFS{}
	for name, text := range texts {
		root[name] = &fstest.MapFile{Data: []byte(text + "\n")}
	}
	return root
}

func TestDetectDescribesThisMachine(t *testing.T) {
	m := Detect()
	if len(m.Affinity) != runtime.NumCPU() || m.Memory < 1<<20 || m.Brand == "" ||
		len(m.Cores) == 0 || len(m.Nodes) == 0 {
		t.Errorf("%+v", m)
	}
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	one := Cores()
	runtime.GOMAXPROCS(runtime.NumCPU() + 3)
	if one != 1 || m.Quota == 0 && Cores() != runtime.NumCPU() {
		t.Errorf("%d cores with GOMAXPROCS 1, and %d with more than the %d CPUs", one, Cores(), runtime.NumCPU())
	}
}

func TestTopologyOfTwoSocketsWithSMT(t *testing.T) {
	root := files(map[string]string{
		cpuDir + "/online": "0-3",
		cpuDir + "/cpu0/topology/thread_siblings_list": "0-1",
		cpuDir + "/cpu2/topology/thread_siblings_list": "2,3",
		cpuDir + "/cpu2/topology/physical_package_id":  "1",
		nodeDir + "/online":                            "0-1,4",
		nodeDir + "/node0/cpulist":                     "0-1",
		nodeDir + "/node1/cpulist":                     "",
		nodeDir + "/node4/cpulist":                     "2-3",
		cpuDir + "/cpu0/cache/index0/level":            "1",
		cpuDir + "/cpu0/cache/index0/size":             "48K",
		cpuDir + "/cpu0/cache/index1/level":            "1",
		cpuDir + "/cpu0/cache/index1/size":             "32K",
		cpuDir + "/cpu0/cache/index1/type":             "Instruction",
		cpuDir + "/cpu0/cache/index2/level":            "2",
		cpuDir + "/cpu0/cache/index2/size":             "2048K",
	})
	got := Machine{Cores: readCores(root), Nodes: readNodes(root), Caches: readCaches(root)}
	want := Machine{
		Cores:  []Core{{0, []int{0, 1}}, {1, []int{2, 3}}},
		Nodes:  []Node{{0, []int{0, 1}}, {4, []int{2, 3}}},
		Caches: Caches{L1: 48 << 10, L2: 2 << 20},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
}

func TestCgroupLimits(t *testing.T) {
	for name, c := range map[string]struct {
		files  map[string]string
		quota  float64
		memory int64
	}{
		"none": {nil, 0, noLimit},
		"version 2, limited by a parent": {map[string]string{
			"proc/self/cgroup":             "0::/a/b",
			"proc/self/mountinfo":          "35 24 0:30 / /sys/fs/cgroup rw shared:9 - cgroup2 cgroup2 rw",
			"sys/fs/cgroup/a/cpu.max":      "150000 100000",
			"sys/fs/cgroup/a/b/cpu.max":    "max 100000",
			"sys/fs/cgroup/a/memory.max":   "max",
			"sys/fs/cgroup/a/b/memory.max": "4096",
			"sys/fs/cgroup/c/memory.max":   "1",
		}, 1.5, 4096},
		"version 2, throttled by a parent": {map[string]string{
			"proc/self/cgroup":              "0::/a/b",
			"proc/self/mountinfo":           "35 24 0:30 / /sys/fs/cgroup rw shared:9 - cgroup2 cgroup2 rw",
			"sys/fs/cgroup/a/memory.high":   "2048",
			"sys/fs/cgroup/a/b/memory.high": "max",
			"sys/fs/cgroup/a/b/memory.max":  "4096",
		}, 0, 2048},
		"version 1, in a container": {map[string]string{
			"proc/self/cgroup": "3:cpuset:/other\n2:cpu,cpuacct:/docker/x\n1:memory:/docker/x\n0::/",
			"proc/self/mountinfo": "1 0 0:1 /docker/x /cg/cpu\\040time ro - cgroup cgroup rw,cpu,cpuacct\n" +
				"2 0 0:2 /docker/x /cg/memory ro - cgroup cgroup rw,memory",
			"cg/cpu time/cpu.cfs_quota_us":    "50000",
			"cg/cpu time/cpu.cfs_period_us":   "100000",
			"cg/memory/memory.limit_in_bytes": "8192",
		}, 0.5, 8192},
		"version 1, unlimited": {map[string]string{
			"proc/self/cgroup":     "1:cpu:/",
			"proc/self/mountinfo":  "1 0 0:1 / /cg ro - cgroup cgroup rw,cpu",
			"cg/cpu.cfs_quota_us":  "-1",
			"cg/cpu.cfs_period_us": "100000",
		}, 0, noLimit},
	} {
		quota, memory := cgroupQuota(files(c.files)), cgroupMemory(files(c.files))
		if quota != c.quota || memory != c.memory {
			t.Errorf("%s: %v CPUs and %d bytes", name, quota, memory)
		}
	}
}

func TestQuotaBoundsTheCores(t *testing.T) {
	for _, c := range []struct {
		cpus, maxProcs int
		quota          float64
		want           int
	}{
		{64, 64, 0, 64}, {64, 64, 4, 4}, {64, 2, 1, 1}, {64, 2, 0.25, 1}, {64, 3, 2.5, 2},
		{64, 2, 8, 2}, {4, 8, 1e30, 4},
	} {
		if got := usableCores(c.cpus, c.maxProcs, c.quota); got != c.want {
			t.Errorf("%+v: %d cores", c, got)
		}
	}
}

func FuzzParseList(f *testing.F) {
	for _, seed := range []string{"", "0-3,8", "3-1", "-1", "0-99999999999"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if list := parseList(text); list != nil && (slices.Min(list) < 0 || slices.Max(list) >= cpus.Most) {
			t.Errorf("%q has CPUs out of range", text)
		}
	})
}

func TestKernelsFollowsTheEnvironment(t *testing.T) {
	best := kernels.Available()[0]
	for _, c := range []struct{ variable, asked, want kernels.ISA }{
		{"", "", best}, {"portable", "", kernels.Portable}, {" Portable", "", kernels.Portable}, {"sse9", best, best},
	} {
		t.Setenv("PDEV_ISA", string(c.variable))
		set, err := Kernels(c.asked)
		if again, _ := Kernels(c.want); err != nil || set.ISA() != c.want || again != set {
			t.Errorf("%+v: %v", c, err)
		}
	}
	lacking := kernels.NEON
	if best == kernels.NEON {
		lacking = kernels.AVX2
	}
	for _, name := range []string{"sse9", string(lacking)} {
		t.Setenv("PDEV_ISA", name)
		_, err := Kernels("")
		if err == nil || !strings.Contains(err.Error(), "PDEV_ISA") || !strings.Contains(err.Error(), name) {
			t.Errorf("%s: %v", name, err)
		}
	}
}
