package data

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/pdev/pdev/internal/format/source"
	"github.com/pdev/pdev/internal/message"
)

// Bundle is what a file holds. A row has an input and, except for Predicting, a
// target. A bundle needs no closing.
type Bundle struct {
	Train, Test Dataset // either may be nil: see Purpose
	// Validation is nil unless a folder of images has both a val and a test split.
	Validation Dataset
	// Files names each row's image, when a folder is opened for Predicting.
	Files []string
	// Encoding has the kind of target, the input's shape and the classes.
	Encoding *Encoding
	// AllRows is set if Test is all of the file, because it has no test split.
	AllRows bool
	// InOrder is set if the test rows are the latest ones; see [Bundle.Split].
	InOrder bool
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

// Open reads a file or a folder of fsys. Its content decides the format.
func Open(fsys fs.FS, name string, opts Options) (*Bundle, error) {
	if fsys == nil {
		return nil, errors.New("data: the file system is nil")
	}
	return open(fsys, name, opts, source.ProcessBudget())
}

// OpenPath is [Open] for a path of the operating system.
func OpenPath(path string, opts Options) (*Bundle, error) { return Open(hostFS{}, path, opts) }

// hostFS takes any path, where os.DirFS takes only those below its root.
type hostFS struct{}

func (hostFS) Open(name string) (fs.File, error) { return os.Open(name) }

func (hostFS) Stat(name string) (fs.FileInfo, error) { return os.Stat(name) }

func open(fsys fs.FS, name string, opts Options, budget *source.Budget) (*Bundle, error) {
	return opener{fsys, budget, readInputs}.open(name, opts)
}

// opener does what all kinds of data have in common.
type opener struct {
	fsys   fs.FS
	budget *source.Budget
	// read makes a bundle of the inputs, with options that are settled, and whose Test is no path.
	read func(o opener, inputs []*input, opts Options) (*Bundle, error)
}

func (o opener) open(name string, opts Options) (*Bundle, error) {
	if err := opts.settle(); err != nil {
		return nil, source.InFile(name, err)
	}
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
	scored, err := o.openPaths([]string{test}, Options{
		Purpose: Scoring, Encoding: b.Encoding, Task: b.Encoding.Task, Test: TestNone,
		Decimal: opts.Decimal, DateOrder: opts.DateOrder, Parquet: opts.Parquet, charset: opts.charset,
	})
	if err != nil {
		return nil, err
	}
	b.Test = scored.Test
	setOrigin(b.Test, origin{b.Encoding, true})
	b.Imputed, b.Dropped, b.Unseen = b.Imputed+scored.Imputed, b.Dropped+scored.Dropped, b.Unseen+scored.Unseen
	for _, note := range scored.Notes {
		b.note("%s: %s", message.Printable(test), note)
	}
	return b, nil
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
		if _, onHost := o.fsys.(hostFS); onHost {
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
		if err := in.classify(o.fsys, opts); err != nil {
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
	var files []source.Entry
	for _, in := range inputs {
		files = append(files, in.files()...)
	}
	if opts.Task == NextToken {
		return openText(files, opts)
	}
	return openTable(files, opts, o.budget)
}
