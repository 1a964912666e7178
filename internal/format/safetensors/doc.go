// Package safetensors reads and writes safetensors files.
//
// A file is the length of its header as eight little-endian bytes, the header,
// and the tensors' elements, row-major and little-endian. The header is a JSON
// object that gives each tensor's dtype, shape and range of bytes, and under
// "__metadata__" a map of strings. The ranges cover the data exactly.
//
// [Open] checks the whole header against the file's size and reads no data.
// [Write] gives the same bytes for the same tensors, in whatever order they come.
package safetensors
