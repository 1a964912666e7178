package main

import (
	"context"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/pdev/pdev/cmd/pdev/internal/terminal"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/train/recipe"
)

type generateOptions struct {
	prompt string
	recipe.Sampling
	device parallel.Config
}

func newGenerateCommand(a *app) *cobra.Command {
	o := generateOptions{Sampling: recipe.Sampling{Length: 256, Temperature: 0.8}}
	cmd := &cobra.Command{
		Use:   "generate MODEL --prompt TEXT",
		Short: "Continue a text with a gpt model",
		Long:  "Print the prompt and its continuation. The same seed gives the same text.",
		Example: `  pdev train --model gpt --data book.txt --out gpt.safetensors
  pdev generate gpt.safetensors --prompt "The rays of light " --length 400`,
		Args:    arguments("MODEL"),
		PreRunE: required("prompt"),
		RunE:    a.onFirstTask(func(ctx context.Context, args []string) error { return generate(ctx, a, args[0], o) }),
	}
	cmd.Flags().StringVar(&o.prompt, "prompt", "", "the `TEXT` to continue")
	completeWith(cmd, "prompt")
	countFlag(cmd, &o.Length, "length", 0, manyTimes, "bytes to add")
	numberFlag(cmd, &o.Temperature, "temperature", anyNumber,
		"0 takes the likeliest byte each time; 1 follows the model's odds")
	seedFlag(cmd, &o.Seed, "the seed of the draws")
	devicesFlag(cmd, &o.device.Devices)
	precisionFlag(cmd, &o.device.Bfloat16)
	return cmd
}

func generate(ctx context.Context, a *app, path string, o generateOptions) error {
	model, err := recipe.OpenGenerator(path)
	if err != nil {
		return err
	}
	dev, err := a.startDevice(o.device)
	if err != nil {
		return err
	}
	defer dev.Close()
	text, shown := []byte(o.prompt), 0
	err = recipe.Generate(ctx, dev, model, o.prompt, o.Sampling, func(next byte) error {
		// Text appears as it is written, but never half of a character or of a CRLF.
		if !a.json && utf8.RuneStart(next) && next != '\n' {
			a.out.Printf("%s", terminal.Prose(string(text[shown:])))
			shown = len(text)
		}
		text = append(text, next)
		return a.out.Err()
	})
	if err != nil {
		return err
	}
	if a.json {
		return a.emit(map[string]string{"prompt": o.prompt, "continuation": string(text[len(o.prompt):]),
			"text": string(text)})
	}
	a.out.Printf("%s\n", terminal.Prose(string(text[shown:])))
	return nil
}
