package mesh

import (
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/layout"
)

// checkedBytes is the size from which the runner asks whether memory is left.
const checkedBytes = array.LeastReserved

// reserve is array.Reserve for memory that the pool does not have at hand.
func (r *Runner) reserve(bytes int) error {
	if bytes < checkedBytes {
		return nil
	}
	if array.Reserve(bytes, "the result") == nil {
		return nil
	}
	clear(r.Pool.free)
	return array.Reserve(bytes, "the result")
}

// lacks returns how many bytes of these arrays would be new memory.
func (p *Pool) lacks(specs []array.Spec) (bytes int) {
	last, taken := 0, 0
	for _, s := range specs {
		size := array.ByteSize(s)
		if size != last {
			last, taken = size, 0
		}
		taken++
		if size < checkedBytes || p.depth == 0 || taken > len(p.free[size]) {
			bytes += size
		}
	}
	return bytes
}

// Allocate returns a value of a type. This task's elements are not initialized.
func (r *Runner) Allocate(typ *layout.Value) (layout.Value, error) {
	stored := typ.Stored()
	where := stored.Layout()
	if bytes := typ.LocalBytes(); bytes >= checkedBytes {
		var here []array.Spec
		for leaf, a := range stored.Arrays() {
			if where.Here(leaf) {
				here = append(here, a.Spec)
			}
		}
		if err := r.reserve(r.Pool.lacks(here)); err != nil {
			return layout.Value{}, err
		}
	}
	return typ.Map(func(leaf int, a array.Array) array.Array {
		if where.Here(leaf) {
			return r.Pool.New(a.Spec, false)
		}
		return a
	}), nil
}
