package dense

import (
	"fmt"
	"math"

	"github.com/pdev/pdev/device"
	"github.com/pdev/pdev/internal/format"
	"github.com/pdev/pdev/internal/format/source"
	"github.com/pdev/pdev/internal/kernels"
)

// Header describes an array.
type Header struct {
	Type    Type
	Shape   []int
	Fortran bool // the first index varies fastest
}

// Size returns the bytes that the elements take.
func (h Header) Size() (int64, error) {
	n, err := format.Elements(h.Shape)
	if err == nil && h.Type.Size > 0 && n > math.MaxInt/h.Type.Size {
		err = fmt.Errorf("shape %v is too large: its size overflows", h.Shape)
	}
	return int64(n) * int64(h.Type.Size), err
}

// Array is an array with at least one dimension, whose first counts its rows.
// It is safe for concurrent use.
type Array struct {
	Header
	blob    *source.Blob
	kernels *kernels.Set
	width   int   // elements in a row
	place   []int // in Fortran order, where each element of the first row lies, in bytes
}

// Read returns the array whose elements are the rest of f.
func Read(f *source.File, h Header, budget *source.Budget) (*Array, error) {
	size, err := h.Size()
	if err != nil {
		return nil, err
	}
	if size == 0 || len(h.Shape) == 0 {
		return nil, fmt.Errorf("an array of shape %v has no rows of data", h.Shape)
	}
	blob, err := f.Rest(size)
	if err != nil {
		return nil, err
	}
	set, err := device.Kernels("")
	if err != nil {
		return nil, err
	}
	a := &Array{Header: h, blob: blob, kernels: set, width: int(size) / h.Type.Size / h.Shape[0]}
	if !h.Fortran || a.width == 1 {
		return a, nil
	}
	if err := budget.Take(int64(a.width), 8); err != nil {
		return nil, err
	}
	a.place = fortranPlaces(h.Shape, a.width, h.Type.Size)
	// A row in Fortran order costs a cache miss an element, so reorder what fits.
	if size <= budget.Left()/2 && budget.Take(size, 1) == nil {
		return a, a.reorder()
	}
	return a, nil
}

func fortranPlaces(shape []int, width, size int) []int {
	place := make([]int, width)
	stride, inner := shape[0]*size, width
	for _, d := range shape[1:] {
		inner /= d
		for i := range place {
			place[i] += i / inner % d * stride
		}
		stride *= d
	}
	return place
}

// reorder copies an array in Fortran order to memory, by rows.
func (a *Array) reorder() error {
	const block = 256 // rows at a time, so that both sides stay in cache
	rows, size := a.Shape[0], a.Type.Size
	data := make([]byte, a.blob.Size())
	err := a.blob.View(func(v source.View) error {
		for first := 0; first < rows; first += block {
			n := min(block, rows-first)
			for j, place := range a.place {
				column, err := v.Bytes(place+first*size, n*size)
				if err != nil {
					return err
				}
				for i := range n {
					copy(data[((first+i)*a.width+j)*size:], column[i*size:(i+1)*size])
				}
			}
		}
		return nil
	})
	a.blob, a.place = source.Memory(data), nil
	return err
}

// Width returns the number of elements in a row.
func (a *Array) Width() int { return a.width }

// InMemory reports whether reading never waits for a file.
func (a *Array) InMemory() bool { return a.blob.InMemory() }

// runs calls use with the bytes of the rows, in order, in runs of n elements
// of which the first is element at of the result.
func (a *Array) runs(rows []int, use func(at, n int, p []byte)) error {
	const warmRows = 32
	size := a.Type.Size
	return a.blob.View(func(v source.View) error {
		for i, row := range rows {
			if a.place == nil {
				if i%warmRows == 0 {
					v.Warm(rows[i:min(i+warmRows, len(rows))], a.width*size)
				}
				p, err := v.Bytes(row*a.width*size, a.width*size)
				if err != nil {
					return err
				}
				use(i*a.width, a.width, p)
			}
			for j, place := range a.place {
				p, err := v.Bytes(place+row*size, size)
				if err != nil {
					return err
				}
				use(i*a.width+j, 1, p)
			}
		}
		return nil
	})
}

// Inputs writes rows of numbers to dst as a model's inputs: uint8 divided by
// 255, and other types unscaled.
func (a *Array) Inputs(dst []float32, rows []int) error {
	return a.runs(rows, func(at, n int, p []byte) { a.inputs(dst[at:at+n], p) })
}

// Numbers calls use with every element of the rows, and its index among them.
func (a *Array) Numbers(rows []int, use func(at int, v float64)) error {
	return a.runs(rows, func(at, n int, p []byte) {
		for i := range n {
			use(at+i, a.Type.number(p[i*a.Type.Size:]))
		}
	})
}

// Texts is Numbers for an array of text.
func (a *Array) Texts(rows []int, use func(at int, s string)) error {
	return a.runs(rows, func(at, n int, p []byte) {
		for i := range n {
			use(at+i, a.Type.text(p[i*a.Type.Size:][:a.Type.Size]))
		}
	})
}
