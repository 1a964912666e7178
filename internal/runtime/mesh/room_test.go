package mesh

import (
	"errors"
	"runtime"
	"testing"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/layout"
)

func TestAResultMustFitBesideLiveTensorsButNotGarbage(t *testing.T) {
	const size, limit = 64 << 20, 100 << 20
	var r Runner
	x := &layout.Value{Array: array.Array{Spec: array.Spec{DType: array.Uint8, Shape: []int{size}}}}
	held := array.Alloc(size)
	if err := r.checkHeap(Fold{}, []*layout.Value{x, x}, size, limit); !errors.Is(err, array.ErrTooLarge) {
		t.Errorf("beside a live tensor: %v", err)
	}
	if err := r.checkHeap(Fold{}, []*layout.Value{x}, size, limit); err != nil {
		t.Errorf("a view: %v", err)
	}
	runtime.KeepAlive(held)
	if err := r.checkHeap(Fold{}, []*layout.Value{x, x}, size, limit); err != nil {
		t.Errorf("beside garbage: %v", err)
	}
	mark := r.Pool.Open()
	r.Pool.Take(size)
	r.Pool.Close(mark)
	if err := r.checkHeap(Fold{}, []*layout.Value{x, x}, size, limit); err != nil {
		t.Errorf("with a block to reuse: %v", err)
	}
}
