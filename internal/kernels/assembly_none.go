//go:build purego || !(amd64 || arm64)

package kernels

func assemblyISAs() []ISA { return nil }

func hasAVX512Bfloat16() bool { return false }

func useAssembly(*table[float32], ISA) {}
