package kernels

func assemblyISAs() []ISA { return nil }

func useAssembly(*table[float32], ISA) {}
