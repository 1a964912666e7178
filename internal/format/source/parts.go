package source

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pdev/pdev/internal/message"
)

// This file finds the parts of a table, as Spark, DuckDB, pyarrow and Hugging Face's data sets write them.

// Key is a column that a part has from a folder named key=value. A null is "".
type Key struct{ Name, Value string }

// ErrNoParts is the error of a folder that holds something else, such as images.
var ErrNoParts = errors.New("the folder has no parts of a table")

// ErrNoTraining is the error of parts that are all named for other splits.
var ErrNoTraining = errors.New("all parts are named for validation or testing; give those to train on as a pattern")

// IsPattern reports whether a path that does not exist is meant to match some.
func IsPattern(fsys fs.FS, name string) bool {
	_, err := fs.Stat(fsys, name)
	return err != nil && strings.ContainsAny(name, "*?[")
}

// Parts lists the parts in a folder, or those that match a pattern, in which ** stands for any folders.
// Their names are from the folder, or from that before the first wildcard. With texts,
// files of plain text are parts too.
func Parts(fsys fs.FS, name string, texts bool, budget *Budget) (parts []Entry, err error) {
	var names []string
	root, l := name, lister{fsys, map[string]string{}}
	if IsPattern(fsys, name) {
		root, names, err = l.match(name)
	} else {
		names, err = l.partsIn(name, texts)
	}
	if !errors.Is(err, ErrNoParts) {
		err = cmp.Or(l.checkNoLog(root, names), err, checkNoCopies(names))
	}
	slices.SortFunc(names, compareNames)
	for _, name := range names {
		open := func() (*File, error) {
			f, err := Open(fsys, path.Join(root, name), budget)
			if errors.Is(err, ErrEmpty) && formatOf(name, true) != "parquet" {
				err = ErrEmptyPart
			}
			return f, err
		}
		part := Entry{Name: name, Path: path.Join(root, name), Open: open, Keys: keysOf(name)}
		if info, err := fs.Stat(fsys, part.Path); err == nil { // or else opening it fails
			part.Size = info.Size()
		}
		parts = append(parts, part)
	}
	return parts, err
}

// compareNames goes by the value of numbers, since most writers do not pad them: month=2 comes before month=10.
func compareNames(a, b string) int {
	const digits = "0123456789"
	for x, y := a, b; x != "" && y != ""; {
		restX, restY := strings.TrimLeft(x, digits), strings.TrimLeft(y, digits)
		m, n := strings.TrimLeft(x[:len(x)-len(restX)], "0"), strings.TrimLeft(y[:len(y)-len(restY)], "0")
		if restX == x || restY == y {
			m, n, restX, restY = x[:1], y[:1], x[1:], y[1:]
		}
		if order := cmp.Or(cmp.Compare(len(m), len(n)), cmp.Compare(m, n)); order != 0 {
			return order
		}
		if x, y = restX, restY; (x == "") != (y == "") {
			return cmp.Compare(x, y)
		}
	}
	return cmp.Compare(a, b)
}

// ErrEmptyPart is the error of a part of text that has no content, as Spark writes for no rows.
var ErrEmptyPart = errors.New("the part is empty")

// formatOf returns the format that a part's name tells, or "" if it is not named like one.
func formatOf(name string, texts bool) string {
	switch ending := Ending(name); {
	case ending == ".parquet" || ending == ".parq" || ending == ".pq":
		return "parquet"
	case ending == ".csv" || ending == ".tsv":
		return "csv"
	case ending == ".json" || ending == ".jsonl" || ending == ".ndjson":
		return "json"
	case ending == ".txt" && texts:
		return "text"
	case strings.HasPrefix(path.Base(name), "part-"):
		return "part"
	}
	return ""
}

// isBookkeeping reports what lies beside a table's parts, such as _SUCCESS or a run's outputs. A key may begin with _.
func isBookkeeping(e fs.DirEntry) bool {
	name := e.Name()
	return name[0] == '.' || name[0] == '_' && !strings.Contains(name, "=") || strings.HasSuffix(name, "_$folder$") ||
		slices.Contains([]string{".crc", ".md", ".py", ".safetensors", ".ckpt", ".onnx"}, path.Ext(name)) ||
		(strings.HasPrefix(name, "README") || strings.HasPrefix(name, "LICENSE")) && formatOf(name, false) == "" ||
		slices.Contains([]string{"dataset_info.json", "dataset_infos.json", "dataset_dict.json"}, name)
}

// lister lists folders, and notes the kind of each that is a table with a log.
type lister struct {
	fs.FS
	logs map[string]string
}

// list returns a folder's files and folders, with links followed, as the hub's cache needs.
func (l lister) list(dir string) (files, folders []string, err error) {
	entries, err := fs.ReadDir(l.FS, dir)
	l.logs[dir] = l.logAmong(dir, entries)
	for _, e := range slices.DeleteFunc(entries, isBookkeeping) {
		isDir := e.IsDir()
		if e.Type()&fs.ModeSymlink != 0 {
			info, err := fs.Stat(l.FS, path.Join(dir, e.Name()))
			isDir = err == nil && info.IsDir()
		}
		if isDir {
			folders = append(folders, e.Name())
		} else {
			files = append(files, e.Name())
		}
	}
	return files, folders, err
}

const deepest = 32 // folders, which ends a loop of links

// partsIn walks a folder, and those in it. Unless one is alone, it must be named for a key or a split, or "data".
func (l lister) partsIn(root string, texts bool) (names []string, err error) {
	var walk func(dir string, depth int) error
	var unnamed string // the first folder that is not
	var unfinished error
	walk = func(dir string, depth int) error {
		files, folders, err := l.list(path.Join(root, dir))
		if err != nil {
			return err
		}
		if slices.ContainsFunc(files, IsImageName) || depth > deepest {
			return ErrNoParts
		}
		here := path.Join(root, dir)
		unfinished = cmp.Or(unfinished, checkFinished(l.FS, here), checkCommitted(l.FS, here, files))
		for _, file := range files {
			names = append(names, path.Join(dir, file))
		}
		for _, folder := range folders {
			named := strings.Contains(folder, "=") || folder == "data" || splitsOf(folder) != nil
			if !named && len(folders)+len(files) > 1 {
				unnamed = cmp.Or(unnamed, path.Join(dir, folder))
			}
			if err := walk(path.Join(dir, folder), depth+1); err != nil {
				return err
			}
		}
		return nil
	}
	if err := walk("", 0); err != nil {
		return nil, err
	}
	// Parquet decides, since a table in another format beside it is often a copy.
	first := slices.IndexFunc(names, func(name string) bool { return formatOf(name, texts) == "parquet" })
	if first < 0 {
		first = slices.IndexFunc(names, func(name string) bool { return formatOf(name, texts) != "" })
	}
	if first < 0 {
		return nil, ErrNoParts
	}
	if unnamed != "" {
		return nil, fmt.Errorf("the folder %s is named for no split and no key=value; "+
			"give one folder of parts, or a pattern in which ** stands for all", message.Quote(unnamed))
	}
	for _, name := range names {
		if formatOf(name, texts) != formatOf(names[first], texts) && !strings.HasPrefix(path.Base(name), "part-") {
			return nil, fmt.Errorf("%s lies among the parts of a table, and is not named like %s; "+
				"move it, or give the parts as a pattern with *", message.Quote(name), message.Quote(names[first]))
		}
	}
	return names, cmp.Or(unfinished, checkComplete(names))
}

// match returns the files that a pattern matches, from the folder before its first wildcard.
func (l lister) match(pattern string) (root string, names []string, err error) {
	root, _ = path.Split(pattern[:strings.IndexAny(pattern, "*?[")])
	steps := strings.Split(path.Clean(pattern[len(root):]), "/")
	root = path.Clean(root)
	var walk func(dir string, steps []string, depth int) error
	walk = func(dir string, steps []string, depth int) error {
		files, folders, err := l.list(path.Join(root, dir))
		if err != nil {
			return err
		} else if depth > deepest {
			return fmt.Errorf("the pattern leads through over %d folders, as a loop of links does", deepest)
		}
		if len(steps) == 0 { // a folder that matches stands for all that it holds
			steps = []string{"**"}
		}
		step, rest := steps[0], steps[1:]
		if step == "**" {
			step, rest = "*", steps
			if len(steps) > 1 {
				files, err = nil, walk(dir, steps[1:], depth)
			}
		} else if len(rest) > 0 {
			files = nil
		}
		for i, name := range slices.Concat(files, folders) {
			matches, errPattern := path.Match(step, name)
			if err = cmp.Or(err, errPattern); err != nil || !matches {
				continue
			}
			if i < len(files) {
				names = append(names, path.Join(dir, name))
			} else {
				err = walk(path.Join(dir, name), rest, depth+1)
			}
		}
		return err
	}
	if err := walk("", steps, 0); err != nil {
		return "", nil, err
	}
	if len(names) == 0 {
		return "", nil, fmt.Errorf("no file matches the pattern: %w", fs.ErrNotExist)
	}
	slices.Sort(names)
	return root, slices.Compact(names), nil
}

// keysOf reads the folders of a part's name. Writers escape with % what a path cannot hold.
func keysOf(name string) (keys []Key) {
	unescape := func(text string) string {
		if plain, err := url.PathUnescape(text); err == nil {
			return plain
		}
		return text
	}
	for folder := range strings.SplitSeq(path.Dir(name), "/") {
		if key, value, ok := strings.Cut(folder, "="); ok {
			if value == "__HIVE_DEFAULT_PARTITION__" {
				value = ""
			}
			keys = append(keys, Key{unescape(key), unescape(value)})
		}
	}
	return keys
}

// splitWords are those that Hugging Face knows. One begins a name or follows a mark, and a number may follow it.
var splitWords = map[string]string{
	"train": "train", "training": "train",
	"validation": "validation", "valid": "validation", "val": "validation", "dev": "validation",
	"test": "test", "testing": "test", "eval": "test", "evaluation": "test",
}

// splitsOf returns "train", "validation" or "test" for each word of a name that tells one.
func splitsOf(name string) (splits []string) {
	for step := range strings.SplitSeq(strings.ToLower(name), "/") {
		if strings.Contains(step, "=") {
			continue
		}
		for word := range strings.FieldsFuncSeq(step, func(r rune) bool { return strings.ContainsRune("-._ ", r) }) {
			if split := splitWords[word[:strings.IndexAny(word+"0", "0123456789")]]; split != "" {
				splits = append(splits, split)
			}
		}
	}
	return splits
}

// splitOfEach returns each part's first such word, or "". Those that all parts begin with tell
// nothing, as in blood_test_train and blood_test_dev.
func splitOfEach(parts []Entry) []string {
	words, splits := make([][]string, len(parts)), make([]string, len(parts))
	for i, part := range parts {
		words[i] = append(splitsOf(part.Name), "")
	}
	for at := 0; len(parts) > 0; at++ {
		for i := range parts {
			splits[i] = words[i][at]
		}
		if splits[0] == "" || slices.ContainsFunc(splits, func(split string) bool { return split != splits[0] }) {
			break
		}
	}
	return splits
}

// Splits is the files of a data set, by what they are for.
type Splits struct {
	Train, Validation, Test []Entry
	// Notes tells the user what the names were taken to mean.
	Notes []string
}

// Add takes the parts of a folder or a pattern, whose names get a prefix. If those tell no split from
// another, all are for training.
func (s *Splits) Add(prefix string, parts []Entry) {
	by := map[string][]Entry{}
	var all []Entry
	for i, split := range splitOfEach(parts) {
		part := parts[i]
		part.Name = path.Join(prefix, part.Name)
		by[split], all = append(by[split], part), append(all, part)
	}
	train, validation, test := by["train"], by["validation"], by["test"]
	if len(by) == 1 || validation == nil && test == nil {
		s.Train = append(s.Train, all...)
		return
	}
	if train == nil {
		train = by[""]
		s.Notes = append(s.Notes, "not trained on, being named for validation or testing: "+
			namesOf(slices.Concat(validation, test)))
	} else if others := by[""]; others != nil {
		s.Notes = append(s.Notes, "left out what is named for no split: "+namesOf(others))
	}
	s.Train = append(s.Train, train...)
	s.Validation, s.Test = append(s.Validation, validation...), append(s.Test, test...)
}

// Claim notes the paths of some files, and refuses one that is there already, since its rows might be both
// trained and tested on.
func Claim(taken map[string]bool, files []Entry) error {
	for _, file := range files {
		key, err := filepath.Abs(file.Path)
		if err != nil || file.Path == "" {
			continue
		}
		if taken[key] {
			return InFile(file.Path, errors.New("it is given twice; give each file or folder once"))
		}
		taken[key] = true
	}
	return nil
}

// Scored returns the parts that a model is tested on, and those that validate it. If the data has just one of
// these splits, and the run no other test rows, that is the test split.
func (s *Splits) Scored(hasOtherTest bool) (validation, test []Entry) {
	switch {
	case hasOtherTest:
		return s.Validation, nil
	case s.Test == nil:
		return nil, s.Validation
	}
	return s.Validation, s.Test
}

func namesOf(parts []Entry) string {
	var names []string
	for _, part := range parts {
		names = append(names, part.Name)
	}
	return message.QuoteList(names)
}
