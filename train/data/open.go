package data

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/pdev/pdev/internal/data/tabular"
	"github.com/pdev/pdev/internal/format/source"
	"github.com/pdev/pdev/internal/format/spill"
	"github.com/pdev/pdev/internal/message"
)

// Bundle is what a file holds. A row has an input and, except for Predicting, a
// target. A bundle needs no closing.
type Bundle struct {
	Train, Test Dataset // either may be nil: see Purpose
	// Validation is nil unless a folder has both a validation and a test split.
	Validation Dataset
	// Files names each row's image, when a folder is opened for Predicting.
	Files []string
	// Encoding has the kind of target, the input's shape and the classes.
	Encoding *Encoding
	// Parts lists the files of a table's training and validation rows, if it has several or is a folder,
	// or is too large for [Fingerprint] to cover.
	Parts []Part
	// Streamed is set if a table's rows did not fit in memory, and are in a temporary file.
	Streamed bool
	// AllRows is set if Test is all of the file, because it has no test split.
	AllRows bool
	// InOrder is set if the test rows are the latest ones; see [Bundle.Split].
	InOrder bool
	// Untrained is nil unless the model of [Options.Encoding] has been trained on rows of Train.
	// Then it tells those on which the model surely has not.
	Untrained func(row int) bool
	// Imputed counts a table's missing cells, Dropped its rows with no label,
	// and Unseen its cells with a text that no training row has.
	Imputed, Dropped, Unseen int
	// Notes tells the user, a line each, what else was skipped or assumed. They
	// hold no control characters.
	Notes []string
	// Columns tells the user, in lines like those, what [Options.Features] made of each column.
	Columns []string
}

func (b *Bundle) note(format string, args ...any) {
	b.Notes = append(b.Notes, fmt.Sprintf(format, args...))
}

// ErrNoEncoding matches a table or a text that is to be scored or predicted without an [Encoding].
var ErrNoEncoding = errors.New("scoring and predicting a table or a text need the model's encoding")

// Open reads a file or a folder of fsys, or the parts of a table that match a pattern. Its content decides the format.
func Open(fsys fs.FS, name string, opts Options) (*Bundle, error) {
	if fsys == nil {
		return nil, errors.New("data: the file system is nil")
	}
	return open(fsys, name, opts, source.ProcessBudget())
}

// OpenPath is [Open] for a path of the operating system.
func OpenPath(path string, opts Options) (*Bundle, error) { return Open(source.Host{}, path, opts) }

func open(fsys fs.FS, name string, opts Options, budget *source.Budget) (*Bundle, error) {
	return opener{fsys: fsys, budget: budget, read: readInputs}.open(name, opts)
}

// opener does what all kinds of data have in common.
type opener struct {
	fsys   fs.FS
	budget *source.Budget
	taken  map[string]bool // the paths of the tables' files that have been read
	// read makes a bundle of the inputs, with options that are settled, and whose Test is no path.
	read func(o opener, inputs []*input, opts Options) (*Bundle, error)
}

func (o opener) open(name string, opts Options) (*Bundle, error) {
	if err := opts.settle(); err != nil {
		return nil, source.InFile(name, err)
	}
	o.taken = map[string]bool{}
	paths, test := append([]string{name}, opts.More...), opts.testPath()
	if err := o.checkDistinct(append(paths, test)); err != nil {
		return nil, err
	}
	if test != "" {
		opts.Test = TestNone
	}
	b, err := o.openPaths(paths, opts)
	if err != nil || test == "" {
		return b, err
	}
	scored, err := o.openPaths([]string{test}, opts.toScore(b.Encoding))
	if err != nil {
		return nil, err
	}
	b.Test = b.absorb(scored, message.Printable(test)+": ")
	setOrigin(b.Test, origin{encoding: b.Encoding, training: true})
	return b, nil
}

// toScore returns the options for rows that a run is scored on.
func (o *Options) toScore(e *Encoding) Options {
	return Options{
		Purpose: Scoring, Encoding: e, Task: e.Task, Test: TestNone,
		Decimal: o.Decimal, DateOrder: o.DateOrder, Parquet: o.Parquet, charset: o.charset,
		StreamAbove: o.StreamAbove, Context: o.Context, Cluster: o.Cluster,
	}
}

// absorb takes in what there is to say of such rows, and returns them.
func (b *Bundle) absorb(scored *Bundle, prefix string) Dataset {
	b.Imputed, b.Dropped, b.Unseen = b.Imputed+scored.Imputed, b.Dropped+scored.Dropped, b.Unseen+scored.Unseen
	for _, note := range scored.Notes {
		b.note("%s%s", prefix, note)
	}
	return scored.Test
}

// checkDistinct refuses data that is given twice, since its rows would be both trained and tested on.
func (o opener) checkDistinct(paths []string) error {
	var seen []fs.FileInfo
	for i, name := range paths {
		info, _ := fs.Stat(o.fsys, name) // opening reports what is not there
		for j, other := range seen {
			if name != "" && (path.Clean(name) == path.Clean(paths[j]) || os.SameFile(info, other)) {
				return source.InFile(paths[i], errors.New("it is given twice; give each file or folder once"))
			}
		}
		seen = append(seen, info)
	}
	return nil
}

func (o opener) openPaths(paths []string, opts Options) (b *Bundle, err error) {
	if len(paths) == 1 {
		defer func() { err = source.InFile(paths[0], err) }()
	}
	inputs := make([]*input, len(paths))
	for i, name := range paths {
		in := &input{path: name}
		if _, onHost := o.fsys.(source.Host); onHost {
			in.path = filepath.ToSlash(name)
		}
		if len(paths) > 1 {
			in.name = name
		}
		defer in.close()
		if err := in.look(o.fsys, o.budget); err != nil {
			return nil, source.InFile(in.name, err)
		}
		inputs[i] = in
	}
	if b, err = o.read(o, inputs, opts); err != nil {
		return nil, err
	}
	return b, b.normalize(&opts)
}

// readInputs reads data in any of the formats.
func readInputs(o opener, inputs []*input, opts Options) (*Bundle, error) {
	first := inputs[0]
	for _, in := range inputs {
		if err := in.classify(o.fsys, opts, o.budget); err != nil {
			return nil, source.InFile(in.name, err)
		}
		if in.kind != first.kind {
			return nil, fmt.Errorf("%s holds %s, and %s holds %s; give data of one kind",
				message.Quote(first.name), first.kind, message.Quote(in.name), in.kind)
		}
	}
	if first.kind == holdsImages {
		return openImages(o, inputs, opts)
	}
	if err := opts.refuseFolderOptions(); err != nil {
		return nil, err
	}
	if first.kind == holdsArrays {
		return openArrays(inputs, opts, o.budget)
	}
	if opts.Purpose != Training && opts.Encoding == nil {
		return nil, ErrNoEncoding
	}
	var splits source.Splits
	for _, in := range inputs {
		if in.parted {
			splits.Add(in.name, in.entries)
		} else {
			splits.Train = append(splits.Train, in.files()...)
		}
	}
	b, err := o.readSplits(splits, opts)
	if err == nil {
		b.Notes = append(splits.Notes, b.Notes...)
	}
	return b, err
}

// readSplits reads the files of a table or a text, some of which may be named for validating or testing.
func (o opener) readSplits(splits source.Splits, opts Options) (*Bundle, error) {
	validation, test := splits.Scored(opts.Test != "" && (opts.Purpose == Training || opts.Test != TestNone))
	if test != nil {
		opts.Test = TestNone
	}
	if test != nil && opts.Purpose != Training {
		b, err := o.readFiles(test, opts)
		if err == nil {
			b.AllRows = false
			b.note("the rows are those of the test split, from %s on", message.Quote(test[0].Name))
		}
		return b, err
	}
	b, err := o.readFiles(splits.Train, opts)
	if err != nil || opts.Purpose != Training {
		return b, err
	}
	for i, split := range []*Dataset{&b.Validation, &b.Test} {
		if files := [...][]source.Entry{validation, test}[i]; files != nil {
			scored, err := o.readFiles(files, opts.toScore(b.Encoding))
			if err != nil {
				return nil, err
			}
			if *split = b.absorb(scored, ""); split == &b.Validation {
				b.Parts = append(b.Parts, scored.Parts...)
			}
		}
	}
	return b, nil
}

func (o opener) readFiles(files []source.Entry, opts Options) (_ *Bundle, err error) {
	if len(files) == 0 {
		return nil, source.ErrNoTraining
	}
	if err := source.Claim(o.taken, files); err != nil {
		return nil, err
	}
	if opts.Task == NextToken {
		return openText(files, opts)
	}
	if len(files) == 1 {
		opts.Cluster = nil
	}
	opts.Cluster, err = source.Readers(opts.Cluster, files, opts.StreamAbove, opts.Purpose, opts.Encoding == nil,
		opts.Task, opts.Test, opts.Seed, opts.Charset, opts.Decimal, opts.DateOrder, opts.Features,
		opts.Label, opts.Ignore, opts.Categorical, opts.Numeric, opts.Dates, opts.Text)
	if err != nil {
		return nil, err
	}
	b, err := openTable(func(t tabular.Options, budget *source.Budget, store *spill.Store) (*tabular.Sheet, error) {
		return tabular.Read(files, t, budget, store)
	}, opts, o.budget)
	if err == nil && b.Parts == nil && b.Train != nil && isSampled(b.Train) {
		b.Parts = []Part{{Name: path.Base(files[0].Path), Checksum: b.Encoding.Holdout.Fingerprint}}
	}
	return b, err
}
