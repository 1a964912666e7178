package data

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

// maxDepth ends a search that a symbolic link has sent round in a circle.
const maxDepth = 32

// imageFolder is a folder with the images that lie anywhere below it.
type imageFolder struct {
	name    string
	images  []string       // those directly in it, by their path from the top folder
	folders []*imageFolder // those that hold images, by name
}

// all appends the images in and below the folder.
func (f *imageFolder) all(images []string) []string {
	images = append(images, f.images...)
	for _, sub := range f.folders {
		images = sub.all(images)
	}
	return images
}

// imageSearch lists the images below a folder.
type imageSearch struct {
	fsys   fs.FS
	top    string
	budget *source.Budget

	others     int // files that are no images, and not a system's clutter
	firstOther string
	empty      []string // folders with no image
}

// isClutter reports what systems and tools leave in folders unasked.
func isClutter(name string) bool {
	return strings.HasPrefix(name, ".") || slices.Contains([]string{"thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r", "__macosx", "@eadir"}, strings.ToLower(name))
}

func (s *imageSearch) list(dir string, depth int) (*imageFolder, error) {
	if depth > maxDepth {
		return nil, fmt.Errorf("%s is more than %d folders deep; remove the link that leads back up", message.Quote(dir), maxDepth)
	}
	entries, err := fs.ReadDir(s.fsys, path.Join(s.top, dir))
	if err != nil {
		return nil, inFile(dir, err)
	}
	f := &imageFolder{name: path.Base(dir)}
	for _, e := range entries {
		if isClutter(e.Name()) {
			continue
		}
		name, mode := path.Join(dir, e.Name()), e.Type()
		if mode&fs.ModeSymlink != 0 {
			info, err := fs.Stat(s.fsys, path.Join(s.top, name))
			if err != nil {
				return nil, inFile(name, errors.New("the link leads nowhere; repair or remove it"))
			}
			mode = info.Mode()
		}
		switch {
		case mode.IsDir():
			sub, err := s.list(name, depth+1)
			if err != nil {
				return nil, err
			}
			if len(sub.images)+len(sub.folders) > 0 {
				f.folders = append(f.folders, sub)
			} else {
				s.empty = append(s.empty, name)
			}
		case mode.IsRegular() && (picture.IsName(name) || s.looksLikeImage(name)):
			const bookkeeping = 96 // its entries in the lists, its class and its header
			if err := s.budget.Take(1, int64(len(name))+bookkeeping); err != nil {
				return nil, errors.New("the names of its images alone exceed the memory; use fewer")
			}
			f.images = append(f.images, name)
		default:
			if s.others++; s.others == 1 {
				s.firstOther = name
			}
		}
	}
	return f, nil
}

func (s *imageSearch) looksLikeImage(name string) bool {
	file, err := s.fsys.Open(path.Join(s.top, name))
	if err != nil {
		return false // and so the note names it
	}
	defer file.Close()
	head := make([]byte, picture.SignatureSize)
	n, _ := io.ReadFull(file, head)
	return picture.Is(head[:n])
}

func (s *imageSearch) report(b *Bundle) {
	if s.others > 0 {
		b.note("passed over the files that are not JPEG, PNG, GIF, BMP or WebP images: %s", andMore(s.firstOther, s.others))
	}
	if len(s.empty) > 0 {
		b.note("passed over the folders that hold no images: %s", andMore(s.empty[0], len(s.empty)))
	}
}

// andMore names the first of so many files.
func andMore(first string, count int) string {
	if count == 1 {
		return message.Printable(first)
	}
	return fmt.Sprintf("%s and %d more", message.Printable(first), count-1)
}

// imageSplits are the folders that have a subfolder for each class. Any may be nil.
type imageSplits struct{ train, validation, test *imageFolder }

var (
	trainNames      = []string{"train", "training"}
	validationNames = []string{"val", "valid", "validation"}
	testNames       = []string{"test", "testing"}
)

func isSplitName(name string) bool {
	return slices.Contains(slices.Concat(trainNames, validationNames, testNames), strings.ToLower(name))
}

// findSplits takes train/ for a split only if it holds classes, since it may be a class
// itself, among vehicles. Known are the classes of a model that is being scored.
func findSplits(top *imageFolder, known map[string]int, b *Bundle) (s imageSplits) {
	find := func(names []string) *imageFolder {
		for _, f := range top.folders {
			if slices.Contains(names, strings.ToLower(f.name)) && len(f.folders) > 0 {
				return f
			}
		}
		return nil
	}
	s = imageSplits{find(trainNames), find(validationNames), find(testNames)}
	if s.test == nil {
		s.test, s.validation = s.validation, nil
	}
	isSplit := func(f *imageFolder) bool {
		if f == nil {
			return false
		}
		_, isClass := known[className(f)]
		return !isClass
	}
	switch {
	case s.train != nil && s.test != nil:
	case isSplit(s.train) && len(s.train.folders) > len(s.train.images):
	case known != nil && isSplit(s.test):
	default:
		s = imageSplits{train: top}
	}
	used := []*imageFolder{s.train, s.validation, s.test}
	for _, f := range top.folders {
		if s.train != top && !slices.Contains(used, f) {
			b.note("passed over the folder %s, which is not train, val or test with a subfolder for each class", message.Quote(f.name))
		}
	}
	if s.train != top {
		used = append(used, top)
	}
	for _, f := range used {
		if f != nil && len(f.images) > 0 && len(f.folders) > 0 {
			b.note("passed over the images that lie in no class's folder: %s", andMore(f.images[0], len(f.images)))
		}
	}
	return s
}

// className spells a folder's name in one way on all systems: macOS takes accents apart.
func className(f *imageFolder) string { return norm.NFC.String(strings.ToValidUTF8(f.name, "\uFFFD")) }

// classes returns the sorted names of all splits' classes.
func (s imageSplits) classes(b *Bundle) ([]string, error) {
	var names []string
	for _, split := range []*imageFolder{s.train, s.validation, s.test} {
		if split == nil {
			continue
		}
		seen := indexOf(names)
		for _, f := range split.folders {
			if _, ok := seen[className(f)]; !ok && split != s.train {
				b.note("%s has the class %s, of which there are no training images", message.Quote(split.name), message.Quote(f.name))
			}
			names = append(names, className(f))
		}
	}
	slices.Sort(names)
	switch names = slices.Compact(names); {
	case !slices.ContainsFunc(names, func(name string) bool { return !isSplitName(name) }):
		return nil, fmt.Errorf("the images of %s lie in no subfolder; put those of each class in a subfolder of that name", message.QuoteList(names))
	case len(names) == 1 && len(s.train.folders[0].folders) > 0:
		return nil, fmt.Errorf("its only class is %s, which has subfolders; give that folder instead", message.Quote(names[0]))
	case len(names) == 1:
		return nil, fmt.Errorf("its only class is %s; give a folder with a subfolder for each of at least two", message.Quote(names[0]))
	case len(names) > maxClasses:
		return nil, errors.New("its subfolders exceed the limit of 100,000 classes")
	}
	return names, nil
}

// labelled returns a split's images with their classes.
func labelled(split *imageFolder, classes map[string]int) (files []string, targets slice[int32], err error) {
	for _, f := range split.folders {
		class, ok := classes[className(f)]
		if !ok {
			return nil, nil, fmt.Errorf("the folder %s is not one of the model's classes", message.Quote(f.name))
		}
		for files = f.all(files); len(targets) < len(files); {
			targets = append(targets, int32(class))
		}
	}
	return files, targets, nil
}
