package images

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/pdev/pdev/internal/format"
	"github.com/pdev/pdev/internal/message"
)

// MaxClasses is the most subfolders that a split may have.
const MaxClasses = 100_000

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
// itself, among vehicles. known is nil unless the classes are settled.
func FindSplits(top *Folder, known ClassOf, note Note) (s Splits) {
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
		if f == nil || known == nil {
			return f != nil
		}
		_, isClass := known(f.name)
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
			note("passed over the folder %s, which is not train, val or test with a subfolder for each class",
				message.Quote(f.name))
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
func className(f *Folder) string { return norm.NFC.String(format.ValidText(f.name)) }

// ClassOf returns the number of the class that a folder's name stands for, if there is one.
type ClassOf func(name string) (class int, ok bool)

// Add joins the splits of another folder to s.
func (s *Splits) Add(other Splits) {
	join := func(a, b *Folder) *Folder {
		if a == nil || b == nil {
			return cmp.Or(a, b)
		}
		return &Folder{name: a.name, Folders: slices.Concat(a.Folders, b.Folders)}
	}
	*s = Splits{join(s.Train, other.Train), join(s.Validation, other.Validation), join(s.Test, other.Test)}
}

// WithoutTest returns the splits for a run that has other test rows. val/ is then for validation.
func (s Splits) WithoutTest() Splits {
	if s.Test != nil && slices.Contains(validationNames, strings.ToLower(s.Test.name)) {
		s.Validation = s.Test
	}
	return Splits{Train: s.Train, Validation: s.Validation}
}

// Classes returns the sorted names of all splits' classes. Training needs two.
func (s Splits) Classes(training bool, note Note) ([]string, error) {
	var names []string
	for _, split := range []*Folder{s.Train, s.Validation, s.Test} {
		if split == nil {
			continue
		}
		seen := slices.Sorted(slices.Values(names))
		for _, f := range split.Folders {
			if _, ok := slices.BinarySearch(seen, className(f)); !ok && split != s.Train && training {
				note("%s has the class %s, of which there are no training images",
					message.Quote(split.name), message.Quote(f.name))
			}
			names = append(names, className(f))
		}
	}
	slices.Sort(names)
	names = slices.Compact(names)
	switch {
	case !slices.ContainsFunc(names, func(name string) bool { return !isSplitName(name) }):
		return nil, fmt.Errorf("the images of %s lie in no subfolder; "+
			"put those of each class in a subfolder of that name", message.QuoteList(names))
	case !training && len(names) == 1:
	case len(names) == 1 && len(s.Train.Folders[0].Folders) > 0:
		return nil, fmt.Errorf("its only class is %s, which has subfolders; give that folder instead",
			message.Quote(names[0]))
	case len(names) == 1:
		return nil, fmt.Errorf("its only class is %s; give a folder with a subfolder for each of at least two",
			message.Quote(names[0]))
	case len(names) > MaxClasses:
		return nil, errors.New("its subfolders exceed the limit of 100,000 classes")
	}
	return names, nil
}

// Labelled returns the images of a split, which may be nil, with their classes.
func Labelled(split *Folder, classOf ClassOf) (*Set, error) {
	s := &Set{}
	for _, f := range cmp.Or(split, &Folder{}).Folders {
		class, ok := classOf(f.name)
		if !ok {
			return nil, fmt.Errorf("the folder %s is not one of the model's classes", message.Quote(f.name))
		}
		s.Files = f.All(s.Files)
		s.Classes = append(s.Classes, slices.Repeat([]int32{int32(class)}, len(s.Files)-len(s.Classes))...)
	}
	return s, nil
}
