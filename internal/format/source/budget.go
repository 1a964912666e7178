package source

import (
	"fmt"
	"math"
	"runtime"
	"sync"

	"github.com/pdev/pdev/device"
	"github.com/pdev/pdev/internal/runtime/array"
)

// Budget is the memory that one data set may still take.
type Budget struct {
	mu          sync.Mutex
	total, left int64
}

// NewBudget returns a budget of so many bytes.
func NewBudget(bytes int64) *Budget { return &Budget{total: bytes, left: bytes} }

// ProcessBudget returns about half of the memory that the process has left. The rest is for
// the model and for the garbage collector.
func ProcessBudget() *Budget {
	if array.Available() < device.Memory()/4*3 {
		runtime.GC()
	}
	return NewBudget(array.Available() / 7 * 4)
}

// Left returns the bytes that have not been taken.
func (b *Budget) Left() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.left
}

// Take accounts for count items of size bytes each, before they are allocated.
func (b *Budget) Take(count, size int64) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if size > 0 && count > b.left/size {
		return b.exceeded(float64(b.total-b.left) + float64(count)*float64(size))
	}
	b.left -= count * size
	return nil
}

func (b *Budget) exceeded(need float64) error {
	return fmt.Errorf("the data needs at least %.0f MB of memory, and the limit here is %d MB; "+
		"use fewer columns, or for arrays fewer rows or uncompressed .npy files, which are mapped",
		math.Ceil(need/1e6), b.total/1e6)
}
