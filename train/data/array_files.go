package data

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/pdev/pdev/internal/format"
	"github.com/pdev/pdev/internal/format/dense"
	"github.com/pdev/pdev/internal/format/idx"
	"github.com/pdev/pdev/internal/format/npy"
	"github.com/pdev/pdev/internal/format/source"
	"github.com/pdev/pdev/internal/message"
)

// The roles of arrays. Each split's targets follow its inputs.
const (
	trainInputs = iota
	trainTargets
	testInputs
	testTargets
	roles
)

var (
	npyNames = [roles]string{"x_train", "y_train", "x_test", "y_test"}
	// otherNames are MedMNIST's, and other usual ones.
	otherNames = [roles][]string{
		{"train_images", "train_x"}, {"train_labels", "train_y"}, {"test_images", "test_x"}, {"test_labels", "test_y"},
	}
	idxNames = [roles]string{"train-images", "train-labels", "t10k-images", "t10k-labels"}
)

// roleOf returns the role that a file's name gives it, or -1.
func roleOf(name string) int {
	name = strings.TrimSuffix(strings.ToLower(path.Base(name)), ".gz")
	for role := range roles {
		bare := strings.TrimSuffix(name, ".npy")
		if bare == npyNames[role] || slices.Contains(otherNames[role], bare) ||
			strings.HasPrefix(name, idxNames[role]) {
			return role
		}
	}
	return -1
}

// findArrays returns the entry for each role that the purpose needs, or nil.
func findArrays(entries []source.Entry, purpose Purpose) (found [roles]*source.Entry, err error) {
	var names []string
	for i, e := range entries {
		names = append(names, e.Name)
		role := roleOf(e.Name)
		switch {
		case role < 0:
		case found[role] == nil || found[role].Name == e.Name+".gz": // an unpacked copy can be mapped
			found[role] = &entries[i]
		case e.Name != found[role].Name+".gz":
			return found, fmt.Errorf("both %s and %s could be %s; remove one",
				message.Quote(found[role].Name), message.Quote(e.Name), npyNames[role])
		}
	}
	wanted := npyNames
	isIDX := func(e *source.Entry) bool { return e != nil && strings.Contains(path.Base(e.Name), "-") }
	if slices.ContainsFunc(found[:], isIDX) {
		wanted = idxNames
	}
	needed := []int{trainInputs, trainTargets}
	if found[testInputs] != nil || found[testTargets] != nil {
		needed = append(needed, testInputs, testTargets)
		if purpose != Training {
			needed, found[trainInputs], found[trainTargets] = needed[2:], nil, nil
		}
	}
	if purpose == Predicting {
		needed, found[trainTargets], found[testTargets] = needed[:1], nil, nil
	}
	for _, role := range needed {
		switch {
		case len(names) == 0:
			return found, errors.New("it is empty, or has neither images nor arrays")
		case found == [roles]*source.Entry{}:
			return found, fmt.Errorf("it has no images, and neither x_train and y_train nor train-images* and "+
				"train-labels*, but %s; name the arrays so, or give one file", message.QuoteList(names))
		case found[role] == nil:
			return found, fmt.Errorf("%s is missing; it holds %s", wanted[role], message.QuoteList(names))
		}
	}
	return found, nil
}

// storedArray is an array of a folder or an archive.
type storedArray struct {
	name     string
	header   dense.Header
	unscaled bool // it is uint8, and yet not divided by 255
	*dense.Array
}

func readHeader(f *source.File) (h dense.Header, err error) {
	switch head := f.Peek(8); {
	case npy.Is(head):
		h, err = npy.ReadHeader(f)
		f.AllowTrailing() // as NumPy does: np.save may append another array
	case idx.Is(head):
		h, err = idx.ReadHeader(f)
	default:
		err = errors.New("it is neither an npy nor an IDX file")
	}
	if err != nil {
		return h, err
	}
	size, err := h.Size()
	if err != nil {
		return h, err
	}
	if size == 0 || len(h.Shape) == 0 {
		return h, fmt.Errorf("an array of shape %v has no rows of data", h.Shape)
	}
	return h, f.Expect(size)
}

// loadArrays reads every header and checks them together, before any data.
func loadArrays(entries []source.Entry, opts Options, budget *source.Budget) (arrays [roles]*storedArray, err error) {
	found, err := findArrays(entries, opts.Purpose)
	if err != nil {
		return arrays, err
	}
	var files [roles]*source.File
	var toLoad int64
	for role, e := range found {
		if e == nil {
			continue
		}
		if files[role], err = e.Open(); err != nil {
			return arrays, source.InFile(e.Name, err)
		}
		defer files[role].Close()
		arrays[role] = &storedArray{name: e.Name}
		if arrays[role].header, err = readHeader(files[role]); err != nil {
			return arrays, source.InFile(e.Name, err)
		}
		if size, _ := arrays[role].header.Size(); !files[role].Seekable() {
			toLoad += min(size, 1<<60)
		}
	}
	if err := checkShapes(arrays, opts); err != nil {
		return arrays, err
	}
	if toLoad > budget.Left() {
		return arrays, budget.Take(toLoad, 1)
	}
	for _, y := range []*storedArray{arrays[trainTargets], arrays[testTargets]} {
		if y != nil && opts.Task != NextToken { // for its targets, as they are converted
			elements := y.header.Shape[0]
			if opts.Task == Regression || opts.Task == "" && y.header.Type.Kind == dense.Float {
				elements, _ = format.Elements(y.header.Shape) // readHeader has checked it
			}
			if err := budget.Take(int64(elements), 8); err != nil {
				return arrays, source.InFile(y.name, err)
			}
		}
	}
	var group errgroup.Group // inflating is what takes the time
	var errs [roles]error    // by role, so that the one reported does not depend on a race
	for role, a := range arrays {
		if a != nil {
			group.Go(func() error {
				a.Array, errs[role] = dense.Read(files[role], a.header, budget)
				return errs[role]
			})
		}
	}
	if group.Wait() != nil {
		role := slices.IndexFunc(errs[:], func(err error) bool { return err != nil })
		return arrays, source.InFile(arrays[role].name, errs[role])
	}
	return arrays, nil
}

func checkShapes(arrays [roles]*storedArray, opts Options) error {
	for role, a := range arrays {
		if a == nil {
			continue
		}
		h, isTarget := a.header, role%2 == 1
		switch {
		case isTarget && h.Shape[0] != arrays[role-1].header.Shape[0]:
			return fmt.Errorf("%s has %d rows, but %s has %d; each input needs one target",
				arrays[role-1].name, arrays[role-1].header.Shape[0], a.name, h.Shape[0])
		case h.Type.IsText() && (!isTarget || opts.Task == NextToken || opts.Task == Regression):
			return fmt.Errorf("%s holds text, where numbers are needed", a.name)
		case opts.Task == NextToken && !slices.Equal(h.Shape[1:], []int{window}):
			return fmt.Errorf("%s has shape %v, but a language model needs tokens of shape [N %d]",
				a.name, h.Shape, window)
		case !isTarget && opts.Encoding != nil && !sameLayout(h.Shape[1:], opts.Encoding.Shape):
			return fmt.Errorf("the rows of %s have shape %v, but the model was trained on %v",
				a.name, h.Shape[1:], opts.Encoding.Shape)
		case role < testInputs || arrays[role-2] == nil:
		case !isTarget && !sameLayout(h.Shape[1:], arrays[trainInputs].header.Shape[1:]):
			return fmt.Errorf("the rows of %s have shape %v, but those of %s have %v",
				a.name, h.Shape[1:], arrays[trainInputs].name, arrays[trainInputs].header.Shape[1:])
		case !isTarget && opts.Task != NextToken && h.Type.IsByte() != arrays[trainInputs].header.Type.IsByte(),
			h.Type.IsText() != arrays[role-2].header.Type.IsText():
			return fmt.Errorf("%s is %v, but %s is %v, which is read differently; give both one dtype",
				a.name, h.Type, arrays[role-2].name, arrays[role-2].header.Type)
		}
	}
	return nil
}

// sameLayout reports whether rows of these shapes can mean the same: they differ
// only by dimensions of 1, or one is the other flattened.
func sameLayout(a, b []int) bool {
	sizeA, _ := format.Elements(a)
	sizeB, _ := format.Elements(b)
	isOne := func(d int) bool { return d == 1 }
	a, b = slices.DeleteFunc(slices.Clone(a), isOne), slices.DeleteFunc(slices.Clone(b), isOne)
	return sizeA == sizeB && (len(a) == 1 || len(b) == 1 || slices.Equal(a, b))
}
