package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/pdev/pdev/internal/format/onnxfile"
	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/train/checkpoint"
	"github.com/pdev/pdev/train/recipe"
)

func newExportCommand(a *app) *cobra.Command {
	var outPath string
	cmd := &cobra.Command{
		Use:   "export MODEL --out PATH",
		Short: "Write a model as ONNX",
		Long: `Write a model or checkpoint as ONNX, from its encoded inputs to its logits, with a free
batch size. The file's metadata has the classes and the encoding of the data.`,
		Example: "  pdev export flowers.safetensors --out flowers.onnx",
		Args:    arguments("MODEL"),
		PreRunE: required("out"),
		RunE:    a.onFirstTask(func(_ context.Context, args []string) error { return export(a, args[0], outPath) }),
	}
	pathFlag(cmd, &outPath, "out", "the ONNX file to write")
	return cmd
}

func export(a *app, path, outPath string) error {
	if err := checkOut(outPath, recipe.File{Flag: "the model", Path: path}); err != nil {
		return err
	}
	if onnxfile.IsPath(path) {
		return fmt.Errorf("%s is ONNX already", path)
	}
	model, err := recipe.OpenModel(path)
	if err != nil {
		return err
	}
	if err := checkpoint.Path(outPath).Replace(model.WriteONNX); err != nil {
		return err
	}
	if a.json {
		return a.emit(map[string]string{"out": outPath})
	}
	a.log.Info("wrote " + message.Printable(outPath))
	return nil
}

// checkOut reports, before any work is done, an --out that cannot be written or is one of the inputs.
func checkOut(path string, inputs ...recipe.File) error {
	return recipe.CheckOutputs([]recipe.File{{Flag: "--out", Path: path}}, inputs)
}
