// Package kernels is arithmetic on slices: matrix products, convolutions, pools,
// attention, elementwise functions, reductions, row-wise layers and optimizer
// updates. It knows no tensors and starts no goroutines.
//
// A [Set] holds the kernels of one instruction set. Every function takes one:
//
//	s, err := kernels.New(kernels.Available()[0], kernels.Caches{})
//	kernels.Unary(s, kernels.Exp, dst, x)
//
// Loops, blocking and checks are written once, in generic Go, over a table of
// small routines. Each routine has a portable twin, which is its specification
// and serves float64. For float32, the AVX2, AVX-512 and NEON sets replace the
// twins with assembly from asmgen, unless the build has the purego tag.
//
// All kernels keep these rules:
//
//   - Outputs are overwritten, whatever they held. They must not overlap inputs,
//     except where a kernel says that an output may be exactly an input.
//   - A set gives the same bits for the same input, whatever the cache sizes, and
//     however the caller splits independent rows or elements between calls.
//   - Nothing is allocated once the [Workspace] has grown.
//   - Sizes that do not fit together are a bug in the caller: the kernel panics,
//     as indexing does, and touches no memory outside its slices.
//
// Products with quantized weights, whose layout quantized.go describes, use VPDPBUSD
// with AVX-512 VNNI or AVX-VNNI, and SDOT on Arm. Other x86 processors use VPMADDUBSW
// on operands that cannot saturate it, and other Arm processors the portable twin.
// The micro-kernel of [ConvBytes] has a pointer for each row, so it gathers no patches.
// Without dot products, AVX2 widens its bytes to words.
//
// Attention holds the scores of up to 64 queries at a time, so its memory is linear in
// the number of keys. Its gradient computes the weights again, as that of a max pool
// finds the maxima again, so neither keeps them from the forward pass. A [Head] has
// strides, so self-attention reads a packed projection in place.
package kernels

//go:generate go run -C asmgen . ..
