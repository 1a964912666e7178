//go:build !purego

package kernels

import "golang.org/x/sys/cpu"

// Every arm64 processor that Go runs on has NEON.
func assemblyISAs() []ISA { return []ISA{NEON} }

func hasAVX512Bfloat16() bool { return false }

func useAssembly(t *table[float32], _ ISA) {
	useNEON(t)
	t.dots = cpu.ARM64.HasASIMDDP
}
