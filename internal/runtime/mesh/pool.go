package mesh

import (
	"slices"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/layout"
)

const (
	// largeBytes is the size from which an array gets a block of its own.
	largeBytes = 2 << 10
	// slabBytes is the size of the blocks that smaller arrays are cut from.
	slabBytes = 32 << 10
)

// Pool hands out the memory of ops' outputs, and reuses it from one scope to
// the next. Outside a scope it is the garbage collector's.
type Pool struct {
	depth int
	lent  []loan
	free  map[int][][]byte // by size
	slab  []byte           // what is left of the last slab
}

type loan struct {
	block []byte // nil once detached
	slab  bool
}

// Mark is the state of a pool when a scope opened.
type Mark struct {
	lent int
	slab []byte
}

// New returns an array, whose elements are not initialized unless zeroed is set.
func (p *Pool) New(s array.Spec, zeroed bool) array.Array {
	memory := p.Take(array.ByteSize(s))
	if zeroed && p.depth > 0 {
		clear(memory)
	}
	return array.In(memory, s)
}

// Take returns memory that is not initialized.
func (p *Pool) Take(bytes int) []byte {
	switch {
	case p.depth == 0:
		return array.Alloc(bytes)
	case bytes >= largeBytes:
		return p.borrow(bytes, false)
	case bytes > len(p.slab):
		p.slab = p.borrow(slabBytes, true)
	}
	memory := p.slab[:bytes:bytes]
	p.slab = p.slab[array.AlignUp(bytes):]
	return memory
}

func (p *Pool) borrow(bytes int, slab bool) (block []byte) {
	if blocks := p.free[bytes]; len(blocks) > 0 {
		block, p.free[bytes] = blocks[len(blocks)-1], blocks[:len(blocks)-1]
	} else {
		block = array.Alloc(bytes)
	}
	p.lent = append(p.lent, loan{block, slab})
	return block
}

// Open starts a scope.
func (p *Pool) Open() Mark {
	p.depth++
	return Mark{len(p.lent), p.slab}
}

// Close takes back what was lent since the mark. The outermost scope first drops
// the blocks that it had no use for, so the pool never outgrows one scope.
func (p *Pool) Close(mark Mark) {
	if p.free == nil {
		p.free = map[int][][]byte{}
	}
	p.depth--
	if p.depth == 0 {
		for bytes, blocks := range p.free {
			clear(blocks[:cap(blocks)])
			p.free[bytes] = blocks[:0]
			if len(blocks) > 0 {
				delete(p.free, bytes)
			}
		}
	}
	for _, l := range slices.Backward(p.lent[mark.lent:]) {
		if l.block != nil {
			p.free[len(l.block)] = append(p.free[len(l.block)], l.block)
		}
	}
	clear(p.lent[mark.lent:])
	p.lent, p.slab = p.lent[:mark.lent], mark.slab
}

// Detach makes v's memory outlive the open scopes. A block of its own is left to the
// garbage collector, and a leaf in a slab is copied out.
func (p *Pool) Detach(v *layout.Value) {
	if p.depth == 0 {
		return
	}
	// One pass over the loans serves all leaves, of which there may be thousands.
	stored := v.Stored()
	var pending []uintptr
	for _, a := range stored.Arrays() {
		if array.Len(a) > 0 {
			pending = append(pending, array.Address(a))
		}
	}
	slices.Sort(pending)
	var inSlabs []uintptr
	for i, left := len(p.lent)-1, len(pending); i >= 0 && left > 0; i-- {
		l := p.lent[i]
		at, _ := slices.BinarySearch(pending, array.Start(l.block))
		for ; at < len(pending) && array.Within(pending[at], l.block); at++ {
			left--
			if l.slab {
				inSlabs = append(inSlabs, pending[at])
			} else {
				p.lent[i].block = nil
			}
		}
	}
	slices.Sort(inSlabs)
	*v = v.Map(func(_ int, a array.Array) array.Array {
		if _, found := slices.BinarySearch(inSlabs, array.Address(a)); found {
			return array.Clone(a)
		}
		return a
	})
}
