package source

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/internal/message"
)

// Sizes returns those of some files.
func Sizes(files []Entry) (sizes []int64) {
	for _, file := range files {
		sizes = append(sizes, file.Size)
	}
	return sizes
}

// Readers returns the cluster if its tasks are to divide the reading of some files, and nil if those are so small
// that each reads all: a few megabytes, or the limit of any task that has one. Every task calls it.
func Readers(cluster collective.Cluster, files []Entry, limit int64) (collective.Cluster, error) {
	if cluster == nil || cluster.Tasks() == 1 {
		return nil, nil
	}
	const small = 4 << 20
	sizes, left := Sizes(files), min(cmp.Or(limit, small), small)
	for _, size := range sizes {
		left -= size
	}
	mine, _ := binary.Append(nil, binary.LittleEndian, append(sizes, left)) // which have a fixed size
	all, err := cluster.AllGather(mine)
	isLarge := func(listing []byte) bool { return int64(binary.LittleEndian.Uint64(listing[len(listing)-8:])) < 0 }
	if err != nil || !slices.ContainsFunc(all, isLarge) {
		return nil, err
	}
	for task, theirs := range all {
		if len(theirs) != len(mine) {
			return nil, fmt.Errorf("task:%d finds %d files of the data, and task:%d finds %d; give all the same data",
				cluster.Task(), len(files), task, len(theirs)/8-1)
		}
		for i, file := range files {
			if file.Size != int64(binary.LittleEndian.Uint64(theirs[8*i:])) {
				return nil, DifferentCopies(file.Name, cluster.Task(), task)
			}
		}
	}
	return cluster, nil
}

// DifferentCopies returns the error of two tasks that do not have the same file.
func DifferentCopies(name string, task, other int) error {
	return fmt.Errorf("task:%d and task:%d have different copies of %s; give all the same data",
		min(task, other), max(task, other), message.Quote(name))
}
