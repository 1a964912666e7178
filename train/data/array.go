package data

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/data/order"
	"github.com/pdev/pdev/internal/format/dense"
	"github.com/pdev/pdev/internal/format/source"
)

// openArrays reads the arrays of a folder or an archive.
func openArrays(entries []source.Entry, opts Options, budget *source.Budget) (*Bundle, error) {
	arrays, err := loadArrays(entries, opts, budget)
	if err = cmp.Or(err, opts.refuseTableOptions("arrays")); err != nil {
		return nil, err
	}
	x := cmp.Or(arrays[trainInputs], arrays[testInputs])
	b := &Bundle{Encoding: opts.Encoding}
	switch {
	case opts.Encoding != nil && opts.Encoding.Table != nil:
		return nil, errors.New("it holds arrays, but the model was trained on a table; give a table with the same columns")
	case opts.Task == NextToken:
		b.Encoding = tokenEncoding()
	case opts.Encoding == nil:
		b.Encoding = &Encoding{Version: encodingVersion, Task: opts.Task, Shape: x.Shape[1:], Scaled: x.Type.IsByte()}
		if len(x.Shape) == 1 {
			b.Encoding.Shape = []int{1}
		}
	case opts.Encoding.Scaled != x.Type.IsByte():
		b.note("only uint8 inputs are divided by 255, and just one of this file (%v) and the training data is uint8; check their scales", x.Type)
	}
	var targets [2]elements
	if opts.Task != NextToken && opts.Purpose != Predicting {
		if targets, err = readTargets(b, [2]*storedArray{arrays[trainTargets], arrays[testTargets]}, opts.Encoding == nil); err != nil {
			return nil, err
		}
	}
	for i, split := range []*Dataset{&b.Train, &b.Test} {
		if arrays[2*i] == nil {
			continue
		}
		set := &arraySet{x: arrays[2*i], y: arrays[2*i+1], targets: targets[i], fields: b.Encoding.fields(opts.Purpose)}
		if err := set.checkValues(); err != nil {
			return nil, err
		}
		*split = set
	}
	if opts.Purpose != Training && b.Test == nil {
		b.Train, b.Test, b.AllRows = nil, b.Train, true
	}
	return b, nil
}

// arraySet converts the rows of an array as they are read.
type arraySet struct {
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
	if err := s.x.Inputs(inputs, rows); err != nil {
		return source.InFile(s.x.name, err)
	}
	if !s.finite {
		for i, v := range inputs {
			if v-v != 0 {
				return s.x.errorAt(rows[i/s.x.Width()], "input %d is %v as float32, which is not finite; replace or remove it", i%s.x.Width(), v)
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
		if dst[at] = int32(v); bad < 0 && (v < 0 || v >= vocabulary || v != math.Trunc(v)) {
			bad, value = at, v
		}
	})
	if err == nil && bad >= 0 {
		return a.errorAt(rows[bad/window], "%v is not a token; tokens are whole numbers from 0 to %d", value, vocabulary-1)
	}
	return source.InFile(a.name, err)
}

// errorAt returns an error about a row, which it counts from 0 as NumPy does.
func (a *storedArray) errorAt(row int, message string, args ...any) error {
	return source.InFile(a.name, fmt.Errorf("row %d: %s", row, fmt.Sprintf(message, args...)))
}
