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
// # The formats
//
// Both have these keys in their __metadata__:
//
//   - format: "pt".
//   - pdev.version: 3. Earlier ones open, and a later one is [ErrNewer].
//   - pdev.kind: "model" or "checkpoint".
//   - pdev.model and pdev.encoding: the JSON of [About]'s Description and Encoding.
//   - pdev.lora_alpha: JSON from each adapter's name to its alpha.
//
// A checkpoint adds these:
//
//   - pdev.progress: JSON with step, epoch_loss (summed over rows) and settings; best_epoch,
//     best_loss (the monitored score), stale_epochs and lowerings; parameters (the names of the
//     trained and the optimized, once they change); and curves (the first file for TensorBoard).
//   - pdev.omitted: JSON from the name of each tensor that is left out to its dtype, shape and
//     SHA-256, as in "F32 [3 4] 9f86…".
//   - pdev.checksum: the SHA-256 of the whole file in hexadecimal, computed with these 64 digits as 0.
//
// It also has the tensors below. N counts the trained parameters, in the order of the model's
// fields or of the list of the optimized.
//
//   - pdev/random: I64 [2], the seed and the count of draws.
//   - pdev/optimizer/rate: F64, the last learning rate.
//   - pdev/optimizer/steps: I64, each parameter's count of steps.
//   - pdev/optimizer/N.exp_avg and so on: the moments, under PyTorch's names, or the state of an optim.Rule.
//   - pdev/average/NAME: with EMA, the average. pdev/average_share, an F64, is the next step's share in it.
//   - pdev/own/NAME: what the model's State methods give.
//   - pdev/best/NAME: with Patience, the best epoch's model.
package checkpoint
