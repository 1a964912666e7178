package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/pdev/pdev/internal/format/onnxfile"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/train"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/models"
)

// application is a saved model with rows to run it on: what eval and predict share.
type application struct {
	path   string
	digits bool
	data   data.Options
	device parallel.Config
	batch  int

	model  *models.Predictor
	config train.Config // for a trainer that scores the model
	bundle *data.Bundle
	dev    *parallel.Device
}

// applyCommand completes a command of the form "MODEL --data PATH".
func applyCommand(a *app, cmd *cobra.Command, purpose data.Purpose, run func(context.Context, *app, *application) error) *cobra.Command {
	p := &application{data: data.Options{Purpose: purpose}}
	pathFlag(cmd, &p.path, "data", "the rows, in any format that pdev train reads")
	cmd.Flags().BoolVar(&p.digits, "digits", false, "use the embedded digits' test split in place of --data")
	spellingFlags(cmd, &p.data)
	countFlag(cmd, &p.batch, "batch", 1, manyTimes, "rows at a time (default: 256; for gpt 16, for ONNX 32)")
	devicesFlag(cmd, &p.device.Devices)
	precisionFlag(cmd, &p.device.Bfloat16)
	cmd.Args = arguments("MODEL")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if p.digits == (p.path != "") {
			return errors.New("give either --data PATH or, for a model of the embedded digits, --digits")
		}
		return nil
	}
	cmd.RunE = a.onFirstTask(func(ctx context.Context, args []string) error {
		err := p.open(a, args[0])
		if err != nil {
			return err
		}
		if p.dev, err = a.startDevice(p.device); err != nil {
			return err
		}
		defer p.dev.Close()
		return adviseOnMemory(run(ctx, a, p), "lower --batch")
	})
	return cmd
}

func (p *application) open(a *app, modelPath string) (err error) {
	if onnxfile.IsPath(modelPath) {
		return p.openGraph(a, modelPath)
	}
	if p.model, err = openModel(modelPath); err != nil {
		return err
	}
	e := p.model.Encoding()
	if e.Task == data.NextToken && p.data.Purpose == data.Predicting {
		return fmt.Errorf("the model in %s is gpt, which continues a text; use pdev generate", modelPath)
	}
	p.data.Encoding = e
	if p.batch == 0 {
		p.batch = largestBatch(p.model.Description().Kind)
	}
	if p.bundle, err = openData(a, p.path, p.data); err != nil {
		return err
	}
	if d := p.bundle.Encoding; p.digits && (e.Table != nil || e.Scaled || e.Outputs != d.Outputs || !slices.Equal(e.Shape, d.Shape)) {
		return fmt.Errorf("%s was not trained on the embedded digits; give --data", modelPath)
	}
	return nil
}
