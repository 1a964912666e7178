package source

import (
	"cmp"
	"encoding/json"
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

// listing is what a task is about to read.
type listing struct {
	Sizes []int64
	How   string
	Large bool
}

// Readers returns the cluster if its tasks are to divide the reading of some files, and nil if those are so small
// that each reads all: a few megabytes, or the limit of any task that has one. Every task calls it. how has the
// settings that they must then have in common.
func Readers(cluster collective.Cluster, files []Entry, limit int64, how ...any) (collective.Cluster, error) {
	if cluster == nil || cluster.Tasks() == 1 {
		return nil, nil
	}
	const small = 4 << 20
	mine, left := listing{Sizes: Sizes(files), How: fmt.Sprintf("%#v", how)}, min(cmp.Or(limit, small), small)
	for _, size := range mine.Sizes {
		left -= size
	}
	mine.Large = left < 0
	text, _ := json.Marshal(mine) // which has nothing that could fail
	texts, err := cluster.AllGather(text)
	all := make([]listing, len(texts))
	for task := range texts {
		err = cmp.Or(err, json.Unmarshal(texts[task], &all[task]))
	}
	if err != nil || !slices.ContainsFunc(all, func(l listing) bool { return l.Large }) {
		return nil, err
	}
	for task, theirs := range all {
		if len(theirs.Sizes) != len(all[0].Sizes) || theirs.How != all[0].How {
			return nil, fmt.Errorf("task:0 and task:%d differ in the number of files, or in how to read them; "+
				"give all the same data and settings", task)
		}
		for i := range min(len(files), len(theirs.Sizes)) {
			if theirs.Sizes[i] != all[0].Sizes[i] {
				return nil, DifferentCopies(files[i].Name, task)
			}
		}
	}
	return cluster, nil
}

// DifferentCopies returns the error of a task that does not have the same file as the first.
func DifferentCopies(name string, task int) error {
	return fmt.Errorf("task:0 and task:%d have different copies of %s; give all the same data",
		task, message.Quote(name))
}
