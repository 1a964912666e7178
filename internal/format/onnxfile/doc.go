// Package onnxfile reads and writes ONNX models: the part of ONNX's Protocol Buffers
// schema that it takes to run one. It knows what a file holds, and not what an op means.
//
// Reading leaves the tensors' elements in the file until [Tensor.Read] asks for them,
// so a model never needs memory for a second copy of its weights. Fields that the schema
// lacks are kept as they were, and written back.
package onnxfile

// The limits on a file. Protocol Buffers sets the first.
const (
	// MaxFileSize is the most bytes in a model's own file. External data does not count.
	MaxFileSize = 1<<31 - 1
	// MaxStructure is the most memory that a model may take apart from its tensors' elements.
	MaxStructure = 256_000_000
	// MaxNodes is the most nodes in all graphs together.
	MaxNodes = 200_000
	// MaxNesting is how deep graphs may lie within graphs.
	MaxNesting = 32
)
