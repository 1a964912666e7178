package data

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/data/order"
	"github.com/pdev/pdev/internal/format/dense"
	"github.com/pdev/pdev/internal/format/source"
)

// openArrays reads the arrays of folders or archives.
func openArrays(inputs []*input, opts Options, budget *source.Budget) (*Bundle, error) {
	var splits [2][]*arraySet
	var untested []string
	for _, in := range inputs {
		arrays, err := loadArrays(in.entries, opts, budget)
		if err != nil {
			return nil, source.InFile(in.name, err)
		}
		for _, a := range arrays {
			if a != nil {
				a.name = in.nameOf(a.name)
			}
		}
		for i := range splits {
			if arrays[2*i] != nil {
				splits[i] = append(splits[i], &arraySet{x: arrays[2*i], y: arrays[2*i+1]})
			}
		}
		if arrays[testInputs] == nil {
			untested = append(untested, in.name)
		}
		if opts.Purpose == Predicting && len(inputs) > 1 { // every input has rows to predict, in order
			splits = [2][]*arraySet{slices.Concat(splits[0], splits[1])}
		}
	}
	b := &Bundle{Encoding: opts.Encoding}
	if opts.Purpose == Scoring && splits[1] != nil {
		splits[0] = nil
		b.noteUntested(untested)
	}
	if err := b.encodeArrays(slices.Concat(splits[0], splits[1]), len(splits[0]), opts); err != nil {
		return nil, err
	}
	return b, setSplits(b, splits, &opts)
}

// setSplits checks and joins the training and the test sets, and holds out what the options ask for.
func setSplits[T interface {
	Dataset
	checkValues() error
}](b *Bundle, splits [2][]T, opts *Options) error {
	for i, split := range []*Dataset{&b.Train, &b.Test} {
		var parts []Dataset
		for _, set := range splits[i] {
			if err := set.checkValues(); err != nil {
				return err
			}
			parts = append(parts, set)
		}
		*split = join(parts)
	}
	return b.holdOut(opts)
}

// encodeArrays settles the encoding, and the fields and targets of the sets. The first ones are for training.
func (b *Bundle) encodeArrays(sets []*arraySet, training int, opts Options) error {
	if err := opts.refuseTableOptions("arrays"); err != nil {
		return err
	}
	var xs, ys []*storedArray
	for _, s := range sets {
		xs, ys = append(xs, s.x), append(ys, s.y)
		if err := checkShapes([roles]*storedArray{xs[0], ys[0], s.x, s.y}, opts); err != nil {
			return err
		}
	}
	if opts.Task == NextToken {
		b.Encoding = tokenEncoding()
	} else if err := b.encodeInputs(xs, true, opts); err != nil {
		return err
	}
	targets := make([]elements, len(sets))
	if opts.Task != NextToken && opts.Purpose != Predicting {
		var err error
		if targets, err = b.readTargets(ys, training, opts.Encoding == nil); err != nil {
			return err
		}
	}
	for i, s := range sets {
		s.targets, s.fields = targets[i], b.Encoding.fields(opts.Purpose)
	}
	return nil
}

// encodeInputs begins the encoding if there is none, and settles whether the arrays of a model's
// first input are divided by 255, which only floats can be.
func (b *Bundle) encodeInputs(xs []*storedArray, asFloats bool, opts Options) error {
	x, e := xs[0], b.Encoding
	switch {
	case e == nil:
		b.Encoding = &Encoding{Version: EncodingVersion, Task: opts.Task, Shape: x.Shape[1:]}
		b.Encoding.Scaled = asFloats && scaleImages(xs, false)
		if len(x.Shape) == 1 {
			b.Encoding.Shape = []int{1}
		}
		return nil
	case e.Table != nil:
		return errors.New("it holds arrays, but the model was trained on a table; give a table with the same columns")
	case !asFloats:
		return nil
	case e.Scaled && !x.Type.IsByte() && !x.holdsShares():
		return fmt.Errorf("%s is %v and not from 0 to 1, but the model was trained on images that are; "+
			"save it as uint8, or as floats from 0 to 1", x.name, x.Type)
	}
	if scaleImages(xs, e.Scaled || e.OldReading) && !e.Scaled && !e.OldReading {
		return fmt.Errorf("%s holds images of uint8, but the model was trained on other numbers; "+
			"save it as floats, on the scale of the training data", x.name)
	}
	return nil
}

// scaleImages reports whether the arrays of one input are images of uint8, and leaves them unscaled
// if they are not: a mask, of only 0 and 1, or a few numbers a row.
func scaleImages(xs []*storedArray, known bool) bool {
	const smallestFlat = 8 * 8
	x := xs[0]
	scaled := x.Type.IsByte() && (known || (len(x.Shape) > 2 || x.Width() >= smallestFlat) &&
		slices.ContainsFunc(xs, func(a *storedArray) bool { return !a.holdsOnlyBits() }))
	for _, a := range xs {
		a.unscaled = a.Type.IsByte() && !scaled
	}
	return scaled
}

// holdsShares reports whether the first rows have only numbers from 0 to 1, give or take resizing's error.
func (a *storedArray) holdsShares() bool {
	const slack = 0.25
	within := true
	rows := order.Sequence(make([]int, min(max(1<<20/a.Width(), 1), a.Shape[0])), 0)
	// Reading the rows reports a damaged file, and NaN.
	_ = a.Numbers(rows, func(_ int, v float64) { within = within && !(v < -slack || v > 1+slack) })
	return within
}

// inputs writes rows as float32.
func (a *storedArray) inputs(dst []float32, rows []int) error {
	if a.unscaled {
		return a.Numbers(rows, func(at int, v float64) { dst[at] = float32(v) })
	}
	return a.Inputs(dst, rows)
}

// arraySet converts the rows of an array as they are read.
type arraySet struct {
	origin
	x, y    *storedArray
	targets elements // of y, unless they are tokens
	fields  []eager.Spec
	finite  bool // every input is known to be
}

func (s *arraySet) Len() int             { return s.x.Shape[0] }
func (s *arraySet) Fields() []eager.Spec { return s.fields }
func (s *arraySet) inMemory() bool {
	return s.x.InMemory() && (s.y == nil || s.targets != nil || s.y.InMemory())
}

func (s *arraySet) Read(rows []int, dst []eager.Buffer) error {
	if err := checkRead(rows, dst, s.Len(), s.fields); err != nil {
		return err
	}
	if s.fields[0].DType == eager.Int32 {
		for i, field := range dst {
			if err := [...]*storedArray{s.x, s.y}[i].tokens(eager.Data[int32](field), rows); err != nil {
				return err
			}
		}
		return nil
	}
	inputs := eager.Data[float32](dst[0])
	if err := s.x.inputs(inputs, rows); err != nil {
		return source.InFile(s.x.name, err)
	}
	if !s.finite {
		for i, v := range inputs {
			if v-v != 0 {
				return s.x.errorAt(rows[i/s.x.Width()],
					"input %d is %v as float32, which is not finite; replace or remove it", i%s.x.Width(), v)
			}
		}
	}
	if s.targets != nil {
		s.targets.gather(dst[1], rows, s.fields[1].Size())
	}
	return nil
}

// checkValues reads every row once, so that a bad value is reported before
// training. A large file is instead checked as it is used.
func (s *arraySet) checkValues() error {
	if s.fields[0].DType == eager.Float32 && s.x.Type.Kind != dense.Float {
		s.finite = true
		return nil
	}
	if size, _ := s.x.Size(); size > source.MaxChecked && !s.x.InMemory() {
		return nil
	}
	var buffers []eager.Buffer
	err := s.x.inRuns(func(rows []int) (err error) {
		if buffers == nil || buffers[0].Shape[0] != len(rows) {
			if buffers, err = newBuffers(s.fields, len(rows)); err != nil {
				return err
			}
		}
		return s.Read(rows, buffers)
	})
	s.finite = err == nil
	return err
}

// inRuns calls use with all of the array's rows, a few at a time.
func (a *storedArray) inRuns(use func(rows []int) error) error {
	rows := make([]int, min(max(16<<10/a.Width(), 1), a.Shape[0]))
	for first := 0; first < a.Shape[0]; first += len(rows) {
		if err := use(order.Sequence(rows[:min(len(rows), a.Shape[0]-first)], first)); err != nil {
			return err
		}
	}
	return nil
}

func (a *storedArray) tokens(dst []int32, rows []int) error {
	bad, value := -1, 0.0
	err := a.Numbers(rows, func(at int, v float64) {
		dst[at] = int32(v)
		if bad < 0 && (v < 0 || v >= vocabulary || v != math.Trunc(v)) {
			bad, value = at, v
		}
	})
	if err == nil && bad >= 0 {
		return a.errorAt(rows[bad/window], "%v is not a token; tokens are whole numbers from 0 to %d",
			value, vocabulary-1)
	}
	return source.InFile(a.name, err)
}

// errorAt returns an error about a row, which it counts from 0 as NumPy does.
func (a *storedArray) errorAt(row int, format string, args ...any) error {
	return source.InFile(a.name, fmt.Errorf("row %d: %s", row, fmt.Sprintf(format, args...)))
}
