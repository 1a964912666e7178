package cache

import (
	"github.com/pdev/pdev/device"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/graph"
)

const (
	// keptBytes is what a function may hold in traces, plans, constants and packed weights, beyond
	// what its largest signature needs.
	keptBytes = 32 << 20
	// fewestKept is how many signatures stay whatever their size. A run has four: full batches and a
	// shorter last one, in training and in evaluation.
	fewestKept = 4
)

// footprint is memory that a signature keeps alive.
type footprint struct {
	own    int
	blocks []block // which other signatures may share
}

type block struct {
	id    any
	bytes int
}

// add counts so many bytes as the signature's own, and the constants as blocks that others may share.
func (f *footprint) add(bytes int, constants []*graph.Value) {
	f.own += bytes
	for _, v := range constants {
		stored := v.Content.Stored()
		for _, a := range stored.Arrays() {
			f.addBlock(array.Address(a), len(array.Bytes(a)))
		}
	}
}

func (f *footprint) addBlock(id any, bytes int) {
	const leastShared = 4 << 10 // smaller blocks are not worth telling apart
	if bytes < leastShared {
		f.own += bytes
	} else {
		f.blocks = append(f.blocks, block{id, bytes})
	}
}

// Trim keeps the cache within its budget, after a plan has gained a schedule.
func (c *Cache[T]) Trim() { c.Arenas.shrink(c.trim()) }

// trim drops the signatures that were used longest ago until the rest fit, and returns the largest
// arena that those need. A large model has larger plans, and needs as many for its batches' lengths, so the
// budget grows with the variables that a call reads, and a little with its other memory.
func (c *Cache[T]) trim() (arena int) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	most := int(device.Memory() / 16)
	total, largest, allowance, lastSeen := 0, 0, 0, map[any]*Signature[T]{}
	for i, s := range c.signatures {
		alone, needs := 0, 0
		count := func(f footprint) {
			alone, total = alone+f.own, total+f.own
			for _, b := range f.blocks {
				if lastSeen[b.id] == nil {
					total += b.bytes
				}
				if lastSeen[b.id] != s {
					alone += b.bytes
				}
				lastSeen[b.id] = s
			}
		}
		count(s.size)
		if s.plan != nil {
			size := s.plan.Size()
			count(footprint{own: size.Code})
			needs, allowance = size.Arena, max(allowance, 2*s.variableBytes+(alone+size.Arena)/4)
		}
		largest = max(largest, alone)
		if i >= fewestKept && total > largest+min(keptBytes+allowance, most) {
			c.keep(i)
			break
		}
		arena = max(arena, needs)
	}
	return arena
}
