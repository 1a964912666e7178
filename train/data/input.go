package data

import (
	"cmp"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"github.com/pdev/pdev/internal/format/idx"
	"github.com/pdev/pdev/internal/format/npy"
	"github.com/pdev/pdev/internal/format/picture"
	"github.com/pdev/pdev/internal/format/source"
)

// input is one of the files or folders that make up a data set.
type input struct {
	path    string
	name    string         // for errors; it is empty if this is the only input, which the caller names
	file    *source.File   // nil for a folder
	entries []source.Entry // of a folder or an archive
	size    int64          // of a file
	kind    string
	parted  bool // the entries are the parts of a table
}

// The kinds of input.
const (
	holdsArrays = "arrays"
	holdsImages = "images"
	holdsText   = "a table or a text"
)

// look opens a file, or lists a folder or an archive.
func (in *input) look(fsys fs.FS, budget *source.Budget) error {
	if source.IsPattern(fsys, in.path) {
		return nil
	}
	info, err := fs.Stat(fsys, in.path)
	if err != nil {
		return err
	}
	if info.IsDir() {
		in.entries, err = source.Folder(fsys, in.path, budget)
		return err
	}
	in.size = info.Size()
	if in.file, err = source.Open(fsys, in.path, budget); err != nil {
		return err
	}
	if source.IsArchive(in.file.Peek(4)) {
		in.entries, err = in.file.Archive()
		in.kind = holdsArrays
	}
	return err
}

func (in *input) close() {
	if in.file != nil {
		in.file.Close()
	}
}

// classify settles the kind, and leaves the arrays, or the files of the table or text, in entries.
func (in *input) classify(fsys fs.FS, opts Options, budget *source.Budget) error {
	switch {
	case slices.ContainsFunc(in.entries, func(e source.Entry) bool { return roleOf(e.Name) >= 0 }):
		in.kind = holdsArrays
		return nil
	case in.file == nil:
		return in.classifyFolder(fsys, opts, budget)
	case in.kind != holdsArrays:
		return in.classifyFile("", in.file, opts)
	}
	for _, e := range in.entries {
		if strings.HasPrefix(e.Name, "xl/workbook.") || e.Name == "META-INF/manifest.xml" {
			return errors.New("it is a spreadsheet's workbook; save the sheet as CSV")
		}
	}
	if slices.ContainsFunc(in.entries, func(e source.Entry) bool { return source.IsImageName(e.Name) }) {
		return errors.New("it is an archive of images; unpack it, and give the folder")
	}
	if len(in.entries) != 1 {
		return nil
	}
	member := in.entries[0].Name
	only, err := in.entries[0].Open()
	if err == nil {
		err = in.classifyFile(member, only, opts)
	}
	return source.InFile(member, err)
}

// classifyFile is classify for a lone file, which may be the member of an archive.
func (in *input) classifyFile(member string, f *source.File, opts Options) error {
	head := f.Peek(4 << 10)
	open := func() (*source.File, error) { return f, nil }
	in.kind, in.entries = holdsText, []source.Entry{{Name: member, Path: in.path, Open: open, Size: in.size}}
	switch {
	case picture.Is(head):
		in.kind = holdsImages
	case npy.Is(head) || idx.Is(head):
		in.kind, in.entries[0].Name = holdsArrays, npyNames[testInputs]
		if opts.Purpose != Predicting {
			_, err := readHeader(f)
			return cmp.Or(err, errors.New("it is one array, with no targets; "+
				"give a folder or an .npz that holds x_train and y_train, or the folder of the IDX files"))
		}
	case foreignFormat(head) != "":
		return errors.New("it is " + foreignFormat(head))
	}
	return nil
}

// classifyFolder tells the parts of a table, in a folder or by a pattern, from images.
func (in *input) classifyFolder(fsys fs.FS, opts Options, budget *source.Budget) error {
	parts, err := source.Parts(fsys, in.path, opts.Task == NextToken, budget)
	if errors.Is(err, source.ErrNoParts) {
		in.kind = holdsImages
		return nil
	}
	in.kind, in.entries, in.parted = holdsText, parts, true
	return err
}

// files returns the entries, with the names that errors give them.
func (in *input) files() []source.Entry {
	files := slices.Clone(in.entries)
	for i := range files {
		files[i].Name = in.nameOf(files[i].Name)
	}
	return files
}

func (in *input) nameOf(entry string) string {
	if in.name == "" || entry == "" {
		return in.name + entry
	}
	return in.name + "/" + entry
}

// foreignFormat names a format that is often given by mistake, and the way out.
func foreignFormat(head []byte) string {
	for _, known := range [...][2]string{
		{"\xfd7zXZ\x00", "compressed with xz; unpack it, or use gzip"},
		{"\xd0\xcf\x11\xe0", "a spreadsheet's workbook; save the sheet as CSV"},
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
