package mesh

import (
	"fmt"
	"runtime"

	"github.com/pdev/pdev/device"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/op"
	"github.com/pdev/pdev/internal/system/heap"
)

// checkedBytes is the size of output from which asking the Go runtime about the heap
// costs nothing beside the op.
const checkedBytes = 16 << 20

// checkRoom reports outputs of so many bytes that do not fit beside what the process
// already holds, since the Go runtime would end it instead.
func (r *Runner) checkRoom(o op.Op, in []*layout.Value, bytes int) error {
	if bytes < checkedBytes {
		return nil
	}
	return r.checkHeap(o, in, int64(bytes), device.Memory())
}

func (r *Runner) checkHeap(o op.Op, in []*layout.Value, bytes, limit int64) error {
	if r.inUse()+bytes <= limit || isView(o, in) {
		return nil
	}
	runtime.GC()
	if used := r.inUse(); used+bytes > limit {
		return fmt.Errorf("%w: the result needs %d bytes, and this process uses %d of the %d that it has room for", array.ErrTooLarge, bytes, used, limit)
	}
	return nil
}

// inUse returns the bytes in the heap's objects, less those that the pool can hand out again.
func (r *Runner) inUse() int64 {
	used := heap.InUse()
	for bytes, blocks := range r.Pool.free {
		used -= int64(bytes * len(blocks))
	}
	return used
}

// isView reports whether an op's outputs need no memory, going by the first leaf.
func isView(o op.Op, in []*layout.Value) bool {
	viewer, ok := o.(op.Viewer)
	if !ok {
		return false
	}
	specs := make([]array.Spec, len(in))
	for i, v := range in {
		specs[i] = v.Leaf(0).Spec
	}
	out, err := op.Infer(o, specs)
	if err != nil {
		return false
	}
	_, _, ok = viewer.View(specs, out, 0)
	return ok
}
