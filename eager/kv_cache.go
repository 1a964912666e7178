package eager

import (
	"fmt"

	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/array"
)

// KVCache holds the keys and values of one sequence's tokens, for every layer of a decoder, in float32.
//
// A step writes those of its new tokens beyond the cache's length, and only [KVCache.SetLen] makes them part
// of it. So a step that fails changes nothing, and nothing is copied as the sequence grows.
// A cache belongs to one goroutine at a time.
type KVCache struct {
	layers, heads, depth int
	length               int
	pages                [][]float32
}

// NewKVCache returns an empty cache for so many layers, with so many heads of keys.
func NewKVCache(layers, heads, depth int) (*KVCache, error) {
	page := Spec{DType: Float32, Shape: []int{layers, heads, 2, depth, kernels.PageKeys}}
	if min(layers, heads, depth) < 1 {
		return nil, fmt.Errorf("%w: a cache of %d layers and %d heads of depth %d", ErrValue, layers, heads, depth)
	}
	if err := array.CheckKnown(page); err != nil {
		return nil, err
	}
	return &KVCache{layers: layers, heads: heads, depth: depth}, nil
}

// Len returns the number of tokens in the cache.
func (c *KVCache) Len() int { return c.length }

// Grow makes room for so many more tokens. It fails with [ErrTooLarge] if the memory is lacking.
func (c *KVCache) Grow(tokens int) error {
	bytes := c.layers * c.heads * c.headSize() * Float32.Size()
	for c.room() < c.length+tokens {
		if err := array.Reserve(bytes, "the cache of keys and values"); err != nil {
			return err
		}
		c.pages = append(c.pages, array.SliceOf[float32](array.Alloc(bytes)))
	}
	return nil
}

// SetLen takes in the tokens that a step has written, or forgets the last ones.
func (c *KVCache) SetLen(tokens int) error {
	if tokens < 0 || tokens > c.room() {
		return fmt.Errorf("%w: a cache with room for %d tokens cannot have %d", ErrValue, c.room(), tokens)
	}
	c.length = tokens
	return nil
}

func (c *KVCache) room() int     { return len(c.pages) * kernels.PageKeys }
func (c *KVCache) headSize() int { return 2 * c.depth * kernels.PageKeys }

func (c *KVCache) head(layer, head int) kernels.CachedHead {
	return kernels.CachedHead{Pages: c.pages, Offset: (layer*c.heads + head) * c.headSize(), Depth: c.depth}
}

// KVTable names the cache of each sequence of a step. A function that was traced with a table reads it as
// it runs, so one plan serves any sequences: set Caches before each call, and make one call at a time.
type KVTable struct {
	Caches []*KVCache // a sequence with no tokens needs none
}

// cacheOf returns the cache of a sequence that has so many new tokens, once it has checked that those fit.
func (t *KVTable) cacheOf(sequence, tokens, layer, heads, depth int) (*KVCache, error) {
	if sequence >= len(t.Caches) || t.Caches[sequence] == nil {
		return nil, fmt.Errorf("%w: sequence %d has no cache in the table", ErrValue, sequence)
	}
	c := t.Caches[sequence]
	if layer >= c.layers || heads != c.heads || depth != c.depth {
		return nil, fmt.Errorf("%w: a cache of %d layers and %d heads of depth %d is given layer %d, "+
			"with %d heads of depth %d", ErrShape, c.layers, c.heads, c.depth, layer, heads, depth)
	}
	if c.length+tokens > c.room() {
		return nil, fmt.Errorf("%w: the cache of sequence %d has no room for %d more tokens; call Grow first",
			ErrValue, sequence, tokens)
	}
	return c, nil
}
