package device

import (
	"io/fs"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"
)

// noLimit is the size of memory that nothing bounds.
const noLimit = math.MaxInt64

// cgroupQuota returns the tightest limit on this process in CPUs, or 0.
func cgroupQuota(root fs.FS) float64 {
	var least float64
	for _, dir := range cgroupDirs(root, "cpu") {
		quota, period, isV2 := strings.Cut(readText(root, dir+"/cpu.max"), " ")
		if !isV2 {
			quota, period = readText(root, dir+"/cpu.cfs_quota_us"), readText(root, dir+"/cpu.cfs_period_us")
		}
		q, _ := strconv.ParseInt(quota, 10, 64) // "max" and -1 mean none
		p, _ := strconv.ParseInt(period, 10, 64)
		if cpus := float64(q) / float64(p); q > 0 && p > 0 && (least == 0 || cpus < least) {
			least = cpus
		}
	}
	return least
}

// cgroupMemory returns the tightest limit on this process in bytes. That includes
// memory.high: above it the kernel kills nothing, but all but stops the process.
func cgroupMemory(root fs.FS) int64 {
	least := int64(noLimit)
	for _, dir := range cgroupDirs(root, "memory") {
		for _, file := range []string{"/memory.max", "/memory.high", "/memory.limit_in_bytes"} {
			if limit, err := strconv.ParseInt(readText(root, dir+file), 10, 64); err == nil && limit > 0 {
				least = min(least, limit)
			}
		}
	}
	return least
}

// cgroupDirs returns the directories of this process's cgroup and its visible
// ancestors, whose limits all apply, in version 2 and in the controller's version 1 hierarchy.
func cgroupDirs(root fs.FS, controller string) []string {
	groups := map[string]string{} // by file system type
	for line := range strings.SplitSeq(readText(root, "proc/self/cgroup"), "\n") {
		switch f := strings.SplitN(line, ":", 3); {
		case len(f) < 3:
		case f[1] == "":
			groups["cgroup2"] = f[2]
		case slices.Contains(strings.Split(f[1], ","), controller):
			groups["cgroup"] = f[2]
		}
	}
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
	var dirs []string
	for line := range strings.SplitSeq(readText(root, "proc/self/mountinfo"), "\n") {
		// ID parent major:minor root mount-point options... - type source super-options
		before, after, _ := strings.Cut(line, " - ")
		mount, system := strings.Fields(before), strings.Fields(after)
		if len(mount) < 5 || len(system) < 3 {
			continue
		}
		group, ok := groups[system[0]]
		if !ok || system[0] == "cgroup" && !slices.Contains(strings.Split(system[2], ","), controller) {
			continue
		}
		// A container mounts only its own subtree.
		below, ok := strings.CutPrefix(group+"/", strings.TrimSuffix(unescape.Replace(mount[3]), "/")+"/")
		if !ok {
			continue
		}
		for sub := path.Clean("/" + below); ; sub = path.Dir(sub) {
			dirs = append(dirs, path.Join(".", unescape.Replace(mount[4]), sub))
			if sub == "/" {
				break
			}
		}
	}
	return dirs
}
