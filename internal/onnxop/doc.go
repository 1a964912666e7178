// Package onnxop has the ops that ONNX graphs need and that cannot be made of those in package eager.
package onnxop
