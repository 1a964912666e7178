// Package onnx runs and trains ONNX models, and exports pdev's.
//
// A file loads as a model like any other, whose ops become pdev's while it is traced:
//
//	model, err := onnx.Load("resnet.onnx")
//	if err != nil {
//		return err
//	}
//	out, err := model.Run(dev.Context(), map[string]*eager.Tensor{"x": images})
//
// Its weights are parameters under the graph's names, so package train trains it and
// package checkpoint stores it. [Model.Save] writes the graph with the weights as they
// are now, and [Model.StateDict] gives them as PyTorch has them. [Model.Logits] and
// [Model.WithHead] prepare a classifier for other classes, and [Model.Cut] ends the graph at any value.
//
// [Export] and [ExportModel] write a traced function or a model as ONNX.
//
// Inputs and outputs are as the graph has them: its images are usually NCHW.
// docs/onnx.md lists the ops and the limits.
package onnx
