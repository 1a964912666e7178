// Package simd compiles one description of a float32 routine for several
// instruction sets.
//
// A description is a Go function that calls the methods of a [Func], which
// records them as instructions on virtual registers. A [File] then assigns real
// registers and hands the instructions to its [Target], which spells them.
//
// A [Vec] is a bundle of registers, and an operation on it is repeated for each.
// So a formula that is written once runs as several interleaved chains. The
// compiler picks the widest bundle that fits in the target's registers, and then
// keeps as many constants in registers as still fit. It never spills.
package simd
