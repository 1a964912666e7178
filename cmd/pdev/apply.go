package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/recipe"
)

// applier is the part that differs between eval and predict.
type applier func(context.Context, *app, *recipe.Inference, *parallel.Device) error

// applyCommand completes a command of the form "MODEL --data PATH".
func applyCommand(a *app, cmd *cobra.Command, purpose data.Purpose, apply applier) *cobra.Command {
	var input recipe.Input
	var device parallel.Config
	var digits bool
	dataFlag(cmd, &input.Data, "the rows, in any format that pdev train reads")
	cmd.Flags().BoolVar(&digits, "digits", false, "use the embedded digits' test split in place of --data")
	testFlag(cmd, &input.Test, "which rows are the test split (default: those that training held out)")
	taskFlag(cmd, &input.Task, "what the outputs mean, for a model that does not say")
	spellingFlags(cmd, &input.Encoding, &input.Decimal, &input.DateOrder)
	countFlag(cmd, &input.ImageSize, "image-size", 1, 4096,
		"resize images to N by N, for an ONNX file that takes any size")
	pixelFlags(cmd, &input.Normalize, &input.Crop)
	cmd.Flags().StringSliceVar(&input.Text, "text", nil,
		"for a published model, the `NAME` of the column of text, or two for pairs")
	completeWith(cmd, "text")
	if purpose == data.Scoring {
		textFlag(cmd, &input.Label, "label", "NAME", "for a published model, the target column")
		completeWith(cmd, "label")
	}
	lengthFlag(cmd, &input.Length)
	weightsFlag(cmd, &input.Weights)
	countFlag(cmd, &input.Batch, "batch", 1, manyTimes, "rows at a time (default: by the model)")
	devicesFlag(cmd, &device.Devices)
	precisionFlag(cmd, &device.Bfloat16)
	cmd.Args = arguments("MODEL")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if digits == (len(input.Data) > 0) {
			return errors.New("give either --data PATH or, for a model of the embedded digits, --digits")
		}
		return nil
	}
	cmd.RunE = a.onFirstTask(func(ctx context.Context, args []string) error {
		input.Logger, input.Progress = a.log, a.downloadBar()
		in, err := recipe.Open(ctx, args[0], input, purpose)
		if err != nil {
			return err
		}
		dev, err := a.startDevice(device)
		if err != nil {
			return err
		}
		defer dev.Close()
		return apply(ctx, a, in, dev)
	})
	return cmd
}
