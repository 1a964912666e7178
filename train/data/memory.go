package data

import (
	"errors"
	"fmt"
	"slices"

	"github.com/pdev/pdev/eager"
)

// FromBuffers returns a data set with a field for each buffer, whose first
// dimensions count the rows. It shares the buffers, which must not change while
// it is in use. [eager.BufferOf] makes a buffer of a slice.
func FromBuffers(fields ...eager.Buffer) (Dataset, error) {
	if len(fields) == 0 {
		return nil, errors.New("data: a data set needs at least one field")
	}
	m := &memory{}
	for i, b := range fields {
		switch {
		case len(b.Shape) == 0:
			return nil, fmt.Errorf("data: field %d has no dimension for the rows", i)
		case b.Shape[0] != fields[0].Shape[0]:
			return nil, fmt.Errorf("data: field %d has %d rows, but field 0 has %d", i, b.Shape[0], fields[0].Shape[0])
		}
		c := elementsOf(b)
		if c == nil || c.len() != b.Size() {
			return nil, fmt.Errorf("data: field %d is not a buffer that holds %v", i, b.Spec)
		}
		m.length = b.Shape[0]
		m.fields = append(m.fields, eager.Spec{DType: b.DType, Shape: slices.Clone(b.Shape[1:])})
		m.columns = append(m.columns, c)
	}
	return m, nil
}

// FromTensors is [FromBuffers] for a copy of shared tensors.
func FromTensors(fields ...*eager.Tensor) (Dataset, error) {
	buffers := make([]eager.Buffer, len(fields))
	for i, t := range fields {
		var err error
		if buffers[i], err = copyOf(t); err != nil {
			return nil, fmt.Errorf("data: field %d: %w", i, err)
		}
	}
	return FromBuffers(buffers...)
}

func copyOf(t *eager.Tensor) (eager.Buffer, error) {
	if t == nil {
		return eager.Buffer{}, errors.New("the tensor is nil")
	}
	switch t.DType() {
	case eager.Float64:
		return copyAs[float64](t)
	case eager.Int32:
		return copyAs[int32](t)
	case eager.Int64:
		return copyAs[int64](t)
	case eager.Uint8:
		return copyAs[uint8](t)
	case eager.Bool:
		return copyAs[bool](t)
	}
	return copyAs[float32](t)
}

func copyAs[T eager.Element](t *eager.Tensor) (eager.Buffer, error) {
	values, err := eager.ToSlice[T](t)
	if err != nil {
		return eager.Buffer{}, err
	}
	if len(t.Shape()) == 0 {
		return eager.Buffer{}, errors.New("a scalar has no rows")
	}
	return eager.BufferOf(values, t.Shape()...)
}

// memory is a data set whose fields lie in memory as Read returns them.
type memory struct {
	origin
	length  int
	fields  []eager.Spec
	columns []elements
}

func (m *memory) Len() int             { return m.length }
func (m *memory) Fields() []eager.Spec { return m.fields }
func (m *memory) inMemory() bool       { return true }

func (m *memory) Read(rows []int, dst []eager.Buffer) error {
	if err := checkRead(rows, dst, m.length, m.fields); err != nil {
		return err
	}
	for i, c := range m.columns {
		c.gather(dst[i], rows, m.fields[i].Size())
	}
	return nil
}

// lend returns n rows from first on, with no copy.
func (m *memory) lend(first, n int) (views []eager.Buffer, err error) {
	views = make([]eager.Buffer, len(m.fields))
	for i, field := range m.fields {
		views[i], err = m.columns[i].view(first*field.Size(), (first+n)*field.Size(), batchShape(field, n))
		if err != nil {
			return nil, err
		}
	}
	return views, nil
}

// elements is a slice of any dtype.
type elements interface {
	len() int
	gather(dst eager.Buffer, rows []int, width int)
	view(lo, hi int, shape []int) (eager.Buffer, error)
}

func elementsOf(b eager.Buffer) elements {
	switch b.DType {
	case eager.Float32:
		return slice[float32](eager.Data[float32](b))
	case eager.Float64:
		return slice[float64](eager.Data[float64](b))
	case eager.Int32:
		return slice[int32](eager.Data[int32](b))
	case eager.Int64:
		return slice[int64](eager.Data[int64](b))
	case eager.Uint8:
		return slice[uint8](eager.Data[uint8](b))
	case eager.Bool:
		return slice[bool](eager.Data[bool](b))
	}
	return nil
}

type slice[T eager.Element] []T

func (s slice[T]) len() int { return len(s) }

func (s slice[T]) gather(dst eager.Buffer, rows []int, width int) {
	out := eager.Data[T](dst)
	if width == 1 {
		for i, row := range rows {
			out[i] = s[row]
		}
		return
	}
	for i, row := range rows {
		copy(out[i*width:], s[row*width:(row+1)*width])
	}
}

func (s slice[T]) view(lo, hi int, shape []int) (eager.Buffer, error) {
	return eager.BufferOf([]T(s[lo:hi]), shape...)
}
