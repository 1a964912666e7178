package source

import (
	"archive/zip"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"path"
	"strings"
)

// Entry is a file of a folder or an archive.
type Entry struct {
	Name string // with slashes, from the folder or the archive's root
	Open func() (*File, error)
	Path string // if it has one of its own
	Keys []Key  // of a table's part
	Size int64  // on disk, if it has a Path
}

// Host is the operating system's files. It takes any path, where os.DirFS takes only those below its root.
type Host struct{}

// Open implements fs.FS.
func (Host) Open(name string) (fs.File, error) { return os.Open(name) }

// Stat implements fs.StatFS.
func (Host) Stat(name string) (fs.FileInfo, error) { return os.Stat(name) }

// hidden reports what systems leave in folders and archives unasked.
func hidden(name string) bool {
	return strings.HasPrefix(path.Base(name), ".") || strings.HasPrefix(name, "__MACOSX/")
}

// Folder lists the files of a folder of fsys.
func Folder(fsys fs.FS, dir string, budget *Budget) ([]Entry, error) {
	listed, err := fs.ReadDir(fsys, dir)
	var entries []Entry
	for _, e := range listed {
		if !e.IsDir() && !hidden(e.Name()) {
			entries = append(entries, Entry{Name: e.Name(), Open: func() (*File, error) {
				return Open(fsys, path.Join(dir, e.Name()), budget)
			}})
		}
	}
	return entries, err
}

// IsArchive reports whether a file that begins with head is a zip archive.
func IsArchive(head []byte) bool {
	return bytes.HasPrefix(head, []byte("PK\x03\x04")) || bytes.HasPrefix(head, []byte("PK\x05\x06"))
}

// Archive lists the members of a zip archive, which can be opened until f is closed.
func (f *File) Archive() ([]Entry, error) {
	whole, size := f.region, f.size
	var r io.ReaderAt
	if whole != nil && whole.start == 0 {
		r = whole.r
	} else {
		data, err := f.Load(2)
		if err != nil {
			return nil, err
		}
		r, size, whole = bytes.NewReader(data), int64(len(data)), nil
	}
	archive, err := zip.NewReader(r, size)
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) { // names are never used as paths
		return nil, errors.New("the zip archive is truncated or damaged; copy or download it again")
	}
	var entries []Entry
	for _, member := range archive.File {
		if !strings.HasSuffix(member.Name, "/") && !hidden(member.Name) {
			entries = append(entries, Entry{Name: member.Name, Open: func() (*File, error) {
				return openMember(member, whole, size, f.budget)
			}})
		}
	}
	return entries, nil
}

func openMember(member *zip.File, whole *region, archiveSize int64, budget *Budget) (*File, error) {
	if member.Flags&1 != 0 {
		return nil, errors.New("the file is encrypted; unpack the archive first")
	}
	start, err := member.DataOffset()
	if err != nil {
		return nil, Explain(err)
	}
	packed, size := member.CompressedSize64, member.UncompressedSize64
	stored := member.Method == zip.Store
	if start < 0 || start > archiveSize || packed > uint64(archiveSize-start) || size > math.MaxInt64/2 ||
		stored && size != packed || member.Method == zip.Deflate && size/maxInflation > packed {
		return nil, errors.New("the archive is damaged: it declares a size that it cannot hold")
	}
	r, err := member.Open()
	if errors.Is(err, zip.ErrAlgorithm) {
		return nil, errors.New("the file is neither stored nor deflated; unpack the archive first")
	} else if err != nil {
		return nil, Explain(err)
	}
	f := &File{size: int64(size), capacity: int64(size), budget: budget, closer: r}
	if stored && whole != nil {
		f.region = &region{r: whole.r, start: start, checksum: &member.CRC32, owner: whole.owner}
	}
	return f.begin(r)
}
