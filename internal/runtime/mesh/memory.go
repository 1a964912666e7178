package mesh

import (
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/layout"
)

// checkedBytes is the size from which the runner asks whether memory is left.
const checkedBytes = array.LeastReserved

// reserve is array.Reserve for memory from the pool, which may have it at hand.
func (r *Runner) reserve(bytes int) error {
	if bytes < checkedBytes || len(r.Pool.free[bytes]) > 0 {
		return nil
	}
	if array.Reserve(bytes, "the result") == nil {
		return nil
	}
	clear(r.Pool.free)
	return array.Reserve(bytes, "the result")
}

// Allocate returns a value of a type, whose elements on this task hold anything.
func (r *Runner) Allocate(typ *layout.Value) (layout.Value, error) {
	if err := r.reserve(typ.LocalBytes()); err != nil {
		return layout.Value{}, err
	}
	stored := typ.Stored()
	where := stored.Layout()
	return typ.Map(func(leaf int, a array.Array) array.Array {
		if where.Here(leaf) {
			return r.Pool.New(a.Spec, false)
		}
		return a
	}), nil
}
