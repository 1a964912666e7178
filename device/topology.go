package device

import (
	"fmt"
	"io/fs"
	"strconv"
	"strings"

	"github.com/pdev/pdev/internal/system/cpus"
)

// The readers here take the root of the file system, and find nothing outside Linux.

const (
	cpuDir  = "sys/devices/system/cpu"
	nodeDir = "sys/devices/system/node"
)

func readCores(root fs.FS) []Core {
	var cores []Core
	placed := map[int]bool{}
	for _, cpu := range parseList(readText(root, cpuDir+"/online")) {
		if placed[cpu] {
			continue
		}
		dir := fmt.Sprintf("%s/cpu%d/topology/", cpuDir, cpu)
		siblings := parseList(readText(root, dir+"thread_siblings_list"))
		if siblings == nil {
			siblings = []int{cpu}
		}
		for _, sibling := range siblings {
			placed[sibling] = true
		}
		socket, _ := strconv.Atoi(readText(root, dir+"physical_package_id"))
		cores = append(cores, Core{Socket: max(socket, 0), CPUs: siblings})
	}
	return cores
}

// readNodes leaves out the nodes that have only memory.
func readNodes(root fs.FS) []Node {
	var nodes []Node
	for _, id := range parseList(readText(root, nodeDir+"/online")) {
		if cpus := parseList(readText(root, fmt.Sprintf("%s/node%d/cpulist", nodeDir, id))); cpus != nil {
			nodes = append(nodes, Node{ID: id, CPUs: cpus})
		}
	}
	return nodes
}

func readCaches(root fs.FS) Caches {
	var c Caches
	levels := map[string]*int{"1": &c.L1, "2": &c.L2, "3": &c.L3}
	dirs, _ := fs.Glob(root, cpuDir+"/cpu0/cache/index*")
	for _, dir := range dirs {
		size := levels[readText(root, dir+"/level")]
		kib, err := strconv.Atoi(strings.TrimSuffix(readText(root, dir+"/size"), "K"))
		if size != nil && err == nil && readText(root, dir+"/type") != "Instruction" {
			*size = kib << 10
		}
	}
	return c
}

// parseList reads the kernel's list format, such as 0-3,8. It returns nil for anything else.
func parseList(s string) []int {
	var list []int
	for span := range strings.SplitSeq(s, ",") {
		from, to, isRange := strings.Cut(span, "-")
		if !isRange {
			to = from
		}
		first, err1 := strconv.Atoi(from)
		last, err2 := strconv.Atoi(to)
		if err1 != nil || err2 != nil || last < first || last >= cpus.Most || len(list) >= cpus.Most {
			return nil
		}
		for i := first; i <= last; i++ {
			list = append(list, i)
		}
	}
	return list
}

// readText returns a small file without its final newline, or "" if it cannot be read.
func readText(root fs.FS, name string) string {
	data, _ := fs.ReadFile(root, name)
	return strings.TrimSpace(string(data))
}
