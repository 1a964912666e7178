//go:build !purego

package kernels

import (
	"slices"

	"golang.org/x/sys/cpu"
)

// assemblyISAs relies on package cpu to check that the operating system saves
// the wide registers.
func assemblyISAs() []ISA {
	switch x := &cpu.X86; {
	case !x.HasAVX2 || !x.HasFMA:
		return nil
	case x.HasAVX512F && x.HasAVX512DQ && x.HasAVX512VL && x.HasAVX512BW:
		return []ISA{AVX512, AVX2}
	}
	return []ISA{AVX2}
}

func hasAVX512Bfloat16() bool {
	return slices.Contains(assemblyISAs(), AVX512) && cpu.X86.HasAVX512BF16
}

func useAssembly(t *table[float32], isa ISA) {
	if isa == AVX512 {
		var narrow table[float32]
		useAVX2(&narrow)
		useAVX512(t)
		t.byteTiles, t.dots = narrow.byteTiles, cpu.X86.HasAVX512VNNI
		for i := range t.quantizedTiles {
			t.quantizedTiles[i].integerTiles = narrow.quantizedTiles[i].integerTiles
			t.roundingTiles[i].integerTiles = narrow.roundingTiles[i].integerTiles
		}
		t.transposers = append(t.transposers, transposer[float32]{8, transposeAVX2})
	} else {
		useAVX2(t)
		t.dots = cpu.X86.HasAVXVNNI
	}
}
