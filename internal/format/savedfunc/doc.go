// Package savedfunc is the file format of saved functions:
// a safetensors file of the variables and constants, whose metadata holds
// a version, the graph as JSON, and a checksum of both.
//
// [Read] returns only a [Program] whose references all resolve. It knows no ops:
// their attributes stay JSON, which [EncodeOp] and [DecodeOp] convert.
//
// # The file
//
// A variable's tensor has the variable's name, with # and a number added if that is
// taken, and constants are constant/0 and so on. The metadata holds:
//
//   - pdev.function.version: 1.
//   - pdev.function.graph: JSON, with the fields below.
//   - pdev.function.sha256: in hexadecimal, of the graph and then, in order of name, each
//     tensor's name, dtype, rank, sizes and data. A number is 8 little-endian bytes, and
//     text or data follows its length.
//
// Values are numbered from 0: the inputs, the constants, the variables, and then each
// node's outputs. The graph's fields are:
//
//   - name: the function's name.
//   - inputs: a dtype and a shape for each.
//   - constants: names of tensors.
//   - variables: for each, its name, its tensor and, if a call changes it, the value assigned.
//   - nodes: for each, the op, user if that is not built in, its attributes, the values in,
//     and the count of outputs.
//   - outputs: values.
//
// An attribute gives a dtype as 1 to 6: float32, float64, int32, int64, uint8, bool.
package savedfunc
