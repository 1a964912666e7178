// Package format holds what the readers of pdev's file formats share: the
// limits on a declared size, and half-precision numbers.
//
// Each format has a package below this one, which knows bytes but no tensors:
//
//	safetensors  models, checkpoints and saved functions
//	source       files of any io/fs.FS: gzip, random access, memory mapping
//	dense        the array that npy and idx return, and its conversions
//	npy, idx     arrays as NumPy and MNIST store them
//	picture      JPEG, PNG and other images, as bytes of one size
//	table        CSV and TSV as people save them
package format
