package images

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/pdev/pdev/internal/format/picture"
	"github.com/pdev/pdev/internal/format/source"
	"github.com/pdev/pdev/internal/message"
)

// Note tells the user what was passed over or assumed.
type Note func(format string, args ...any)

// maxDepth ends a search that a symbolic link has sent round in a circle.
const maxDepth = 32

// Folder is a folder with the images that lie anywhere below it.
type Folder struct {
	name    string
	Images  []string  // those directly in it, by their path from the top folder
	Folders []*Folder // those that hold images, by name
}

// All appends the images in and below the folder.
func (f *Folder) All(images []string) []string {
	images = append(images, f.Images...)
	for _, sub := range f.Folders {
		images = sub.All(images)
	}
	return images
}

// Search lists the images below a folder.
type Search struct {
	fsys   fs.FS
	top    string // what the files' names are relative to: the folder, if there is only one
	paths  []string
	budget *source.Budget

	others     int // files that are no images, and not a system's clutter
	firstOther string
	empty      []string // folders with no image
}

// NewSearch returns a search of folders or image files.
func NewSearch(fsys fs.FS, paths []string, budget *source.Budget) *Search {
	s := &Search{fsys: fsys, paths: paths, budget: budget}
	if info, err := fs.Stat(fsys, paths[0]); len(paths) == 1 && err == nil && info.IsDir() {
		s.top, s.paths = paths[0], []string{"."}
	}
	return s
}

// List returns what lies at each of the paths. A file is a folder with that one image.
func (s *Search) List() ([]*Folder, error) {
	folders := make([]*Folder, len(s.paths))
	for i, name := range s.paths {
		info, err := fs.Stat(s.fsys, s.Path(name))
		if err == nil && info.IsDir() {
			folders[i], err = s.list(name, 0)
		} else {
			folders[i] = &Folder{Images: []string{name}}
		}
		if err != nil {
			return nil, err
		}
	}
	return folders, nil
}

// Path returns the whole path of a file that was found.
func (s *Search) Path(name string) string { return path.Join(s.top, name) }

func (s *Search) open(name string) (fs.File, error) { return s.fsys.Open(s.Path(name)) }

// withinFolder returns a file's name from the folder that it was found in.
func (s *Search) withinFolder(name string) string {
	for _, folder := range s.paths {
		if rest, ok := strings.CutPrefix(name, path.Clean(folder)+"/"); ok {
			return rest
		}
	}
	return name
}

// isClutter reports what systems and tools leave in folders unasked.
func isClutter(name string) bool {
	known := []string{"thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r", "__macosx", "@eadir"}
	return strings.HasPrefix(name, ".") || slices.Contains(known, strings.ToLower(name))
}

func (s *Search) list(dir string, depth int) (*Folder, error) {
	if depth > maxDepth {
		return nil, fmt.Errorf("%s is more than %d folders deep; remove the link that leads back up",
			message.Quote(dir), maxDepth)
	}
	entries, err := fs.ReadDir(s.fsys, s.Path(dir))
	if err != nil {
		return nil, source.InFile(dir, err)
	}
	f := &Folder{name: path.Base(dir)}
	for _, e := range entries {
		if isClutter(e.Name()) {
			continue
		}
		name, mode := path.Join(dir, e.Name()), e.Type()
		if mode&fs.ModeSymlink != 0 {
			info, err := fs.Stat(s.fsys, s.Path(name))
			if err != nil {
				return nil, source.InFile(name, errors.New("the link leads nowhere; repair or remove it"))
			}
			mode = info.Mode()
		}
		switch {
		case mode.IsDir():
			sub, err := s.list(name, depth+1)
			if err != nil {
				return nil, err
			}
			if len(sub.Images)+len(sub.Folders) > 0 {
				f.Folders = append(f.Folders, sub)
			} else {
				s.empty = append(s.empty, name)
			}
		case mode.IsRegular() && (source.IsImageName(name) || s.looksLikeImage(name)):
			const bookkeeping = 96 // its entries in the lists, its class and its header
			if err := s.budget.Take(1, int64(len(name))+bookkeeping); err != nil {
				return nil, errors.New("the names of its images alone exceed the memory; use fewer")
			}
			f.Images = append(f.Images, name)
		default:
			s.others++
			if s.others == 1 {
				s.firstOther = name
			}
		}
	}
	return f, nil
}

func (s *Search) looksLikeImage(name string) bool {
	file, err := s.open(name)
	if err != nil {
		return false // and so the note names it
	}
	defer file.Close()
	head := make([]byte, picture.SignatureSize)
	n, _ := io.ReadFull(file, head)
	return picture.Is(head[:n])
}

// Report notes what was passed over.
func (s *Search) Report(note Note) {
	if s.others > 0 {
		note("passed over the files that are no images: %s", andMore(s.firstOther, s.others))
	}
	if len(s.empty) > 0 {
		note("passed over the folders that hold no images: %s", andMore(s.empty[0], len(s.empty)))
	}
}

// andMore names the first of so many files.
func andMore(first string, count int) string {
	if count == 1 {
		return message.Printable(first)
	}
	return fmt.Sprintf("%s and %d more", message.Printable(first), count-1)
}
