package data

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pdev/pdev/internal/data/tabular"
	"github.com/pdev/pdev/internal/format/idx"
	"github.com/pdev/pdev/internal/format/npy"
	"github.com/pdev/pdev/internal/format/picture"
	"github.com/pdev/pdev/internal/format/source"
)

// Purpose is what a file is opened for.
type Purpose int

// The purposes. The last two need an [Encoding], and fill only [Bundle.Test].
const (
	// Training gives the training split and, if there is one, the test split.
	Training Purpose = iota
	// Scoring gives the test split, or else all rows. A table has a test split
	// only if it is the one that was trained on.
	Scoring
	// Predicting gives rows with no target, and needs none in the file: every
	// row of a table, in order, every image in and below a folder, and
	// otherwise the rows that Scoring gives.
	Predicting
)

// Options says how to read a file. The zero value suits most.
type Options struct {
	Purpose Purpose
	// Encoding, if set, is applied in place of one fitted to the file, and
	// settles Task, the columns and the classes.
	Encoding *Encoding
	// Task overrides what the targets suggest: whole numbers and text are
	// classes, and other numbers a regression target.
	Task Task
	// Tokens reads the file for a language model: any text, or arrays of
	// tokens. It is the same as setting Task to NextToken.
	Tokens bool

	// ImageSize is the side in pixels to which a folder's images are resized for
	// training. By default, images of one size up to 128 keep it, and others get 64.
	ImageSize int

	// The rest is for tables.

	// Label names the target's column, in any letter case. The default is the last.
	Label string
	// Seed chooses the fifth of the rows that is the test split, also of
	// a folder of images that has none.
	Seed uint64
	// Ignore names columns to leave out.
	Ignore []string
	// Categorical names columns to read as text, whatever they hold.
	Categorical []string
	// Decimal is the decimal mark, "." or ",", for a file that leaves it in doubt.
	Decimal string
	// Parquet reads Parquet files, which are refused without it. Set it to parquet.Read.
	Parquet TableReader

	// Features encodes each column by what it holds, as the pdev command does: a missing
	// value is information, dates become calendar features, sentences and codes of many
	// values become ids (see [Encoding.Lookups]), identifiers are left out, and a label of
	// many whole numbers is an amount. Without it a number makes one input, and a text
	// one for each of its values.
	Features bool
	// Numeric, Dates and Text name columns to read as numbers, dates or words, whatever
	// Features would make of them.
	Numeric, Dates, Text []string
	// DateOrder is "dmy" or "mdy", for dates such as 01/02/2024 that leave it in doubt.
	DateOrder string
}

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
	// Imputed counts a table's missing cells, Dropped its rows with no label,
	// and Unseen its cells with a text that no training row has.
	Imputed, Dropped, Unseen int
	// Notes tells the user, a line each, what else was skipped or assumed. They
	// hold no control characters.
	Notes []string
	// Columns tells the user, in lines like those, what [Options.Features] made of each column.
	Columns []string
}

func (b *Bundle) note(message string, args ...any) {
	b.Notes = append(b.Notes, fmt.Sprintf(message, args...))
}

// Open reads a file or a folder of fsys. Its content decides the format.
func Open(fsys fs.FS, name string, opts Options) (*Bundle, error) {
	if fsys == nil {
		return nil, errors.New("data: the file system is nil")
	}
	b, err := open(fsys, name, opts, source.ProcessBudget())
	return b, source.InFile(name, err)
}

// OpenPath is [Open] for a path of the operating system.
func OpenPath(path string, opts Options) (*Bundle, error) {
	return Open(hostFS{}, filepath.ToSlash(path), opts)
}

// hostFS takes any path, where os.DirFS takes only those below its root.
type hostFS struct{}

func (hostFS) Open(name string) (fs.File, error)     { return os.Open(name) }
func (hostFS) Stat(name string) (fs.FileInfo, error) { return os.Stat(name) }

// settle checks the options, and leaves the kind of target, if it is known, in Task alone.
func (o *Options) settle() error {
	switch {
	case o.Task != "" && o.Task != Classification && o.Task != Regression && o.Task != NextToken:
		return fmt.Errorf("unknown task %q; use classification or regression", o.Task)
	case o.Tokens && o.Task != "" && o.Task != NextToken:
		return fmt.Errorf("a language model predicts tokens, and cannot do %s", o.Task)
	case o.Decimal != "" && o.Decimal != "." && o.Decimal != ",":
		return fmt.Errorf(`the decimal mark is "." or ",", not %q`, o.Decimal)
	case !tabular.ValidDateOrder(o.DateOrder):
		return fmt.Errorf(`the date order is "dmy" or "mdy", not %q`, o.DateOrder)
	case !o.Features && o.Encoding == nil && (len(o.Numeric)+len(o.Dates)+len(o.Text) > 0 || o.DateOrder != ""):
		return errors.New("the numeric, dates, text and date order options are only for columns that are encoded as features; leave them out")
	case o.ImageSize < 0 || o.ImageSize > maxImageSize:
		return fmt.Errorf("the image size must be from 1 to %d, not %d", maxImageSize, o.ImageSize)
	case o.ImageSize > 0 && o.Purpose != Training:
		return errors.New("the model settles the image size; leave it out")
	case o.Purpose < Training || o.Purpose > Predicting:
		return fmt.Errorf("unknown purpose %d", o.Purpose)
	case o.Purpose != Training && o.Encoding == nil:
		return errors.New("scoring and predicting need the model's encoding")
	case o.Tokens:
		o.Task = NextToken
	}
	if o.Encoding == nil {
		return nil
	}
	if err := o.Encoding.Validate(); err != nil {
		return err
	}
	if o.Task != "" && o.Task != o.Encoding.Task {
		return fmt.Errorf("the model was trained for %s, not %s", o.Encoding.Task, o.Task)
	}
	o.Task = o.Encoding.Task
	return nil
}

// refuseTableOptions reports options that would be silently ignored.
func (o *Options) refuseTableOptions(kind string) error {
	if o.Label != "" || len(o.Ignore)+len(o.Categorical)+len(o.Numeric)+len(o.Dates)+len(o.Text) > 0 {
		return fmt.Errorf("it holds %s, not a table, so it has no columns to name; leave out the label and other columns", kind)
	}
	return nil
}

func open(fsys fs.FS, name string, opts Options, budget *source.Budget) (*Bundle, error) {
	if err := opts.settle(); err != nil {
		return nil, err
	}
	info, err := fs.Stat(fsys, name)
	if err != nil {
		return nil, err
	}
	if info.IsDir() {
		return openFolder(fsys, name, opts, budget)
	}
	f, err := source.Open(fsys, name, budget)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if picture.Is(f.Peek(picture.SignatureSize)) {
		return openImage(f, opts)
	}
	if opts.ImageSize > 0 {
		return nil, errNoImages
	}
	if !source.IsArchive(f.Peek(4)) {
		return openFile(f, opts, budget)
	}
	entries, err := f.Archive()
	if err != nil {
		return nil, err
	}
	for _, e := range entries {
		if strings.HasPrefix(e.Name, "xl/workbook.") || e.Name == "META-INF/manifest.xml" {
			return nil, errors.New("it is a spreadsheet's workbook; save the sheet as CSV")
		}
	}
	isImage := func(e source.Entry) bool { return picture.IsName(e.Name) }
	if slices.ContainsFunc(entries, isImage) && !hasArrays(entries) {
		return nil, errors.New("it is an archive of images; unpack it, and give the folder")
	}
	if len(entries) != 1 || roleOf(entries[0].Name) >= 0 {
		return openArrays(entries, opts, budget)
	}
	only, err := entries[0].Open()
	if err != nil {
		return nil, source.InFile(entries[0].Name, err)
	}
	defer only.Close()
	b, err := openFile(only, opts, budget)
	return b, source.InFile(entries[0].Name, err)
}

var errNoImages = errors.New("it is not a folder of images, so leave out the image size")

func hasArrays(entries []source.Entry) bool {
	return slices.ContainsFunc(entries, func(e source.Entry) bool { return roleOf(e.Name) >= 0 })
}

// openFolder reads the arrays in a folder, or else the images below it.
func openFolder(fsys fs.FS, name string, opts Options, budget *source.Budget) (*Bundle, error) {
	entries, err := source.Folder(fsys, name, budget)
	if err != nil {
		return nil, err
	}
	if !hasArrays(entries) {
		if b, err := openImageFolder(fsys, name, opts, budget); b != nil || err != nil {
			return b, err
		}
	}
	if opts.ImageSize > 0 {
		return nil, errNoImages
	}
	return openArrays(entries, opts, budget)
}

// openFile reads a file that is neither a folder nor an archive.
func openFile(f *source.File, opts Options, budget *source.Budget) (*Bundle, error) {
	head := f.Peek(4 << 10)
	if npy.Is(head) || idx.Is(head) {
		if opts.Purpose == Predicting {
			return openArrays([]source.Entry{{Name: "x_test", Open: func() (*source.File, error) { return f, nil }}}, opts, budget)
		}
		if _, err := readHeader(f); err != nil {
			return nil, err
		}
		return nil, errors.New("it is one array, with no targets; give a folder or an .npz that holds x_train and y_train, or the folder of the IDX files")
	}
	if tabular.IsParquet(head) && opts.Parquet != nil && opts.Task != NextToken {
		return openTable(f, opts, budget)
	}
	if kind := foreignFormat(head); kind != "" {
		return nil, errors.New("it is " + kind)
	}
	if opts.Task == NextToken {
		return openText(f, opts)
	}
	return openTable(f, opts, budget)
}

// foreignFormat names a format that is often given by mistake, and the way out.
func foreignFormat(head []byte) string {
	for _, known := range [...][2]string{
		{"\xfd7zXZ\x00", "compressed with xz; unpack it, or use gzip"},
		{"\x28\xb5\x2f\xfd", "compressed with zstd; unpack it, or use gzip"},
		{"BZh91AY", "compressed with bzip2; unpack it, or use gzip"},
		{"\xd0\xcf\x11\xe0", "a spreadsheet's workbook; save the sheet as CSV"},
		{"PAR1\x15", "a Parquet file, which is read only as a table, and with the Parquet option; or save it as CSV"},
		{"\x89HDF", "an HDF5 file; save its arrays as .npz"},
		{"\x80\x02", "a Python pickle, which is refused; save its arrays as .npz"},
		{"\x80\x03", "a Python pickle, which is refused; save its arrays as .npz"},
		{"\x80\x04", "a Python pickle, which is refused; save its arrays as .npz"},
		{"\x80\x05", "a Python pickle, which is refused; save its arrays as .npz"},
		{"version https://git-lfs", "a Git LFS pointer, not the data; run git lfs pull"},
	} {
		if strings.HasPrefix(string(head), known[0]) {
			return known[1]
		}
	}
	if len(head) > 262 && string(head[257:262]) == "ustar" && head[256] == 0 {
		return "a tar archive; unpack it"
	}
	return ""
}
