package safetensors

import "bytes"

// OtherFormat is the error for a file that is whole but of another format. It names that, and the way out.
type OtherFormat string

func (f OtherFormat) Error() string { return string(f) }

// otherFormat tells a file by its first nine bytes, or gives "".
func otherFormat(head []byte) OtherFormat {
	const save = "; save its state_dict with safetensors.torch.save_file"
	at := func(offset int, mark string) bool { return bytes.HasPrefix(head[offset:], []byte(mark)) }
	switch {
	case at(0, "PK\x03\x04"):
		return "a zip archive, as torch.save and numpy.savez write" + save
	case at(0, "version h"):
		return "a Git LFS pointer to one; fetch it with git lfs pull"
	case at(0, "GGUF"):
		return "GGUF; give the model that it was converted from"
	case at(0, "\x89HDF"), at(4, "TFL3"):
		return "HDF5 or TensorFlow Lite; convert the model with tf2onnx"
	case at(4, "ORTM"):
		return "in ONNX Runtime's own .ort format; give the .onnx file that it was made from"
	case at(4, "\x00\x00\x00\x00"): // which may be a header's length
	case head[0] == 0x80 && head[1] >= 2 && head[1] <= 5:
		return "a pickle, as torch.save writes" + save
	case head[0] == 0x08 && head[1] < 0x20 && (head[2] == 0x12 || head[2] == 0x3a): // a version, then a field
		return "an ONNX model; to tune it, give it as the model, under a name that ends in .onnx"
	}
	return ""
}
