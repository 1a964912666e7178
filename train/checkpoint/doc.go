// Package checkpoint saves and loads models and the state of training, each as one
// safetensors file.
//
// A model file holds exactly the model's state_dict, so PyTorch can load it, and
// [File.LoadModel] takes the files that PyTorch writes:
//
//	err := checkpoint.SaveModel(checkpoint.Path("net.safetensors"), model, checkpoint.About{})
//	...
//	file, err := checkpoint.Open(checkpoint.Path("net.safetensors"))
//	err = file.LoadModel(model)
//
// PyTorch's Flatten of images is nn.FlattenNCHW.
//
// [File.LoadPart] loads what fits of another model's file, for fine-tuning.
//
// A [Checkpoint] adds other variables, a record of progress and a checksum. The
// trainer writes and resumes them by itself, given a [Store]. A [Path] is replaced
// atomically, and loading changes every variable or none.
//
// docs/training.md describes both formats.
package checkpoint
