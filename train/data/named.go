package data

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"path"
	"reflect"
	"slices"
	"strings"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/format/dense"
	"github.com/pdev/pdev/internal/format/source"
	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/internal/runtime/array"
)

// Named says which arrays a model takes, for [OpenNamed].
type Named struct {
	// Names has a name for each input. Input NAME is the array NAME_train, and NAME_test.
	// A lone input may also be x_train.
	Names []string
	// DTypes has the dtype of each input. Images of uint8 that become floats are divided by 255.
	DTypes []eager.DType
	// WholeTargets keeps the shape of y_train, which has a target for each token or pixel:
	// integers are labels, and floats are values. The encoding's Outputs is then not fitted.
	WholeTargets bool
}

// ErrNotNamed matches a path that is no folder or archive with any of the arrays of a [Named].
var ErrNotNamed = errors.New("it has none of the model's inputs")

// OpenNamed is [OpenPath] for an npz file, or a folder of npy files, with an array for each
// of a model's inputs. A row has those fields in order, and then the target, from y_train.
// The encoding has the shape of the first input, which other files need not keep to. Scoring
// and Predicting do without one: for Predicting, the bundle's then has no Task.
func OpenNamed(name string, inputs Named, opts Options) (*Bundle, error) {
	isUnknown := func(d eager.DType) bool { return d.Size() == 0 }
	if len(inputs.Names) == 0 || len(inputs.Names) != len(inputs.DTypes) ||
		slices.ContainsFunc(inputs.DTypes, isUnknown) {
		return nil, source.InFile(name, errors.New("there must be an input, and a dtype for each"))
	}
	if info, err := os.Stat(name); err == nil && !info.IsDir() && !info.Mode().IsRegular() {
		return nil, source.InFile(name, ErrNotNamed) // a pipe can be read only once
	}
	return opener{fsys: source.Host{}, budget: source.ProcessBudget(), read: inputs.read}.open(name, opts)
}

func (n Named) read(o opener, inputs []*input, opts Options) (*Bundle, error) {
	var splits [2][]*namedSet
	var untested []string
	for _, in := range inputs {
		found, err := n.find(in.entries, opts.Purpose)
		for i := 0; i < len(found) && err == nil; i++ {
			if found[i] != nil {
				var set *namedSet
				set, err = n.load(in, found[i], o.budget)
				splits[i] = append(splits[i], set)
			}
		}
		if err != nil {
			return nil, source.InFile(in.name, err)
		}
		if found[1] == nil {
			untested = append(untested, in.name)
		}
		if opts.Purpose == Predicting && len(inputs) > 1 { // every input has rows to predict, in order
			splits = [2][]*namedSet{slices.Concat(splits[0], splits[1])}
		}
	}
	if err := cmp.Or(opts.refuseTableOptions("arrays"), opts.refuseFolderOptions()); err != nil {
		return nil, err
	}
	b := &Bundle{Encoding: opts.Encoding}
	if opts.Purpose == Scoring && splits[1] != nil {
		splits[0] = nil
		b.noteUntested(untested)
	}
	sets := slices.Concat(splits[0], splits[1])
	if err := n.encodeInputs(b, sets, opts); err != nil {
		return nil, err
	}
	if opts.Purpose != Predicting {
		if err := n.addTargets(b, sets, len(splits[0]), opts); err != nil {
			return nil, err
		}
	}
	for _, split := range splits {
		for _, s := range split {
			if first := split[0]; !reflect.DeepEqual(s.fields, first.fields) {
				return nil, fmt.Errorf("the rows of %s are %v, but those of %s are %v; give all files one shape",
					s.arrays[0].name, s.fields, first.arrays[0].name, first.fields)
			}
		}
	}
	return b, setSplits(b, splits, &opts)
}

// arraysAt returns each set's array for a field.
func arraysAt(sets []*namedSet, field int) (arrays []*storedArray) {
	for _, s := range sets {
		arrays = append(arrays, s.arrays[field])
	}
	return arrays
}

// encodeInputs begins the encoding if there is none, and settles which inputs are divided by 255.
func (n Named) encodeInputs(b *Bundle, sets []*namedSet, opts Options) error {
	if err := b.encodeInputs(arraysAt(sets, 0), n.DTypes[0].IsFloat(), opts); err != nil {
		return err
	}
	for i := 1; i < len(n.Names); i++ {
		scaleImages(arraysAt(sets, i), b.Encoding.OldReading)
	}
	return nil
}

func (n Named) addTargets(b *Bundle, sets []*namedSet, training int, opts Options) (err error) {
	e, ys := b.Encoding, arraysAt(sets, len(n.Names))
	for _, y := range ys {
		if y.Type.IsText() != ys[0].Type.IsText() {
			return fmt.Errorf("%s is %v, but %s is %v; give both one dtype", ys[0].name, ys[0].Type, y.name, y.Type)
		} else if y.Type.IsText() && opts.Task == Regression {
			return fmt.Errorf("%s holds text, where numbers are needed", y.name)
		}
	}
	targets := make([]elements, len(sets))
	if !n.WholeTargets {
		if targets, err = b.readTargets(ys, training, opts.Encoding == nil); err != nil {
			return err
		}
	} else if opts.Encoding == nil {
		usual := map[bool]Task{false: Classification, true: Regression}[ys[0].Type.Kind == dense.Float]
		e.Task, e.Outputs = cmp.Or(e.Task, usual), 1
	}
	for i, s := range sets {
		field := e.fields(Training)[1]
		if n.WholeTargets {
			field.Shape, ys[i].unscaled = ys[i].Shape[1:], ys[i].Type.IsByte() && !e.OldReading && ys[i].holdsOnlyBits()
		}
		s.fields, s.targets = append(s.fields, field), targets[i]
	}
	return nil
}

// find returns the entries of the training and the test split: the inputs, and then any
// target. A split that is not there, or not needed, is nil.
func (n Named) find(entries []source.Entry, purpose Purpose) (splits [2][]source.Entry, err error) {
	byName, all := map[string]source.Entry{}, []string{}
	for _, e := range entries {
		bare := strings.TrimSuffix(strings.TrimSuffix(e.Name, ".gz"), ".npy")
		byName[bare], byName[path.Base(bare)], all = e, e, append(all, e.Name)
	}
	has := func(names []string, suffixes ...string) bool {
		return slices.ContainsFunc(suffixes, func(suffix string) bool {
			return slices.ContainsFunc(names, func(name string) bool { return byName[name+suffix].Open != nil })
		})
	}
	names := slices.Clone(n.Names)
	if len(names) == 1 && !has(names, "_train", "_test") && has([]string{"x"}, "_train", "_test") {
		names[0] = "x"
	}
	suffixes := [2]string{"_train", "_test"}
	switch {
	case !has(names, "_train", "_test") && (purpose != Predicting || !has(names, "")):
		return splits, fmt.Errorf("%w, which are the arrays %s with _train or _test after their names",
			ErrNotNamed, message.QuoteList(names))
	case !has(names, "_train", "_test"): // as for pdev run
		suffixes[0] = ""
	}
	wanted := [2]bool{purpose == Training || !has(names, "_test"), has(names, "_test")}
	if purpose != Predicting {
		if slices.Contains(names, "y") {
			return splits, errors.New(`an input is named "y", as the targets are; rename it`)
		}
		names = append(names, "y")
	}
	for i, suffix := range suffixes {
		for _, name := range names {
			if e, ok := byName[name+suffix]; ok && wanted[i] {
				splits[i] = append(splits[i], e)
			} else if wanted[i] {
				return splits, fmt.Errorf("%s is missing; it holds %s",
					message.Quote(name+suffix), message.QuoteList(all))
			}
		}
	}
	return splits, nil
}

// namedSet converts the rows of several arrays as they are read.
type namedSet struct {
	origin
	arrays  []*storedArray // one for each field
	fields  []eager.Spec
	inputs  int
	targets elements // in place of the last array, unless the targets are whole
}

func (n Named) load(in *input, entries []source.Entry, budget *source.Budget) (*namedSet, error) {
	s := &namedSet{inputs: len(n.Names)}
	for i, e := range entries {
		f, err := e.Open()
		if err != nil {
			return nil, source.InFile(e.Name, err)
		}
		a := &storedArray{name: in.nameOf(e.Name)}
		if a.header, err = readHeader(f); err == nil {
			a.Array, err = dense.Read(f, a.header, budget)
		}
		f.Close()
		s.arrays = append(s.arrays, a)
		switch {
		case err != nil:
			return nil, source.InFile(e.Name, err)
		case a.Shape[0] != s.Len():
			return nil, fmt.Errorf("%s has %d rows, but %s has %d", s.arrays[0].name, s.Len(), a.name, a.Shape[0])
		case a.Type.IsText() && (i < s.inputs || n.WholeTargets):
			return nil, fmt.Errorf("%s holds text, where numbers are needed", a.name)
		case i < s.inputs:
			s.fields = append(s.fields, eager.Spec{DType: n.DTypes[i], Shape: a.Shape[1:]})
		}
	}
	return s, nil
}

func (s *namedSet) Len() int             { return s.arrays[0].Shape[0] }
func (s *namedSet) Fields() []eager.Spec { return s.fields }
func (s *namedSet) inMemory() bool {
	return !slices.ContainsFunc(s.arrays, func(a *storedArray) bool { return !a.InMemory() })
}

func (s *namedSet) Read(rows []int, dst []eager.Buffer) error {
	if err := checkRead(rows, dst, s.Len(), s.fields); err != nil {
		return err
	}
	for i, a := range s.arrays {
		if i == s.inputs && s.targets != nil {
			s.targets.gather(dst[i], rows, s.fields[i].Size())
		} else if err := a.convert(dst[i], rows); err != nil {
			return err
		}
	}
	return nil
}

// convert writes rows in the dtype of dst. An infinity is left to the model, which may take it as a mask.
func (a *storedArray) convert(dst eager.Buffer, rows []int) error {
	bad, value := -1, 0.0
	var err error
	if floats := eager.Data[float32](dst); floats != nil {
		err = a.inputs(floats, rows)
		bad, value = slices.IndexFunc(floats, func(v float32) bool { return v != v }), math.NaN()
	} else {
		err = a.Numbers(rows, func(at int, v float64) {
			if dst.DType.IsFloat() && a.Type.IsByte() && !a.unscaled {
				v /= 255
			}
			setElement(dst, at, v)
			if bad < 0 && array.Float(dst, at) != v {
				bad, value = at, v
			}
		})
	}
	if err == nil && bad >= 0 {
		return a.errorAt(rows[bad/a.Width()], "element %d is %v, and the model takes %v; replace or remove it",
			bad%a.Width(), value, dst.DType)
	}
	return source.InFile(a.name, err)
}

func setElement(dst eager.Buffer, at int, v float64) {
	switch dst.DType {
	case eager.Float64:
		eager.Data[float64](dst)[at] = v
	case eager.Int32:
		eager.Data[int32](dst)[at] = int32(v)
	case eager.Int64:
		eager.Data[int64](dst)[at] = int64(v)
	case eager.Uint8:
		eager.Data[uint8](dst)[at] = uint8(v)
	case eager.Bool:
		eager.Data[bool](dst)[at] = v != 0
	}
}

// checkValues reads every row once, so that a bad value is reported before training.
// A large file is instead checked as it is used.
func (s *namedSet) checkValues() error {
	widest := slices.MaxFunc(s.arrays, func(a, b *storedArray) int { return a.Width() - b.Width() })
	if size, _ := widest.Size(); size > source.MaxChecked {
		return nil
	}
	return widest.inRuns(func(rows []int) error {
		buffers, err := newBuffers(s.fields, len(rows))
		if err != nil {
			return err
		}
		return s.Read(rows, buffers)
	})
}
