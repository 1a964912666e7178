//go:build purego || !(amd64 || arm64)

package kernels

func assemblyISAs() []ISA { return nil }

func useAssembly(*table[float32], ISA) {}
