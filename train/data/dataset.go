package data

import (
	"errors"
	"fmt"
	"slices"

	"github.com/pdev/pdev/eager"
)

// Dataset is rows that can be read in any order. The data sets of this package
// are safe for concurrent use; a [Loader] calls Read from one goroutine at a time.
type Dataset interface {
	// Len returns the number of rows.
	Len() int
	// Fields returns the dtype and shape of each field of one row.
	Fields() []eager.Spec
	// Read writes the given rows to dst, which has a buffer for each field, with
	// len(rows) as its first dimension. The buffers hold old data, so Read
	// writes every element. It keeps neither argument.
	Read(rows []int, dst []eager.Buffer) error
}

// resident is a data set of this package, which knows whether it is in memory.
type resident interface{ inMemory() bool }

func inMemory(d Dataset) bool {
	r, ok := d.(resident)
	return ok && r.inMemory()
}

// batchShape returns the shape of so many rows of a field.
func batchShape(field eager.Spec, rows int) []int { return append([]int{rows}, field.Shape...) }

// newBuffers returns what Read needs for so many rows.
func newBuffers(fields []eager.Spec, rows int) (buffers []eager.Buffer, err error) {
	buffers = make([]eager.Buffer, len(fields))
	for i, field := range fields {
		buffers[i], err = eager.NewBuffer(eager.Spec{DType: field.DType, Shape: batchShape(field, rows)})
		if err != nil {
			return nil, fmt.Errorf("data: field %d of a batch: %w", i, err)
		}
	}
	return buffers, nil
}

func checkRows(rows []int, length int) error {
	for _, row := range rows {
		if row < 0 || row >= length {
			return fmt.Errorf("data: row %d is outside a data set of %d rows", row, length)
		}
	}
	return nil
}

// checkRead checks the arguments of a Read.
func checkRead(rows []int, dst []eager.Buffer, length int, fields []eager.Spec) error {
	if len(dst) != len(fields) {
		return fmt.Errorf("data: %d buffers for %d fields", len(dst), len(fields))
	}
	for i, b := range dst {
		if b.DType != fields[i].DType || len(b.Shape) == 0 || b.Shape[0] != len(rows) ||
			!slices.Equal(b.Shape[1:], fields[i].Shape) {
			return fmt.Errorf("data: buffer %d is %v, not %d rows of %v", i, b.Spec, len(rows), fields[i])
		}
	}
	return checkRows(rows, length)
}

// describe returns the length and fields of a data set that may be a user's.
func describe(d Dataset) (length int, fields []eager.Spec, err error) {
	if d == nil {
		return 0, nil, errors.New("data: the data set is nil")
	}
	defer catch(&err)
	length, fields = d.Len(), d.Fields()
	if length < 0 || len(fields) == 0 {
		err = fmt.Errorf("data: the data set has %d rows and %d fields", length, len(fields))
	}
	return length, fields, err
}

// read is d.Read, with a panic as an error.
func read(d Dataset, rows []int, dst []eager.Buffer) (err error) {
	defer catch(&err)
	return d.Read(rows, dst)
}

func catch(err *error) {
	switch p := recover().(type) {
	case nil:
	case error:
		*err = fmt.Errorf("data: the data set panicked: %w", p)
	default:
		*err = fmt.Errorf("data: the data set panicked: %v", p)
	}
}
