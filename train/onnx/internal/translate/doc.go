// Package translate runs an ONNX graph by applying pdev's ops, so that tracing,
// devices and gradients need to know nothing of ONNX.
//
// [Compile] checks a graph and orders its nodes. [Program.Apply] then walks them once
// per trace, and each node's entry in the table of ops applies the ops that it stands for.
// Three things keep the result as fast as a model written by hand:
//
//   - A value is known if its elements are at hand while tracing, as shapes and small
//     constants are. A node of known inputs is computed on the spot, and leaves no op.
//   - Transposes and reshapes are put off until an op needs them, and most never are:
//     images stay channels-last between convolutions. See value.go.
//   - A value remembers the node that made it, so the last node of a spelled-out norm,
//     GELU or attention can apply the fused op. The compiler drops the ops that it replaces.
//
// A [Runner] compiles the graph for inference. Where a size or a branch depends on computed
// elements it ends one plan and begins the next. See stages.go.
//
// Half precision and narrow integers are in narrow.go, and products of integers in op_integer.go.
package translate
