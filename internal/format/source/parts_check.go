package source

import (
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pdev/pdev/internal/message"
)

// This file refuses files that are each readable, and together are not their table's rows.

// logAmong returns the kind of table that a folder's entries show, if it also keeps deleted, outdated or
// uncommitted files.
func (l lister) logAmong(dir string, entries []fs.DirEntry) (kind string) {
	isIcebergs := func(e fs.DirEntry) bool { return strings.Contains(e.Name(), ".metadata.json") }
	for _, e := range entries {
		switch name := e.Name(); {
		case name == "_delta_log":
			return "a Delta table"
		case name == "_spark_metadata":
			return "the output of a Spark stream"
		case strings.HasPrefix(name, ".hoodie"):
			return "a Hudi table"
		case name == "metadata":
			if within, _ := fs.ReadDir(l.FS, path.Join(dir, name)); slices.ContainsFunc(within, isIcebergs) {
				return "an Iceberg table"
			}
		}
	}
	return ""
}

// checkNoLog looks at the folders of the parts, and above the root as far as that may be a part of a table.
func (l lister) checkNoLog(root string, names []string) error {
	folders, above := []string{path.Clean(root)}, path.Clean(root)
	for _, name := range names {
		for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
			folders = append(folders, path.Join(root, dir))
		}
	}
	if absolute, err := filepath.Abs(root); err == nil && l.FS == (Host{}) {
		above = filepath.ToSlash(absolute)
	}
	for strings.Contains(path.Base(above), "=") || path.Base(above) == "data" {
		above = path.Dir(above)
		_, _, _ = l.list(above) // one that cannot be listed shows no log
		folders = append(folders, above)
	}
	for _, dir := range folders {
		if kind := l.logs[dir]; kind != "" {
			return fmt.Errorf("%s is %s, whose files may hold deleted and outdated rows, and pdev does not read "+
				"its log; write its current rows to a new folder of Parquet files", message.Quote(dir), kind)
		}
	}
	return nil
}

// checkFinished refuses the folder of a Hadoop or Spark job that has yet to move some parts to their place.
func checkFinished(fsys fs.FS, dir string) error {
	if _, err := fs.Stat(fsys, path.Join(dir, "_SUCCESS")); err == nil {
		return nil
	}
	return fs.WalkDir(fsys, path.Join(dir, "_temporary"), func(name string, e fs.DirEntry, _ error) error {
		if e == nil || e.IsDir() {
			return nil
		}
		return fmt.Errorf("the job that writes the parts has failed or is still running: it has left %s, "+
			"and no _SUCCESS; to read the finished parts alone, give them as a pattern with *", message.Quote(name))
	})
}

var transaction = regexp.MustCompile(`-tid-(\d+)-`)

// checkCommitted refuses a folder of Databricks' with parts of a write that was not committed, or of several
// writes, since an overwritten part stays until the folder is vacuumed.
func checkCommitted(fsys fs.FS, dir string, files []string) error {
	has := func(name string) bool {
		_, err := fs.Stat(fsys, path.Join(dir, name))
		return err == nil
	}
	var writes []string
	for _, file := range files {
		if found := transaction.FindStringSubmatch(file); found != nil && !slices.Contains(writes, found[1]) {
			writes = append(writes, found[1])
		}
	}
	for _, id := range writes {
		if committed := has("_committed_" + id); committed && len(writes) > 1 || !committed && has("_started_"+id) {
			return fmt.Errorf("%s may hold parts that Databricks has replaced or not committed; "+
				"give the current ones as a pattern with *", message.Quote(dir))
		}
	}
	return nil
}

var counted = regexp.MustCompile(`^(.*\D)?(\d{1,9})-of-(\d{1,9})(?:\D|$)`)

// checkComplete refuses names such as train-00000-of-00004 of which there are fewer than they say.
func checkComplete(names []string) error {
	type series struct{ start, total string }
	of, counts := make([]series, len(names)), map[series]int{}
	for i, name := range names {
		if found := counted.FindStringSubmatch(path.Base(name)); found != nil {
			of[i] = series{found[1], found[3]}
			counts[of[i]]++
		}
	}
	for i, name := range names {
		if total, _ := strconv.Atoi(of[i].total); counts[of[i]] < total {
			return fmt.Errorf("%s is one of %d parts, and the folder has %d of them; "+
				"copy or download the others, or give these as a pattern with *",
				message.Quote(name), total, counts[of[i]])
		}
	}
	return nil
}

var endings = regexp.MustCompile(
	`(?i)(\.(parquet|parq|pq|csv|tsv|json|jsonl|ndjson|txt|snappy|gz|zst|zstd|bz2|deflate|bak|old|orig|tmp)|~)+$`)

// checkNoCopies refuses a part beside its unpacked, converted or earlier self. Its rows would count
// twice, and be both trained and tested on.
func checkNoCopies(names []string) error {
	seen := map[string]string{}
	for _, name := range names {
		stem := endings.ReplaceAllString(name, "")
		if other, ok := seen[stem]; ok {
			return fmt.Errorf("%s and %s are named like copies of one part; "+
				"move or rename one, or give a pattern that matches only one",
				message.Quote(other), message.Quote(name))
		}
		seen[stem] = name
	}
	return nil
}
