package images

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/pdev/pdev/internal/format/picture"
	"github.com/pdev/pdev/internal/format/source"
	"github.com/pdev/pdev/internal/message"
)

// MaxClasses is the most subfolders that a split may have.
const MaxClasses = 100_000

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
	FS     fs.FS
	Top    string
	Budget *source.Budget

	others     int // files that are no images, and not a system's clutter
	firstOther string
	empty      []string // folders with no image
}

// isClutter reports what systems and tools leave in folders unasked.
func isClutter(name string) bool {
	return strings.HasPrefix(name, ".") || slices.Contains([]string{"thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r", "__macosx", "@eadir"}, strings.ToLower(name))
}

// List returns a folder that lies so many levels below the top.
func (s *Search) List(dir string, depth int) (*Folder, error) {
	if depth > maxDepth {
		return nil, fmt.Errorf("%s is more than %d folders deep; remove the link that leads back up", message.Quote(dir), maxDepth)
	}
	entries, err := fs.ReadDir(s.FS, path.Join(s.Top, dir))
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
			info, err := fs.Stat(s.FS, path.Join(s.Top, name))
			if err != nil {
				return nil, source.InFile(name, errors.New("the link leads nowhere; repair or remove it"))
			}
			mode = info.Mode()
		}
		switch {
		case mode.IsDir():
			sub, err := s.List(name, depth+1)
			if err != nil {
				return nil, err
			}
			if len(sub.Images)+len(sub.Folders) > 0 {
				f.Folders = append(f.Folders, sub)
			} else {
				s.empty = append(s.empty, name)
			}
		case mode.IsRegular() && (picture.IsName(name) || s.looksLikeImage(name)):
			const bookkeeping = 96 // its entries in the lists, its class and its header
			if err := s.Budget.Take(1, int64(len(name))+bookkeeping); err != nil {
				return nil, errors.New("the names of its images alone exceed the memory; use fewer")
			}
			f.Images = append(f.Images, name)
		default:
			if s.others++; s.others == 1 {
				s.firstOther = name
			}
		}
	}
	return f, nil
}

func (s *Search) looksLikeImage(name string) bool {
	file, err := s.FS.Open(path.Join(s.Top, name))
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
		note("passed over the files that are not JPEG, PNG, GIF, BMP or WebP images: %s", andMore(s.firstOther, s.others))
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

// Splits are the folders that have a subfolder for each class. Any may be nil.
type Splits struct{ Train, Validation, Test *Folder }

var (
	trainNames      = []string{"train", "training"}
	validationNames = []string{"val", "valid", "validation"}
	testNames       = []string{"test", "testing"}
)

func isSplitName(name string) bool {
	return slices.Contains(slices.Concat(trainNames, validationNames, testNames), strings.ToLower(name))
}

// FindSplits takes train/ for a split only if it holds classes, since it may be a class
// itself, among vehicles. Known are the classes of a model that is being scored.
func FindSplits(top *Folder, known map[string]int, note Note) (s Splits) {
	find := func(names []string) *Folder {
		for _, f := range top.Folders {
			if slices.Contains(names, strings.ToLower(f.name)) && len(f.Folders) > 0 {
				return f
			}
		}
		return nil
	}
	s = Splits{find(trainNames), find(validationNames), find(testNames)}
	if s.Test == nil {
		s.Test, s.Validation = s.Validation, nil
	}
	isSplit := func(f *Folder) bool {
		if f == nil {
			return false
		}
		_, isClass := known[className(f)]
		return !isClass
	}
	switch {
	case s.Train != nil && s.Test != nil:
	case isSplit(s.Train) && len(s.Train.Folders) > len(s.Train.Images):
	case known != nil && isSplit(s.Test):
	default:
		s = Splits{Train: top}
	}
	used := []*Folder{s.Train, s.Validation, s.Test}
	for _, f := range top.Folders {
		if s.Train != top && !slices.Contains(used, f) {
			note("passed over the folder %s, which is not train, val or test with a subfolder for each class", message.Quote(f.name))
		}
	}
	if s.Train != top {
		used = append(used, top)
	}
	for _, f := range used {
		if f != nil && len(f.Images) > 0 && len(f.Folders) > 0 {
			note("passed over the images that lie in no class's folder: %s", andMore(f.Images[0], len(f.Images)))
		}
	}
	return s
}

// className spells a folder's name in one way on all systems: macOS takes accents apart.
func className(f *Folder) string { return norm.NFC.String(strings.ToValidUTF8(f.name, "\uFFFD")) }

// Classes returns the sorted names of all splits' classes.
func (s Splits) Classes(note Note) ([]string, error) {
	var names []string
	for _, split := range []*Folder{s.Train, s.Validation, s.Test} {
		if split == nil {
			continue
		}
		seen := slices.Sorted(slices.Values(names))
		for _, f := range split.Folders {
			if _, ok := slices.BinarySearch(seen, className(f)); !ok && split != s.Train {
				note("%s has the class %s, of which there are no training images", message.Quote(split.name), message.Quote(f.name))
			}
			names = append(names, className(f))
		}
	}
	slices.Sort(names)
	switch names = slices.Compact(names); {
	case !slices.ContainsFunc(names, func(name string) bool { return !isSplitName(name) }):
		return nil, fmt.Errorf("the images of %s lie in no subfolder; put those of each class in a subfolder of that name", message.QuoteList(names))
	case len(names) == 1 && len(s.Train.Folders[0].Folders) > 0:
		return nil, fmt.Errorf("its only class is %s, which has subfolders; give that folder instead", message.Quote(names[0]))
	case len(names) == 1:
		return nil, fmt.Errorf("its only class is %s; give a folder with a subfolder for each of at least two", message.Quote(names[0]))
	case len(names) > MaxClasses:
		return nil, errors.New("its subfolders exceed the limit of 100,000 classes")
	}
	return names, nil
}

// Labelled returns a split's images with their classes.
func Labelled(split *Folder, classes map[string]int) (files []string, targets []int32, err error) {
	for _, f := range split.Folders {
		class, ok := classes[className(f)]
		if !ok {
			return nil, nil, fmt.Errorf("the folder %s is not one of the model's classes", message.Quote(f.name))
		}
		for files = f.All(files); len(targets) < len(files); {
			targets = append(targets, int32(class))
		}
	}
	return files, targets, nil
}
