package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/pdev/pdev/cmd/pdev/internal/infer"
	"github.com/pdev/pdev/cmd/pdev/internal/terminal"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/train/data"
)

type generateOptions struct {
	prompt      string
	length      int
	temperature float64
	seed        uint64
	device      parallel.Config
}

func newGenerateCommand(a *app) *cobra.Command {
	o := generateOptions{length: 256, temperature: 0.8}
	cmd := &cobra.Command{
		Use:   "generate MODEL --prompt TEXT",
		Short: "Continue a text with a gpt model",
		Long:  "Print the prompt and its continuation. The same seed gives the same text.",
		Example: `  pdev train --model gpt --data book.txt --out gpt.safetensors
  pdev generate gpt.safetensors --prompt "The rays of light " --length 400`,
		Args:    arguments("MODEL"),
		PreRunE: required("prompt"),
		RunE:    a.onFirstTask(func(_ context.Context, args []string) error { return generate(a, args[0], o) }),
	}
	cmd.Flags().StringVar(&o.prompt, "prompt", "", "the `TEXT` to continue")
	completeWith(cmd, "prompt")
	countFlag(cmd, &o.length, "length", 0, manyTimes, "bytes to add")
	numberFlag(cmd, &o.temperature, "temperature", anyNumber, "0 takes the likeliest byte each time; 1 follows the model's odds")
	seedFlag(cmd, &o.seed, "the seed of the draws")
	devicesFlag(cmd, &o.device.Devices)
	precisionFlag(cmd, &o.device.Bfloat16)
	return cmd
}

func generate(a *app, path string, o generateOptions) error {
	model, err := openModel(path)
	if err != nil {
		return err
	}
	if kind := model.Description().Kind; model.Encoding().Task != data.NextToken {
		return fmt.Errorf("the model in %s is %s, and only gpt generates text; use pdev predict", path, kind)
	}
	dev, err := a.startDevice(o.device)
	if err != nil {
		return err
	}
	defer dev.Close()
	writer := infer.Writer{Context: dev.Context(), Model: model.Module(), Window: model.Description().Input[0],
		Temperature: o.temperature, Random: rand.New(rand.NewPCG(o.seed, 0))}

	text, shown := []byte(o.prompt), 0
	for range o.length {
		next, err := writer.Next(text)
		if err != nil {
			return err
		}
		// Text appears as it is written, but never half of a character or of a CRLF.
		if !a.json && utf8.RuneStart(next) && next != '\n' {
			if a.out.Printf("%s", terminal.Prose(string(text[shown:]))); a.out.Err() != nil {
				return a.out.Err()
			}
			shown = len(text)
		}
		text = append(text, next)
	}
	if a.json {
		return a.emit(map[string]string{"prompt": o.prompt, "continuation": string(text[len(o.prompt):]), "text": string(text)})
	}
	a.out.Printf("%s\n", terminal.Prose(string(text[shown:])))
	return nil
}
