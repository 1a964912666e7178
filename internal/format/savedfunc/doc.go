// Package savedfunc is the file format of saved functions, which docs/functions.md
// describes: a safetensors file of the variables and constants, whose metadata holds
// a version, the graph as JSON, and a checksum of both.
//
// [Read] returns only a [Program] whose references all resolve. It knows no ops:
// their attributes stay JSON, which [EncodeOp] and [DecodeOp] convert.
package savedfunc
