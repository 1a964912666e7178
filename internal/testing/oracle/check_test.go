package oracle

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/tape"
)

// mode is one way to run a case.
type mode struct {
	name   string
	c      *context
	float  eager.DType
	traced bool
	packed int // how many of the first inputs are packed; the rest are shared
}

// Each device gets its own multiple of the upstream gradient and the direction, so
// that a result from the wrong device shows. Powers of two add no rounding.
var factors = []float64{1, 2, 4}

// spread returns the values as a shared tensor or a packed one, which may be scaled.
func (m mode) spread(v *values, pack, scale bool) *tensor {
	if !pack {
		return v.tensor(m.float, 1)
	}
	components := make([]*tensor, len(factors))
	for i, factor := range factors {
		if !scale {
			factor = 1
		}
		components[i] = v.tensor(m.float, element(factor))
	}
	return parallel.Pack(m.c, components...)
}

func (m mode) components(t *tensor, packed bool) ([]*tensor, error) {
	switch {
	case t.Err() != nil:
		return nil, t.Err()
	case t.IsParallel() != packed:
		return nil, fmt.Errorf("IsParallel is %v", !packed)
	case packed:
		return parallel.Unpack(m.c, t)
	}
	return []*tensor{t}, nil
}

// run computes the body eagerly or as a traced function.
func (m mode) run(in []*tensor, body func(c *context, in []*tensor) ([]*tensor, error)) ([]*tensor, error) {
	if m.traced {
		return m.c.Call(eager.NewFunction("case", body), in...)
	}
	return body(m.c, in)
}

// check runs a case, and returns how it failed.
func (m mode) check(k *opCase) error {
	in := make([]*tensor, len(k.Inputs))
	for i, v := range k.Inputs {
		in[i] = m.spread(v, i < m.packed, false)
	}
	if err := m.checkValue(k, in); err != nil || k.Upstream == nil {
		return err
	}
	if err := m.checkVJP(k, in); err != nil {
		return fmt.Errorf("VJP: %w", err)
	}
	if err := m.checkJVP(k, in); err != nil {
		return fmt.Errorf("JVP: %w", err)
	}
	return nil
}

func (k *opCase) apply(c *context, in []*tensor) *tensor {
	return ops[k.Op].run(c, in[:len(k.Inputs)], k.Attrs)
}

// sources returns the inputs that have a gradient, and their numbers.
func (k *opCase) sources(in []*tensor) (sources []tape.Source, numbers []int) {
	for i, grad := range k.Grads {
		if grad != nil {
			sources, numbers = append(sources, in[i]), append(numbers, i)
		}
	}
	return sources, numbers
}

func (m mode) checkValue(k *opCase, in []*tensor) error {
	out, err := m.run(in, func(c *context, in []*tensor) ([]*tensor, error) {
		y := k.apply(c, in)
		return []*tensor{y}, y.Err()
	})
	switch {
	case !k.Error && err == nil:
		return m.checkOutput(k, out[0])
	case !k.Error:
		return err
	case err == nil:
		return errors.New("no error, though PyTorch refuses this")
	case !errors.Is(err, eager.ErrShape) && !errors.Is(err, eager.ErrValue):
		return fmt.Errorf("the wrong kind of error: %w", err)
	}
	return nil
}

func (m mode) checkOutput(k *opCase, y *tensor) error {
	components, err := m.components(y, m.packed > 0)
	for i := 0; i < len(components) && err == nil; i++ {
		err = k.Output.compare(components[i], m.float, 1, ops[k.Op].elementwise)
	}
	if err != nil {
		return fmt.Errorf("output: %w", err)
	}
	return nil
}

func (m mode) checkVJP(k *opCase, in []*tensor) error {
	upstream := m.spread(k.Upstream, m.packed > 0, true)
	out, err := m.run(append(slices.Clip(in), upstream), func(c *context, in []*tensor) ([]*tensor, error) {
		var t tape.Tape
		var y *tensor
		sources, _ := k.sources(in)
		t.Watch(sources...)
		t.Record(c, func() { y = k.apply(c, in) })
		grads, err := t.VJP(c, []*tensor{y}, in[len(k.Inputs):], sources...)
		return append(grads, y), err
	})
	if err != nil {
		return err
	}
	_, numbers := k.sources(in)
	for j, i := range numbers {
		if err := m.checkGradient(k, i, out[j]); err != nil {
			return fmt.Errorf("input %d: %w", i, err)
		}
	}
	return m.checkOutput(k, out[len(numbers)])
}

func (m mode) checkGradient(k *opCase, input int, got *tensor) error {
	// The gradient of a broadcast input is a sum, whose terms may cancel.
	want := k.Grads[input]
	elementwise := ops[k.Op].elementwise && len(want.Data) == len(k.Output.Data)
	components, err := m.components(got, input < m.packed)
	for i := 0; i < len(components) && err == nil; i++ {
		factor := factors[i]
		if 0 < m.packed && m.packed <= input {
			factor = factors[0] + factors[1] + factors[2] // summed over the devices
		}
		err = want.compare(components[i], m.float, factor, elementwise)
	}
	return err
}

func (m mode) checkJVP(k *opCase, in []*tensor) error {
	random := rand.New(rand.NewPCG(1, 2))
	_, numbers := k.sources(in)
	in = slices.Clip(in)
	var want, scale [3]float64 // ⟨grads, v⟩ on each device, and the same of magnitudes
	for _, i := range numbers {
		v := &values{DType: "float", Shape: k.Grads[i].Shape}
		for _, g := range k.Grads[i].Data {
			e := element(random.IntN(257)-128) / 64
			v.Data = append(v.Data, e)
			for device, factor := range factors {
				if i >= m.packed {
					factor = 1
				}
				want[device] += factor * float64(g*e)
				scale[device] += factor * math.Abs(float64(g*e))
			}
		}
		in = append(in, m.spread(v, i < m.packed, true))
	}
	out, err := m.run(in, func(c *context, in []*tensor) ([]*tensor, error) {
		sources, _ := k.sources(in)
		_, tangents, err := tape.JVP(c, sources, in[len(k.Inputs):], func(c *context) []*tensor {
			return []*tensor{k.apply(c, in)}
		})
		return tangents, err
	})
	if err != nil {
		return err
	}
	components, err := m.components(out[0], m.packed > 0)
	for device, component := range components {
		got, err := k.Upstream.dot(component)
		if err != nil {
			return err
		}
		if !finite(got) || !(math.Abs(got-want[device]) <= tolerance(m.float)*max(1, scale[device])) {
			return fmt.Errorf("⟨upstream, JVP(v)⟩ is %v, and ⟨grads, v⟩ is %v", got, want[device])
		}
	}
	return err
}

func (v *values) dot(t *tensor) (float64, error) {
	data, err := elementsOf(t)
	if err != nil {
		return 0, err
	}
	if !slices.Equal(t.Shape(), v.Shape) {
		return 0, fmt.Errorf("the shape is %v, want %v", t.Shape(), v.Shape)
	}
	sum := 0.0
	for i, e := range v.Data {
		sum += float64(e) * data[i]
	}
	return sum, nil
}
