// Package cache keeps what a function has made for each signature of its inputs, within a budget, and the arenas
// in which its plans run.
package cache

import (
	"hash/maphash"
	"slices"
	"sync"

	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/graph"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/mesh"
	"github.com/pdev/pdev/internal/runtime/plan"
)

// A function keeps the signatures that it used last, up to usuallyKept. Each signature that comes back
// after it was dropped raises that number, so that a program which cycles through many shapes
// traces each at most twice. Whatever their number, they are bounded in bytes: see Trim.
const (
	usuallyKept = 96
	mostKept    = 1024
)

// Signature is one entry of a Cache: a device, and the types of the inputs.
type Signature[T any] struct {
	Types []layout.Value
	Value T // the function's own

	mesh      *mesh.Mesh
	oneDevice bool
	kernels   *kernels.Set

	// The cache's mutex guards these.
	size          footprint
	plan          *plan.Plan
	variableBytes int
}

// Cache is a function's signatures. The zero value is ready.
type Cache[T any] struct {
	Arenas Arenas

	mutex      sync.Mutex
	signatures []*Signature[T] // most recently used first
	dropped    []uint64        // the hashes of the last mostKept that were dropped
	returned   int             // how many of those have come back
	seed       maphash.Seed
}

// LookUp returns the signature of so many inputs. If there was none it is fresh, and has been given to prepare.
func (c *Cache[T]) LookUp(
	r *mesh.Runner, inputs int, input func(int) *layout.Value, prepare func(*T),
) (s *Signature[T], fresh bool) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	at := slices.IndexFunc(c.signatures, func(s *Signature[T]) bool { return s.matches(r, inputs, input) })
	fresh = at < 0
	if fresh {
		s = &Signature[T]{mesh: r.Mesh, oneDevice: r.OneDevice, kernels: r.Kernels}
		for i := range inputs {
			s.Types = append(s.Types, input(i).Type())
		}
		prepare(&s.Value)
		at = c.add(s)
	}
	s = c.signatures[at]
	copy(c.signatures[1:], c.signatures[:at])
	c.signatures[0] = s
	return s, fresh
}

func (c *Cache[T]) add(s *Signature[T]) (at int) {
	if i := slices.Index(c.dropped, c.hash(s)); i >= 0 {
		c.dropped = slices.Delete(c.dropped, i, i+1)
		c.returned = min(c.returned+1, mostKept-usuallyKept)
	}
	c.keep(usuallyKept + c.returned - 1)
	c.signatures = append(c.signatures, s)
	return len(c.signatures) - 1
}

// keep drops all but the n signatures that were used last.
func (c *Cache[T]) keep(n int) {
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
func (c *Cache[T]) hash(s *Signature[T]) uint64 {
	if c.seed == (maphash.Seed{}) {
		c.seed = maphash.MakeSeed()
	}
	var h maphash.Hash
	h.SetSeed(c.seed)
	maphash.WriteComparable(&h, s.mesh)
	for i := range s.Types {
		for _, leaf := range s.Types[i].Arrays() {
			for _, n := range leaf.Shape {
				maphash.WriteComparable(&h, n)
			}
		}
	}
	return h.Sum64()
}

// Traced counts the memory of a signature's trace. With nil it forgets the signature, which has none to reuse.
func (c *Cache[T]) Traced(s *Signature[T], g *graph.Graph) {
	c.mutex.Lock()
	if g != nil {
		s.size.add(g.Bytes(), g.Constants)
	} else if at := slices.Index(c.signatures, s); at >= 0 {
		c.signatures = slices.Delete(c.signatures, at, at+1)
	}
	c.mutex.Unlock()
	c.trim()
}

// Compiled counts the memory of a signature's plan. Invariant returns what identifies each of the plan's
// invariants among those of other signatures. Call Trim once the plan has a schedule.
func (c *Cache[T]) Compiled(s *Signature[T], p *plan.Plan, variableBytes int, invariant func(int) any) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	s.plan, s.variableBytes = p, variableBytes
	s.size.add(0, p.Constants())
	for i := range p.Invariants {
		s.size.addBlock(invariant(i), p.Prologue.Outputs[i].LocalBytes())
	}
}

func (s *Signature[T]) matches(r *mesh.Runner, inputs int, input func(int) *layout.Value) bool {
	if s.mesh != r.Mesh || s.oneDevice != r.OneDevice || s.kernels != r.Kernels || len(s.Types) != inputs {
		return false
	}
	for i := range s.Types {
		if !layout.SameType(&s.Types[i], input(i)) {
			return false
		}
	}
	return true
}
