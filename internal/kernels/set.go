package kernels

import (
	"fmt"
	"math"
	"slices"
)

// Float is an element type that the kernels compute in.
type Float interface{ float32 | float64 }

// ISA names an instruction set.
type ISA string

// The instruction sets that have kernels.
const (
	Portable ISA = "portable" // plain Go, on any processor
	AVX2     ISA = "avx2"     // x86-64 with AVX2 and FMA
	AVX512   ISA = "avx512"   // x86-64 with AVX-512 F, DQ and VL
	NEON     ISA = "neon"     // arm64
)

// Available lists the instruction sets that this processor and build can run,
// best first. The last is always [Portable].
func Available() []ISA { return append(assemblyISAs(), Portable) }

// Caches gives the sizes in bytes of the data caches that a core sees. Zero
// stands for a common size. They affect speed, never results. No kernel blocks
// for L3, which the cores share.
type Caches struct{ L1, L2, L3 int }

// Set is the kernels of one instruction set. It is immutable and safe to share.
type Set struct {
	isa    ISA
	caches Caches
	f32    table[float32]
	f64    table[float64]
}

// New returns the kernels of isa, or an error if it is not among [Available].
func New(isa ISA, caches Caches) (*Set, error) {
	if !slices.Contains([]ISA{Portable, AVX2, AVX512, NEON}, isa) {
		return nil, fmt.Errorf("unknown kernel set %q: this machine has %v", isa, Available())
	}
	if !slices.Contains(Available(), isa) {
		return nil, fmt.Errorf("kernel set %q is not available on this processor or build, which has %v",
			isa, Available())
	}
	if caches.L1 <= 0 {
		caches.L1 = 32 << 10
	}
	if caches.L2 <= 0 {
		caches.L2 = 512 << 10
	}
	s := &Set{isa: isa, caches: caches, f32: portableTable[float32](), f64: portableTable[float64]()}
	useBLAS(&s.f64)
	if isa != Portable {
		useAssembly(&s.f32, isa)
		s.f32.finishHuge(Sin, math.Sin)
		s.f32.finishHuge(Cos, math.Cos)
	}
	useFastPowers(&s.f32)
	return s, nil
}

// ISA returns the instruction set that s runs on.
func (s *Set) ISA() ISA { return s.isa }

// require panics when a caller's sizes do not fit together.
func require(ok bool, problem string) {
	if !ok {
		panic("kernels: " + problem)
	}
}
