package data

import (
	"fmt"
	"io"
	"maps"
	"math"
	"slices"

	"github.com/pdev/pdev/internal/format"
	"github.com/pdev/pdev/internal/format/dense"
	"github.com/pdev/pdev/internal/format/source"
	"github.com/pdev/pdev/internal/format/table"
	"github.com/pdev/pdev/internal/message"
)

// readTargets converts the targets of all sets, of which the first ones are for training.
// If fit is set, it completes the bundle's encoding from them.
func (b *Bundle) readTargets(ys []*storedArray, training int, fit bool) (targets []elements, err error) {
	e := b.Encoding
	targets = make([]elements, len(ys))
	if fit && ys[0].Type.IsText() {
		if e.Classes, err = textClasses(ys); err != nil {
			return targets, err
		}
		e.Task, e.Outputs = Classification, len(e.Classes)
	}
	y := ys[0]
	isMatrix := len(y.Shape) == 2 && y.Width() > 1
	if fit && e.Task == "" && isMatrix && y.Type.Kind == dense.Float && !y.holdsOnlyBits() {
		e.Task = Regression
		b.note("%s has shape %v and is not one-hot, so this is a regression of %d targets",
			message.Printable(y.name), y.Shape, y.Width())
	}
	if fit && e.Task == Regression {
		e.Outputs = ys[0].Width()
	}
	values := make([][]float32, len(ys)) // exact for any class
	for i, y := range ys {
		if values[i], err = y.targets(e); err != nil {
			return targets, err
		}
	}
	if e.Task == "" {
		e.Task = Classification
		if y.Type.Kind == dense.Float && y.Width() == 1 {
			if looksLikeClasses(values, training) {
				b.note("%s holds only small whole numbers, so they are read as classes; "+
					"set the task to regression if they are not", message.Printable(y.name))
			} else {
				e.Task, e.Outputs = Regression, 1
			}
		}
	}
	for i, y := range ys {
		switch e.Task {
		case Regression:
			targets[i] = slice[float32](values[i])
		default:
			before := e.Outputs
			if targets[i], err = y.classes(values[i], e, fit); err != nil {
				return targets, err
			}
			if i >= training && before > 0 && e.Outputs > before {
				b.note("%s has class %d, but the training rows have none above %d",
					message.Printable(y.name), e.Outputs-1, before-1)
			}
		}
	}
	return targets, nil
}

// holdsOnlyBits reports whether every number is 0 or 1.
func (a *storedArray) holdsOnlyBits() bool {
	only := true
	_ = a.inRuns(func(rows []int) error { // reading the rows reports a damaged file
		err := a.Numbers(rows, func(_ int, v float64) { only = only && (v == 0 || v == 1) })
		if !only {
			return io.EOF
		}
		return err
	})
	return only
}

// targets returns a regression's values, or else a number for each row: its value, the
// place of its 1 if it is one-hot, or the class that its text names.
func (a *storedArray) targets(e *Encoding) ([]float32, error) {
	width, each := a.Width(), 1
	switch {
	case width > 1 && (len(a.Shape) > 2 || a.Type.IsText()):
		return nil, fmt.Errorf("%s has shape %v, but targets have shape [N] or [N 1], or as numbers [N K]",
			a.name, a.Shape)
	case e.Task == Regression && width != e.Outputs:
		return nil, fmt.Errorf("%s has shape %v, but the regression has %d targets a row", a.name, a.Shape, e.Outputs)
	case e.Task == Regression && width > maxClasses:
		return nil, fmt.Errorf("%s has shape %v, which exceeds the limit of 100,000 targets a row", a.name, a.Shape)
	case e.Task == Regression:
		each = width
	}
	values := make([]float32, a.Shape[0]*each)
	classOf := e.classFinder()
	return values, a.inRuns(func(rows []int) (bad error) {
		fail := func(at int, text string, args ...any) {
			if bad == nil {
				bad = a.errorAt(rows[at/width], text, args...)
			}
		}
		var err error
		out, ones := values[rows[0]*each:], 0
		switch {
		case a.Type.IsText():
			err = a.Texts(rows, func(at int, name string) {
				class, ok := classOf(name)
				out[at] = float32(class)
				if !ok {
					fail(at, "%s is not one of the model's classes", message.Quote(name))
				}
			})
		case width == each:
			err = a.Numbers(rows, func(at int, v float64) {
				out[at] = float32(v)
				if out[at]-out[at] != 0 {
					fail(at, "the target is %v, which is not finite as float32; replace or remove it", v)
				}
			})
		default:
			err = a.Numbers(rows, func(at int, v float64) {
				if v == 1 {
					out[at/width] = float32(at % width)
					ones++
				}
				if v != 0 && v != 1 || at%width == width-1 && ones != at/width+1 {
					fail(at, "the targets have shape %v, but this row is not one-hot; "+
						"give one class a row, or set the task to regression", a.Shape)
				}
			})
		}
		if err != nil {
			return source.InFile(a.name, err)
		}
		return bad
	})
}

// textClasses returns the sorted distinct texts.
func textClasses(ys []*storedArray) ([]string, error) {
	seen := map[string]bool{}
	for _, y := range ys {
		err := y.inRuns(func(rows []int) error {
			err := y.Texts(rows, func(_ int, name string) { seen[format.ValidText(name)] = true })
			if len(seen) > table.MaxValues {
				return fmt.Errorf("it has more than the limit of %d distinct texts", table.MaxValues)
			}
			return err
		})
		if err != nil {
			return nil, source.InFile(y.name, err)
		}
	}
	return slices.Sorted(maps.Keys(seen)), nil
}

// looksLikeClasses reports whether floats are class indices, as Keras users
// often keep them: whole, from 0 or 1 up with few gaps, and repeated.
func looksLikeClasses(values [][]float32, training int) bool {
	seen := map[float32]bool{}
	var highest float32
	rows := 0
	for i, split := range values {
		if i < max(training, 1) {
			rows += len(split)
		}
		for _, v := range split {
			if v < 0 || v >= table.MaxValues || v != float32(int(v)) {
				return false
			}
			seen[v], highest = true, max(highest, v)
		}
	}
	return (seen[0] || seen[1]) && 4*len(seen) >= 3*int(highest) && 2*len(seen) <= rows
}

// classes checks that the values are classes. If fit is set, e grows to hold them.
func (a *storedArray) classes(values []float32, e *Encoding, fit bool) (slice[int32], error) {
	classes := make([]int32, len(values))
	for row, v := range values {
		switch exact := float64(v); {
		case exact != math.Trunc(exact):
			return nil, a.errorAt(row, "%v is not a class, which is a whole number; set the task to regression", v)
		case v < 0:
			return nil, a.errorAt(row,
				"class %.0f is negative; number the classes from 0, or set the task to regression", v)
		case !fit && exact >= float64(e.Outputs):
			return nil, a.errorAt(row, "class %.0f is not one of the model's %d classes", v, e.Outputs)
		case v >= maxClasses:
			return nil, a.errorAt(row, "class %.0f exceeds the limit of 100,000 classes; "+
				"number the classes from 0, or set the task to regression", v)
		}
		classes[row] = int32(v)
		if fit {
			e.Outputs = max(e.Outputs, int(v)+1, min(a.Width(), maxClasses))
		}
	}
	return classes, nil
}
