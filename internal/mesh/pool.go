package mesh

import (
	"slices"

	"github.com/pdev/pdev/internal/array"
)

// pooledBytes is the size from which reuse beats the garbage collector.
const pooledBytes = 2 << 10

// Pool hands out the memory of ops' outputs, and reuses it from one scope to
// the next. Outside a scope it is the garbage collector's.
type Pool struct {
	depth int
	lent  [][]byte
	free  map[int][][]byte
}

// New returns an array, which holds anything unless zeroed is asked for.
func (p *Pool) New(s array.Spec, zeroed bool) array.Array {
	bytes := array.ByteSize(s)
	if p.depth == 0 || bytes < pooledBytes {
		return array.In(array.Alloc(bytes), s)
	}
	var block []byte
	if blocks := p.free[bytes]; len(blocks) > 0 {
		block, p.free[bytes] = blocks[len(blocks)-1], blocks[:len(blocks)-1]
		if zeroed {
			clear(block)
		}
	} else {
		block = array.Alloc(bytes)
	}
	p.lent = append(p.lent, block)
	return array.In(block, s)
}

// Open starts a scope, and returns the mark for Close.
func (p *Pool) Open() int {
	p.depth++
	return len(p.lent)
}

// Close takes back what was lent since the mark. The outermost scope first drops
// the blocks that it had no use for, so the pool never outgrows one scope.
func (p *Pool) Close(mark int) {
	if p.free == nil {
		p.free = map[int][][]byte{}
	}
	if p.depth--; p.depth == 0 {
		clear(p.free)
	}
	for _, block := range slices.Backward(p.lent[mark:]) {
		if block != nil {
			p.free[len(block)] = append(p.free[len(block)], block)
		}
	}
	clear(p.lent[mark:])
	p.lent = p.lent[:mark]
}

// Detach leaves the memory behind v to the garbage collector.
func (p *Pool) Detach(v *Value) {
	for leaf := 0; leaf < v.Leaves() && p.depth > 0; leaf++ {
		address := array.Address(*v.Leaf(leaf))
		for i, block := range slices.Backward(p.lent) {
			if array.Within(address, block) {
				p.lent[i] = nil
				break
			}
		}
	}
}
