package tape

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/placement"
)

// CheckOptions tunes [Check]. The defaults suit the less precise of the loss and the source.
type CheckOptions struct {
	// Step is how far an element is moved, times its magnitude if that is over 1.
	// The default is 1e-6 in float64 and 5e-3 in float32.
	Step float64
	// Tolerance is the error allowed, relative to the largest element of a source's
	// gradient. The default is 1e-6 in float64 and 1e-2 in float32.
	Tolerance float64
	// Elements, if positive, is the most to check in each component, evenly spaced.
	Elements int
}

// Check compares the gradient of f's loss with central differences, element by element,
// in every component of each source. It returns [ErrMismatch] with the first that is
// off. It runs f twice for each element, and undoes what f assigns, so random ops
// repeat themselves. Use float64, and stay a step away from kinks such as Relu's.
func Check(c *eager.Context, sources []Source, f func(c *eager.Context) *eager.Tensor, o CheckOptions) error {
	if f == nil {
		return fmt.Errorf("tape.Check: %w", errNilClosure)
	}
	if !(o.Step >= 0 && o.Tolerance >= 0) || math.IsInf(o.Step+o.Tolerance, 0) || o.Elements < 0 {
		return fmt.Errorf("tape.Check: %w: options must be finite and not negative: %+v", eager.ErrValue, o)
	}
	return c.Transaction(func() error {
		var loss *eager.Tensor
		var grads []*eager.Tensor
		err := rehearse(c, func() (err error) {
			var t Tape
			t.Watch(sources...)
			t.Record(c, func() { loss = f(c) })
			grads, err = t.Gradient(c, loss, sources...)
			return err
		})
		for i := 0; err == nil && i < len(sources); i++ {
			p := newProbe(c, sources[i], f, o, loss.DType())
			err = p.check(grads[i])
			if err != nil {
				err = fmt.Errorf("%s: %w", describe(sources[i], i), err)
			}
		}
		return err
	})
}

// rehearse runs f, and undoes its assignments.
func rehearse(c *eager.Context, f func() error) error {
	undo := errors.New("undo")
	if err := c.Transaction(func() error { return cmp.Or(f(), undo) }); !errors.Is(err, undo) {
		return err
	}
	return nil
}

// probe measures how a loss changes with the elements of one source.
type probe struct {
	CheckOptions
	c       *eager.Context
	source  Source
	value   *eager.Tensor
	loss    func(c *eager.Context) *eager.Tensor
	epsilon float64 // of the loss's rounding
}

func newProbe(
	c *eager.Context, s Source, f func(*eager.Context) *eager.Tensor, o CheckOptions, loss eager.DType,
) *probe {
	step, tolerance, epsilon := 1e-6, 1e-6, 0x1p-53
	if loss == eager.Float32 || s.DType() == eager.Float32 {
		step, tolerance, epsilon = 5e-3, 1e-2, 0x1p-24
	}
	o.Step, o.Tolerance = cmp.Or(o.Step, step), cmp.Or(o.Tolerance, tolerance)
	return &probe{o, c, s, valueOf(c, s), f, epsilon}
}

func (p *probe) check(gradient *eager.Tensor) error {
	if gradient == nil {
		gradient = placement.Zeros(p.c, p.value)
	}
	points, err := elements(p.c, p.value)
	if err != nil {
		return err
	}
	slopes, err := elements(p.c, gradient)
	if err != nil {
		return err
	}
	largest := 0.0
	for _, leaf := range slopes {
		for _, slope := range leaf {
			if !math.IsNaN(slope) && !math.IsInf(slope, 0) {
				largest = max(largest, math.Abs(slope))
			}
		}
	}
	for leaf, point := range points {
		count := min(len(point), cmp.Or(p.Elements, len(point)))
		for k := range count {
			i := k * len(point) / count
			if err := p.compare(site{leaf, i, point[i]}, slopes[leaf][i], p.Tolerance*largest); err != nil {
				return err
			}
		}
	}
	return nil
}

// site is one element of a source.
type site struct {
	leaf, index int
	value       float64
}

func (p *probe) compare(at site, slope, allowed float64) error {
	step := p.Step * max(1, math.Abs(at.value))
	measured, rounding, err := p.difference(at, step)
	if err != nil || math.Abs(measured-slope) <= allowed+rounding {
		return err
	}
	// The loss's curvature may explain the difference. If so, twice the step gives four times the error.
	coarser, _, err := p.difference(at, 2*step)
	if err != nil || math.Abs((4*measured-coarser)/3-slope) <= allowed+2*rounding+1e-3*math.Abs(measured-coarser) {
		return err
	}
	place := fmt.Sprintf("element %d", at.index)
	if p.value.IsParallel() {
		place += fmt.Sprintf(" of component %d", at.leaf)
	}
	return fmt.Errorf("%s: %w: the tape gives %.8g, and they give %.8g", place, ErrMismatch, slope, measured)
}

// difference returns a central difference, and what the loss's rounding can add to it.
func (p *probe) difference(at site, step float64) (slope, rounding float64, err error) {
	low, high := at.value-step, at.value+step
	if p.value.DType() == eager.Float32 {
		low, high = float64(float32(low)), float64(float32(high))
	}
	if low == high {
		return 0, 0, fmt.Errorf("%w: a step of %g does not change the element %g", eager.ErrValue, step, at.value)
	}
	below, err := p.lossAt(site{at.leaf, at.index, low})
	if err != nil {
		return 0, 0, err
	}
	above, err := p.lossAt(site{at.leaf, at.index, high})
	if size := math.Abs(above) + math.Abs(below); !math.IsInf(size, 0) {
		rounding = 4 * p.epsilon * size / (high - low)
	}
	return (above - below) / (high - low), rounding, err
}

// lossAt returns the loss with one element of the source replaced.
func (p *probe) lossAt(at site) (loss float64, err error) {
	c, moved := p.c, new(eager.Tensor)
	content := layout.ValueOf(moved)
	*content = layout.ValueOf(placement.SplitLike(c, p.value, layout.Split{})).Clone()
	if content.Layout().Here(at.leaf) {
		if leaf := *content.Leaf(at.leaf); leaf.DType == eager.Float32 {
			array.Data[float32](leaf)[at.index] = float32(at.value)
		} else {
			array.Data[float64](leaf)[at.index] = at.value
		}
	}
	moved = placement.SplitLike(c, moved, placement.SplitOf(p.value))
	err = rehearse(c, func() (err error) {
		swap := substitution{p.value, moved}
		if v, ok := p.source.(*eager.Variable); ok {
			if err := c.Assign(v, moved); err != nil {
				return err
			}
		}
		var result *eager.Tensor
		c.With(swap, func() { result = swap.of(p.loss(c)) })
		loss, err = placement.Conform(c, result, nil).Item()
		return err
	})
	return loss, err
}

// elements returns the elements of each leaf of x, on every task.
func elements(c *eager.Context, x *eager.Tensor) ([][]float64, error) {
	if !x.IsParallel() {
		leaf, err := eager.ToSlice[float64](c.Cast(placement.Conform(c, x, nil), eager.Float64))
		return [][]float64{leaf}, err
	}
	var all [][]float64
	for _, component := range c.Apply(placement.Unpack{}, x) {
		leaves, err := elements(c, component)
		if err != nil {
			return nil, err
		}
		all = append(all, leaves...)
	}
	return all, nil
}

// substitution is the layer that puts one tensor in the place of another.
type substitution struct{ old, new *eager.Tensor }

func (s substitution) of(x *eager.Tensor) *eager.Tensor {
	if x == s.old {
		return s.new
	}
	return x
}

func (s substitution) Tracks(x *eager.Tensor) bool { return x == s.old }

func (s substitution) Apply(c *eager.Context, o eager.Op, in []*eager.Tensor) []*eager.Tensor {
	replaced := make([]*eager.Tensor, len(in))
	for i, x := range in {
		replaced[i] = s.of(x)
	}
	return c.Apply(o, replaced...)
}

func (substitution) Read(c *eager.Context, v *eager.Variable) *eager.Tensor { return c.Read(v) }

func (s substitution) Assign(c *eager.Context, v *eager.Variable, value *eager.Tensor) error {
	return c.Assign(v, s.of(value))
}
