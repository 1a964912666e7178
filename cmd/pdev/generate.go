package main

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pdev/pdev/cmd/pdev/internal/terminal"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/pretrained"
	"github.com/pdev/pdev/train/recipe"
)

func newGenerateCommand(a *app) *cobra.Command {
	var c recipe.GenerateConfig
	var device parallel.Config
	cmd := &cobra.Command{
		Use:   "generate MODEL --prompt TEXT",
		Short: "Continue a text, or answer it, with a language model",
		Long: `Print the prompt and its continuation, or with --chat the answer. The same seed gives the same text.

MODEL is a gpt's file, a pretrained model's or an adapter's folder, or hf:OWNER/NAME.
The defaults of a pretrained model are those of its generation_config.json.`,
		Example: `  pdev generate hf:HuggingFaceTB/SmolLM2-135M-Instruct --chat --prompt "What is a prism?"
  pdev train --model gpt --data book.txt --out gpt.safetensors
  pdev generate gpt.safetensors --prompt "The rays of light " --length 400`,
		Args:    arguments("MODEL"),
		PreRunE: required("prompt"),
		RunE: a.onFirstTask(func(ctx context.Context, args []string) error {
			return generate(ctx, a, args[0], c, device)
		}),
	}
	flags := cmd.Flags()
	flags.StringVar(&c.Prompt, "prompt", "", "the `TEXT` to continue")
	flags.BoolVar(&c.Chat, "chat", false, "answer the prompt as a user's message, by the model's chat template")
	flags.StringVar(&c.System, "system", "", "with --chat, the `TEXT` of the system's message")
	flags.StringArrayVar(&c.Stop, "stop", nil, "end before this `TEXT`; it may be repeated")
	for _, name := range []string{"prompt", "system", "stop"} {
		completeWith(cmd, name)
	}
	givenCountFlag(cmd, &c.Length, "length", "the most tokens to add, which for a gpt are bytes (default: 256)")
	optionalNumberFlag(cmd, &c.Temperature, "temperature",
		"0 takes the likeliest token each time; 1 follows the model's odds (default for a gpt: 0.8)")
	givenCountFlag(cmd, &c.TopK, "top-k", "draw from the N likeliest tokens; 0 for all")
	optionalNumberFlag(cmd, &c.TopP, "top-p", "draw from the likeliest tokens whose probabilities add up to F")
	optionalNumberFlag(cmd, &c.MinP, "min-p", "draw from the tokens that are at least F times as likely as the "+
		"likeliest")
	optionalNumberFlag(cmd, &c.RepetitionPenalty, "repetition-penalty", "above 1, makes tokens less likely to recur")
	seedFlag(cmd, &c.Seed, "the seed of the draws")
	weightsFlag(cmd, &c.Opening.Weights)
	devicesFlag(cmd, &device.Devices)
	precisionFlag(cmd, &device.Bfloat16)
	return cmd
}

// givenCountFlag adds a flag for a whole number that may be 0. It leaves *p nil unless it is given.
func givenCountFlag(cmd *cobra.Command, p **int, name, usage string) {
	cmd.Flags().Var(&checkedFlag{"N", "", func(text string) error {
		n, err := strconv.Atoi(text)
		if err != nil || n < 0 || n > manyTimes {
			return fmt.Errorf("give a whole number from 0 to %d", manyTimes)
		}
		*p = &n
		return nil
	}}, name, usage)
	completeWith(cmd, name)
}

func generate(ctx context.Context, a *app, model string, c recipe.GenerateConfig, device parallel.Config) error {
	dev, err := a.startDevice(device)
	if err != nil {
		return err
	}
	defer dev.Close()
	c.Opening.Progress = a.downloadBar()
	var text strings.Builder
	if !c.Chat {
		text.WriteString(c.Prompt)
	}
	begins, shown := text.Len(), 0
	g, err := recipe.Generate(ctx, dev, model, c, func(piece string) error {
		text.WriteString(piece)
		if !a.json { // text appears as it is written, but never half of a CRLF
			whole := strings.TrimSuffix(text.String()[shown:], "\r")
			a.out.Printf("%s", terminal.Prose(whole))
			shown += len(whole)
		}
		return a.out.Err()
	})
	if err != nil {
		return err
	}
	if a.json {
		err = a.emit(map[string]any{"prompt": c.Prompt, "continuation": text.String()[begins:], "text": text.String(),
			"tokens": append([]int32{}, g.Tokens...), "reason": g.Reason})
	} else {
		a.out.Printf("%s\n", terminal.Prose(text.String()[shown:]))
	}
	a.reportRates(g)
	return err
}

func (a *app) reportRates(g *pretrained.Generation) {
	if g.Reason == pretrained.OutOfContext {
		a.log.Warn("the text ends here because it fills the model's context")
	}
	if len(g.Tokens) == 0 {
		return
	}
	prompt, later := float64(g.PromptTokens)/max(g.FirstToken.Seconds(), 1e-9), 0.0
	if len(g.Tokens) > 1 {
		later = float64(len(g.Tokens)-1) / max(g.LaterTokens.Seconds(), 1e-9)
	}
	if a.json {
		_ = writeJSON(a.status, map[string]any{"prompt_tokens": g.PromptTokens, "prompt_tokens_per_second": prompt,
			"new_tokens": len(g.Tokens), "new_tokens_per_second": later}) // a broken standard error spoils no result
		return
	}
	a.status.Printf("%s\n",
		a.status.Paint(terminal.Faint, fmt.Sprintf("read %s at %.1f tokens/s, wrote %d at %.1f tokens/s",
			terminal.Plural(g.PromptTokens, "token"), prompt, len(g.Tokens), later)))
}
