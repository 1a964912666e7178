package eager

import (
	"hash/maphash"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/mesh"
	"github.com/pdev/pdev/kernels"
)

// A function keeps the signatures that it used last, up to usuallyKept. Each signature that comes back
// after it was dropped raises that number, so that a program which cycles through many shapes
// traces each at most twice. Whatever their number, they are bounded in bytes: see trim.
const (
	usuallyKept = 96
	mostKept    = 1024
)

// signature is one entry of a function's cache.
type signature struct {
	mesh      *mesh.Mesh
	oneDevice bool
	kernels   *kernels.Set
	types     []layout.Value

	size footprint // of the trace; the cache's mutex guards it

	traced chan struct{} // closed when tracing has ended
	trace  *trace        // nil if that failed, or must not be reused

	compiling sync.Mutex
	compiled  atomic.Pointer[compiled]
}

// cache is a function's signatures. The zero value is ready.
type cache struct {
	mutex      sync.Mutex
	signatures []*signature // most recently used first
	dropped    []uint64     // the hashes of the last mostKept that were dropped
	returned   int          // how many of those have come back
	seed       maphash.Seed
}

// lookUp returns the entry for these inputs, which is fresh if there was none.
func (c *cache) lookUp(r *mesh.Runner, in []*Tensor) (s *signature, fresh bool) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	at := slices.IndexFunc(c.signatures, func(s *signature) bool { return s.matches(r, in) })
	fresh = at < 0
	if fresh {
		s = &signature{mesh: r.Mesh, oneDevice: r.OneDevice, kernels: r.Kernels, traced: make(chan struct{})}
		for _, t := range in {
			s.types = append(s.types, t.value().Type())
		}
		at = c.add(s)
	}
	s = c.signatures[at]
	copy(c.signatures[1:], c.signatures[:at])
	c.signatures[0] = s
	return s, fresh
}

func (c *cache) add(s *signature) (at int) {
	if i := slices.Index(c.dropped, c.hash(s)); i >= 0 {
		c.dropped = slices.Delete(c.dropped, i, i+1)
		c.returned = min(c.returned+1, mostKept-usuallyKept)
	}
	c.keep(usuallyKept + c.returned - 1)
	c.signatures = append(c.signatures, s)
	return len(c.signatures) - 1
}

// keep drops all but the n signatures that were used last.
func (c *cache) keep(n int) {
	if n >= len(c.signatures) {
		return
	}
	for _, s := range c.signatures[n:] {
		c.dropped = append(c.dropped, c.hash(s))
	}
	c.dropped = slices.Delete(c.dropped, 0, max(0, len(c.dropped)-mostKept))
	c.signatures = slices.Delete(c.signatures, n, len(c.signatures))
}

// hash stands for a signature's device and shapes.
func (c *cache) hash(s *signature) uint64 {
	if c.seed == (maphash.Seed{}) {
		c.seed = maphash.MakeSeed()
	}
	var h maphash.Hash
	h.SetSeed(c.seed)
	maphash.WriteComparable(&h, s.mesh)
	for i := range s.types {
		for _, leaf := range s.types[i].Arrays() {
			for _, n := range leaf.Shape {
				maphash.WriteComparable(&h, n)
			}
		}
	}
	return h.Sum64()
}

// settle ends the tracing of a signature. It counts the trace's memory, or forgets a signature with none to reuse.
func (c *cache) settle(s *signature) {
	c.mutex.Lock()
	if s.trace != nil {
		s.size.add(s.trace.graph.Bytes(), s.trace.graph.Constants)
	} else if at := slices.Index(c.signatures, s); at >= 0 {
		c.signatures = slices.Delete(c.signatures, at, at+1)
	}
	c.mutex.Unlock()
	c.trim()
}

func (s *signature) matches(r *mesh.Runner, in []*Tensor) bool {
	if s.mesh != r.Mesh || s.oneDevice != r.OneDevice || s.kernels != r.Kernels || len(s.types) != len(in) {
		return false
	}
	for i, t := range in {
		if !layout.SameType(&s.types[i], t.value()) {
			return false
		}
	}
	return true
}
