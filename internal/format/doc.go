// Package format holds what the readers of pdev's file formats share: the
// limits on a declared size, half-precision numbers, and the quoting that keeps
// a user's text harmless in a message.
//
// Each format has a package below this one, which knows bytes but no tensors:
//
//	safetensors  models, checkpoints and saved functions
//	source       files of any io/fs.FS: gzip, random access, memory mapping
//	dense        the array that npy and idx return, and its conversions
//	npy, idx     arrays as NumPy and MNIST store them
//	table        CSV and TSV as people save them
package format
