package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pdev/pdev/cmd/pdev/internal/terminal"
	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/pretrained"
	"github.com/pdev/pdev/train/recipe"
)

func newEmbedCommand(a *app) *cobra.Command {
	var c recipe.EmbedConfig
	var device parallel.Config
	opening := pretrained.Options{Task: pretrained.Embedding}
	cmd := &cobra.Command{
		Use:   "embed MODEL --data PATH",
		Short: "Turn texts into vectors with a pretrained model",
		Long: `Write a vector for each text, in order. MODEL is a model's or an adapter's folder, or hf:OWNER/NAME.
Without --out, each vector is printed as a line of JSON.`,
		Example: `  pdev embed hf:sentence-transformers/all-MiniLM-L6-v2 --data lines.txt --out v.npy
  pdev embed model --data tickets.csv --text body --weights int8 --out v.jsonl`,
		Args:    arguments("MODEL"),
		PreRunE: required("data"),
		RunE: a.onFirstTask(func(ctx context.Context, args []string) error {
			return embed(ctx, a, args[0], c, opening, device)
		}),
	}
	textFilesFlags(cmd, &c.TextFiles, "NAME", "the table's column")
	pathFlag(cmd, &c.Out, "out", "the file to write: .npy or .jsonl")
	textFlag(cmd, &c.Prompt, "prompt", "NAME", "put one of the model's prompts, such as query, before each text")
	completeWith(cmd, "prompt", "query", "document")
	countFlag(cmd, &c.Length, "length", 1, manyTimes, "cut texts to N tokens (default: the model's limit)")
	countFlag(cmd, &c.Batch, "batch", 1, manyTimes, "texts in each call, one call at a time (default: "+
		"what is quickest)")
	weightsFlag(cmd, &opening.Weights)
	devicesFlag(cmd, &device.Devices)
	precisionFlag(cmd, &device.Bfloat16)
	return cmd
}

func textFilesFlags(cmd *cobra.Command, t *recipe.TextFiles, form, columns string) {
	dataFlag(cmd, &t.Data, "a file with a text on each line, or a table (CSV, TSV, JSON Lines, Parquet)")
	cmd.Flags().Var(&checkedFlag{form, "", func(text string) error {
		t.Text = []string{text}
		if strings.Contains(form, ",") {
			t.Text = strings.Split(text, ",")
		}
		if text == "" {
			return fmt.Errorf("give %s", form)
		}
		return nil
	}}, "text", columns+` (default: "text", or the only one with words)`)
	textFlag(cmd, &t.Encoding, "encoding", "NAME", "the character set, such as shift_jis")
	completeWith(cmd, "text")
	completeWith(cmd, "encoding")
}

func embed(ctx context.Context, a *app, name string, c recipe.EmbedConfig, opening pretrained.Options,
	device parallel.Config,
) error {
	if err := c.Check(); err != nil {
		return err
	}
	dev, err := a.startDevice(device)
	if err != nil {
		return err
	}
	defer dev.Close()
	opening.Context, opening.Progress = dev.Context(), a.downloadBar()
	model, err := pretrained.Open(ctx, name, opening)
	if err != nil {
		return err
	}
	meter := terminal.NewMeter(a.status)
	lines := terminal.NewLines(a.out)
	c.Logger, c.Stream = a.log, lines
	if c.Out != "" || !a.out.Interactive() { // or the vectors would run through the bar
		c.Progress = func(sofar recipe.Embedded, read, size int64) { meter.Show(read, size, embeddingRate(sofar)) }
	}
	done, err := recipe.Embed(ctx, dev, model, c)
	meter.Hide()
	if err := cmp.Or(err, lines.Flush()); err != nil {
		return err
	}
	if done.Cut > 0 {
		a.log.Warn(fmt.Sprintf("%s of %s had more than %d tokens, and lost the rest",
			terminal.Count(done.Cut), terminal.Plural(done.Texts, "text"), done.Length))
	}
	switch {
	case c.Out == "":
	case a.json:
		return a.emit(done)
	default:
		a.out.Printf("Wrote %s of %d numbers to %s, at %s\n", terminal.Plural(done.Texts, "vector"), done.Width,
			message.Printable(c.Out), textsPerSecond(done))
	}
	return nil
}

func embeddingRate(e recipe.Embedded) string {
	return terminal.Plural(e.Texts, "text") + "  " + textsPerSecond(e)
}

func textsPerSecond(e recipe.Embedded) string {
	return terminal.Count(int(float64(e.Texts)/max(e.Seconds, 1e-6)+0.5)) + " texts/s"
}
