// Package kernels names the instruction sets that pdev computes with, and lends its SIMD kernels to an op of your own.
//
// An op's Eval is given a [Set] and a [Workspace]. To use the kernels elsewhere, make them:
//
//	s, err := kernels.New(kernels.Available()[0], kernels.Caches{})
//	kernels.Unary(s, kernels.Exp, dst, x)
//
// The kernels work on slices, on the calling goroutine. An output is overwritten, and must not overlap an input unless
// the kernel says so. Sizes that do not fit together make a kernel panic, as indexing does.
package kernels

import "github.com/pdev/pdev/internal/kernels"

// ISA names an instruction set.
type ISA = kernels.ISA

// The instruction sets that have kernels.
const (
	Portable = kernels.Portable // plain Go, on any processor
	AVX2     = kernels.AVX2     // x86-64 with AVX2 and FMA
	AVX512   = kernels.AVX512   // x86-64 with AVX-512 F, DQ and VL
	NEON     = kernels.NEON     // arm64
)

// Available lists the instruction sets that this processor and build can run, best first. The last is [Portable].
func Available() []ISA { return kernels.Available() }

// Set is the kernels of one instruction set. It is immutable and safe to share.
type Set = kernels.Set

// Caches has the sizes in bytes of a core's caches, as L1 and L2. They change no result, and zero means a usual size.
type Caches = kernels.Caches

// New returns the kernels of an instruction set, or an error if it is not [Available].
func New(isa ISA, caches Caches) (*Set, error) { return kernels.New(isa, caches) }

// Workspace is scratch memory for one goroutine at a time. The zero value is ready.
type Workspace = kernels.Workspace

// Float is float32 or float64. Only float32 has SIMD kernels.
type Float = kernels.Float

// Matrix is a view of the slice Data as Rows × Cols elements. Element (i, j) is Data[i*Stride+j], or Data[j*Stride+i]
// if Transposed. Its method T transposes the view.
type Matrix[T Float] = kernels.Matrix[T]

// Dense views data as a matrix whose rows lie end to end.
func Dense[T Float](data []T, rows, cols int) Matrix[T] { return kernels.Dense(data, rows, cols) }

// Epilogue is what [Gemm] does to each element as it stores it. It adds Bias, which has a value for each column, and
// then Add, which is laid out as the result and may be the result itself. With Relu it then takes at least 0.
type Epilogue[T Float] = kernels.Epilogue[T]

// Gemm stores the product a·b in c. Either factor may be transposed, but c may not. An element of c gets the same bits
// whichever other rows and columns are computed with it.
func Gemm[T Float](s *Set, w *Workspace, c, a, b Matrix[T], e Epilogue[T]) {
	kernels.Gemm(s, w, c, a, b, e)
}
